"""Zip archives and folders. Their files are read in memory, and never written anywhere."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from latentfit.data.errors import InputError, LimitError, TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading.findings import Findings, named
from latentfit.reading.grid import check_bytes, check_lines

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson")
_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
_MAX_FILES = 100_000
_BLOCK_BYTES = 1 << 20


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


def open_zip(content: bytes, name: str, limits: ReadLimits) -> zipfile.ZipFile:
    with _refusing_damage(name):
        archive = zipfile.ZipFile(io.BytesIO(content))
    if len(archive.infolist()) > _MAX_FILES:
        raise LimitError(f"{name} is past the limit of {_MAX_FILES:,} files. Split it up.")
    check_bytes(unpacked_size(archive), name, limits)
    return archive


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """The declared size, which binds: zipfile reads no further than that."""
    return sum(member.file_size for member in archive.infolist())


def blocks_of(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    # The other methods unpack a block to any size before zipfile can cut it short.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise TableError(f"{name} uses an unusual compression. Zip it again with Deflate.")
    with _refusing_damage(name), archive.open(member) as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block


def tables_in(
    archive: zipfile.ZipFile, limits: ReadLimits, findings: Findings
) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file that may hold a table, with 2 before 10."""
    members = [(member.filename.replace("\\", "/"), member) for member in archive.infolist()]
    members = [(name, member) for name, member in members if _is_users_file(name)]
    members.sort(key=lambda pair: _natural(pair[0]))
    if others := [name for name, _ in members if not _may_be_table(name)]:
        findings.warn(f"Left out files that are not CSV, TSV, xlsx or JSON: {named(others)}.")
    for name, member in members:
        if _may_be_table(name):
            content, lines = io.BytesIO(), 0
            for block in blocks_of(archive, member, name):
                content.write(block)
                lines += block.count(b"\n")
                if not is_json_name(name):
                    check_lines(lines, limits)
            yield name, content.getvalue()


def is_json_name(name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl", ".ndjson"))


def pack_folder(path: str | os.PathLike[str]) -> bytes:
    """A folder as a zip. Files that cannot hold a table go in empty, to be named as left out."""
    folder = Path(path)
    buffer = io.BytesIO()
    try:
        names = sorted(
            (Path(parent) / file).relative_to(folder).as_posix()
            for parent, _, files in os.walk(folder, onerror=_raise)
            for file in files
        )
        names = list(filter(_is_users_file, names))
        size = sum((folder / name).stat().st_size for name in names if _may_be_table(name))
        check_bytes(size, str(folder), ReadLimits())
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                content = (folder / name).read_bytes() if _may_be_table(name) else b""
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


def _may_be_table(name: str) -> bool:
    return name.lower().endswith(_TABLE_SUFFIXES)


def _natural(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
