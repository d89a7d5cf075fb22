"""Typed tables as columns of text, and the choice among the tables of one file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.errors import Remedy
from latentfit.reading.cells import Origin, TextColumn, as_text
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import named, quoted, refusal
from latentfit.reading.grid import Grid, NoTableError, Source, Table, check_size

ValueLabels = Mapping[str, Mapping[Any, str]]
"""For some columns, what their codes stand for."""

_NAME_TABLE = Remedy("Save one of them alone, or name that of the trials", "sheet")


def column_of(name: str, series: pd.Series, *, short_floats: bool = False) -> TextColumn:
    """With `short_floats`, a single-precision 0.1 is 0.1 rather than 0.10000000149."""
    absent = series.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(series) or isinstance(series.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(series)
        if short_floats and series.dtype == np.float32:
            distinct = pd.Index([float(str(number)) for number in distinct.to_numpy()])
        labels = list(map(as_text, distinct.tolist()))
    else:
        # Not pandas' factorize, which merges 1 with True and ends text at a NUL.
        texts = TextColumn.of_texts(name, map(as_text, series.to_numpy(object)))
        codes, labels = texts.codes.astype(np.int64), texts.labels
    return TextColumn.merged(
        name, np.where(absent, len(labels), codes).astype(np.int32), [*labels, ""]
    )


def grid_of_frame(
    frame: pd.DataFrame, name: str, source: Source, value_labels: ValueLabels | None = None
) -> Grid:
    check_size(*frame.shape, source.limits)
    columns = []
    for title, series in frame.items():
        labels = (value_labels or {}).get(str(title), {})
        column = column_of(str(title).strip(), series, short_floats=True)
        columns.append(replace(column, meanings={as_text(k): str(v) for k, v in labels.items()}))
    table = Table(columns, np.arange(1, len(frame) + 1))
    return Grid(Origin(name, "row"), table.header, None, table)


def choose_table(headers: Mapping[str, Sequence[str]], noun: str, source: Source) -> str:
    """The stated one of a file's tables, or the only one with the columns that are wanted."""
    name, stated = source.name, source.options.sheet
    if stated is not None:
        if stated not in headers:
            fault = f"{name} has no {noun} {quoted(stated)}, only {named(headers)}."
            raise refusal(fault, _NAME_TABLE)
        return stated
    roles = {title: roles_among(each, source.options) for title, each in headers.items() if each}
    if not roles:
        raise NoTableError(f"{name} holds no table with named columns.")
    if source.of_scores:
        suited = [t for t in roles if "participant" in roles[t] and "outcome" not in roles[t]]
    else:
        telling = "rating" if source.options.empty_outcome == "no-shock" else "outcome"
        suited = [title for title in roles if telling in roles[title] and len(roles[title]) > 1]
    if len(suited) > 1:
        fault = f"{name} has several {noun}s that could be meant: {named(suited)}."
        raise refusal(fault, *[_NAME_TABLE] * (not source.of_scores))
    chosen = suited[0] if suited else max(roles, key=lambda title: len(roles[title]))
    if others := [title for title in roles if title != chosen]:
        fault = f"read the {noun} {quoted(chosen)}, and left out {named(others)}."
        source.findings.warn(fault, place=name, kind=noun)
    return chosen
