"""A table's cells as text, a column at a time. Each distinct text is kept and judged once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentfit.data.arrays import Bools, Ints
from latentfit.data.errors import Note, Problem, Remedy
from latentfit.reading.findings import named, quoted
from latentfit.reading.numbers import USUAL_MISSING
from latentfit.wording import counted

Codes = NDArray[np.int32]

FROM_NAME = "(file name)"
"""Stands for the column of a role that a file's name gives."""
_FLOATS = (float, np.floating)
_ROWS_NAMED = 5
_INVISIBLE = "\ufeff\u200b"


@dataclass(frozen=True)
class Origin:
    """Where rows come from, in the words that a message needs."""

    name: str
    unit: str = "line"

    def at(self, *numbers: int) -> str:
        unit = self.unit if len(numbers) == 1 else f"{self.unit}s"
        return f"{self.name}, {unit} {', '.join(map(str, numbers))}"


@dataclass(frozen=True)
class TextColumn:
    name: str
    codes: Codes
    """Each row's position in `labels`."""
    labels: list[str]
    meanings: Mapping[str, str] = field(default_factory=dict)
    """The value labels that a statistics program stored for some of `labels`."""

    @classmethod
    def constant(cls, name: str, label: str, rows: int) -> Self:
        return cls(name, np.zeros(rows, np.int32), [label])

    @classmethod
    def merged(cls, name: str, codes: Codes, labels: list[str]) -> Self:
        """From labels that may repeat."""
        positions = numbering()
        return cls(name, encode(labels, positions)[codes], list(positions))

    @classmethod
    def of_texts(cls, name: str, texts: Iterable[str]) -> Self:
        positions = numbering()
        return cls(name, encode(texts, positions), list(positions))

    def text(self, row: int) -> str:
        return self.labels[int(self.codes[row])]

    def where(self, test: Callable[[str], Any]) -> Bools:
        passes = np.fromiter(map(bool, map(test, self.labels)), bool, len(self.labels))
        return passes[self.codes]

    def given(self) -> Bools:
        """The rows that are not empty, NA or the like."""
        return self._given_labels[self.codes]

    @cached_property
    def _given_labels(self) -> Bools:
        absent = map(USUAL_MISSING.__contains__, map(str.casefold, self.labels))
        return ~np.fromiter(absent, bool, len(self.labels))

    def relabelled(self, labels: list[str]) -> Self:
        """With a new text for each label."""
        return self if labels == self.labels else self.merged(self.name, self.codes, labels)

    def with_text(self, rows: Bools, text: str) -> Self:
        codes = np.where(rows, len(self.labels), self.codes).astype(np.int32)
        return self.merged(self.name, codes, [*self.labels, text])

    def like(self, rows: Bools | Ints) -> Bools:
        """The rows whose text is that of any of these rows."""
        return np.isin(self.codes, self.codes[rows])

    def take(self, rows: Bools | Ints) -> Self:
        """Some rows, with their labels in order of first appearance."""
        codes, used = pd.factorize(self.codes[rows])
        labels = list(map(self.labels.__getitem__, used.tolist()))
        return replace(self, codes=codes.astype(np.int32), labels=labels)


@dataclass(frozen=True)
class Cells:
    roles: dict[str, TextColumn]
    others: list[TextColumn]
    origins: list[Origin]
    files: Codes
    """Each row's position in `origins`."""
    lines: Ints
    rows: Ints
    """Each row's position among all that were read."""
    headings: dict[str, TextColumn] = field(default_factory=dict)
    """For a column that was gathered from several, by its name: which of them each cell is from."""

    def __len__(self) -> int:
        return len(self.rows)

    def role(self, role: str) -> TextColumn:
        """The role's column, or an empty one."""
        return self.roles.get(role) or TextColumn.constant(role, "", len(self))

    def with_role(self, role: str, column: TextColumn) -> Self:
        return replace(self, roles=self.roles | {role: column})

    def filled_from(self, role: str, sources: Ints) -> Self:
        """With each row's text for the role taken from its source row."""
        if role not in self.roles:
            return self
        column = self.roles[role]
        return self.with_role(role, replace(column, codes=column.codes[sources]))

    def take(self, rows: Bools | Ints) -> Self:
        return replace(
            self,
            roles={role: column.take(rows) for role, column in self.roles.items()},
            others=[column.take(rows) for column in self.others],
            headings={name: column.take(rows) for name, column in self.headings.items()},
            files=self.files[rows],
            lines=self.lines[rows],
            rows=self.rows[rows],
        )

    def counts_screens(self) -> bool:
        """Whether the trial column is an index that also counted rows which were no trials."""
        return bool(self.rows[-1] >= len(self) and "index" in self.role("trial").name.casefold())

    def groups(self, *roles: str) -> Ints:
        """A number for each combination of the roles' labels, in order of first appearance."""
        return combined(*(self.role(role).codes for role in roles))

    def stretches(self) -> Ints:
        """A number for each session's rows in one file."""
        return combined(self.groups("participant", "session"), self.files)

    def place(self, rows: Bools | Ints | Sequence[int]) -> str:
        """Where the first few of these rows are."""
        positions = np.arange(len(self))[rows] if isinstance(rows, np.ndarray) else rows
        lines = defaultdict(list)
        for row in positions[:_ROWS_NAMED]:
            lines[self.origins[self.files[row]]].append(int(self.lines[row]))
        more = " and others" if len(positions) > _ROWS_NAMED else ""
        # A wide table has many trials on one line.
        return "; ".join(origin.at(*dict.fromkeys(at)) for origin, at in lines.items()) + more

    def problem(self, row: int, column: TextColumn, fault: str, *remedies: Remedy) -> Problem:
        headings = self.headings.get(column.name)
        name = (headings and headings.text(row)) or column.name
        note = Note(fault, f"{self.place([row])}, column {quoted(name)}", remedies)
        return note.as_problem(int(self.lines[row]), name)

    def problems(
        self, faulty: Bools, column: TextColumn, fault: Callable[[int], str], *remedies: Remedy
    ) -> list[Problem]:
        """One problem for all the faulty rows, if there are any, in the words of the first."""
        rows = np.flatnonzero(faulty)
        if not len(rows):
            return []
        words = fault(int(rows[0]))
        if len(rows) > 1:
            texts = column.take(rows).labels
            differing = f", with {named(texts, 6)}" if len(texts) > 1 else ""
            words += f" In all, {counted(len(rows), 'row')} are like this{differing}"
            words += f" ({self.place(rows)})."
        return [self.problem(int(rows[0]), column, words, *remedies)]


def stacked(parts: Sequence[Cells]) -> Cells:
    """The cells of several files. A column that a file lacks is empty there."""
    if len(parts) == 1:
        return parts[0]

    def stack(each_files: list[dict[str, TextColumn]]) -> dict[str, TextColumn]:
        columns = {}
        for key in dict.fromkeys(key for own in each_files for key in own):
            positions = numbering()
            codes = [
                encode(own[key].labels, positions)[own[key].codes]
                if key in own
                else np.full(len(part), positions[""], np.int32)
                for own, part in zip(each_files, parts, strict=True)
            ]
            name = next(own[key].name for own in each_files if key in own)
            columns[key] = TextColumn(name, np.concatenate(codes), list(positions))
        return columns

    return Cells(
        roles=stack([part.roles for part in parts]),
        others=list(stack([{c.name: c for c in part.others} for part in parts]).values()),
        headings=stack([part.headings for part in parts]),
        origins=[part.origins[0] for part in parts],
        files=np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts))),
        lines=np.concatenate([part.lines for part in parts]),
        rows=np.concatenate([part.rows for part in parts]),
    )


def combined(*keys: NDArray[Any]) -> Ints:
    """A number for each combination of the keys' values, in order of first appearance."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in filter(np.any, keys):
        codes, distinct = pd.factorize(key, use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0] if groups.any() else codes
    return groups


def first_rows(groups: Ints) -> Ints:
    """Of each group, in the order of their numbers. Only these rows need sorting."""
    rows = np.flatnonzero(~pd.Series(groups).duplicated())
    return rows[np.argsort(groups[rows])]


def as_text(cell: Any) -> str:
    """A typed cell as one would write it, so that the id 7.0 is `7`. Floats keep every digit."""
    if isinstance(cell, _FLOATS):
        number = float(cell)
        # Formatting an int is several times quicker, which tells in a large workbook.
        return str(int(number)) if number.is_integer() else repr(number)
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def trimmed(column: TextColumn) -> TextColumn:
    return column.relabelled([label.strip().strip(_INVISIBLE) for label in column.labels])


def run_numbers(*keys: NDArray[Any]) -> Ints:
    """A number for each run of neighbouring rows that agree in all the keys."""
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.concatenate([[0], np.cumsum(changes)])[: len(keys[0])]


def numbering() -> defaultdict[str, int]:
    return defaultdict(count().__next__)


def encode(texts: Iterable[str], positions: defaultdict[str, int]) -> Codes:
    return np.fromiter(map(positions.__getitem__, texts), np.int32)


def count_in(groups: Ints, marked: Bools) -> Ints:
    """How many marked rows each group has."""
    return np.bincount(groups[marked], minlength=groups.max(initial=-1) + 1)
