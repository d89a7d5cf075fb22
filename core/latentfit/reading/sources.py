"""From a file's bytes, an archive of files or a DataFrame to cells."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.advice import Remedy, note_of
from latentfit.data.errors import Problem, TableError
from latentfit.data.patterns import Pattern
from latentfit.data.read_options import FILE_NAME_FIELDS, ReadLimits, ReadOptions
from latentfit.reading import bids
from latentfit.reading.archive import Archive, is_first_choice, matches, open_zip
from latentfit.reading.cells import Cells, Column, Origin
from latentfit.reading.columns import assign_roles, called, roles_among
from latentfit.reading.edits import Keeper, with_joined_columns
from latentfit.reading.file_names import FROM_NAME, named_after_files, roles_by_pattern
from latentfit.reading.findings import CHOOSE_FILES, Findings, name_column, named, quoted, refusal
from latentfit.reading.formats import format_named, read_grid
from latentfit.reading.formats.frames import column_of
from latentfit.reading.grid import Grid, NoTableError, Source, Table
from latentfit.reading.limits import check_bytes
from latentfit.reading.stack import Stack, other_columns
from latentfit.reading.unrated_files import UnratedFiles
from latentfit.reading.value_labels import with_labels
from latentfit.reading.wide import as_wide, unpivot

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_NO_SHOCKS = Remedy(
    "If the trials of such a file had no shock, say so", "empty_outcome", "no-shock"
)


class Loader:
    """Reads one upload. `required` are the roles that need a column."""

    def __init__(
        self,
        options: ReadOptions,
        limits: ReadLimits,
        required: Sequence[str],
        *,
        of_scores: bool = False,
    ) -> None:
        self.options, self.limits, self.findings = options, limits, Findings()
        self.people: bytes | None = None
        """The table of participants in a BIDS folder."""
        excused = "outcome" if options.empty_outcome == "no-shock" else ""
        self._required = [role for role in required if role != excused]
        self._of_scores = of_scores
        self._pattern = Pattern(options.file_name, FILE_NAME_FIELDS) if options.file_name else None
        self._keeper = Keeper(options.keep)
        self._stack = Stack(limits)
        self._unnamed: dict[int, str] = {}
        self._strangers: list[Grid] = []
        self._without_outcomes: list[str] = []
        self._unrated = UnratedFiles()
        self._found_trials = False
        self._unpacked = 0

    def from_bytes(self, content: bytes, filename: str) -> Cells:
        name = _printable(filename) or "The file"
        for path, grid, among_many in self._grids(content, name):
            try:
                self._add(grid, path, self.limits, among_many=among_many)
            except TableError as error:
                self.findings.problems += error.problems
        if self._strangers and not self._found_trials:
            first = self._strangers[0]
            self._positions(first.header, first, ["participant"] * (not self._of_scores))
        if self._strangers:
            names = named(grid.origin.name for grid in self._strangers)
            self.findings.warn(f"Left out files without the columns that are needed: {names}.")
        return self._finish(name)

    def from_frame(self, frame: pd.DataFrame) -> Cells:
        if self._pattern:
            raise refusal("A DataFrame has no file name to take roles from.")
        if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index(allow_duplicates=True)
        origin = Origin("The DataFrame", "position")
        columns = [column_of(str(name).strip(), series) for name, series in frame.items()]
        table = Table(columns, np.arange(len(frame)))
        self._stack = Stack(None)
        self._add(Grid(origin, table.header, None, table), "", None, among_many=False)
        return self._finish(origin.name)

    def column_names(self, content: bytes, filename: str) -> list[str]:
        grids = self._grids(content, _printable(filename) or "The file")
        headers = [grid.header for _, grid, _ in grids] or [g.header for g in self._strangers]
        names = dict.fromkeys(_printable(name) for header in headers for name in header)
        if not names:
            self.findings.raise_problems()
        return list(filter(None, names))

    def _grids(self, content: bytes, name: str) -> Iterator[tuple[str, Grid, bool]]:
        """Each file's path and table, and whether the file is one of an archive's."""
        check_bytes(len(content), name, self.limits)
        archive = open_zip(content, name, self.limits)
        if archive is None or archive.is_workbook:
            yield name, self._grid(content, name), False
            return
        paths = bids.without_sidecars(archive.paths)
        if not self._of_scores and (people := bids.people_table(paths)):
            self._count(archive.unpacked_size([people]), name)
            self.people = next(archive.files([people]))[1]
            paths = [path for path in paths if path != people]
        if self.options.files:
            if not (chosen := [path for path in paths if matches(path, self.options.files)]):
                fault = f"No file fits {named(self.options.files)}. There are {named(paths)}."
                raise refusal(fault, CHOOSE_FILES)
            yield from self._members(archive, bids.without_copies(chosen), name)
            return
        tables = [path for path in bids.without_copies(paths) if format_named(path)]
        chosen = list(filter(is_first_choice, tables))
        yield from self._members(archive, chosen, name)
        if not self._found_trials:
            yield from self._members(archive, [p for p in tables if not is_first_choice(p)], name)
            chosen = tables
        if others := sorted(set(paths) - set(chosen), key=lambda p: (not format_named(p), p)):
            wish = Remedy("To read some of them, choose all the files to read", "files")
            self.findings.warn(
                f"Left out files of other kinds: {named(others)}.",
                *[wish] * bool(format_named(others[0])),
            )

    def _members(
        self, archive: Archive, paths: list[str], name: str
    ) -> Iterator[tuple[str, Grid, bool]]:
        self._count(archive.unpacked_size(paths), name)
        # A file in an archive that has none of these is something else, such as a README.
        telling = {"participant"} if self._of_scores else {"outcome", "rating"}
        for path, content in archive.files(paths):
            try:
                grid = self._grid(content, path)
            except NoTableError as error:
                self.findings.warn(f"{error} It was left out.", place=path, kind="no table")
            except TableError as error:
                self.findings.problems += error.problems
            else:
                if roles_among(grid.header, self.options) & telling:
                    self._found_trials = True
                    yield path, grid, True
                else:
                    self._strangers.append(replace(grid, body=Table([], np.empty(0, np.int64))))

    def _grid(self, content: bytes, name: str) -> Grid:
        if archive := open_zip(content, name, self.limits):
            if not archive.is_workbook:
                raise TableError(f"{name} is a zip inside a zip. Unpack it first.")
            self._count(archive.unpacked_size(), name)
        source = Source(content, name, self.options, self.limits, self.findings, self._of_scores)
        return read_grid(source)

    def _count(self, unpacked: int, name: str) -> None:
        self._unpacked += unpacked
        check_bytes(
            self._unpacked, name if unpacked == self._unpacked else "The upload", self.limits
        )

    def _add(self, grid: Grid, path: str, limits: ReadLimits | None, *, among_many: bool) -> None:
        stated = roles_by_pattern(path, self._pattern) if self._pattern else {}
        implied = {} if self._pattern or self._of_scores else bids.roles_in(path)
        excused = [*stated, *implied, *["participant"] * (among_many and not self._of_scores)]
        table = None
        if self.options.wide:
            table = unpivot(grid.table(), self.options, limits, grid.place, self.findings)
        if any("*" in name for name in self.options.columns.values()):
            table = with_joined_columns(
                grid.table() if table is None else table, self.options, grid.origin
            )
        header = grid.header if table is None else table.header
        design = self.options.schedule and "rating" not in roles_among(header, self.options)
        excused += ["rating", "participant"] * design
        try:
            positions = self._positions(header, grid, excused, among_many=among_many)
        except TableError as error:
            if not among_many or self._of_scores or not _lacks_only_ratings(error, self.options):
                raise
            if "rating" in roles_among(header, self.options):
                raise
            unrated = self.options.model_copy(
                update={"columns": {**self.options.columns, "rating": ""}}
            )
            positions = assign_roles(header, unrated, (), grid.place)
            has_id = "participant" in {*positions, *stated, *implied}
            self._unrated.add(path, header, error, has_id=has_id)
            if not has_id:
                return
        else:
            self._unrated.rated_columns.update(header)
        if implied and "cue" not in positions.keys() | self.options.columns.keys():
            free = [at for at in called(header, "trial_type") if at not in positions.values()]
            positions |= {"cue": free[0]} if free else {}
        table = grid.table() if table is None else table
        size, kept = len(table), np.flatnonzero(self._keeper.rows(table, grid.place))
        # Onsets may start again with a session or phase that the table itself names.
        by_time = implied and not positions.keys() & {"trial", "session", "phase"}
        if (timed := bids.onsets(table) if by_time else None) is not None:
            if (np.diff(timed[kept]) < 0).any():
                self.findings.warn("the rows were put in the order of their onsets.", place=path)
            kept = kept[np.argsort(timed[kept], kind="stable")]
        table = table if len(kept) == size and timed is None else table.take(kept)

        roles = {role: self._labelled(table.columns[at], role) for role, at in positions.items()}
        for role, pattern in self.options.wide.items():
            if role in roles:
                roles[role] = replace(roles[role], name=pattern)
        taken = positions.keys() | (self.options.columns.keys() - {"participant"})
        from_name = {role: label for role, label in implied.items() if role not in taken} | stated
        roles |= {role: Column.constant(FROM_NAME, t, len(table)) for role, t in from_name.items()}
        if design and not among_many:
            roles.setdefault("participant", Column.constant("(none)", "schedule", len(table)))
        if "participant" in self._required and "participant" not in roles:
            self._unnamed[len(self._stack.origins)] = path
        if "outcome" not in roles and not self._of_scores:
            self._without_outcomes.append(grid.origin.name)
        others = other_columns(table.columns, positions)
        timing = () if timed is None else bids.TIMING
        others = {n: self._labelled(column, "") for n, column in others.items() if n not in timing}
        self._stack.add(grid.origin, roles, others, table.lines, kept, size)

    def _labelled(self, column: Column, role: str) -> Column:
        return with_labels(column, role, self.options, self.findings)

    def _positions(
        self, header: list[str], grid: Grid, excused: list[str], *, among_many: bool = False
    ) -> dict[str, int]:
        required = [role for role in self._required if role not in excused]
        try:
            return assign_roles(header, self.options, required, grid.place, grid.header_line)
        except TableError as error:
            problems = list(error.problems)
        lacks_ratings = any(problem.column == "rating" for problem in problems)
        if lacks_ratings and not self.options.wide and (note := as_wide(header, grid.place)):
            answered = ("rating", "outcome") if note.remedies[0].exact else ()
            rest = [problem for problem in problems if problem.column not in answered]
            problems = [note.as_problem(grid.header_line), *rest]
        if self._of_scores:
            raise TableError(map(_for_scores, problems))
        raise TableError(map(_with_other_files, problems) if among_many else problems)

    def _finish(self, name: str) -> Cells:
        self._unrated.report(self.findings, others_have_ids=not self._unnamed)
        self.findings.raise_problems()
        self._keeper.report(self.findings)
        self.findings.raise_problems()
        if self._without_outcomes:
            self.findings.warn(
                f"There is no outcome column in {named(self._without_outcomes)}, so no trial "
                "there has a shock.",
                name_column("outcome"),
            )
        cells = named_after_files(self._stack.finish(), self._unnamed, self.findings)
        if not len(cells):
            why = (note.statement for note in self.findings.notes)
            kept = " that are kept" if self.options.keep else ""
            raise TableError(" ".join([f"{name} has no rows of data{kept}.", *why]))
        for column in [*cells.roles.values(), *cells.others]:
            if _NOT_TEXT.search(column.name):
                raise TableError(f"{name}: the column name {quoted(column.name)} is not text.")
            if _NOT_TEXT.search("".join(column.labels)):
                self.findings.problems += cells.problems(
                    column.where(_NOT_TEXT.search),
                    column,
                    lambda _: "a NUL character or half a Unicode character. Remove it.",
                )
        self.findings.raise_problems()
        return cells


def _lacks_only_ratings(error: TableError, options: ReadOptions) -> bool:
    return [problem.column for problem in error.problems] == [
        options.columns.get("rating", "rating")
    ]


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
