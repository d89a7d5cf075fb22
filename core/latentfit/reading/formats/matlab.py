"""The tables that a MATLAB file's variables can make.

A table is one or more parts with the same fields: a struct of columns, a struct for each person or
trial, or one person's rows of several matrices.
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from latentfit.data.errors import TableError
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import named, quoted
from latentfit.reading.formats.frames import choose_table, grid_of_frame
from latentfit.reading.formats.matlab_variables import Fields, variables_in
from latentfit.reading.grid import Grid, Source, check_size

TITLE = "a MATLAB file"
_LOOSE = "(variables)"


def read(source: Source) -> Grid:
    tables = _tables_in(variables_in(source), "", source)
    headers = {title: _fields(parts) for title, parts in tables.items()}
    title = choose_table(headers, "variable", source)
    name = source.name if title == _LOOSE else f"{source.name}, variable {quoted(title)}"
    parts, roles = tables[title], roles_among(headers[title], source.options)
    # The participant or session may be a value beside the table, or in a struct above.
    for above in dict.fromkeys((title.rpartition(".")[0], _LOOSE)):
        for field, value in (tables.get(above, [{}])[0] if above != title else {}).items():
            lacking = roles_among([field], source.options) & {"participant", "session"} - roles
            if lacking and (ids := _vector(value)) is not None and len(ids) in (1, len(parts)):
                own = np.broadcast_to(ids, len(parts))
                parts = [part | {field: own[at : at + 1]} for at, part in enumerate(parts)]
                roles |= lacking
    frame = _stacked(parts, name, source)
    stated = (
        source.among_many or source.options.file_name or "participant" in source.options.columns
    )
    if 1 < len(parts) < len(frame) and "participant" not in roles and not stated:
        fault = f"there are no ids, so its {len(parts):,} structs were taken as people 1, 2, ..."
        source.findings.warn(fault, place=name)
        frame = frame.assign(participant=frame.index + 1)
    return grid_of_frame(frame, name, source)


def _fields(parts: list[Fields]) -> list[str]:
    return list(dict.fromkeys(field for part in parts for field in part))


def _tables_in(fields: Fields, prefix: str, source: Source) -> dict[str, list[Fields]]:
    """Each table by its path."""
    tables: dict[str, list[Fields]] = {}
    plain = {name: value for name, value in fields.items() if _vector(value) is not None}
    for name, value in fields.items():
        if parts := _structs(value):
            plain.pop(name, None)
            inner = _tables_in(parts[0], f"{prefix}{name}.", source) if len(parts) == 1 else {}
            tables |= inner or {prefix + name: parts}
        elif (named_columns := _of_matrix(value, plain)) is not None:
            tables[prefix + name] = [named_columns]
    own = _of_people_by_trials(fields, plain, source) or ([plain] if plain else [])
    return {prefix.rstrip(".") or _LOOSE: own} | tables if own else tables


def _structs(value: Any) -> list[Fields]:
    """An array of structs, or a row of cells with one each. An empty cell keeps its place."""
    if not isinstance(value, np.ndarray):
        return value or []
    if value.dtype != object or value.size != max(value.shape):
        return []
    cells = [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in value.flat]
    filled = [cell for cell in cells if isinstance(cell, dict) or np.size(cell)]
    if not filled or not all(isinstance(cell, dict) for cell in filled):
        return []
    return [cell if isinstance(cell, dict) else {} for cell in cells]


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2 and min(value.shape) > 1


def _of_people_by_trials(fields: Fields, vectors: Fields, source: Source) -> list[Fields]:
    """A matrix for each role. The number of ids shows whether people are its rows or columns."""

    def with_role(role: str, among: Fields) -> list[Any]:
        return [each for name, each in among.items() if role in roles_among([name], source.options)]

    matrices = {name: value for name, value in fields.items() if _is_matrix(value)}
    if not matrices or with_role("rating", vectors):
        return []
    ratings = with_role("rating", matrices)
    [(shape, _)] = Counter(each.shape for each in ratings or matrices.values()).most_common(1)
    people = max(map(np.size, with_role("participant", vectors)), default=0)
    if shape.count(people) != 1:
        if not ratings:
            return []
        raise TableError(
            f"{source.name} has {named(matrices)} with {shape[0]:,} rows and {shape[1]:,} columns, "
            "but nothing shows which are the people. Save their ids beside them as 'subject', or "
            "save a table with a row for each trial."
        )
    rows = {n: m if shape[0] == people else m.T for n, m in matrices.items() if m.shape == shape}
    columns = {name: _vector(value) for name, value in vectors.items()}
    return [
        {name: each[at : at + 1] if len(each) == people else each for name, each in columns.items()}
        | {name: each[at] for name, each in rows.items()}
        for at in range(people)
    ]


def _of_matrix(value: Any, beside: Fields) -> Fields | None:
    """Cells with names in their first row, or a matrix beside one list of names of its width."""
    if not _is_matrix(value):
        return None
    if value.dtype.kind == "O" and (names := _names(value[0])) and not _names(value[1]):
        return dict(zip(names, value[1:].T, strict=True))
    # In a square matrix, the names might be those of the rows.
    rivals = [n for n in map(_names, beside.values()) if len(n) == value.shape[1] != len(value)]
    return dict(zip(rivals[0], value.T, strict=True)) if len(rivals) == 1 else None


def _names(value: Any) -> list[str]:
    cells = _vector(value)
    are_names = all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)
    return list(map(str, cells)) if are_names else []


def _vector(value: Any) -> Any:
    """A field's values if it is a row or a column, or else None."""
    if not isinstance(value, np.ndarray) or sum(length > 1 for length in value.shape) > 1:
        return None
    if value.dtype.kind == "U":
        return np.strings.rstrip(value.ravel())
    if value.dtype.kind != "O":
        return value.ravel()
    cells = np.empty(value.size, object)
    for at, cell in enumerate(value.ravel()):
        inner = np.ravel(cell)
        cells[at] = inner[0] if len(inner) == 1 else str(cell) if len(inner) else None
    return cells


def _stacked(parts: list[Fields], name: str, source: Source) -> pd.DataFrame:
    """Indexed by part. Single values, such as the participant, hold for all their part's rows."""
    pieces: dict[str, list[Any]] = {field: [] for field in _fields(parts)}
    unfitting: dict[str, None] = {}
    sizes, rows = [], 0
    for part in parts:
        vectors = {field: _vector(part.get(field, np.empty(0))) for field in pieces}
        lengths = [len(each) for each in vectors.values() if each is not None and len(each) > 1]
        # In a struct for each trial, one field may still hold a trace.
        is_trial = len(parts) > 1 and len(lengths) < 2
        length = 1 if is_trial else max(lengths, key=lambda n: (lengths.count(n), n), default=1)
        sizes.append(length)
        check_size(rows := rows + length, len(pieces), source.limits)
        for field, vector in vectors.items():
            if vector is None or len(vector) not in (0, 1, length):
                unfitting[field] = None
            else:
                filled = vector if len(vector) else np.array([None])
                pieces[field].append(np.broadcast_to(filled, length))
    if unfitting:
        fault = f"left out {named(unfitting)}, which do not have a value for each row."
        source.findings.warn(fault, place=name, kind="other lengths")
    kept = {field: _joined(each) for field, each in pieces.items() if field not in unfitting}
    return pd.DataFrame(kept, index=np.repeat(np.arange(len(parts)), sizes))


def _joined(pieces: list[Any]) -> Any:
    alike = len({piece.dtype for piece in pieces}) == 1
    return np.concatenate(pieces, dtype=None if alike else object)
