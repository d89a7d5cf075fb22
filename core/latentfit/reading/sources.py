"""From a file's bytes, an archive of files or a DataFrame to cells."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from latentfit.data.errors import Problem, Remedy, TableError, note_of
from latentfit.data.patterns import Pattern
from latentfit.data.read_options import FILE_NAME_FIELDS, ReadLimits, ReadOptions
from latentfit.reading.archive import Archive, is_first_choice, open_zip, sort_files
from latentfit.reading.cells import FROM_NAME, Cells, Origin, TextColumn, stacked
from latentfit.reading.columns import assign_roles, called, roles_among
from latentfit.reading.edits import Keeper, with_joined_columns, with_labels
from latentfit.reading.findings import (
    CHOOSE_FILES,
    STATE_PATTERN,
    Findings,
    name_column,
    named,
    quoted,
    refusal,
)
from latentfit.reading.formats import format_named, read_grid
from latentfit.reading.formats.frames import column_of
from latentfit.reading.grid import Grid, NoTableError, Source, Table, check_bytes, check_size
from latentfit.reading.layouts import all_layouts
from latentfit.reading.layouts.base import File

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_NO_SHOCKS = Remedy(
    "If the trials of such a file had no shock, say so", "empty_outcome", "no-shock"
)
_NO_LIMITS = ReadLimits(2**63, 2**63, 2**63)


class Loader:
    """Reads one upload. `required` are the roles that need a column."""

    def __init__(
        self,
        options: ReadOptions,
        limits: ReadLimits,
        required: Sequence[str],
        *,
        of_scores: bool = False,
        known_ids: str = "",
    ) -> None:
        """`known_ids` names a column of participants that serves where none is recognised."""
        self._known_ids = known_ids
        self.options, self.limits, self.findings = options, limits, Findings()
        self.scores: list[tuple[Archive, Sequence[str]]] = []
        """The folder's own tables of scores, still to be read."""
        excused = "outcome" if options.empty_outcome == "no-shock" else ""
        self._required = [role for role in required if role != excused]
        self._of_scores = of_scores
        self._pattern = Pattern(options.file_name, FILE_NAME_FIELDS) if options.file_name else None
        self._keeper = Keeper(options)
        self._parts: list[tuple[str, Cells]] = []
        self._columns: set[str] = set()
        self._other_files: list[File] = []
        self._unrated: list[tuple[File, TableError]] = []
        self._found_trials = False
        self._unpacked = self._rows_seen = self._rows_kept = 0

    def from_bytes(self, content: bytes, filename: str) -> Cells:
        name = _printable(filename) or "The file"
        return self._cells(self._files(content, name), name)

    def from_members(self, archive: Archive, paths: Sequence[str]) -> Cells:
        return self._cells(self._members(archive, paths, paths[0]), paths[0])

    def from_frame(self, frame: pd.DataFrame) -> Cells:
        if self._pattern:
            raise refusal("A DataFrame has no file name to take roles from.")
        if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index(allow_duplicates=True)
        origin = Origin("The DataFrame", "position")
        columns = [column_of(str(name).strip(), series) for name, series in frame.items()]
        table = Table(columns, np.arange(len(frame)))
        source = Source(b"", "", self.options, _NO_LIMITS, self.findings, self._of_scores)
        return self._cells(
            iter([File(source, Grid(origin, table.header, None, table))]), origin.name
        )

    def column_names(self, content: bytes, filename: str) -> list[str]:
        headers: list[list[str]] = []
        others: list[list[str]] = []
        for file in self._files(content, _printable(filename) or "The file"):
            (headers if self._is_wanted(file) else others).append(file.grid.header)
        names = dict.fromkeys(_printable(name) for header in headers or others for name in header)
        if not names:
            self.findings.raise_problems()
        return list(filter(None, names))

    def _files(self, content: bytes, name: str) -> Iterator[File]:
        check_bytes(len(content), name, self.limits)
        archive = open_zip(content, name, self.limits)
        if archive is None or archive.is_workbook:
            yield self._file(content, name)
            return
        folder = sort_files(archive.paths, self.options.files)
        self.scores = [(archive, paths) for paths in folder.scores]
        self.findings.people |= dict.fromkeys([] if self._pattern else folder.people)
        if self.options.files:
            if not folder.trials:
                fault = (
                    f"No file fits {named(self.options.files)}. There are {named(folder.paths)}."
                )
                raise refusal(fault, CHOOSE_FILES)
            yield from self._members(archive, folder.trials, name)
            return
        tables = list(filter(format_named, folder.trials))
        chosen = list(filter(is_first_choice, tables))
        yield from self._members(archive, chosen, name)
        if not self._found_trials:
            yield from self._members(archive, [p for p in tables if not is_first_choice(p)], name)
            chosen = tables
        if others := sorted({*folder.trials} - {*chosen}, key=lambda p: (not format_named(p), p)):
            wish = Remedy("To read some of them, choose all the files to read", "files")
            self.findings.warn(
                f"Left out files of other kinds: {named(others)}.",
                *[wish] * bool(format_named(others[0])),
            )

    def _members(self, archive: Archive, paths: Sequence[str], name: str) -> Iterator[File]:
        def sidecar(path: str) -> bytes | None:
            if path not in archive.paths:
                return None
            self._count(archive.unpacked_size([path]), name)
            return next(archive.files([path]))[1]

        self._count(archive.unpacked_size(paths), name)
        for path, content in archive.files(paths):
            try:
                yield replace(self._file(content, path, among_many=True), sidecar=sidecar)
            except NoTableError as error:
                self.findings.warn(f"{error} It was left out.", place=path, kind="no table")
            except TableError as error:
                self.findings.problems += error.problems

    def _file(self, content: bytes, name: str, *, among_many: bool = False) -> File:
        if archive := open_zip(content, name, self.limits):
            if not archive.is_workbook:
                raise TableError(f"{name} is a zip inside a zip. Unpack it first.")
            self._count(archive.unpacked_size(), name)
        source = Source(
            content, name, self.options, self.limits, self.findings, self._of_scores, among_many
        )
        return File(replace(source, content=b""), read_grid(source))

    def _count(self, unpacked: int, name: str) -> None:
        self._unpacked += unpacked
        check_bytes(
            self._unpacked, name if unpacked == self._unpacked else "The upload", self.limits
        )

    def _is_wanted(self, file: File) -> bool:
        """A file in an archive that has no telling column is something else, such as a README."""
        telling = {"participant"} if self._of_scores else {"outcome", "rating"}
        wanted = bool(telling & {*roles_among(file.grid.header, self.options), *file.labels})
        self._found_trials |= wanted
        return wanted or not file.source.among_many

    def _cells(self, files: Iterator[File], name: str) -> Cells:
        for file in files:
            try:
                self._add(file)
            except TableError as error:
                self.findings.problems += error.problems
        if self._other_files and not self._found_trials:
            self._positions(self._other_files[0], ["participant"] * (not self._of_scores))
        if self._other_files:
            names = named(file.grid.origin.name for file in self._other_files)
            self.findings.warn(f"Left out files without the columns that are needed: {names}.")
        self._judge_unrated()
        self.findings.raise_problems()
        self._keeper.report(self.findings)
        self.findings.raise_problems()
        if not self._rows_kept:
            why = (note.statement for note in self.findings.notes)
            kept = " that are kept" if self.options.keep else ""
            raise TableError(" ".join([f"{name} has no rows of data{kept}.", *why]))
        lacking = [part.origins[0].name for _, part in self._parts if "outcome" not in part.roles]
        if lacking and not self._of_scores:
            self.findings.warn(
                f"There is no outcome column in {named(lacking)}, so no trial there has a shock.",
                name_column("outcome"),
            )
        cells = stacked(self._named_after_files())
        self._parts.clear()
        _refuse_non_text(cells, name, self.findings)
        return cells

    def _add(self, raw: File) -> None:
        file = raw
        for layout in all_layouts():
            file = layout.reshape(file)
        header, options = file.grid.header, file.source.options
        if self._known_ids in filter(None, header) and "participant" not in roles_among(
            header, options
        ):
            columns = {"participant": self._known_ids, **options.columns}
            options = options.model_copy(update={"columns": columns})
            file = replace(file, source=replace(file.source, options=options))
        if not self._is_wanted(file):
            alone = replace(file.source, among_many=False)
            self._other_files.append(_without_rows(replace(file, source=alone)))
            return
        options, path, origin = file.source.options, file.source.name, file.grid.origin
        if any("*" in name for name in options.columns.values()):
            table = with_joined_columns(file.grid.table(), options, origin)
            file = replace(file, grid=file.grid.with_table(table))
        stated = _roles_by_pattern(path, self._pattern) if self._pattern else {}
        excused = [
            *stated,
            *file.labels,
            *["participant"] * (file.source.among_many and not self._of_scores),
        ]
        design = options.schedule and "rating" not in roles_among(file.grid.header, options)
        try:
            positions = self._positions(file, excused + ["rating", "participant"] * design)
        except TableError as error:
            if not file.source.among_many or not _lacks_only_ratings(file, error):
                raise
            unrated = options.model_copy(update={"columns": {**options.columns, "rating": ""}})
            positions = assign_roles(file.grid.header, unrated, (), file.grid.place)
            self._unrated.append((_without_rows(file), error))
            if "participant" not in {*positions, *stated, *file.labels}:
                return
        taken = positions.keys() | (options.columns.keys() - {"participant"})
        labels = {role: label for role, label in file.labels.items() if role not in taken} | stated
        if "participant" in labels:
            self.findings.people[labels["participant"]] = None
        elif "participant" in positions:
            for at in called(raw.grid.header, file.grid.header[positions["participant"]]):
                ids = with_labels(raw.grid.table().columns[at], "participant", options, Findings())
                self.findings.people |= dict.fromkeys(ids.labels)
        elif design and not file.source.among_many:
            labels["participant"] = "schedule"
        self._parts.append((path, self._part(file, positions, labels)))

    def _part(self, file: File, positions: Mapping[str, int], labels: Mapping[str, str]) -> Cells:
        table, options, limits = file.grid.table(), file.source.options, file.source.limits
        if file.source.among_many and not len(table):
            self.findings.warn("there are no trials under the header.", place=file.source.name)
        # A layout may have put the rows in another order.
        rows = self._rows_seen + np.argsort(np.argsort(table.lines, kind="stable"))
        self._rows_seen += len(table)
        if not (kept := self._keeper.rows(table, positions.get("outcome"), file.grid.place)).all():
            table, rows = table.take(kept), rows[kept]

        def labelled(column: TextColumn, role: str, name: str) -> TextColumn:
            return replace(with_labels(column, role, options, self.findings), name=name)

        roles = {
            role: labelled(table.columns[at], role, options.wide.get(role, table.columns[at].name))
            for role, at in positions.items()
        }
        roles |= {role: TextColumn.constant(FROM_NAME, t, len(table)) for role, t in labels.items()}
        others = _other_columns(table.columns, positions)
        self._rows_kept += len(table)
        self._columns |= {*roles, *others}
        check_size(self._rows_seen, 1, limits)
        check_size(self._rows_kept, len(self._columns), limits)
        return Cells(
            roles=roles,
            others=[labelled(column, "", name) for name, column in others.items()],
            origins=[file.grid.origin],
            files=np.zeros(len(table), np.int32),
            lines=table.lines,
            rows=rows,
            headings=table.headings,
        )

    def _positions(self, file: File, excused: list[str]) -> dict[str, int]:
        grid, required = file.grid, [role for role in self._required if role not in excused]
        try:
            return assign_roles(
                grid.header, file.source.options, required, grid.place, grid.header_line
            )
        except TableError as error:
            problems = list(error.problems)
        if self._of_scores:
            raise TableError(map(_for_scores, problems))
        lacks_ratings = any(problem.column == "rating" for problem in problems)
        if lacks_ratings and (offers := [n for each in all_layouts() for n in each.offer(file)]):
            answered = ("rating", "outcome") if any(r.exact for r in offers[0].remedies) else ()
            rest = [problem for problem in problems if problem.column not in answered]
            problems = [*(note.as_problem(grid.header_line) for note in offers), *rest]
        raise TableError(map(_with_other_files, problems) if file.source.among_many else problems)

    def _judge_unrated(self) -> None:
        """What a file with outcomes but no ratings is shows only beside the others."""
        if not self._unrated:
            return
        parts = dict(self._parts)
        rated = [part for part in parts.values() if "rating" in part.roles]
        known = {c.name for part in rated for c in [*part.roles.values(), *part.others]}
        all_have_ids = all("participant" in part.roles for part in parts.values())
        for file, error in self._unrated:
            # A column of its own might hold the ratings under another name.
            if (path := file.source.name) in parts and known >= {*filter(None, file.grid.header)}:
                fault = "there is no rating column, so these trials are unrated."
                self.findings.warn(fault, CHOOSE_FILES, place=path)
            elif path not in parts and all_have_ids and rated:
                fault = "left out, since like a list of conditions it has no participant or rating."
                self.findings.warn(fault, place=path)
            else:
                self.findings.problems += error.problems

    def _named_after_files(self) -> list[Cells]:
        """Each file without a participant gets its own name as the participant."""
        needed = "participant" in self._required
        paths = [path for path, part in self._parts if needed and "participant" not in part.roles]
        ids = {path: PurePosixPath(path).stem for path in paths}
        if max(Counter(ids.values()).values(), default=0) > 1:
            ids = {path: path.rpartition(".")[0] for path in paths}
        if ids:
            self.findings.warn(
                "Files without a participant column were each taken as one participant, named "
                f"after the file: {named(ids.values())}.",
                STATE_PATTERN,
            )
        return [
            part.with_role("participant", TextColumn.constant(FROM_NAME, ids[path], len(part)))
            if path in ids
            else part
            for path, part in self._parts
        ]


def _without_rows(file: File) -> File:
    """So that a file that is only remembered frees its memory."""
    return replace(file, grid=replace(file.grid, body=Table([], np.empty(0, np.int64))))


def _roles_by_pattern(path: str, pattern: Pattern) -> dict[str, str]:
    """A pattern with n slashes is matched against the name and the n folders above it."""
    parts = PurePosixPath(path.removesuffix(PurePosixPath(path).suffix)).parts
    roles = pattern.match("/".join(parts[-1 - pattern.text.count("/") :]))
    if roles is None:
        raise refusal(
            f"the name, without its extension, does not fit the pattern {quoted(pattern.text)}.",
            Remedy("Give a pattern, with * for any part that is not needed,", "file_name"),
            CHOOSE_FILES,
            place=path,
        )
    return roles


def _other_columns(
    columns: Sequence[TextColumn], positions: Mapping[str, int]
) -> dict[str, TextColumn]:
    """Each column without a role under a distinct name, except for a column of row names."""
    others: dict[str, TextColumn] = {}
    for position, column in enumerate(columns):
        name = column.name
        row_names = position == 0 and name in ("", "Unnamed: 0", "...1")
        if not row_names and position not in positions.values():
            distinct = name if name and name not in others else f"{name} (column {position + 1})"
            others[distinct.strip()] = column
    return others


def _refuse_non_text(cells: Cells, name: str, findings: Findings) -> None:
    for column in [*cells.roles.values(), *cells.others]:
        if _NOT_TEXT.search(column.name):
            raise TableError(f"{name}: the column name {quoted(column.name)} is not text.")
        if _NOT_TEXT.search("".join(column.labels)):
            findings.problems += cells.problems(
                column.where(_NOT_TEXT.search),
                column,
                lambda _: "a NUL character or half a Unicode character. Remove it.",
            )
    findings.raise_problems()


def _lacks_only_ratings(file: File, error: TableError) -> bool:
    options = file.source.options
    only = [problem.column for problem in error.problems] == [
        options.columns.get("rating", "rating")
    ]
    return only and "rating" not in roles_among(file.grid.header, options)


def _with_other_files(problem: Problem) -> Problem:
    """One of many files may lack a column because it is of another task, or had no shocks."""
    note = note_of(problem)
    more = (CHOOSE_FILES, _NO_SHOCKS) if problem.column == "outcome" else (CHOOSE_FILES,)
    return replace(note, remedies=note.remedies + more).as_problem(problem.line, problem.column)


def _for_scores(problem: Problem) -> Problem:
    """The options about columns are those of the trials, and would not help here."""
    about_ids = any("participant" in (each.value or ()) for each in note_of(problem).remedies)
    remedies = (Remedy("Name its column of ids", "covariates_participant"),) * about_ids
    return replace(note_of(problem), remedies=remedies).as_problem(problem.line, problem.column)


def _printable(name: str) -> str:
    return _NOT_TEXT.sub("?", name)
