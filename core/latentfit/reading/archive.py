"""Zip archives and folders. Their files are read in memory, and never written anywhere."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading.bids import PEOPLE
from latentfit.reading.formats import SAVE_AGAIN, format_named, is_json_name
from latentfit.reading.limits import check_bytes, check_lines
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
        members = self._zip.infolist()
        if len(members) > _MAX_FILES:
            raise LimitError(f"{name} is past the limit of {_MAX_FILES:,} files. Split it up.")
        self._members = [(member.filename.replace("\\", "/"), member) for member in members]
        self._members.sort(key=lambda pair: natural(pair[0]))
        self.paths = [path for path, _ in self._members if _is_users_file(path)]
        """With 2 before 10."""
        self.is_workbook = bool({"xl/workbook.xml", "xl/workbook.bin"} & set(self.paths))
        if "mimetype" in self.paths:
            self.is_workbook = _ODS in next(self._blocks(self._zip.getinfo("mimetype"), name), b"")
        if not self.is_workbook and {"mimetype", "[Content_Types].xml"} & set(self.paths):
            raise TableError(f"{name} is an office document, but not a workbook. {SAVE_AGAIN}")

    def unpacked_size(self, paths: Sequence[str] | None = None) -> int:
        """The declared size, which binds: zipfile reads no further than that."""
        wanted = set(paths or ())
        return sum(m.file_size for path, m in self._members if paths is None or path in wanted)

    def files(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        wanted = set(paths)
        for path, member in self._members:
            if path in wanted:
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


def matches(path: str, globs: Sequence[str]) -> bool:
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
        names = sorted(
            (Path(parent) / file).relative_to(folder).as_posix()
            for parent, _, found in os.walk(folder, onerror=_raise)
            for file in found
        )
        names = list(filter(_is_users_file, names))
        wanted = [n for n in names if (matches(n, [*files, PEOPLE]) if files else format_named(n))]
        sizes = {name: (folder / name).stat().st_size for name in wanted}
        first = {name: size for name, size in sizes.items() if is_first_choice(name)}
        if first and not files and sum(sizes.values()) - sum(first.values()) > _SPARE_BYTES:
            sizes = first
        check_bytes(sum(sizes.values()), str(folder), ReadLimits())
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                content = (folder / name).read_bytes() if name in sizes else b""
                member = zipfile.ZipInfo(name.encode(errors="replace").decode())
                archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    except OSError as error:
        raise TableError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return buffer.getvalue()


def _raise(error: OSError) -> None:
    raise error


def _is_users_file(name: str) -> bool:
    parts = [part.lower() for part in PurePosixPath(name).parts if part != ".."]
    hidden = any(part.startswith((".", "~$")) or part in _SYSTEM_FILES for part in parts)
    return not hidden and not name.endswith("/")
