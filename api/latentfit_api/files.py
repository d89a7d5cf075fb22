"""A user's table as the bytes that are uploaded."""

import hashlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from latentfit.data.errors import TableError
from latentfit.reading import pack_folder

Source = pd.DataFrame | str | PathLike[str]
MAX_NAME_LENGTH = 255


class File(NamedTuple):
    name: str
    content: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def shown_name(self) -> str:
        return "".join(filter(str.isprintable, self.name))[-MAX_NAME_LENGTH:]


def as_file(source: Source, files: Sequence[str] = ()) -> File:
    """`files` chooses among a folder's files."""
    if isinstance(source, pd.DataFrame):
        return File("table.csv", source.to_csv(index=False).encode())
    path = Path(source)
    try:
        if path.is_dir():
            return File(f"{path.resolve().name}.zip", pack_folder(path, files))
        return File(path.name, path.read_bytes())
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}.") from error
