"""A table's cells as text, a column at a time. Each distinct text is kept and judged once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentfit.data.arrays import Bools, Ints
from latentfit.data.errors import Problem
from latentfit.data.read_options import ReadLimits
from latentfit.reading.findings import counted, quoted
from latentfit.reading.grid import Grid, Origin, check_size
from latentfit.reading.numbers import USUAL_MISSING

Codes = NDArray[np.int32]

_ROWS_PER_CHUNK = 200
"""Few enough to be freed before the garbage collector starts to trace them."""
_FLOATS = (float, np.floating)
_ROWS_NAMED = 5
_PROBLEMS_PER_KIND = 6
_INVISIBLE = "\ufeff\u200b"


@dataclass(frozen=True)
class Column:
    name: str
    codes: Codes
    """Each row's position in `labels`."""
    labels: list[str]

    @classmethod
    def constant(cls, name: str, label: str, rows: int) -> Self:
        return cls(name, np.zeros(rows, np.int32), [label])

    @classmethod
    def merged(cls, name: str, codes: Codes, labels: list[str]) -> Self:
        """From labels that may repeat."""
        positions = _numbering()
        return cls(name, _encode(labels, positions)[codes], list(positions))

    def text(self, row: int) -> str:
        return self.labels[int(self.codes[row])]

    def where(self, test: Callable[[str], Any]) -> Bools:
        passes = np.fromiter(map(bool, map(test, self.labels)), bool, len(self.labels))
        return passes[self.codes]

    def given(self) -> Bools:
        """The rows that are not empty, NA or the like."""
        return self.where(lambda label: label.casefold() not in USUAL_MISSING)

    def relabelled(self, labels: list[str]) -> Self:
        """With a new text for each label."""
        return self if labels == self.labels else self.merged(self.name, self.codes, labels)

    def take(self, rows: Bools | Ints) -> Self:
        """Some rows, with their labels in order of first appearance."""
        codes, used = pd.factorize(self.codes[rows])
        labels = np.array(self.labels, object)[used].tolist()
        return replace(self, codes=codes.astype(np.int32), labels=labels)


@dataclass(frozen=True)
class Cells:
    roles: dict[str, Column]
    others: list[Column]
    origins: list[Origin]
    files: Codes
    """Each row's position in `origins`."""
    lines: Ints
    rows: Ints
    """Each row's position among all that were read."""

    def __len__(self) -> int:
        return len(self.rows)

    def role(self, role: str) -> Column:
        """The role's column, or an empty one."""
        return self.roles.get(role) or Column.constant(role, "", len(self))

    def with_role(self, role: str, column: Column) -> Self:
        return replace(self, roles=self.roles | {role: column})

    def take(self, rows: Bools | Ints) -> Self:
        return replace(
            self,
            roles={role: column.take(rows) for role, column in self.roles.items()},
            others=[column.take(rows) for column in self.others],
            files=self.files[rows],
            lines=self.lines[rows],
            rows=self.rows[rows],
        )

    def groups(self, *roles: str) -> Ints:
        """A number for each combination of the roles' labels, in order of first appearance."""
        return combined(*(self.role(role).codes for role in roles))

    def place(self, rows: Bools | Ints | Sequence[int]) -> str:
        """Where the first few of these rows are."""
        positions = np.arange(len(self))[rows] if isinstance(rows, np.ndarray) else rows
        lines = defaultdict(list)
        for row in positions[:_ROWS_NAMED]:
            lines[self.origins[self.files[row]]].append(int(self.lines[row]))
        more = " and others" if len(positions) > _ROWS_NAMED else ""
        return "; ".join(origin.at(*numbers) for origin, numbers in lines.items()) + more

    def problem(self, row: int, column: Column, fault: str, field: str | None = None) -> Problem:
        message = f"{self.place([row])}, column {quoted(column.name)}: {fault}"
        return Problem(message, int(self.lines[row]), column.name, field)

    def problems(
        self, faulty: Bools, column: Column, fault: Callable[[int], str], field: str | None = None
    ) -> list[Problem]:
        """A problem for each of the first faulty rows, favouring those that differ."""
        rows = np.flatnonzero(faulty)
        repeats = pd.Series(column.codes[rows]).duplicated().to_numpy()
        shown = sorted(rows[np.argsort(repeats, kind="stable")[:_PROBLEMS_PER_KIND]].tolist())
        problems = [self.problem(row, column, fault(row), field) for row in shown]
        if hidden := len(rows) - len(shown):
            message = f"Column {quoted(column.name)} has {counted(hidden, 'more row')} like these."
            problems.append(Problem(message, column=column.name, field=field))
        return problems


def combined(*keys: NDArray[Any]) -> Ints:
    """A number for each combination of the keys' values, in order of first appearance."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in filter(np.any, keys):
        codes, distinct = pd.factorize(key, use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0] if groups.any() else codes
    return groups


def first_rows(groups: Ints) -> Ints:
    return np.unique(groups, return_index=True)[1]


def as_text(cell: Any) -> str:
    """A typed cell as one would write it, so that the id 7.0 is `7`. Floats keep every digit."""
    if isinstance(cell, _FLOATS):
        number = float(cell)
        # Formatting an int is several times quicker, which tells in a large workbook.
        return str(int(number)) if number.is_integer() else repr(number)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def trimmed(column: Column) -> Column:
    return column.relabelled([label.strip().strip(_INVISIBLE) for label in column.labels])


def other_names(header: Sequence[str], positions: Mapping[str, int]) -> dict[int, str]:
    """A distinct name for each column without a role, except for a column of row names."""
    names: dict[str, int] = {}
    for position, name in enumerate(header):
        row_names = position == 0 and name in ("", "Unnamed: 0", "...1")
        if not row_names and position not in positions.values():
            distinct = name if name and name not in names else f"{name} (column {position + 1})"
            names[distinct.strip()] = position
    return {position: name for name, position in names.items()}


def _numbering() -> defaultdict[str, int]:
    return defaultdict(count().__next__)


def _encode(texts: Iterable[str], positions: defaultdict[str, int]) -> Codes:
    return np.fromiter(map(positions.__getitem__, texts), np.int32)


class _GrowingColumn:
    def __init__(self, name: str) -> None:
        self._name = name
        self._positions = _numbering()
        self._empty = self._positions[""]
        self._pieces: list[tuple[int, Codes]] = []

    def put(self, start: int, texts: Iterable[str]) -> None:
        self._pieces.append((start, _encode(texts, self._positions)))

    def finish(self, rows: int) -> Column:
        codes = np.full(rows, self._empty, np.int32)
        for start, piece in self._pieces:
            codes[start : start + len(piece)] = piece
        return Column(self._name, codes, list(self._positions))


class CellsBuilder:
    """Stacks the tables of one or more files. A column that a file lacks is empty there."""

    def __init__(self, limits: ReadLimits) -> None:
        self._limits = limits
        self._roles: dict[str, _GrowingColumn] = {}
        self._others: dict[str, _GrowingColumn] = {}
        self._origins: list[Origin] = []
        self._sizes: list[int] = []
        self._lines = [np.empty(0, np.int64)]
        self._rows = 0

    def add(self, grid: Grid, positions: Mapping[str, int]) -> None:
        check_size(0, len(grid.header), self._limits)
        targets = {
            position: self._roles.setdefault(role, _GrowingColumn(grid.header[position]))
            for role, position in positions.items()
        } | {
            position: self._others.setdefault(name, _GrowingColumn(name))
            for position, name in other_names(grid.header, positions).items()
        }
        start = self._rows
        while chunk := list(islice(grid.records, _ROWS_PER_CHUNK)):
            check_size(self._rows + len(chunk), len(self._roles) + len(self._others), self._limits)
            lines, rows = zip(*chunk, strict=True)
            for position, texts in enumerate(zip(*rows, strict=True)):
                if position in targets:
                    targets[position].put(self._rows, texts)
            self._lines.append(np.array(lines, np.int64))
            self._rows += len(chunk)
        self._origins.append(grid.origin)
        self._sizes.append(self._rows - start)

    def finish(self) -> Cells:
        check_size(self._rows, len(self._roles) + len(self._others), self._limits)
        # Popping frees each column's index of its texts before the next is finished.
        return Cells(
            roles={role: self._roles.pop(role).finish(self._rows) for role in list(self._roles)},
            others=[self._others.pop(name).finish(self._rows) for name in list(self._others)],
            origins=self._origins,
            files=np.repeat(np.arange(len(self._sizes), dtype=np.int32), self._sizes),
            lines=np.concatenate(self._lines),
            rows=np.arange(self._rows),
        )
