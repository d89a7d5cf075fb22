"""A result table's title and columns, declared once for the report, the pages and the terminal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from latentfit.wording import flags_in_words, probability, term_in_words, with_minus_signs

Tables = dict[str, pd.DataFrame]
Row = Mapping[Any, Any]


def _number(pattern: str) -> Callable[[Any], str]:
    return lambda value: with_minus_signs(format(value, pattern))


WHOLE, TENTHS, HUNDREDTHS, FIGURES = map(_number, (",.0f", "z,.1f", "z.2f", ".3g"))
PROBABILITY = probability


def p_figures(value: float) -> str:
    """As many digits as it takes to stay on its side of 0.05."""
    return f"{value:.6g}" if round(value, 4) == 0.05 else f"{value:.3g}"


class Column(NamedTuple):
    heading: str
    write: Callable[[Any], str] = str
    """How a cell is written. Cells that are not written by `str` are numbers, unless:"""
    is_text: bool = False


LABELS = {name: Column(name.capitalize()) for name in ("participant", "session", "cue")}
MODEL = {"model": Column("Model")}
GROUP = {"group": Column("Group")}
IN_WORDS: dict[str, Callable[[str], str]] = {"flags": flags_in_words, "term": term_in_words}
"""The columns that hold codes in a file, and words for a reader."""
PEOPLE = {"n_participants": Column("People", WHOLE)}
FLAGS = {"flags": Column("Flags")}
POSITIVE = {"p_positive": Column("P(> 0)", PROBABILITY)}
OWN_UNITS = {
    "mean": Column("Mean", FIGURES),
    "lower": Column("2.5%", FIGURES),
    "upper": Column("97.5%", FIGURES),
}
ON_Z = {name: Column(column.heading, HUNDREDTHS) for name, column in OWN_UNITS.items()}


@dataclass(frozen=True)
class WrittenTable:
    """Rounded for reading. The CSV file keeps every row and digit."""

    title: str
    note: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    omitted: int
    file: str


@dataclass(frozen=True)
class Summary:
    headline: list[str]
    caveats: list[str]
    tables: list[WrittenTable]


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    note: str
    """What the columns mean."""
    columns: Mapping[str, Column]
    """Those that a reader sees. The file may have more."""
    detail: Literal["summary", "series"] = "summary"
    """A summary is shown everywhere. A table with a row per series is left to the report."""
    only: Callable[[pd.DataFrame], Any] | None = None
    """Marks the rows that a reader sees, if not all."""

    def written(self, frame: pd.DataFrame, most_rows: int) -> WrittenTable:
        """A column with nothing in it, like the session of a one-session study, is dropped."""
        columns = {
            key: column
            for key, column in self.columns.items()
            if key in frame and (frame[key].notna() & (frame[key] != "")).any()
        }
        writers = {key: IN_WORDS.get(key, column.write) for key, column in columns.items()}
        rows = [
            ["n/a" if pd.isna(row[key]) else write(row[key]) for key, write in writers.items()]
            for row in frame.head(most_rows).to_dict("records")
        ]
        return WrittenTable(
            self.title,
            self.note,
            [column.heading for column in columns.values()],
            [not (each.write is str or each.is_text) for each in columns.values()],
            rows,
            omitted=len(frame) - len(rows),
            file=f"{self.name}.csv",
        )
