"""Workbooks: xlsx, xlsb, xls and ods."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from xlsxwriter.utility import xl_cell_to_rowcol

from latentfit.data.arrays import Ints
from latentfit.data.errors import LimitError
from latentfit.reading.cells import Origin, as_text
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import named, quoted, refusal
from latentfit.reading.formats.frames import choose_table
from latentfit.reading.grid import (
    HEAD_ROWS,
    Grid,
    Record,
    Source,
    Table,
    check_lines,
    filled,
    find_header,
    grid_of,
)

Span = tuple[tuple[int, int], tuple[int, int]]

TITLE = "a workbook or another Office document"
_BYTES_PER_CELL = 32
_ALWAYS_ALLOWED = 1 << 26
_CELL = rb'c r="([A-Z]+[0-9]+)"'
_ERROR = re.compile(_CELL + rb'[^<>]* t="e"')
_FORMULA = re.compile(
    _CELL + rb"([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[^<>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)


def read(source: Source) -> Grid:
    with CalamineWorkbook.from_filelike(io.BytesIO(source.content)) as workbook:
        titles = workbook.sheet_names
        if len(titles) == 1 and source.options.sheet is None:
            title = titles[0]
        else:
            unread = source.options.sheet is not None
            headers = {t: [] if unread else _header(workbook, t, source) for t in titles}
            title = choose_table(headers, "sheet", source)
        sheet = _sheet(workbook, title, source)
    check_lines(sheet.height, source.limits)
    origin = Origin(f"{source.name}, sheet {quoted(title)}", "row")
    grid = grid_of(_records(sheet), origin, source)
    table, merged = grid.table(), sheet.merged_cell_ranges or []
    first_column = sheet.start[1] if sheet.start else 0
    del sheet
    _check_unread_cells(title, table.header, first_column, source)
    return grid.with_table(_unmerged(table, merged, first_column, source))


def _unmerged(table: Table, merged: list[Span], first_column: int, source: Source) -> Table:
    """A label that is merged down several rows holds for each. A rating or outcome would double."""
    sources: dict[int, Ints] = {}
    for (top, left), (bottom, _) in merged:
        first, end = np.searchsorted(table.lines, [top + 1, bottom + 2])
        if first < end and table.lines[first] == top + 1:
            if (at := left - first_column) not in sources:
                sources[at] = np.arange(len(table))
            sources[at][first:end] = first
    columns = [
        replace(column, codes=column.codes[sources[at]])
        if at in sources and not roles_among([column.name], source.options) & {"rating", "outcome"}
        else column
        for at, column in enumerate(table.columns)
    ]
    return replace(table, columns=columns)


def _sheet(workbook: CalamineWorkbook, title: str, source: Source) -> CalamineSheet:
    """calamine allocates the whole rectangle that a sheet's cells span."""
    limit = source.limits.max_unpacked_bytes
    too_wide = LimitError(
        f"The cells of {source.name}, sheet {quoted(title)}, spread so far that it unpacks past "
        f"the limit of {limit:,} bytes (max_unpacked_bytes). Delete stray cells, or save it as CSV."
    )
    try:
        sheet = workbook.get_sheet_by_name(title)
    except CalamineError as error:
        # Its own limit on cells has no class of its own.
        raise too_wide if "limit" in str(error) else error from None
    if sheet.height * sheet.width * _BYTES_PER_CELL > max(limit, _ALWAYS_ALLOWED):
        raise too_wide
    return sheet


def _header(workbook: CalamineWorkbook, title: str, source: Source) -> list[str]:
    head = list(islice(filled(_records(_sheet(workbook, title, source))), HEAD_ROWS))
    return head[find_header(head, source.options)][1] if head else []


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    text = lru_cache(maxsize=1 << 16, typed=True)(as_text)
    if sheet.start is not None:
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, list(map(text, cells))


def _check_unread_cells(title: str, header: list[str], first_column: int, source: Source) -> None:
    """calamine gives an error, and a formula that was never calculated, as an empty cell."""
    xml = _sheet_xml(title, source.content)
    if b' t="e"' in xml:
        cells = named(cell.decode() for cell in _ERROR.findall(xml))
        fault = f"cells with an error such as #N/A were read as empty: {cells}."
        source.findings.warn(fault, place=source.name, kind="error cells")
    formulas = _FORMULA.findall(xml) if re.search(rb"[<:]f[ >/]", xml) else []
    # A formula whose result is empty text has been calculated.
    unsaved = [
        cell.decode() for cell, kind, value in formulas if not value and b'"str"' not in kind
    ]
    if not unsaved:
        return
    fault = (
        f"the formulas in {named(unsaved)} have no saved values. Open the workbook in Excel or "
        "LibreOffice and save it, which calculates them."
    )
    at = {xl_cell_to_rowcol(cell)[1] - first_column for cell in unsaved}
    if roles_among([name for k, name in enumerate(header) if k in at], source.options):
        raise refusal(fault, place=source.name)
    source.findings.warn(fault, place=source.name, kind="formulas")


def _sheet_xml(title: str, content: bytes) -> bytes:
    """Empty for a workbook that is not xlsx."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(content)) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        own = {sheet.get("name"): sheet.attrib for sheet in sheets}[title]
        link = next(value for name, value in own.items() if name.endswith("}id"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        path = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return book.read(path[1:] if path.startswith("/") else f"xl/{path}")
    return b""
