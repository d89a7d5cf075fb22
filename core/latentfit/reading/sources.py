"""From a file's bytes, an archive of files or a DataFrame to cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import charset_normalizer
import numpy as np
import pandas as pd

from latentfit.data.errors import Problem, TableError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.reading.archive import (
    ZIP_SIGNATURES,
    is_json_name,
    open_zip,
    tables_in,
    unpacked_size,
)
from latentfit.reading.cells import Cells, CellsBuilder, Column, as_text, other_names
from latentfit.reading.columns import assign_roles, roles_among
from latentfit.reading.delimited import read_delimited
from latentfit.reading.findings import Findings, named, quoted
from latentfit.reading.grid import Grid, NoTableError, Origin, check_bytes, check_lines, count_lines
from latentfit.reading.json_records import read_json
from latentfit.reading.workbook import check_workbook, is_workbook, read_workbook

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\x1f\x8b": "a gzip file",
    b"$FL2": "an SPSS file",
    b"MATLAB ": "a MATLAB file",
    b"%PDF": "a PDF",
}
_SAVE_AGAIN = "Save it as CSV in UTF-8, or as xlsx."
_JSON_START = re.compile(r'\s*(\[\s*[\[\]{]|\{\s*["}])')
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass
class Loader:
    options: ReadOptions
    limits: ReadLimits
    required: tuple[str, ...]
    """The roles that need a column. The last one marks a sheet as the one that is wanted."""
    findings: Findings = field(default_factory=Findings)
    _unpacked: int = 0

    def from_bytes(self, content: bytes, filename: str) -> Cells:
        name = _printable(filename) or "The file"
        builder = CellsBuilder(self.limits)
        unnamed: dict[int, str] = {}
        skipped: list[Grid] = []
        added = 0
        for path, grid, among_many in self._grids(content, name):
            stated = self.options.columns
            if among_many and not roles_among(grid.header, stated) & self._telling_roles:
                skipped.append(replace(grid, records=iter(())))
                continue
            positions = self._assign(grid, may_lack_participant=among_many)
            if positions is not None:
                builder.add(grid, positions)
                if "participant" in self.required and "participant" not in positions:
                    unnamed[added] = path
                added += 1
        if skipped and not added:
            self._assign(skipped[0], may_lack_participant=True)
        self.findings.raise_problems()
        if skipped:
            names = named(grid.origin.name for grid in skipped)
            self.findings.warn(f"Left out files without the columns that are needed: {names}.")
        return self._checked(self._named_after_files(builder.finish(), unnamed), name)

    def from_frame(self, frame: pd.DataFrame) -> Cells:
        if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index(allow_duplicates=True)
        origin = Origin("The DataFrame", "position")
        header = [str(name).strip() for name in frame.columns]
        positions = assign_roles(header, self.options.columns, self.required, Problem(origin.name))
        rows = np.arange(len(frame))
        cells = Cells(
            {role: _column_of(header[at], frame.iloc[:, at]) for role, at in positions.items()},
            [_column_of(n, frame.iloc[:, at]) for at, n in other_names(header, positions).items()],
            [origin],
            np.zeros(len(frame), np.int32),
            rows,
            rows,
        )
        return self._checked(cells, origin.name)

    def column_names(self, content: bytes, filename: str) -> list[str]:
        grids = self._grids(content, _printable(filename) or "The file")
        names = dict.fromkeys(_printable(name) for _, grid, _ in grids for name in grid.header)
        if not names:
            self.findings.raise_problems()
        return list(filter(None, names))

    def _grids(self, content: bytes, name: str) -> Iterator[tuple[str, Grid, bool]]:
        """Each file's name and table, and whether the file is one of an archive's."""
        check_bytes(len(content), name, self.limits)
        archive = open_zip(content, name, self.limits) if content[:4] in ZIP_SIGNATURES else None
        if archive is None or is_workbook(archive):
            yield name, self._grid(content, name), False
            return
        if {"mimetype", "[Content_Types].xml"} & set(archive.namelist()):
            raise TableError(f"{name} is an office document other than xlsx. {_SAVE_AGAIN}")
        self._unpacked = unpacked_size(archive)
        for path, member in tables_in(archive, self.limits, self.findings):
            try:
                yield path, self._grid(member, path), True
            except NoTableError as error:
                self.findings.warn(f"{error} It was left out.", kind="no table")
            except TableError as error:
                self.findings.problems += error.problems

    @property
    def _telling_roles(self) -> set[str]:
        """A file in an archive that has none of these is something else, such as a README."""
        return {"outcome", "rating"} if "outcome" in self.required else set(self.required)

    def _assign(self, grid: Grid, *, may_lack_participant: bool) -> dict[str, int] | None:
        excused = may_lack_participant and "outcome" in self.required
        required = [role for role in self.required if role != "participant" or not excused]
        try:
            return assign_roles(grid.header, self.options.columns, required, grid.place)
        except TableError as error:
            self.findings.problems += error.problems
            return None

    def _grid(self, content: bytes, name: str) -> Grid:
        if content[:4] in ZIP_SIGNATURES:
            archive = open_zip(content, name, self.limits)
            self._unpacked += unpacked_size(archive)
            check_bytes(self._unpacked, "The upload", self.limits)
            check_workbook(archive, name, self.limits, self.findings)
            key_role = self.required[-1] if self.required else None
            return read_workbook(content, name, self.options, key_role, self.limits, self.findings)
        for signature, kind in _OTHER_FORMATS.items():
            if content.startswith(signature):
                raise TableError(f"{name} is {kind}. {_SAVE_AGAIN}")
        if not is_json_name(name):
            check_lines(count_lines(content), self.limits)
        text = self._decode(content, name)
        if is_json_name(name) or _JSON_START.match(text):
            return read_json(text, name, self.limits)
        utf8 = text.removesuffix("\x1a").encode()
        return read_delimited(utf8, name, self.options.columns, self.limits, self.findings)

    def _decode(self, content: bytes, name: str) -> str:
        try:
            # A sample of one byte leaves the choice to which encoding is valid. The library's
            # statistics suit prose, and take a table's UTF-8 umlauts for cp1252.
            match = charset_normalizer.from_bytes(
                content,
                cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
                steps=1,
                chunk_size=1,
                threshold=100,
                preemptive_behaviour=False,
            )[0]
            text = str(match)
        except (IndexError, UnicodeError) as error:
            raise TableError(f"{name} is not text in a known encoding. {_SAVE_AGAIN}") from error
        if (position := text.find("\0")) >= 0:
            line = text.count("\n", 0, position) + 1
            fault = f"{name}, line {line}: a NUL character, so this is damaged or is not text."
            raise TableError([Problem(f"{fault} {_SAVE_AGAIN}", line)])
        if match.encoding == "cp1252":
            self.findings.warn("Text that is not UTF-8 was read as Windows-1252: check accents.")
        return text

    def _named_after_files(self, cells: Cells, paths: dict[int, str]) -> Cells:
        """Give each file without a participant column its own name as the participant."""
        if not paths:
            return cells
        stems = {file: PurePosixPath(path).stem for file, path in paths.items()}
        if len(set(stems.values())) < len(stems):
            stems = {file: path.rpartition(".")[0] for file, path in paths.items()}
        column = cells.roles.get("participant") or Column.constant("(file name)", "", len(cells))
        code_of_file = np.full(len(cells.origins), -1, np.int32)
        code_of_file[list(stems)] = len(column.labels) + np.arange(len(stems))
        codes = np.where(code_of_file[cells.files] < 0, column.codes, code_of_file[cells.files])
        self.findings.warn(
            "Files without a participant column were each taken as one participant, named after "
            f"the file: {named(stems.values())}."
        )
        labels = [*column.labels, *stems.values()]
        return cells.with_role("participant", Column.merged(column.name, codes, labels))

    def _checked(self, cells: Cells, name: str) -> Cells:
        if not len(cells):
            raise TableError(" ".join([f"{name} has no rows of data.", *self.findings.warnings]))
        for column in [*cells.roles.values(), *cells.others]:
            if _NOT_TEXT.search(column.name):
                raise TableError(f"{name}: the column name {quoted(column.name)} is not text.")
            if any(map(_NOT_TEXT.search, column.labels)):
                self.findings.problems += cells.problems(
                    column.where(_NOT_TEXT.search),
                    column,
                    lambda _: "a NUL character or half a Unicode character. Remove it.",
                )
        self.findings.raise_problems()
        return cells


def _printable(name: str) -> str:
    return _NOT_TEXT.sub("?", name)


def _column_of(name: str, series: pd.Series) -> Column:
    absent = series.isna().to_numpy()
    if pd.api.types.is_numeric_dtype(series):
        codes, distinct = pd.factorize(series)
        labels = list(map(as_text, distinct.tolist()))
    else:
        # Not pandas' factorize, which merges 1 with True and ends text at a NUL.
        positions: dict[str, int] = {}
        texts = map(as_text, series.to_numpy(object))
        codes = np.fromiter((positions.setdefault(t, len(positions)) for t in texts), np.int32)
        labels = list(positions)
    return Column.merged(name, np.where(absent, len(labels), codes).astype(np.int32), [*labels, ""])
