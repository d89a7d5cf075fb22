"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from python_calamine import CalamineSheet, CalamineWorkbook

from latentfit.data.errors import InputError, LimitError, Problem, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.reading.archive import blocks_of
from latentfit.reading.cells import as_text
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import Findings, named, quoted
from latentfit.reading.grid import (
    HEAD_ROWS,
    Grid,
    NoTableError,
    Origin,
    Record,
    check_lines,
    filled,
    find_header,
    grid_of,
)

_COLUMN_LETTERS = re.compile(rb"""r=["']([A-Za-z]{1,7})[0-9]""")
_ROW_NUMBER = re.compile(rb"""r=["'][A-Za-z]{1,7}([0-9]{1,12})""")
_ERROR_CELL = re.compile(rb'r="([A-Z]{1,3}[0-9]{1,7})"(?: s="[0-9]{1,9}")? t="e"')
_BYTES_PER_CELL = 32


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def check_workbook(
    archive: zipfile.ZipFile, name: str, limits: ReadLimits, findings: Findings
) -> None:
    """Look at what calamine hides: error cells, and how far the cells spread.

    It allocates a sheet's whole rectangle, so one stray far cell could end the process.
    """
    errors: dict[str, None] = {}
    for member in archive.infolist():
        rows, columns, rest = 0, 0, b""
        for block in blocks_of(archive, member, name):
            block, rest = rest + block, block[-64:]
            if b't="e"' in block:
                errors |= dict.fromkeys(cell.decode() for cell in _ERROR_CELL.findall(block))
            rows = max([rows, *map(int, set(_ROW_NUMBER.findall(block)))])
            columns = max([columns, *map(_column_number, set(_COLUMN_LETTERS.findall(block)))])
            if rows * columns * _BYTES_PER_CELL > max(limits.max_unpacked_bytes, 1 << 26):
                raise LimitError(
                    f"{name} has a sheet of at least {rows:,} rows by {columns:,} columns, which "
                    f"unpacks past the limit of {limits.max_unpacked_bytes:,} bytes "
                    "(max_unpacked_bytes). Delete stray cells, or save it as CSV."
                )
    if errors:
        message = f"{name}: cells with an error such as #N/A were read as empty: {named(errors)}."
        findings.warn(message, kind="error cells")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def read_workbook(
    content: bytes,
    name: str,
    options: ReadOptions,
    key_role: str | None,
    limits: ReadLimits,
    findings: Findings,
) -> Grid:
    """The stated sheet, or the only one with a column for `key_role`."""
    with _refusing_damage(name), CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        titles = workbook.sheet_names
        if options.sheet is not None:
            title = options.sheet
            if title not in titles:
                raise _ask_for_sheet(f"{name} has no sheet {quoted(title)}, only {named(titles)}")
        elif len(titles) == 1:
            title = titles[0]
        else:
            title = _choose_sheet(workbook, name, options.columns, key_role, findings)
        sheet = workbook.get_sheet_by_name(title)
        check_lines(sheet.height, limits)
    origin = Origin(f"{name}, sheet {quoted(title)}", "row")
    return grid_of(_records(sheet, name), origin, options.columns, findings)


def _choose_sheet(
    workbook: CalamineWorkbook,
    name: str,
    stated: Mapping[str, str],
    key_role: str | None,
    findings: Findings,
) -> str:
    roles = {}
    for title in workbook.sheet_names:
        records = filled(_records(workbook.get_sheet_by_name(title), name))
        if head := list(islice(records, HEAD_ROWS)):
            roles[title] = roles_among(head[find_header(head, stated)][1], stated)
    if not roles:
        raise NoTableError(f"{name} is empty.")
    suited = [title for title in roles if key_role in roles[title] and len(roles[title]) > 1]
    if key_role == "participant":
        suited = [t for t in roles if key_role in roles[t] and "outcome" not in roles[t]]
    if len(suited) > 1:
        raise _ask_for_sheet(f"{name} has several sheets that could be meant: {named(suited)}")
    chosen = suited[0] if suited else max(roles, key=lambda title: len(roles[title]))
    if others := [title for title in roles if title != chosen]:
        findings.warn(
            f"{name}: read the sheet {quoted(chosen)}, and left out {named(others)}.", kind="sheet"
        )
    return chosen


def _ask_for_sheet(fault: str) -> TableError:
    remedy = "To go on, name the trials' sheet with sheet (--sheet NAME), or save one sheet alone."
    return TableError([Problem(f"{fault}. {remedy}", field="sheet")])


def _records(sheet: CalamineSheet, name: str) -> Iterator[Record]:
    if sheet.start is None:
        return
    with _refusing_damage(name):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, list(map(as_text, cells))


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    # A panic in calamine's Rust arrives as a BaseException whose class cannot be imported.
    except BaseException as error:
        raise TableError(f"{name} is not a workbook that can be read. Save it again.") from error
