"""R's RDS and RData files. They are parsed as data: R is not involved, and nothing is evaluated."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import rdata
from rdata.parser import RObject, RObjectType

from latentfit.data.errors import LimitError, TableError
from latentfit.reading.findings import quoted
from latentfit.reading.formats.frames import choose_table, grid_of_frame
from latentfit.reading.grid import Grid, Source

TITLE = "an R file"
_PACKINGS: dict[bytes, tuple[str, Callable[[io.BytesIO], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZ": ("bzip2", bz2.open),
    b"\xfd7": ("xz", lzma.open),
}
_SERIALISED = re.compile(rb"RD[XAB][23]\n|[XAB]\r?\n")
_BLOCK_BYTES = 1 << 20
_LATEST = 9e9
"""Seconds from 1970. pandas may hold no later time."""


@dataclass(frozen=True)
class _Labelled:
    """A vector as the package haven keeps it from SPSS or Stata."""

    values: pd.Series
    labels: Mapping[Any, str]


@dataclass(frozen=True)
class _Frame:
    columns: Mapping[str, Any]


def read(source: Source) -> Grid:
    parsed = rdata.parser.parse_data(_unpacked(source))
    # Most files of R 3.5 and earlier do not say how their text is encoded.
    encoding = parsed.extra.encoding or "utf-8"
    found = _converted(parsed.object, encoding)
    if isinstance(found, Mapping) and parsed.object.info.type != RObjectType.LIST:
        lengths = {
            len(each) if isinstance(each, np.ndarray | pd.Series) else 0 for each in found.values()
        }
        found = _frame(found, {}) if len(lengths) == 1 and 0 not in lengths else found
    frames = {"": found} if isinstance(found, _Frame) else _frames_in(found)
    headers = {title: list(frame.columns) for title, frame in frames.items()}
    title = "" if isinstance(found, _Frame) else choose_table(headers, "data frame", source)
    columns = frames[title].columns
    labels = {name: each.labels for name, each in columns.items() if isinstance(each, _Labelled)}
    frame = pd.DataFrame({name: _series(values) for name, values in columns.items()})
    name = f"{source.name}, data frame {quoted(title)}" if title else source.name
    return grid_of_frame(frame, name, source, labels)


def _converted(item: RObject, encoding: str) -> Any:
    """Of a workspace only the data frames, since rdata fails on functions and some matrices."""
    classes: dict[str, Any] = {"data.frame": _frame, "factor": _factor, "haven_labelled": _labelled}
    classes |= {"integer64": _integer64, "Date": _dates, "POSIXct": _times}
    convert = rdata.conversion.SimpleConverter(classes, default_encoding=encoding).convert
    if item.info.type != RObjectType.LIST:
        return convert(item)
    variables = {}
    while item.info.type == RObjectType.LIST:
        value, rest = item.value
        if item.tag and value.info.type == RObjectType.VEC and _is_frame(value, convert):
            variables[convert(item.tag)] = convert(value)
        item = rest
    return variables


def _is_frame(item: RObject, convert: Callable[[RObject], Any]) -> bool:
    attribute = item.attributes
    while attribute and attribute.info.type == RObjectType.LIST:
        if attribute.tag and convert(attribute.tag) == "class":
            return "data.frame" in convert(attribute.value[0])
        attribute = attribute.value[1]
    return False


def _unpacked(source: Source) -> bytes:
    if source.content[:2] not in _PACKINGS:
        return source.content
    packing, opener = _PACKINGS[source.content[:2]]
    content, limit = io.BytesIO(), source.limits.max_unpacked_bytes
    with opener(io.BytesIO(source.content)) as stream:
        while block := stream.read(_BLOCK_BYTES):
            if not content.tell() and not _SERIALISED.match(block):
                raise TableError(f"{source.name} is packed with {packing}. Unpack it, or zip it.")
            content.write(block)
            if content.tell() > limit:
                raise LimitError(
                    f"{source.name} unpacks past the limit of {limit:,} bytes "
                    "(max_unpacked_bytes). Split it up."
                )
    return content.getvalue()


def _frames_in(found: Any) -> dict[str, _Frame]:
    named = found.items() if isinstance(found, Mapping) else ()
    return {str(title): each for title, each in named if isinstance(each, _Frame)}


def _frame(columns: Any, _: Mapping[str, Any]) -> _Frame:
    return _Frame({str(name): values for name, values in dict(columns).items()})


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Series:
    levels = np.array([None, *attributes["levels"]], object)
    return pd.Series(levels[np.ma.filled(codes, 0).clip(0)], dtype=object)


def _integer64(values: Any, _: Mapping[str, Any]) -> pd.Series:
    """The package bit64 keeps an integer's bits in a double, and the lowest integer for NA."""
    numbers = np.asarray(values, np.float64).ravel().view(np.int64)
    return pd.Series(numbers, dtype=object).mask(numbers == np.iinfo(np.int64).min)


def _dates(days: Any, _: Mapping[str, Any]) -> pd.Series:
    return _times(np.floor(_series(days).astype(float)) * 86_400, {})


def _times(seconds: Any, attributes: Mapping[str, Any]) -> pd.Series:
    numbers = _series(seconds).astype(float)
    times = pd.to_datetime(numbers.where(numbers.abs() < _LATEST), unit="s", utc=True)
    with suppress(KeyError, ValueError):
        times = times.dt.tz_convert(str(attributes["tzone"][0]) or "UTC")
    return times.dt.tz_localize(None)


def _labelled(values: Any, attributes: Mapping[str, Any]) -> _Labelled:
    series = _series(values)
    absent = series.isin(list(attributes.get("na_values", ())))
    if "na_range" in attributes:
        absent |= series.between(*np.asarray(attributes["na_range"]))
    labels = attributes.get("labels", ())
    names = labels.coords[labels.dims[0]].values if hasattr(labels, "coords") else ()
    meanings = dict(zip(np.asarray(labels).tolist(), names, strict=True)) if len(names) else {}
    return _Labelled(series.mask(absent), meanings)


def _series(values: Any) -> pd.Series:
    if isinstance(values, _Labelled | pd.Series):
        return values.values if isinstance(values, _Labelled) else values
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values.tolist(), dtype=object)
    # A list column has no dimensions, and `scale()` leaves a matrix of one column.
    if not hasattr(values, "ndim"):
        return pd.Series(list(map(str, values)) if isinstance(values, list) else [], dtype=object)
    array = np.asarray(values)
    return pd.Series(array.ravel() if array.size == len(array) else list(map(str, array)))
