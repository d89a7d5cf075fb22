"""Text files: JSON, or cells with a separator between them."""

import re

from charset_normalizer import from_bytes

from latentfit.data.errors import TableError
from latentfit.reading.findings import refusal
from latentfit.reading.formats import SAVE_AGAIN, is_json_name
from latentfit.reading.formats.delimited import read_delimited
from latentfit.reading.formats.json_records import read_json
from latentfit.reading.grid import Grid, NoTableError, Source, check_lines, count_lines

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_JSON_START = re.compile(r'\s*(\[\s*[\[\]{]|\{\s*["}])')


def read(source: Source) -> Grid:
    name = source.name
    if not source.content:
        raise NoTableError(f"{name} is empty.")
    if not is_json_name(name):
        check_lines(count_lines(source.content), source.limits)
    text = _decoded(source)
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        fault = f"a NUL character, so this is damaged or is not text. {SAVE_AGAIN}"
        raise refusal(fault, place=f"{name}, line {line}", line=line)
    if is_json_name(name) or _JSON_START.match(text):
        return read_json(text, source)
    return read_delimited(text.removesuffix("\x1a").encode(), source)


def _decoded(source: Source) -> str:
    # The first encoding that fits wins. Judging a sample of the text would sway on a lone accent.
    decoded = from_bytes(
        source.content, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise TableError(f"{source.name} is not text in a known encoding. {SAVE_AGAIN}")
    if decoded.encoding == "cp1252":
        source.findings.warn("Text that is not UTF-8 was read as Windows-1252: check accents.")
    return str(decoded)
