"""A MATLAB file's variables, and the tables that they can make.

A table is one or more parts with the same fields: a struct of columns, a struct for each person or
trial, or one person's rows of several matrices.

SciPy reads the older versions and h5py version 7.3, but neither knows tables, strings, categoricals
or dates. MATLAB keeps those in a store of objects, which the mat-io project has documented.
"""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabOpaque, matfile_version, varmats_from_mat

from latentfit.data.errors import TableError
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import named, quoted
from latentfit.reading.formats.frames import choose_table, grid_of_frame
from latentfit.reading.grid import Grid, Source, check_bytes, check_size

Fields = dict[str, Any]
"""Each value is an array, None for what is not read, or a list of these for structs or a table."""

_REFERENCE = 0xDD000000
_MISSING_STRING = 2**64 - 1
_HEADER_BYTES = 128

TITLE = "a MATLAB file"
_LOOSE = "(variables)"


def _variables_in(source: Source) -> Fields:
    is_hdf5 = matfile_version(io.BytesIO(source.content))[0] == 2
    variables, store = _from_hdf5(source) if is_hdf5 else _from_version_5(source.content)
    objects = _Objects(store)
    return {name: objects.plain(value) for name, value in variables.items()}


def _from_version_5(content: bytes) -> tuple[Fields, Any]:
    variables, store = {}, None
    # One at a time, since SciPy gives all objects one name.
    for name, part in varmats_from_mat(io.BytesIO(content)):
        try:
            value = _only_variable(part)
        except OSError:
            # SciPy fails on an empty function handle, which a saved workspace may hold.
            if whosmat(part)[0][2] != "function":
                raise
            continue
        if not name:
            inner = io.BytesIO(content[:_HEADER_BYTES] + value.tobytes()[8:])
            systems = _only_variable(varmats_from_mat(inner)[0][1])
            store = systems["MCOS"].item().item()[-1] if "MCOS" in systems.dtype.names else None
        else:
            is_nameless = name == "None" and isinstance(value, MatlabOpaque)
            variables[value.item()[0].decode() if is_nameless else name] = value
    return variables, store


def _only_variable(file: io.BytesIO) -> Any:
    found = loadmat(file)
    return found[list(found)[-1]]


def _from_hdf5(source: Source) -> tuple[Fields, Any]:
    @cache
    def value_of(item: Any) -> Any:
        kind = item.attrs.get("MATLAB_class")
        if isinstance(item, h5py.Group):
            if kind != b"struct":
                return None
            fields = {name: value_of(each) for name, each in item.items()}
            # Only in an array of structs has a field no class of its own.
            if all("MATLAB_class" in item[name].attrs for name in fields):
                return [fields]
            rows = zip(*(each.ravel("F") for each in fields.values()), strict=True)
            return [dict(zip(fields, row, strict=True)) for row in rows]
        if item.attrs.get("MATLAB_empty"):
            return np.empty(0)
        array = np.atleast_2d(item[()]).T
        if h5py.check_ref_dtype(item.dtype):
            return _cells([value_of(file[each]) for each in array.ravel()], array.shape)
        if kind == b"char":
            return np.array([_utf16(row.astype("<u2").tobytes()) for row in array])
        return array["real"] if array.dtype.names else array

    with h5py.File(io.BytesIO(source.content)) as file:
        # HDF5 declares its sizes, and can point into other files of this machine.
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda *link: links.append(link))
        own = [file[name] for name, link in links if isinstance(link, h5py.HardLink)]
        arrays = [item for item in own if isinstance(item, h5py.Dataset)]
        if len(own) < len(links) or any(array.external or array.is_virtual for array in arrays):
            raise TableError(f"{source.name} refers to other files. Save it again from MATLAB.")
        check_bytes(sum(array.nbytes for array in arrays), source.name, source.limits)
        variables = {name: value_of(item) for name, item in file.items() if name[0] != "#"}
        store = file.get("#subsystem#/MCOS")
        return variables, None if store is None else value_of(store)


class _Objects:
    """The store's first cell is an index: names, then each object's class and properties."""

    def __init__(self, store: Any) -> None:
        self._objects: list[tuple[str, Fields]] = []
        if store is None:
            return
        index, _, *values = store.ravel()
        words = np.frombuffer(index.tobytes(), "<u4", index.size // 4)
        classes, saved, objects, ordinary = np.split(words, words[2:7] // 4)[1:5]
        names = ["", *filter(None, index.tobytes()[40 : words[2]].decode().split("\0"))]

        def properties(region: Any) -> Iterator[Fields]:
            at = 0
            while at < len(region):
                count = int(region[at])
                entries = region[at + 1 : at + 1 + 3 * count].reshape(-1, 3)
                yield {names[name]: values[cell] for name, kind, cell in entries if kind == 1}
                at += 1 + 3 * count + (count + 1) % 2

        by_method, by_default = list(properties(saved)), list(properties(ordinary))
        for kind, _, _, method, default, _ in objects.reshape(-1, 6):
            own = by_method[method] if method else by_default[default] if default else {}
            self._objects.append((names[classes[4 * kind + 1]], own))

    def plain(self, value: Any) -> Any:
        if isinstance(value, MatlabOpaque):
            return self.plain(value.item()[-1])
        if isinstance(value, list):
            return [{name: self.plain(each) for name, each in own.items()} for own in value]
        if not isinstance(value, np.ndarray):
            return None
        if names := value.dtype.names:
            return self.plain([{name: each[name] for name in names} for each in value.ravel("F")])
        if value.dtype == object:
            return _cells(list(map(self.plain, value.ravel())), value.shape)
        if value.dtype == np.uint32 and value.size >= 6 and value.flat[0] == _REFERENCE:
            kind, own = self._objects[value.flat[2 + value.flat[1]]]
            return _CLASSES[kind](self.plain([own])[0]) if kind in _CLASSES else None
        return value


def _cells(values: list[Any], shape: tuple[int, ...]) -> Any:
    return np.fromiter(values, object, len(values)).reshape(shape)


def _utf16(text: bytes) -> str:
    return text.decode("utf-16-le", "replace")


def _texts(cells: Any) -> list[str]:
    return ["".join(map(str, np.ravel(cell))) for cell in np.ravel(cells)]


def _table(own: Fields) -> list[Fields]:
    """Names with a space or a sign are kept apart, so that older versions can open the file."""
    about = {name.casefold(): value for name, value in (own | own.get("props", [{}])[0]).items()}
    keys = ["variablenamesoriginal", "varnamesorig", "varnames"]
    names = next(filter(None, (_texts(about.get(key, [])) for key in keys)), [])
    columns: Fields = {}
    for name, values in zip(names, np.ravel(own.get("data", [])), strict=True):
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1:
            columns |= {f"{name}_{k}": each for k, each in enumerate(values.T, start=1)}
        else:
            columns[name] = values
    return [columns]


def _strings(own: Fields) -> Any:
    """A version, the dimensions, each string's length, and then all their characters."""
    words = own["any"].ravel().astype("<u8")
    shape = words[2 : 2 + int(words[1])].tolist()
    lengths, rest = np.split(words[2 + len(shape) :], [int(np.prod(shape))])
    signs = iter(rest.tobytes())
    sizes = (0 if length == _MISSING_STRING else 2 * length for length in lengths.tolist())
    return np.array([_utf16(bytes(islice(signs, size))) for size in sizes]).reshape(
        shape, order="F"
    )


def _categories(own: Fields) -> Any:
    labels = np.array(["", *_texts(own.get("categoryNames", []))])
    return labels[np.asarray(own.get("codes", []), np.int64)]


def _dates(own: Fields) -> Any:
    times = pd.to_datetime(np.real(own.get("data", [])).ravel().astype(float), unit="ms", utc=True)
    return np.asarray(
        times.tz_convert("".join(_texts(own.get("tmz", []))) or "UTC").tz_localize(None)
    )


_CLASSES: dict[str, Callable[[Fields], Any]] = {
    "table": _table,
    "timetable": lambda own: _table(own["any"][0]),
    "string": _strings,
    "categorical": _categories,
    "datetime": _dates,
    "duration": lambda own: np.asarray(own.get("millis", []), float) / 1000,
}


def read(source: Source) -> Grid:
    tables = _tables_in(_variables_in(source), "", source)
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
