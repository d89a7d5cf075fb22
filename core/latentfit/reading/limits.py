"""Refusing what is too large."""

from latentfit.data.errors import LimitError
from latentfit.data.read_options import ReadLimits

MAX_COLUMNS = 16_384
_SPARE_LINES = 1000
"""Lines allowed beyond `max_rows` before parsing: headers, titles and empty lines."""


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
