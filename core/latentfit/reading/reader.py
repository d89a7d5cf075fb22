"""The ways to read a trial table."""

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from latentfit.errors import TableError
from latentfit.reading.options import ROLES, ReadLimits, ReadOptions
from latentfit.trials import Reading, Trials

Source = str | os.PathLike[str] | pd.DataFrame


def read_trials(
    source: Source | Trials,
    *,
    covariates: Source | None = None,
    columns: Mapping[str, str] | None = None,
    rating_scale: tuple[float, float] | None = None,
    missing: Sequence[str | float] = (),
    shock: str | float | None = None,
    phase_order: Sequence[str] | None = None,
    file_order: bool = False,
    sheet: str | None = None,
) -> Trials:
    if isinstance(source, Trials):
        return source
    options = ReadOptions(columns=dict(columns or {}), rating_scale=rating_scale)
    if isinstance(source, pd.DataFrame):
        return _validated(source, options)
    return read_upload(Path(source).read_bytes(), Path(source).name, options, ReadLimits())


def read_upload(content: bytes, filename: str, options: ReadOptions, limits: ReadLimits) -> Trials:
    return _validated(_cells(content), options)


def read_for_prediction(source: Source | Trials) -> Trials:
    if isinstance(source, pd.DataFrame):
        absent = {"participant": "", "rating": np.nan}
        source = source.assign(**{k: v for k, v in absent.items() if k not in source})
    return read_trials(source)


def header_of(content: bytes, filename: str, limits: ReadLimits) -> list[str]:
    return list(_cells(content).columns)


def pack_folder(path: str | os.PathLike[str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(Path(path).rglob("*.csv")):
            archive.write(file, file.relative_to(path))
    return buffer.getvalue()


def add_covariates(
    trials: Trials,
    content: bytes,
    filename: str,
    limits: ReadLimits,
    participant_column: str | None = None,
) -> Trials:
    key = participant_column or "participant"
    scores = pd.read_csv(io.BytesIO(content), dtype={key: str}).rename(columns={key: "participant"})
    return replace(trials, covariates=trials.covariates.merge(scores, "left", on="participant"))


def _cells(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)


def _validated(cells: pd.DataFrame, options: ReadOptions) -> Trials:
    cells = cells.rename(columns={v: k for k, v in options.columns.items()}).reset_index(drop=True)
    for role in ("participant", "outcome", "rating"):
        if role not in cells:
            raise TableError(f"There is no {role} column.")
    table = pd.DataFrame(index=cells.index)
    for role in ("participant", "session", "phase", "cue", "state"):
        text = cells[role].astype(str).fillna("") if role in cells else pd.Series("", cells.index)
        table[role] = pd.Categorical(text, text.unique())
    for role in ("trial", "outcome", "rating"):
        table[role] = cells[role].replace("", np.nan).astype(float) if role in cells else np.nan
    low, high = options.rating_scale or (0, 100 if table["rating"].max() > 1 else 1)
    table["rating"] = ((table["rating"] - low) / (high - low)).round(13)
    table["row"] = np.arange(len(table))
    keys = ["participant", "session"]
    known = (
        not table.dropna(subset=["trial", "outcome"]).duplicated([*keys, "phase", "trial"]).any()
    )
    order = [*keys, "phase", *([] if known else ["cue"]), "trial", "row"]
    table = table.sort_values(order, ignore_index=True)
    firsts = table.drop_duplicates(keys)
    covariates = firsts[keys].astype(str).reset_index(drop=True)
    for name in cells.columns.difference(list(ROLES)):
        covariates[name] = pd.to_numeric(cells[name].to_numpy()[firsts["row"]], errors="coerce")
    reading = Reading(
        rows=len(table),
        participants=table["participant"].nunique(),
        cues=list(table["cue"].unique()),
        sessions=list(table["session"].unique()),
        warnings=[],
    )
    return Trials(table, covariates, 101, known, reading)
