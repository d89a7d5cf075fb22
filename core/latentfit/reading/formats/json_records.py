"""JSON that holds a record per row."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from latentfit.data.errors import Problem, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.reading.cells import Origin
from latentfit.reading.columns import roles_among
from latentfit.reading.findings import quoted
from latentfit.reading.grid import Grid, NoTableError, Record, Source, check_size, table_of

_BLANKS = re.compile(r"\s*")


@dataclass(slots=True)
class _Object:
    """A JSON object that shares its keys and text with others: a million dicts would not fit."""

    keys: tuple[str, ...]
    values: tuple[Any, ...]

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self.keys, self.values, strict=True))


def read_json(text: str, source: Source) -> Grid:
    """Records in a list or one per line, perhaps gathered in a list or object for each person."""
    name, limits = source.name, source.limits
    origin = Origin(name, "record")
    documents = list(_documents(text, name, limits))
    records = [item for each in documents for item in _records_in(each, len(documents) == 1)]
    if records and all(_holds_trials(record, source.options) for record in records):
        records = [item for each in records for item in _records_in(each, True)]
    if not records or not all(isinstance(record, _Object) for record in records):
        raise NoTableError(f'{name} is not a list of records such as [{{"rating": 50, ...}}].')
    keys = tuple(dict.fromkeys(key for each in _key_sets(records) for key in each))
    header = [key.strip() for key in keys]
    return Grid(
        origin, header, None, cache(lambda: table_of(header, _rows(records, keys, origin), limits))
    )


def _documents(text: str, name: str, limits: ReadLimits) -> Iterator[Any]:
    shared: dict[Any, Any] = {}
    objects = 0

    def compact(pairs: list[tuple[str, Any]]) -> _Object:
        nonlocal objects
        objects += 1
        if objects % 10_000 == 0:
            check_size(objects, 1, limits)
        keys, values = zip(*pairs, strict=True) if pairs else ((), ())
        return _Object(
            shared.setdefault(keys, keys),
            tuple([shared.setdefault(v, v) if type(v) is str else v for v in values]),
        )

    decoder = json.JSONDecoder(
        object_pairs_hook=compact, parse_float=str, parse_int=str, parse_constant=str
    )
    position = 0
    try:
        while (blanks := _BLANKS.match(text, position)) and blanks.end() < len(text):
            document, position = decoder.raw_decode(text, blanks.end())
            yield document
    except json.JSONDecodeError as error:
        message = f"{name}, line {error.lineno}: not valid JSON at character {error.colno}"
        raise TableError([Problem(f"{message}: {error.msg}.", error.lineno)]) from error
    except RecursionError as error:
        raise TableError(f"{name} is nested too deeply to be a list of records.") from error


def _holds_trials(item: Any, options: ReadOptions) -> bool:
    """A trial may hold a list of records too, such as the mouse's path."""
    if not isinstance(item, _Object):
        return isinstance(item, list)
    has_list = any(isinstance(value, list) for value in item.values)
    return (
        has_list
        and not roles_among(item.keys, options) & {"outcome", "rating"}
        and bool(_records_in(item, True))
    )


def _records_in(document: Any, alone: bool) -> list[Any]:
    if isinstance(document, list):
        return document
    if not alone or not isinstance(document, _Object):
        return [document]
    fields = list(zip(document.keys, document.values, strict=True))
    lists = [v for _, v in fields if isinstance(v, list) and v and isinstance(v[0], _Object)]
    if len(lists) != 1 or not all(isinstance(item, _Object) for item in lists[0]):
        return [] if any(isinstance(v, list | _Object) for _, v in fields) else [document]
    # What stands beside the list, such as the participant, holds for each record in it.
    own = {key for keys in _key_sets(lists[0]) for key in keys}
    beside = {k: v for k, v in fields if isinstance(v, str | bool) and k not in own}
    widened = {keys: (*keys, *beside) for keys in _key_sets(lists[0])}
    return [_Object(widened[item.keys], (*item.values, *beside.values())) for item in lists[0]]


def _key_sets(records: list[_Object]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(record.keys for record in records))


def _rows(records: list[_Object], keys: tuple[str, ...], origin: Origin) -> Iterator[Record]:
    for number, record in enumerate(records, start=1):
        cells: Iterable[Any] = record.values
        if record.keys != keys:
            fields = record.as_dict()
            if len(fields) < len(record.keys):
                [(twice, _)] = Counter(record.keys).most_common(1)
                message = f"{origin.at(number)}: {quoted(twice)} is given twice. Keep one."
                raise TableError([Problem(message, number, twice)])
            cells = map(fields.get, keys)
        try:
            yield number, [cell if type(cell) is str else _text(cell) for cell in cells]
        except RecursionError as error:
            raise TableError(f"{origin.at(number)} is nested too deeply.") from error


def _text(cell: Any) -> str:
    if isinstance(cell, list | _Object):
        return json.dumps(cell, default=_Object.as_dict, ensure_ascii=False)
    return "" if cell is None else str(cell)
