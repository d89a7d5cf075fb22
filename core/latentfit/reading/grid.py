"""One file's table, whatever its format: a header, and rows of text below it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_low

from latentfit.data.errors import LimitError, Problem, TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import PROBLEMS_SHOWN, Findings, counted, quoted
from latentfit.reading.numbers import NUMBER

Record = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

HEAD_ROWS = 60
"""How many filled rows are searched for the header."""
MAX_COLUMNS = 16_384
_SPARE_LINES = 1000
"""Lines allowed beyond `max_rows` before parsing: headers, titles and empty lines."""


class NoTableError(TableError):
    """A sound file that holds no table. Among many files, it is left out."""


@dataclass(frozen=True)
class Origin:
    """Where rows come from, in the words that a message needs."""

    name: str
    unit: str = "line"

    def at(self, *numbers: int) -> str:
        unit = self.unit if len(numbers) == 1 else f"{self.unit}s"
        return f"{self.name}, {unit} {', '.join(map(str, numbers))}"


@dataclass(frozen=True)
class Grid:
    origin: Origin
    header: list[str]
    header_line: int | None
    records: Iterator[Record]
    """Each as wide as the header."""

    @property
    def place(self) -> Problem:
        line = self.header_line
        return Problem(self.origin.name if line is None else self.origin.at(line), line)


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


def filled(records: Iterator[Record]) -> Iterator[Record]:
    return (record for record in records if "".join(record[1]).strip())


def find_header(head: Sequence[Record], stated: Mapping[str, str]) -> int:
    """The first row that names the most roles, or else the first that is as full as the data."""
    widths = [sum(map(bool, map(str.strip, cells))) for _, cells in head]
    usual_width = median_low(widths)

    def likeness(position: int) -> tuple[int, bool]:
        cells = head[position][1]
        roles = len(roles_among(cells, stated))
        # A data row may hold a word such as "shock", and a title a word such as "participant".
        is_title = widths[position] < min(2, usual_width)
        if 0 < roles < 3 and (is_title or any(NUMBER.fullmatch(cell.strip()) for cell in cells)):
            roles = 0
        return roles, widths[position] >= usual_width

    return max(range(len(head)), key=likeness)


def grid_of(
    records: Iterator[Record],
    origin: Origin,
    stated: Mapping[str, str],
    findings: Findings,
    *,
    may_have_row_names: bool = False,
) -> Grid:
    """Find the header among a file's first rows."""
    records = filled(records)
    head = list(islice(records, HEAD_ROWS))
    if not head:
        raise NoTableError(f"{origin.name} is empty.")
    position = find_header(head, stated)
    line, header = head[position][0], [cell.strip() for cell in head[position][1]]
    below = head[position + 1 :]
    if position:
        findings.warn(
            f"{origin.at(line)} is the header. Left out {counted(position, 'row')} above it, "
            f"starting with {quoted(' '.join(head[0][1]).strip())}.",
            kind="title",
        )
    if may_have_row_names and _has_row_names(header, [cells for _, cells in below]):
        findings.warn(
            f"{origin.name}: the header is one cell short, so rows start with row names.",
            kind="row names",
        )
        header = ["", *header]
    body = _as_wide_as(header, head[position][1], chain(below, records), origin, findings)
    return Grid(origin, header, line, body)


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table gives its column of row names no cell in the header."""
    return (
        all(len(cells) == len(header) + 1 and cells[0].isdigit() for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
        and any(cells[-1].strip() for cells in rows)
    )


def _as_wide_as(
    header: list[str],
    header_as_typed: list[str],
    records: Iterator[Record],
    origin: Origin,
    findings: Findings,
) -> Iterator[Record]:
    width = len(header)
    named_width = max(position for position, name in enumerate(header, start=1) if name)
    repeats, short = [], []
    for line, cells in records:
        if cells == header_as_typed:
            repeats.append(line)
        elif len(cells) == width:
            yield line, cells
        elif len(cells) < width:
            if len(cells) < named_width:
                short.append(line)
            yield line, cells + [""] * (width - len(cells))
        elif "".join(cells[width:]).strip():
            message = (
                f"{origin.at(line)}: {len(cells)} cells, but the header has {width}. A cell that "
                "holds the separator, as a decimal comma may, needs double quotes around it."
            )
            findings.problems.append(Problem(message, line))
            if len(findings.problems) >= PROBLEMS_SHOWN:
                findings.raise_problems()
        else:
            yield line, cells[:width]
    if repeats:
        findings.warn(
            f"{origin.at(*repeats[:5])}: left out {counted(len(repeats), 'repeat')} of the header.",
            kind="repeated header",
        )
    if short:
        findings.warn(
            f"{origin.at(*short[:5])}: {counted(len(short), 'row')} with fewer cells than the "
            "header. The last cells were taken as empty; check that the file is not cut off.",
            kind="short rows",
        )
