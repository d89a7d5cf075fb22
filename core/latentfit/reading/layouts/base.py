"""What a layout can do on the way from a folder's files to one row for each trial."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from latentfit.data.errors import Note
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells
from latentfit.reading.findings import Findings
from latentfit.reading.grid import Grid, Source


@dataclass(frozen=True)
class Folder:
    """The paths in a folder or a zip, by what they are for."""

    paths: Sequence[str]
    trials: Sequence[str]
    """Those that may hold trials."""
    scores: Sequence[Sequence[str]] = ()
    """Tables of covariates, each in one or more files."""
    sidecars: Sequence[str] = ()
    """Those that `File.sidecar` can read."""
    people: Mapping[str, str] = field(default_factory=dict)
    """Everyone who should have trials, with one path that shows it."""


@dataclass(frozen=True)
class File:
    source: Source
    grid: Grid
    labels: Mapping[str, str] = field(default_factory=dict)
    """The participant, session or phase of all its rows, unless a column says otherwise."""
    sidecar: Callable[[str], bytes | None] = lambda _: None


class FileLayout:
    """Every layout sees every upload, and returns what is not of its kind as it came.

    The steps are in the order in which they are taken. Most layouts need only one.
    """

    name: ClassVar[str]

    def sort(self, folder: Folder) -> Folder:
        """Tell a folder's files apart by their names, before any is read."""
        return folder

    def reshape(self, file: File) -> File:
        """Change one file's table, before its columns get their roles."""
        return file

    def offer(self, file: File) -> list[Note]:
        """For a file without a column of ratings: the options that would read it."""
        return []

    def answers(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        """Leave only the ratings in their column, before the user's recoding. Rows stay."""
        return cells

    def trials(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        """Join and drop rows, towards one for each trial."""
        return cells
