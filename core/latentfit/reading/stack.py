"""Stacks the tables of several files. A column that a file lacks is empty there."""

from collections.abc import Mapping, Sequence

import numpy as np

from latentfit.data.arrays import Ints
from latentfit.data.read_options import ReadLimits
from latentfit.reading.cells import Cells, Codes, Column, Origin, encode, numbering
from latentfit.reading.limits import check_size


def other_columns(columns: Sequence[Column], positions: Mapping[str, int]) -> dict[str, Column]:
    """Each column without a role under a distinct name, except for a column of row names."""
    others: dict[str, Column] = {}
    for position, column in enumerate(columns):
        name = column.name
        row_names = position == 0 and name in ("", "Unnamed: 0", "...1")
        if not row_names and position not in positions.values():
            distinct = name if name and name not in others else f"{name} (column {position + 1})"
            others[distinct.strip()] = column
    return others


class _GrowingColumn:
    def __init__(self, name: str) -> None:
        self._name = name
        self._positions = numbering()
        self._pieces: list[tuple[int, Codes]] = []
        self._latest: tuple[int, Column] | None = None

    def put(self, start: int, column: Column) -> None:
        self._merge_latest()
        self._latest = start, column

    def finish(self, rows: int) -> Column:
        # A lone file's labels, which may be a million, need no second numbering.
        if self._latest and len((only := self._latest[1]).codes) == rows and not self._pieces:
            return Column(self._name, only.codes, only.labels)
        self._merge_latest()
        codes = np.full(rows, self._positions[""], np.int32)
        for start, piece in self._pieces:
            codes[start : start + len(piece)] = piece
        return Column(self._name, codes, list(self._positions))

    def _merge_latest(self) -> None:
        if self._latest:
            start, column = self._latest
            self._pieces.append((start, encode(column.labels, self._positions)[column.codes]))


class Stack:
    def __init__(self, limits: ReadLimits | None) -> None:
        self._limits = limits
        self._roles: dict[str, _GrowingColumn] = {}
        self._others: dict[str, _GrowingColumn] = {}
        self.origins: list[Origin] = []
        self._lines: list[Ints] = []
        self._positions: list[Ints] = []
        self._size = self._seen = 0

    def add(
        self,
        origin: Origin,
        roles: Mapping[str, Column],
        others: Mapping[str, Column],
        lines: Ints,
        kept: Ints,
        rows_in_file: int,
    ) -> None:
        """The columns and `lines` are those of the `kept` rows."""
        for role, column in roles.items():
            self._roles.setdefault(role, _GrowingColumn(column.name)).put(self._size, column)
        for name, column in others.items():
            self._others.setdefault(name, _GrowingColumn(name)).put(self._size, column)
        self.origins.append(origin)
        self._lines.append(lines)
        self._positions.append(self._seen + kept)
        self._size += len(kept)
        self._seen += rows_in_file
        if self._limits:
            check_size(self._seen, 1, self._limits)
            check_size(self._size, len(self._roles) + len(self._others), self._limits)

    def finish(self) -> Cells:
        nothing = [np.empty(0, np.int64)]
        sizes = np.array([len(lines) for lines in self._lines], np.int64)
        # Popping frees each column's index of its texts before the next is finished.
        return Cells(
            roles={role: self._roles.pop(role).finish(self._size) for role in list(self._roles)},
            others=[self._others.pop(name).finish(self._size) for name in list(self._others)],
            origins=self.origins,
            files=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
            lines=np.concatenate(self._lines + nothing),
            rows=np.concatenate(self._positions + nothing),
        )
