"""What a finished job tells: its tables, findings, caveats, methods text, figures and files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import pandas as pd

from latentfit.analysis.comparison import Contrast, SeriesKey
from latentfit.analysis.variables import Variable
from latentfit.data.selection import Selection
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.table_layout import Layout, Tables, WrittenTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Drawing:
    name: str
    title: str
    caption: str
    draw: Callable[..., "Figure"]
    """It imports matplotlib itself, so that figures can be listed without it."""
    check: Callable[[], object] = tuple
    """Raises a SpecError that says why, if there is nothing to show."""
    in_report: bool = True
    """False leaves it to the pages and the library, where it is drawn only on demand."""


class Points(NamedTuple):
    items: Sequence[str]
    style: Literal["list", "references", "verbatim"] = "list"


Block = str | Points | Drawing | WrittenTable
"""A figure's or a table's title starts with its label, as in "Table 1. Models"."""


class Heading(NamedTuple):
    title: str
    blocks: Sequence[Block]
    folded: bool = False
    """On a page, its tables open only on request."""


class Manuscript(NamedTuple):
    """The parts of a paper, to be set as a page or as a Word file."""

    title: str
    subtitle: str
    headings: Sequence[Heading]


class Section:
    """One job's part of a result. Routes, pages, the terminal and the report all read this."""

    def __init__(self, job: JobResult, whole: JobResult, peers: Sequence["Section"] = ()) -> None:
        self.job, self.spec = job, job.spec
        self.whole = whole
        """The result that is shown: the job itself, or the fit that it follows up."""
        self.peers = peers
        """Every section that bears on the same fits, this one too."""

    @property
    def selection(self) -> Selection:
        return self.whole.selection

    @cached_property
    def tables(self) -> Tables:
        """For the selected part of the study."""
        return {name: self.selected(name) for name in self.job.stored}

    def selected(self, name: str) -> pd.DataFrame:
        """A stored table, cut to the selection if it is about people."""
        table = self.job.stored[name]
        return self.selection.apply_to_part(table) if "participant" in table else table

    def large_tables(self) -> Mapping[str, Callable[[], pd.DataFrame]]:
        """Those that are made only when they are asked for."""
        return {}

    @property
    def layouts(self) -> Sequence[Layout]:
        """The tables that are shown, in order. Any other is a download alone."""
        return ()

    @property
    def subject(self) -> str:
        """What it is about, in a few words. Of two with the same subject, one stands."""
        return ""

    def findings(self) -> Iterable[str]:
        """Plain sentences, the main one first. They never load the table of trials."""
        return ()

    def caveats(self) -> Iterable[str]:
        """The reasons to doubt it, the gravest first."""
        return ()

    def remarks(self) -> Mapping[SeriesKey, Sequence[str]]:
        """A few words on each series, verdicts and doubts, for the list of participants."""
        return {}

    def methods(self) -> Iterable[str]:
        """The sentences of its paragraph in a methods section."""
        return ()

    def references(self) -> Mapping[str, Sequence[str]]:
        """The sources of its methods, by what they are the source of."""
        return {}

    def figures(self) -> Iterable[Drawing]:
        return ()

    def figures_of(self, participant: str) -> Iterable[Drawing]:
        return ()

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        """Downloads that are no tables, by file name."""
        return {}

    def manuscript(self) -> Callable[[], Manuscript] | None:
        """It stands in place of the usual report, and also becomes a Word file."""
        return None

    def variables(self) -> Iterable[Variable]:
        """Its results per person, which can be related to covariates.

        They are listed before the job has run too, so that a typo is found before any work.
        """
        return ()

    @property
    def heading(self) -> tuple[str, str] | None:
        """Its own report's title and the line below, if not the models and the people fitted."""
        return None

    def calibrated_contrasts(self) -> Iterable[Contrast]:
        """The BIC differences that it has set against what drifting noise gives."""
        return ()
