"""Text with a separator between its cells: CSV, TSV and their dialects."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from latentfit.data.errors import LimitError, Problem, TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import Findings
from latentfit.reading.grid import (
    HEAD_ROWS,
    Grid,
    Origin,
    Record,
    check_cells,
    count_lines,
    filled,
    find_header,
    grid_of,
)

_SEPARATORS = ",;\t| "
_DECLARATION = re.compile(rb'"?sep=([,;\t| ])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_LINE_CHARACTERS = 10_000_000


def read_delimited(
    utf8: bytes, name: str, stated: Mapping[str, str], limits: ReadLimits, findings: Findings
) -> Grid:
    # jsPsych saves whole pages of HTML in a cell, which the default limit would refuse.
    csv.field_size_limit(max(csv.field_size_limit(), _LINE_CHARACTERS))
    origin = Origin(name)
    if declared := _DECLARATION.match(utf8):
        separator, utf8 = declared[1].decode(), utf8[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _fitness(utf8, each, origin, stated))
    records = _records(utf8, separator, origin, strict=True)
    # With commas, an extra cell in every row is more likely a decimal comma than a row name.
    grid = grid_of(records, origin, stated, findings, may_have_row_names=separator != ",")
    if (width := len(grid.header)) > 1:
        # Quoted cells may hold many line ends or many separators, so the lower count is taken.
        rows = min(count_lines(utf8), utf8.count(separator.encode()) // (width - 1))
        check_cells((rows - (grid.header_line or 0)) * width, limits)
    return grid


def _fitness(
    utf8: bytes, separator: str, origin: Origin, stated: Mapping[str, str]
) -> tuple[int, int]:
    """How many roles the header names under this separator, and how many rows match it."""
    if separator.encode() not in utf8:
        return 0, 0
    head = list(islice(filled(_records(utf8, separator, origin, strict=False)), HEAD_ROWS))
    if not head:
        return 0, 0
    position = find_header(head, stated)
    header = head[position][1]
    matching = sum(len(cells) == len(header) > 1 for _, cells in head[position:])
    return len(roles_among(header, stated)), matching


def _records(utf8: bytes, separator: str, origin: Origin, *, strict: bool) -> Iterator[Record]:
    reader = csv.reader(
        _lines(utf8, origin), delimiter=separator, skipinitialspace=separator != " ", strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            message = (
                f"{origin.at(line)}: a cell opens with a double quote but does not end with one. "
                "Close it, and write any double quote inside the cell twice."
            )
            raise TableError([Problem(message, line)]) from error


def _lines(utf8: bytes, origin: Origin) -> Iterator[str]:
    with io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="") as stream:
        while line := stream.readline(_LINE_CHARACTERS):
            if len(line) == _LINE_CHARACTERS:
                raise LimitError(
                    f"{origin.name} has a line past the limit of {_LINE_CHARACTERS:,} characters."
                )
            yield line
