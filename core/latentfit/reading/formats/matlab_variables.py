"""A MAT file's variables as plain values.

SciPy reads the older versions and h5py version 7.3, but neither knows tables, strings, categoricals
or dates. MATLAB keeps those in a store of objects, which the mat-io project has documented.
"""

import io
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
from latentfit.reading.grid import Source, check_bytes

Fields = dict[str, Any]
"""Each value is an array, None for what is not read, or a list of these for structs or a table."""

_REFERENCE = 0xDD000000
_MISSING_STRING = 2**64 - 1
_HEADER_BYTES = 128


def variables_in(source: Source) -> Fields:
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
