"""Workbooks: xlsx, xlsb, xls and ods."""

import io
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import fastexcel
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from xlsxwriter.utility import xl_rowcol_to_cell

from latentfit.data.errors import LimitError
from latentfit.reading.cells import Origin, as_text
from latentfit.reading.findings import named, quoted
from latentfit.reading.formats.frames import choose_table
from latentfit.reading.grid import (
    HEAD_ROWS,
    Grid,
    Record,
    Source,
    check_lines,
    filled,
    find_header,
    grid_of,
)

TITLE = "a workbook or another Office document"
_BYTES_PER_CELL = 32
_ALWAYS_ALLOWED = 1 << 26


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
    table, start = grid.table(), sheet.start
    del sheet
    if start and any("" in column.labels for column in table.columns if column.name):
        _note_error_cells(title, start[1], source)
    return Grid(origin, grid.header, grid.header_line, table)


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


def _note_error_cells(title: str, first_column: int, source: Source) -> None:
    """calamine gives an error cell as an empty one. fastexcel tells, but rounds the numbers."""
    book = fastexcel.read_excel(source.content)
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
    if found := sheet.to_arrow_with_errors()[1]:
        places = sorted(error.position for error in found.errors)
        cells = named(xl_rowcol_to_cell(row, first_column + column) for row, column in places)
        fault = f"cells with an error such as #N/A were read as empty: {cells}."
        source.findings.warn(fault, place=source.name, kind="error cells")
