"""Tables as a page shows them: rounded, labelled and cut into pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

import pandas as pd

from latentfit.wording import probability
from latentfit_api.pages.wording import label

Item = TypeVar("Item")
NO_VALUE = "\N{EN DASH}"
PAGE_SIZE = 25


@dataclass(frozen=True)
class Table:
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]


@dataclass(frozen=True)
class Paged(Generic[Item]):
    items: Sequence[Item]
    number: int
    pages: int


def paged(items: Sequence[Item], number: int, size: int = PAGE_SIZE) -> Paged[Item]:
    pages = max(1, math.ceil(len(items) / size))
    number = min(max(number, 1), pages)
    return Paged(items[(number - 1) * size : number * size], number, pages)


def shown(frame: pd.DataFrame, without: Sequence[str] = ()) -> Table:
    """A label that is empty throughout, like the session of a one-session study, is dropped."""
    names = [
        str(name) for name in frame if name not in without and not frame[name].isin([""]).all()
    ]
    return Table(
        headings=[label(name) for name in names],
        numeric=[pd.api.types.is_numeric_dtype(frame[name]) for name in names],
        rows=[[cell(row[name], name) for name in names] for row in frame.to_dict("records")],
    )


def cell(value: Any, column: str) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return NO_VALUE
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if column.endswith("exceedance"):
        return probability(value)
    if column.startswith("p_"):  # As many digits as it takes to stay on its side of 0.05.
        return f"{value:.6g}" if round(value, 4) == 0.05 else f"{value:.3g}"
    if column.endswith(("bic", "aic", "nll", "difference")) or abs(value) >= 100:
        return f"{value:,.2f}"
    return f"{value:.3f}" if abs(value) >= 0.0095 or value == 0 else f"{value:.2g}"
