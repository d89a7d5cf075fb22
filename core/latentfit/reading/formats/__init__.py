"""The formats. Each is an entry here, and a module whose `read` turns a `Source` into a `Grid`."""

import re
from dataclasses import dataclass
from importlib import import_module

from latentfit.data.errors import TableError
from latentfit.reading.formats.isolation import read_in_child
from latentfit.reading.grid import Grid, Source

SAVE_AGAIN = "Save the table as CSV in UTF-8, or as xlsx."


@dataclass(frozen=True)
class Format:
    module: str
    signature: bytes
    """A regular expression for the file's first bytes."""
    suffixes: tuple[str, ...]
    """They only choose among a folder's files. The content decides how a file is read."""
    first_choice: bool = False
    """A folder often holds the same trials in a second format, which is then left out."""
    binary: bool = True


_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson")
FORMATS = (
    Format("workbook", rb"PK\x03\x04", (".xlsx", ".xlsm"), first_choice=True),
    Format("workbook", rb"\xd0\xcf\x11\xe0", (".xls", ".xlsb", ".ods")),
    Format("readstat", rb"\$FL[23]", (".sav", ".zsav")),
    Format("readstat", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", (".dta",)),
    Format(
        "r_data",
        rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|RD[XAB][23]\n|[XB]\n\0|A\r?\n[23]\r?\n[0-9]{6}",
        (".rds", ".rdata", ".rda"),
    ),
    Format("matlab", rb"MATLAB [57]\.[03] MAT-file", (".mat",)),
    Format("parquet", rb"PAR1[\0-\x1f]", (".parquet",)),
    Format("text", rb"", _TEXT_SUFFIXES, first_choice=True, binary=False),
)
_NOT_READ = {
    rb"%PDF": "a PDF",
    rb"\x89HDF": "an HDF5 file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"\x28\xb5\x2f\xfd": "a Zstandard file",
    rb".{257}ustar[\0 ]": "a tar archive",
    rb"SQLite format 3": "an SQLite database",
    rb"ARROW1|FEA1[\0-\x1f]": "a Feather file",
    rb"\x80[\x02-\x05]": "a Python pickle, such as PsychoPy's psydat, which is never opened",
    rb"\x93NUMPY": "a NumPy array",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb".{0,80}SPSS PORT FILE": "an SPSS portable file",
    rb"\{\\rtf": "an RTF document",
    rb"(\xef\xbb\xbf)?\s*(?i:<\?xml|<!doctype html|<html)": "an XML or HTML page",
}


def read_grid(source: Source) -> Grid:
    start = source.content[:512]
    for signature, kind in _NOT_READ.items():
        if re.match(signature, start, re.DOTALL):
            raise TableError(f"{source.name} is {kind}. {SAVE_AGAIN}")
    found = next(each for each in FORMATS if re.match(each.signature, start))
    module = f"{__name__}.{found.module}"
    if found.binary:
        return read_in_child(module, source)
    grid: Grid = import_module(module).read(source)
    return grid


def format_named(path: str) -> Format | None:
    return next((each for each in FORMATS if path.lower().endswith(each.suffixes)), None)


def is_json_name(name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl", ".ndjson"))
