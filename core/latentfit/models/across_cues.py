"""What the learners over all cues share: a value for each trial, which may leave 0..1."""

from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar

import numpy as np

from latentfit.data.arrays import Ints
from latentfit.data.errors import ImpossibleError, LimitError
from latentfit.data.parameters import Parameter
from latentfit.data.series import Series
from latentfit.kernels.constants import LARGEST_VALUE
from latentfit.models.base import Model

CONTEXT_SALIENCE = Parameter(
    "context_salience",
    (0, 1),
    "How much the context counts, beside an element's 1",
    typical=(0.1, 0.8),
    weak=True,
    needs="contexts",
)
ON_A_BREAK = 0.0
"""The prediction on a break, which these learners skip."""


class AcrossCues(Model):
    all_cues = True
    specialist = True
    version = 1001
    # A learner that misses some cues badly may fit the rest closely, and leave those to lapses.
    corners = (
        {"sigma": (0.02, 0.05)},
        {"sigma": (0.02, 0.05), "rating_low": (0, 0.1), "rating_high": (0.9, 1)},
    )
    search_runs = 4
    search_seconds = 0.7
    restart_seconds = 0.7
    limit: ClassVar[tuple[int, str]]
    """The most that a series may have of what `size` counts, and its name."""

    def size(self, series: Series) -> int:
        return series.n_elements + series.n_contexts

    def require(self, series: Series) -> None:
        most, counted = self.limit
        if (size := self.size(series)) > most:
            message = f"{self.name} takes {most} {counted} in a series, and one has {size:,}."
            raise LimitError(message, field="models")


def clipped(value: float, row: int) -> float:
    """The prediction from a trial's value."""
    if not abs(value) <= LARGEST_VALUE:
        raise ImpossibleError(row, f"learning diverges, to a value beyond {LARGEST_VALUE:,.0f}")
    return min(max(value, 0.0), 1.0)


def numbered(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def ragged(rows: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """For a kernel: all the rows' entries, and where each row starts, with the last one's end."""
    entries = np.array([entry for row in rows for entry in row], dtype=np.int64)
    return entries, np.cumsum([0, *map(len, rows)], dtype=np.int64)
