"""MATLAB files with a table, a struct, a variable per column, or a matrix with named columns."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import matio
import numpy as np
import pandas as pd

from latentfit.data.errors import TableError
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import named, quoted
from latentfit.reading.formats.frames import choose_table, grid_of_frame
from latentfit.reading.grid import Grid, Source, check_bytes, check_size

TITLE = "a MATLAB file"
_LOOSE = "(variables)"

Fields = Mapping[str, Any]


def read(source: Source) -> Grid:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trials.mat"
        path.write_bytes(source.content)
        if h5py.is_hdf5(path):
            _check_hdf5(path, source)
        variables = matio.load_from_mat(str(path))
    tables = _tables_in({k: v for k, v in variables.items() if not k.startswith("__")}, "")
    headers = {title: [str(name) for name in parts[0]] for title, parts in tables.items()}
    title = choose_table(headers, "variable", source)
    name = source.name if title == _LOOSE else f"{source.name}, variable {quoted(title)}"
    frame = _stacked(tables[title], name, source)
    return grid_of_frame(_with_labels_beside(frame, title, tables, source), name, source)


def _with_labels_beside(
    frame: pd.DataFrame, title: str, tables: Mapping[str, list[Any]], source: Source
) -> pd.DataFrame:
    """The participant or session may be a single value beside the table, or in a struct above."""
    for above in (title.rpartition(".")[0], _LOOSE):
        fields = tables.get(above, [{}])[0] if above != title else {}
        for field, value in fields.items():
            known = roles_among(list(map(str, frame)), source.options)
            lacking = roles_among([field], source.options) & {"participant", "session"} - known
            if lacking and (vector := _vector(value)) is not None and len(vector) == 1:
                frame = frame.assign(**{field: vector[0]})
    return frame


def _check_hdf5(path: Path, source: Source) -> None:
    """HDF5 declares its sizes, and can point into other files of this machine."""
    with h5py.File(path) as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda *link: links.append(link))
        own = [file[name] for name, link in links if isinstance(link, h5py.HardLink)]
        arrays = [item for item in own if isinstance(item, h5py.Dataset)]
        if len(own) < len(links) or any(array.external or array.is_virtual for array in arrays):
            raise TableError(f"{source.name} refers to other files. Save it again from MATLAB.")
        check_bytes(sum(array.nbytes for array in arrays), source.name, source.limits)


def _tables_in(fields: Fields, prefix: str) -> dict[str, list[Any]]:
    """Each table by its path, as one or more sets of fields."""
    tables: dict[str, list[Any]] = {}
    if plain := {name: value for name, value in fields.items() if _vector(value) is not None}:
        tables[prefix.rstrip(".") or _LOOSE] = [plain]
    for name, value in fields.items():
        if isinstance(value, pd.DataFrame):
            tables[prefix + name] = [value]
        elif (named_columns := _of_matrix(value, plain)) is not None:
            tables[prefix + name] = [named_columns]
        elif isinstance(value, np.ndarray) and value.dtype.names and value.size:
            parts = [{field: each[field] for field in value.dtype.names} for each in value.ravel()]
            one = len(parts) == 1
            tables |= _tables_in(parts[0], f"{prefix}{name}.") if one else {prefix + name: parts}
    return tables


def _of_matrix(value: Any, beside: Fields) -> Fields | None:
    """Cells with names in their first row, or a matrix beside one list of names of its width."""
    if not isinstance(value, np.ndarray) or value.dtype.names or value.ndim != 2:
        return None
    if min(value.shape) < 2:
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
    if isinstance(value, pd.Categorical):
        return np.asarray(value, object).ravel()
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return None
    if sum(length > 1 for length in value.shape) > 1:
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


def _stacked(parts: list[Any], name: str, source: Source) -> pd.DataFrame:
    """Single values, such as the participant, hold for every row of their struct."""
    if isinstance(parts[0], pd.DataFrame):
        return parts[0]
    pieces: dict[str, list[Any]] = {field: [] for field in parts[0]}
    unfitting: dict[str, None] = {}
    rows = 0
    for part in parts:
        vectors = {field: _vector(value) for field, value in part.items()}
        lengths = [len(each) for each in vectors.values() if each is not None and len(each) > 1]
        # In a struct for each trial, one field may still hold a trace.
        is_trial = len(parts) > 1 and len(lengths) < 2
        length = 1 if is_trial else max(lengths, key=lambda n: (lengths.count(n), n), default=1)
        rows += length
        check_size(rows, len(pieces), source.limits)
        for field, vector in vectors.items():
            if vector is None or len(vector) not in (0, 1, length):
                unfitting[field] = None
            else:
                filled = vector if len(vector) else np.array([None])
                pieces[field].append(np.broadcast_to(filled, length))
    if unfitting:
        fault = f"left out {named(unfitting)}, which do not have a value for each row."
        source.findings.warn(fault, place=name, kind="other lengths")
    kept = {field: each for field, each in pieces.items() if field not in unfitting}
    return pd.DataFrame({field: _joined(each) for field, each in kept.items()})


def _joined(pieces: list[Any]) -> Any:
    alike = len({piece.dtype for piece in pieces}) == 1
    return np.concatenate(pieces, dtype=None if alike else object)
