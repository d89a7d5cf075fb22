"""Zip archives and folders. Their files are read in memory, and never written anywhere."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading.formats import SAVE_AGAIN, format_named, is_json_name
from latentfit.reading.grid import check_bytes, check_lines
from latentfit.reading.layouts import all_layouts
from latentfit.reading.layouts.base import Folder
from latentfit.reading.numbers import natural

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_ODS = b"application/vnd.oasis.opendocument.spreadsheet"
_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
_MAX_FILES = 100_000
_BLOCK_BYTES = 1 << 20
_SPARE_BYTES = 100_000_000
"""Beyond this, a folder's files of the second choice are more likely recordings than tables."""


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise TableError(f"{name} is damaged or locked by a password. Save it again.") from error


class Archive:
    def __init__(self, content: bytes, name: str, limits: ReadLimits) -> None:
        self._limits = limits
        with _refusing_damage(name):
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._members: dict[str, list[zipfile.ZipInfo]] = {}
        for member in self._zip.infolist():
            self._members.setdefault(member.filename.replace("\\", "/"), []).append(member)
        self.paths = list(filter(_is_users_file, self._members))
        self.is_workbook = bool({"xl/workbook.xml", "xl/workbook.bin"} & set(self.paths))
        if "mimetype" in self.paths:
            self.is_workbook = _ODS in next(self._blocks(self._zip.getinfo("mimetype"), name), b"")
        if not self.is_workbook and {"mimetype", "[Content_Types].xml"} & set(self.paths):
            raise TableError(f"{name} is an office document, but not a workbook. {SAVE_AGAIN}")

    def unpacked_size(self, paths: Iterable[str] | None = None) -> int:
        """The declared size, which binds: zipfile reads no further than that."""
        wanted = self._members if paths is None else paths
        return sum(member.file_size for path in wanted for member in self._members[path])

    def files(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """With 2 before 10."""
        members = [(path, each) for path in paths for each in self._members[path]]
        if len(members) > _MAX_FILES:
            raise LimitError(f"The upload is past the limit of {_MAX_FILES:,} files. Split it up.")
        for path, member in sorted(members, key=lambda pair: natural(pair[0])):
            kind = format_named(path)
            has_lines = not (kind and kind.binary) and not is_json_name(path)
            content, lines = io.BytesIO(), 0
            for block in self._blocks(member, path):
                content.write(block)
                lines += block.count(b"\n") if has_lines else 0
                check_lines(lines, self._limits)
            yield path, content.getvalue()

    def _blocks(self, member: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
        # The other methods unpack a block to any size before zipfile can cut it short.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise TableError(f"{name} uses an unusual compression. Zip it again with Deflate.")
        with _refusing_damage(name), self._zip.open(member) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block


def open_zip(content: bytes, name: str, limits: ReadLimits) -> Archive | None:
    return Archive(content, name, limits) if content[:4] in _ZIP_SIGNATURES else None


def sort_files(paths: Sequence[str], globs: Sequence[str]) -> Folder:
    folder = Folder(paths, [path for path in paths if not globs or _matches(path, globs)])
    for layout in all_layouts():
        folder = layout.sort(folder)
    return folder


def _matches(path: str, globs: Sequence[str]) -> bool:
    """A glob may leave out the folders above, since a zip often has one more than its source."""
    path = f"/{path.lower()}"
    tails = (glob.lower().replace("\\", "/").replace("**/", "*").lstrip("./") for glob in globs)
    return any(path.endswith(f"/{tail}") or fnmatchcase(path, f"*/{tail}") for tail in tails)


def is_first_choice(path: str) -> bool:
    return bool((kind := format_named(path)) and kind.first_choice)


def pack_folder(path: str | os.PathLike[str], files: Sequence[str] = ()) -> bytes:
    """A folder as a zip. Files that will not be read go in empty, to be named as left out."""
    folder = Path(path)
    buffer = io.BytesIO()
    try:
        names: list[str] = []
        for parent, inner, own in os.walk(folder, onerror=_raise):
            inner[:] = filter(_is_users_file, inner)
            above = Path(parent).relative_to(folder).parts
            names += ("/".join([*above, name]) for name in own)
        found = sort_files(sorted(filter(_is_users_file, names)), files)
        tables = [name for name in found.trials if files or format_named(name)]
        first = [] if files else list(filter(is_first_choice, tables))
        spare = [folder / name for name in {*tables} - {*first}]
        if first and sum(each.stat().st_size for each in spare if each.exists()) > _SPARE_BYTES:
            tables = first
        beside = {*chain(*found.scores), *found.sidecars}
        # A link that leads nowhere matters only where its content would be read.
        read = {*(first or tables), *(n for n in [*tables, *beside] if (folder / n).exists())}
        check_bytes(sum((folder / name).stat().st_size for name in read), str(folder), ReadLimits())
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in sorted({*(found.trials or found.paths), *beside, *found.people.values()}):
                content = (folder / name).read_bytes() if name in read else b""
                member = zipfile.ZipInfo(name.encode(errors="replace").decode())
                archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    except OSError as error:
        why = error.strerror
        if error.filename and Path(error.filename).is_symlink():
            why = "it is a link to a file that is not there. In a DataLad clone, get it first"
        raise TableError(f"Cannot read {error.filename}: {why}.") from error
    return buffer.getvalue()


def _raise(error: OSError) -> None:
    raise error


def _is_users_file(name: str) -> bool:
    parts = [part for part in name.lower().split("/") if part not in (".", "..")]
    hidden = any(part.startswith((".", "~$")) or part in _SYSTEM_FILES for part in parts)
    return not hidden and not name.endswith("/")
