"""One file's table, whatever its format: a header, the columns below it, and its limits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from statistics import median_low
from typing import Self

import numpy as np

from latentfit.data.arrays import Bools, Ints
from latentfit.data.errors import LimitError, Note, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.reading.cells import Codes, Origin, TextColumn, encode, numbering
from latentfit.reading.columns import plain, roles_among
from latentfit.reading.findings import Findings, named, quoted, refusal
from latentfit.reading.numbers import NUMBER
from latentfit.wording import counted

Record = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

HEAD_ROWS = 60
"""How many filled rows are searched for the header."""
MAX_COLUMNS = 16_384
_SPARE_LINES = 1000
"""Lines allowed beyond `max_rows` before parsing: headers, titles and empty lines."""
_GORILLAS_END = "END OF FILE"
_ROWS_PER_CHUNK = 200
"""Few enough to be freed before the garbage collector starts to trace them."""


class NoTableError(TableError):
    """A sound file that holds no table. Among many files, it is left out."""


@dataclass(frozen=True)
class Source:
    """A file, with all that its format's reader needs."""

    content: bytes
    name: str
    options: ReadOptions
    limits: ReadLimits
    findings: Findings
    of_scores: bool = False
    among_many: bool = False


@dataclass(frozen=True)
class Table:
    columns: list[TextColumn]
    lines: Ints
    headings: dict[str, TextColumn] = field(default_factory=dict)
    """As in `Cells`."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: Bools | Ints) -> Self:
        columns = [column.take(rows) for column in self.columns]
        headings = {name: column.take(rows) for name, column in self.headings.items()}
        return replace(self, columns=columns, lines=self.lines[rows], headings=headings)


@dataclass(frozen=True)
class Grid:
    origin: Origin
    header: list[str]
    header_line: int | None
    body: Table | Callable[[], Table]
    """A text file's body is parsed only when it is needed."""

    @property
    def place(self) -> str:
        return self.origin.name if self.header_line is None else self.origin.at(self.header_line)

    def table(self) -> Table:
        return self.body if isinstance(self.body, Table) else self.body()

    def with_table(self, table: Table) -> Self:
        return replace(self, header=table.header, body=table)


def filled(records: Iterator[Record]) -> Iterator[Record]:
    return (record for record in records if "".join(record[1]).strip())


def find_header(head: Sequence[Record], options: ReadOptions) -> int:
    """The first row that names the most roles, or else the first that is as full as the data."""
    widths = [sum(map(bool, map(str.strip, cells))) for _, cells in head]
    usual_width = median_low(widths)

    def likeness(position: int) -> tuple[int, bool]:
        cells = head[position][1]
        roles = len(roles_among(cells, options))
        # A data row may hold a word such as "shock", and a title a word such as "participant".
        is_title = widths[position] < min(2, usual_width)
        if 0 < roles < 3 and (is_title or any(NUMBER.fullmatch(cell.strip()) for cell in cells)):
            roles = 0
        return roles, widths[position] >= usual_width

    return max(range(len(head)), key=likeness)


def grid_of(
    records: Iterator[Record],
    origin: Origin,
    source: Source,
    *,
    may_have_row_names: bool = False,
    aligned: bool = False,
) -> Grid:
    """Find the header among a file's first rows. `aligned` cells cannot be empty."""
    records = filled(records)
    head = list(islice(records, HEAD_ROWS))
    if not head:
        raise NoTableError(f"{origin.name} is empty.")
    position = find_header(head, source.options)
    line, header = head[position][0], [cell.strip() for cell in head[position][1]]
    below = head[position + 1 :]
    if position:
        source.findings.warn(
            f"this is the header. Left out {counted(position, 'row')} above it, "
            f"starting with {quoted(' '.join(head[0][1]).strip())}.",
            place=origin.at(line),
            kind="title",
        )
    row_names = may_have_row_names and _has_row_names(header, [cells for _, cells in below])
    if row_names:
        fault = "the header is one cell short, so rows start with row names."
        source.findings.warn(fault, place=origin.name)
        header = ["", *header]
    body = _under(header, row_names, aligned, chain(below, records), origin, source.findings)
    return Grid(origin, header, line, cache(lambda: table_of(header, body, source.limits)))


def table_of(header: list[str], records: Iterator[Record], limits: ReadLimits) -> Table:
    """From records that are each as wide as the header."""
    check_size(0, len(header), limits)
    positions = [numbering() for _ in header]
    pieces: list[list[Codes]] = [[np.empty(0, np.int32)] for _ in header]
    lines, size = [np.empty(0, np.int64)], 0
    while chunk := list(islice(records, _ROWS_PER_CHUNK)):
        size += len(chunk)
        check_size(size, len(header), limits)
        numbers, rows = zip(*chunk, strict=True)
        for texts, known, codes in zip(zip(*rows, strict=True), positions, pieces, strict=True):
            codes.append(encode(texts, known))
        lines.append(np.array(numbers, np.int64))
    # Popping frees each column's index of its texts before the next is finished.
    columns = [
        TextColumn(n, np.concatenate(pieces.pop()), list(positions.pop())) for n in header[::-1]
    ]
    return Table(columns[::-1], np.concatenate(lines))


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives its column of row names no cell in the header."""
    return (
        all(len(cells) == len(header) + 1 and cells[0].isdigit() for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
        and any(cells[-1].strip() for cells in rows)
    )


def _under(
    header: list[str],
    row_names: bool,
    aligned: bool,
    records: Iterator[Record],
    origin: Origin,
    findings: Findings,
) -> Iterator[Record]:
    """The rows, cut to the header. Tables that were pasted together each follow their own."""
    width, names = len(header), set(header) - {""}
    named_width = max(position for position, name in enumerate(header, start=1) if name)
    moves: list[int] | None = None
    repeats, short, long = [], [], []
    for line, cells in records:
        if not names.isdisjoint(cells) and _is_header(cells, names):
            repeats.append(line)
            moves = _moves(header, [""] * row_names + cells, origin.at(line), line)
            continue
        if len(cells) < width:
            if cells == [_GORILLAS_END]:
                continue
            if aligned:
                fault = (
                    f"{counted(len(cells), 'cell')}, but the header has {width}. Between spaces, "
                    "nothing shows which cell is empty. Write NA there."
                )
                raise refusal(fault, place=origin.at(line), line=line)
            if len(cells) < named_width:
                short.append(line)
            cells += [""] * (width - len(cells))
        elif len(cells) > width:
            if "".join(cells[width:]).strip():
                long.append((line, len(cells)))
                continue
            del cells[width:]
        yield line, cells if moves is None else [cells[at] for at in moves]
    if long:
        separator = "a space" if aligned else "the separator, as a decimal comma may,"
        fault = (
            f"{long[0][1]} cells, but the header has {width}. A cell that holds {separator} needs "
            "double quotes around it."
        )
        if len(long) > 1:
            place = origin.at(*(line for line, _ in long[:5]))
            fault += f" In all, {counted(len(long), 'row')} are too long ({place})."
        findings.problems.append(Note(fault, origin.at(long[0][0])).as_problem(long[0][0]))
    if repeats:
        findings.warn(
            f"left out {counted(len(repeats), 'repeat')} of the header. The rows below each were "
            "read by its order of the columns.",
            place=origin.at(*repeats[:5]),
            kind="repeated header",
        )
    if short:
        findings.warn(
            f"{counted(len(short), 'row')} with fewer cells than the header. The last cells were "
            "taken as empty; check that the file is not cut off.",
            place=origin.at(*short[:5]),
            kind="short rows",
        )


def _is_header(cells: list[str], names: set[str]) -> bool:
    """A row of data may hold a column's name too, as `shock` in the column `shock`."""
    words = {name for name in names.intersection(cells) if not NUMBER.fullmatch(name)}
    if len(words) < 2:
        return False
    rest = [cell.strip() for cell in cells if cell.strip() and cell not in names]
    return len(rest) <= len(words) and not any(map(NUMBER.fullmatch, rest))


def _moves(header: list[str], second: list[str], place: str, line: int) -> list[int] | None:
    """Where each of the header's columns stands under a second header, unless all stay."""
    ours = list(map(plain, header))
    theirs = list(map(plain, second)) + [""] * (len(header) - len(second))
    if theirs[: len(ours)] == ours and not any(theirs[len(ours) :]):
        return None
    if sorted(theirs) == sorted(ours) and len(set(ours)) == len(ours):
        return [theirs.index(name) for name in ours]
    raise refusal(
        f"a second header, with other columns than the first: {named(filter(None, second), 40)}. "
        "Save each table as a file of its own, and read them as a folder or a zip.",
        place=place,
        line=line,
    )


def count_lines(content: bytes) -> int:
    return max(content.count(b"\n"), content.count(b"\r"))


def check_lines(lines: int, limits: ReadLimits) -> None:
    """Refuse a file by its count of lines, which is known long before its count of rows."""
    check_size(lines - _SPARE_LINES, 1, limits)


def check_size(rows: int, columns: int, limits: ReadLimits) -> None:
    _check(rows, limits.max_rows, "rows (max_rows)")
    _check(columns, MAX_COLUMNS, "columns")
    check_cells(rows * columns, limits)


def check_cells(cells: int, limits: ReadLimits) -> None:
    _check(cells, limits.max_cells, "cells (max_cells)")


def _check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LimitError(f"The table is past the limit of {limit:,} {what}. Split it up.")


def check_bytes(size: int, name: str, limits: ReadLimits) -> None:
    if size > limits.max_unpacked_bytes:
        raise LimitError(
            f"{name} holds {size:,} bytes unpacked, past the limit of "
            f"{limits.max_unpacked_bytes:,} bytes (max_unpacked_bytes). Split it up."
        )
