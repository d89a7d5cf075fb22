"""The ways to read a trial table."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from latentfit.data.errors import Note, SpecError, TableError, note_of, parsed
from latentfit.data.read_options import ROLES, ReadLimits, ReadOptions
from latentfit.data.trials import Trials
from latentfit.reading.archive import pack_folder
from latentfit.reading.assembly import assemble
from latentfit.reading.cells import Cells
from latentfit.reading.covariates import KEYS
from latentfit.reading.grid import check_bytes
from latentfit.reading.labels import tidied
from latentfit.reading.scores import add_scores
from latentfit.reading.sources import Loader

Source = str | os.PathLike[str] | pd.DataFrame

_TRIAL_ROLES = ("participant", "rating", "outcome")


def read_trials(
    source: Source | Trials,
    *,
    covariates: Source | None = None,
    covariates_participant: str | None = None,
    **stated: Any,
) -> Trials:
    """Read and validate a table of trials.

    `source` is a file, a zip, a folder or a DataFrame. `covariates` is a second table, of scores
    per participant, and `covariates_participant` its column of ids if that is not recognised.
    The other keywords are the fields of `ReadOptions`.

    The result's `reading` says how the table was understood, with any warnings. Whatever is wrong
    or ambiguous raises a `TableError` that lists the problems.
    """
    options = parsed(ReadOptions, {name: each for name, each in stated.items() if each is not None})
    if not isinstance(source, Trials):
        loader = Loader(options, ReadLimits(), _TRIAL_ROLES)
        trials = _trials(_load(source, loader), loader)
    elif options.saved().keys() <= {"covariates_missing", "schedule"}:
        trials = source
    else:
        raise SpecError("These trials are already read. Give the options with the file instead.")
    if covariates is None:
        return trials
    loader = _scores_loader(
        trials, ReadLimits(), covariates_participant, options.covariates_missing
    )
    return _with_scores(trials, _load(covariates, loader), loader)


# So that `help` and a notebook's completion list each option.
*_OWN, _ = inspect.signature(read_trials).parameters.values()
read_trials.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [*_OWN, *inspect.signature(ReadOptions).parameters.values()], return_annotation=Trials
)


def read_upload(content: bytes, filename: str, options: ReadOptions, limits: ReadLimits) -> Trials:
    """Read a file's bytes. Any bytes give trials or an `InputError`."""
    loader = Loader(options, limits, _TRIAL_ROLES)
    return _trials(loader.from_bytes(content, filename), loader)


def read_for_prediction(source: Source | Trials, **options: Any) -> Trials:
    """Like `read_trials`, but needs neither participants nor ratings, and leaves no row out."""
    if isinstance(source, Trials):
        return read_trials(source, **options)
    loader = Loader(parsed(ReadOptions, options), ReadLimits(), ("outcome",))
    return assemble(_load(source, loader), loader.options, loader.findings, keep_every_row=True)


def add_covariates(
    trials: Trials,
    content: bytes,
    filename: str,
    limits: ReadLimits,
    participant_column: str | None = None,
    missing: Sequence[str] = (),
) -> Trials:
    """Join a file of scores by participant, and by session if both tables have sessions."""
    loader = _scores_loader(trials, limits, participant_column, missing)
    return _with_scores(trials, loader.from_bytes(content, filename), loader)


def header_of(
    content: bytes, filename: str, limits: ReadLimits, sheet: str | None = None, **options: Any
) -> list[str]:
    """The names of a file's columns. For an archive, those of all its files of trials."""
    loader = Loader(parsed(ReadOptions, {"sheet": sheet, **options}), limits, ())
    return loader.column_names(content, filename)


def _trials(cells: Cells, loader: Loader) -> Trials:
    """A folder's own tables of scores count as part of the trials' file."""
    trials = assemble(cells, loader.options, loader.findings)
    own = set(trials.covariates)
    for archive, paths in loader.scores:
        scores = _scores_loader(trials, loader.limits, None, ())
        try:
            cells = tidied(scores.from_members(archive, paths), scores.findings)
            if not cells.others:
                continue
            # Two questionnaires may each have a column such as `total`.
            taken, stem = set(trials.covariates) - own, Path(paths[0]).stem
            others = [
                replace(c, name=f"{stem}_{c.name}") if c.name in taken else c for c in cells.others
            ]
            cells = replace(cells, others=others)
            trials = add_scores(trials, cells, scores.options, scores.findings, ask=False)
            notes = trials.reading.all_notes()
        except TableError as error:
            left_out = Note(f"{paths[0]} was left out. {note_of(error.problems[0]).statement}")
            notes = [*trials.reading.notes, left_out]
        account = {"notes": notes, "warnings": [note.worded() for note in notes], "scores": []}
        reading = trials.reading.model_copy(update=account)
        trials = replace(trials, reading=reading, covariate_sources=())
    return trials


def _scores_loader(
    trials: Trials, limits: ReadLimits, participant_column: str | None, missing: Sequence[str]
) -> Loader:
    # Among scores, a column called "rating" or "state" is one more score.
    columns = {role: "" for role in ROLES if role not in KEYS}
    if participant_column:
        columns["participant"] = participant_column
    stated = trials.reading.stated
    codes = {"missing": stated.missing, "covariates_missing": missing or stated.covariates_missing}
    options = parsed(ReadOptions, {"columns": columns, **codes})
    ids = trials.reading.columns.get("participant", "")
    return Loader(options, limits, ("participant",), of_scores=True, known_ids=ids)


def _with_scores(trials: Trials, cells: Cells, loader: Loader) -> Trials:
    return add_scores(trials, tidied(cells, loader.findings), loader.options, loader.findings)


def _load(source: Source, loader: Loader) -> Cells:
    if isinstance(source, pd.DataFrame):
        return loader.from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise TableError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            content = pack_folder(path, loader.options.files)
        else:
            check_bytes(path.stat().st_size, path.name, loader.limits)
            content = path.read_bytes()
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from error
    return loader.from_bytes(content, path.name)
