"""The ways to read a trial table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from latentfit.data.errors import SpecError, TableError, parsed
from latentfit.data.read_options import ROLES, ReadLimits, ReadOptions
from latentfit.data.trials import Trials
from latentfit.reading.archive import pack_folder
from latentfit.reading.assembly import assemble
from latentfit.reading.cells import Cells
from latentfit.reading.covariates import KEYS, join_scores
from latentfit.reading.grid import check_bytes
from latentfit.reading.labels import tidied
from latentfit.reading.sources import Loader

Source = str | os.PathLike[str] | pd.DataFrame

_TRIAL_ROLES = ("participant", "rating", "outcome")


def read_trials(
    source: Source | Trials,
    *,
    covariates: Source | None = None,
    covariates_participant: str | None = None,
    columns: Mapping[str, str] | None = None,
    rating_scale: tuple[float, float] | None = None,
    missing: Sequence[str | float] = (),
    shock: str | float | None = None,
    phase_order: Sequence[str] | None = None,
    file_order: bool = False,
    sheet: str | None = None,
) -> Trials:
    """Read and validate a table with one row per trial.

    `source` is a file, a zip, a folder or a DataFrame. `covariates` is a second table, of scores
    per participant, and `covariates_participant` its column of ids if that is not recognised.
    `ReadOptions` describes the other arguments.

    The result's `reading` says how the table was understood, with any warnings. Whatever is wrong
    or ambiguous raises a `TableError` that lists the problems.
    """
    stated = {
        "columns": columns or {},
        "rating_scale": rating_scale,
        "missing": missing or [],
        "shock": shock,
        "phase_order": phase_order,
        "file_order": file_order,
        "sheet": sheet,
    }
    options = parsed(ReadOptions, stated)
    if not isinstance(source, Trials):
        loader = Loader(options, ReadLimits(), _TRIAL_ROLES)
        trials = assemble(_load(source, loader), options, loader.findings)
    elif options == ReadOptions():
        trials = source
    else:
        raise SpecError("These trials are already read. Give the options with the file instead.")
    if covariates is None:
        return trials
    loader = _scores_loader(ReadLimits(), covariates_participant)
    return join_scores(trials, tidied(_load(covariates, loader), loader.findings), loader.findings)


def read_upload(content: bytes, filename: str, options: ReadOptions, limits: ReadLimits) -> Trials:
    """Read a file's bytes. Any bytes give trials or an `InputError`."""
    loader = Loader(options, limits, _TRIAL_ROLES)
    return assemble(loader.from_bytes(content, filename), options, loader.findings)


def read_for_prediction(source: Source | Trials) -> Trials:
    """Like `read_trials`, but needs neither participants nor ratings, and leaves no row out."""
    if isinstance(source, Trials):
        return source
    loader = Loader(ReadOptions(), ReadLimits(), ("outcome",))
    return assemble(_load(source, loader), loader.options, loader.findings, keep_every_row=True)


def add_covariates(
    trials: Trials,
    content: bytes,
    filename: str,
    limits: ReadLimits,
    participant_column: str | None = None,
) -> Trials:
    """Join a file of scores by participant, and by session if both tables have sessions."""
    loader = _scores_loader(limits, participant_column)
    cells = tidied(loader.from_bytes(content, filename), loader.findings)
    return join_scores(trials, cells, loader.findings)


def header_of(
    content: bytes, filename: str, limits: ReadLimits, sheet: str | None = None
) -> list[str]:
    """The names of a file's columns. For an archive, those of all its files."""
    loader = Loader(parsed(ReadOptions, {"sheet": sheet}), limits, ())
    return loader.column_names(content, filename)


def _scores_loader(limits: ReadLimits, participant_column: str | None) -> Loader:
    # Among scores, a column called "rating" or "state" is one more score.
    columns = {role: "" for role in ROLES if role not in KEYS}
    if participant_column:
        columns["participant"] = participant_column
    return Loader(parsed(ReadOptions, {"columns": columns}), limits, ("participant",))


def _load(source: Source, loader: Loader) -> Cells:
    if isinstance(source, pd.DataFrame):
        return loader.from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise TableError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            content = pack_folder(path)
        else:
            check_bytes(path.stat().st_size, path.name, loader.limits)
            content = path.read_bytes()
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from error
    return loader.from_bytes(content, path.name)
