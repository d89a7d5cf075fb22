"""Text files: JSON, or cells with a separator between them, as in CSV, TSV and their dialects."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from charset_normalizer import from_bytes

from latentfit.data.errors import LimitError, TableError
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Origin
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import refusal
from latentfit.reading.formats import SAVE_AGAIN, is_json_name
from latentfit.reading.formats.json_records import read_json
from latentfit.reading.grid import (
    HEAD_ROWS,
    Grid,
    NoTableError,
    Record,
    Source,
    check_cells,
    check_lines,
    check_size,
    count_lines,
    filled,
    find_header,
    grid_of,
)

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_JSON_START = re.compile(r'\s*(\[\s*[\[\]{]|\{\s*["}])')

_SEPARATORS = ",;\t| "
_SPACES = "  "
"""Stands for any number of them."""
_DECLARATION = re.compile(rb'"?sep=([,;\t| ])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_LINE_CHARACTERS = 10_000_000
_LINES_PER_MENDED_ROW = 50


def read(source: Source) -> Grid:
    name = source.name
    if not source.content:
        raise NoTableError(f"{name} is empty.")
    if not is_json_name(name):
        check_lines(count_lines(source.content), source.limits)
    text = _decoded(source)
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        fault = f"a NUL character, so this is damaged or is not text. {SAVE_AGAIN}"
        raise refusal(fault, place=f"{name}, line {line}", line=line)
    if is_json_name(name) or _JSON_START.match(text):
        return read_json(text, source)
    return _read_delimited(text.removesuffix("\x1a").encode(), source)


def _decoded(source: Source) -> str:
    # The first encoding that fits wins. Judging a sample of the text would sway on a lone accent.
    decoded = from_bytes(
        source.content, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise TableError(f"{source.name} is not text in a known encoding. {SAVE_AGAIN}")
    if decoded.encoding == "cp1252":
        source.findings.warn("Text that is not UTF-8 was read as Windows-1252: check accents.")
    return str(decoded)


def _read_delimited(utf8: bytes, source: Source) -> Grid:
    # jsPsych saves whole pages of HTML in a cell, which the default limit would refuse.
    csv.field_size_limit(max(csv.field_size_limit(), _LINE_CHARACTERS))
    origin = Origin(source.name)
    if declared := _DECLARATION.match(utf8):
        separator, utf8 = declared[1].decode(), utf8[declared.end() :]
    else:
        present = [each for each in _SEPARATORS if each.encode() in utf8] or [","]
        separator = present[0]
        if len(present) > 1:
            separator = max(present, key=lambda each: _fitness(utf8, each, origin, source.options))
    if separator == " " and _is_aligned(utf8, origin, source.options):
        separator = _SPACES
    records = _records(utf8, separator, origin, strict=True)
    # With commas, an extra cell in every row is more likely a decimal comma than a row name.
    grid = grid_of(
        records, origin, source, may_have_row_names=separator != ",", aligned=separator == _SPACES
    )
    lines = count_lines(utf8)
    if lines - (grid.header_line or 0) >= source.limits.max_rows:
        check_size(_least_rows(utf8, grid), 1, source.limits)
    if (width := len(grid.header)) > 1:
        # Quoted cells may hold many line ends or many separators, so the lower count is taken.
        rows = min(lines, utf8.count(separator[0].encode()) // (width - 1))
        check_cells((rows - (grid.header_line or 0)) * width, source.limits)
    return grid


def _least_rows(utf8: bytes, grid: Grid) -> int:
    """The lines below the header that surely start a row, counted far quicker than by parsing."""
    signs = np.frombuffer(utf8, np.uint8)
    ends = np.flatnonzero(signs[:-1] == ord("\n" if b"\n" in utf8 else "\r"))
    starts = ends[(grid.header_line or 1) - 1 :] + 1
    if not len(starts):
        return 0
    # A digit marks a line that is not empty. A header again, or a quoted cell's line, may have one.
    with_digit = np.logical_or.reduceat(signs - np.uint8(ord("0")) < 10, starts)
    quotes = np.logical_xor.reduceat(signs == ord('"'), starts)
    inside_quotes = np.logical_xor.accumulate(quotes) ^ quotes
    numbered = [name for name in grid.header if any(map(str.isdigit, name))]
    headers = utf8.count(numbered[0].encode()) - 1 if numbered else 0
    return int((with_digit & ~inside_quotes).sum()) - max(headers, 0)


def _fitness(utf8: bytes, separator: str, origin: Origin, options: ReadOptions) -> tuple[int, int]:
    """How many roles the header names under this separator, and how many rows match it."""
    head = list(islice(filled(_records(utf8, separator, origin, strict=False)), HEAD_ROWS))
    if not head:
        return 0, 0
    position = find_header(head, options)
    header = head[position][1]
    matching = sum(len(cells) == len(header) > 1 for _, cells in head[position:])
    return len(roles_among(header, options)), matching


def _is_aligned(utf8: bytes, origin: Origin, options: ReadOptions) -> bool:
    """Whether a second space is padding, as against an empty cell."""
    if not (head := list(islice(filled(_records(utf8, " ", origin, strict=False)), HEAD_ROWS))):
        return False
    padded = "" in head[find_header(head, options)][1][1:-1]
    return padded or _fitness(utf8, _SPACES, origin, options) > _fitness(utf8, " ", origin, options)


def _records(utf8: bytes, separator: str, origin: Origin, *, strict: bool) -> Iterator[Record]:
    pending: list[str] = []
    lines = _lines(utf8, origin, pending)
    if separator == _SPACES:
        lines = map(str.strip, lines)
    reader = csv.reader(
        lines, delimiter=separator[0], skipinitialspace=separator != " ", strict=strict
    )
    line, width = 1, 0
    while True:
        try:
            for found in reader:
                yield line, found
                width = len(found) or width
                line += len(pending)
                pending.clear()
            return
        except csv.Error as error:
            if not strict:
                return
            if (mended := _with_undoubled_quotes(pending, lines, separator[0], width)) is None:
                fault = (
                    "a cell opens with a double quote but does not end with one. Close it, and "
                    "write any double quote inside the cell twice."
                )
                raise refusal(fault, place=origin.at(line), line=line) from error
            yield line, mended
            line += len(pending)
            pending.clear()


def _with_undoubled_quotes(
    pending: list[str], lines: Iterator[str], separator: str, width: int
) -> list[str] | None:
    """PsychoPy writes the quotes inside a cell once. Such a row counts if its width is right."""
    sign = re.escape(separator)
    # A quoted cell whose inner quotes come in pairs, or a bare one that may hold such pairs.
    cell = re.compile(rf'(?:"((?:[^"]++|"[^"]*+")*?)"|((?:[^"{sign}]++|"[^"{sign}]*+")*+)){sign}')
    while len(pending) <= _LINES_PER_MENDED_ROW:
        row, position = "".join(pending).rstrip("\r\n") + separator, 0
        cells = []
        while found := cell.match(row, position):
            cells.append(found[1] or found[2] or "")
            position = found.end()
        if position == len(row):
            # PsychoPy ends its lines with a separator, but not in every version the header.
            return cells if len(cells) == width or cells[width:] == [""] else None
        if next(lines, None) is None:
            break
    return None


def _lines(utf8: bytes, origin: Origin, pending: list[str]) -> Iterator[str]:
    """Each line is also added to `pending`, in case its row must be split again."""
    with io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="") as stream:
        while line := stream.readline(_LINE_CHARACTERS):
            if len(line) == _LINE_CHARACTERS:
                raise LimitError(
                    f"{origin.name} has a line past the limit of {_LINE_CHARACTERS:,} characters."
                )
            pending.append(line)
            yield line
