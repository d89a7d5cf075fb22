"""A job's fits together with what it, and the jobs that follow it up, have to tell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, Self, get_args

import pandas as pd

from latentfit.analysis.variables import Variable
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.drawing.rendering import Format, render
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.outdated import Outdated
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Layout, Tables
from latentfit.kinds.fit.kind import Fit
from latentfit.kinds.registry import all_kinds, changes_since
from latentfit.report.truth import true_values
from latentfit.report.word import as_word

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PartKey(NamedTuple):
    """What a job asks. Of two jobs that ask the same, a report has one."""

    kind: str
    subject: str
    models: tuple[str, ...]
    priors: tuple[str, ...]

    @classmethod
    def of(cls, section: Section) -> Self:
        spec = section.spec
        titles = sorted(entry.title for entry in spec.models)
        return cls(spec.kind, section.subject, tuple(titles), tuple(sorted(spec.stated_priors())))

    def distinction(self, others: Sequence["PartKey"]) -> str:
        alike = [other for other in others if other.subject == self.subject]
        facts = []
        if any(other.models != self.models for other in alike):
            facts.append(", ".join(self.models))
        if any(other.priors != self.priors for other in alike):
            facts.append(", ".join(self.priors) or "the default priors")
        return " and ".join(facts)


@dataclass(frozen=True, eq=False)
class Part:
    """A section under the names that it has in one result."""

    section: Section
    kind: str
    title: str
    suffix: str = ""
    """The latest job of a kind has the plain names. Earlier ones add `_1`, `_2` and so on."""
    distinction: str = ""
    """The models or priors that set it apart from another part with the same subject."""

    @property
    def name(self) -> str:
        return ("comparison" if self.kind == Fit.name else self.kind) + self.suffix

    @property
    def is_outdated(self) -> bool:
        return isinstance(self.section, Outdated)

    @property
    def selection(self) -> Selection:
        """Who its numbers leave out, which some jobs fix when they start."""
        spec = self.section.spec
        if all_kinds()[self.kind].capabilities.fixes_exclusions and spec.uses_people:
            return Selection(exclude=spec.exclude)
        return self.section.selection

    @property
    def tables(self) -> Tables:
        return {name + self.suffix: table for name, table in self.section.tables.items()}

    def shown(self) -> Iterator[tuple[Layout, pd.DataFrame]]:
        for layout in self.section.layouts:
            table = self.section.tables.get(layout.name)
            if table is not None and layout.only:
                table = table[layout.only(table)]
            if table is not None and not table.empty:
                yield replace(layout, name=layout.name + self.suffix), table

    def figures(self, participant: str | None) -> Iterator[Drawing]:
        section = self.section
        if participant is None:
            truth = () if self.is_outdated else true_values(section, self.kind)
            drawings = [*section.figures(), *truth]
        else:
            drawings = list(section.figures_of(participant))
        for each in drawings:
            yield replace(each, name=each.name + self.suffix)

    def files(self) -> Iterator[tuple[str, Callable[[], bytes]]]:
        for name, make in self.section.files().items():
            path = PurePosixPath(name)
            yield str(path.with_stem(path.stem + self.suffix)), make
        if manuscript := self.section.manuscript():
            yield f"results{self.suffix}.docx", lambda: as_word(manuscript())
            for drawing in self.figures(None):
                with suppress(SpecError):
                    drawing.check()
                    draw = cache(drawing.draw)
                    for format in get_args(Format):
                        yield f"figures/{drawing.name}.{format}", partial(_rendered, draw, format)


def _rendered(draw: Callable[[], "Figure"], format: Format) -> bytes:
    return render(draw(), format)


class Analysed(JobResult):
    @cached_property
    def parts(self) -> list[Part]:
        """The fits' part first, then those of the finished jobs, in the order of their kinds."""
        peers: list[Section] = []
        standing: dict[PartKey, Section] = {}
        for job in filter(_has_section, (*self.follow_ups, self)):
            if job.spec.kind != Fit.name:
                section = self._section(job, peers)
                rival = standing.get(asked := PartKey.of(section))
                if job is self or rival is None or _rank(section) >= _rank(rival):
                    standing.pop(asked, None)
                    standing[asked] = section

        parts = [Part(Fit.section(self, self, peers), Fit.name, self._fits_title)]
        for name, kind in all_kinds().items():
            questions = [asked for asked in standing if asked.kind == name]
            for number, asked in reversed(list(enumerate(questions, 1))):
                distinction = asked.distinction(questions)
                about = ", with ".join(filter(None, [asked.subject, distinction]))
                title = f"{kind.title}: {about}" if len(questions) > 1 else kind.title
                suffix = f"_{number}" * (number < len(questions))
                parts.append(Part(standing[asked], name, title, suffix, distinction))
        peers += [part.section for part in parts]
        beside = filter(is_finished, self.siblings)
        peers += [self._section(job, peers) for job in beside]
        return parts

    def _section(self, job: JobResult, peers: list[Section]) -> Section:
        section = all_kinds()[job.spec.kind].section(job, self, peers)
        changes = changes_since(job, self.selection)
        return Outdated(section, changes) if changes else section

    @property
    def _fits_title(self) -> str:
        return "Comparison" if len(self.spec.models) > 1 else "Fits"

    @property
    def reported_parts(self) -> list[Part]:
        """The parts that a reader sees. A job that was run for an analysis leads with it."""
        fits, *others = self.parts
        own = [part for part in others if part.section.job is self]
        kind = all_kinds().get(self.spec.kind, Fit)
        middle = [fits] if kind.capabilities.reports_fits else []
        return [*own, *middle, *(part for part in others if part not in own)]

    @property
    def is_outdated(self) -> bool:
        """Whether nothing that it tells is current."""
        return bool(self.reported_parts) and all(part.is_outdated for part in self.reported_parts)

    @property
    def n_participants(self) -> int:
        """How many people the leading part's results rest on."""
        shown = (table for part in self.reported_parts[:1] for _, table in part.shown())
        tables = [table for table in shown if "participant" in table and "reason" not in table]
        people = {record.participant for record in self.records if record.status != "skipped"}
        if tables and (people or all_kinds()[self.spec.kind].capabilities.uses_covariates):
            listed = {name for table in tables for name in table["participant"]}
            people = people & listed if people else listed
        return len(people - self.selection.exclude.keys())

    @property
    def excluded(self) -> dict[str, str]:
        """Those of the selection's exclusions that the job would otherwise cover."""
        covered, everyone = self.spec.participants, self.selection.exclude
        if self.is_outdated:
            return {}
        return {name: why for name, why in everyone.items() if not covered or name in covered}

    @cached_property
    def analyses(self) -> Tables:
        return {name: table for part in self.parts for name, table in part.tables.items()}

    def further_variables(self) -> list[Variable]:
        return [variable for part in self.parts for variable in part.section.variables()]

    @property
    def large_tables(self) -> dict[str, Callable[[], pd.DataFrame]]:
        return {
            name + part.suffix: make
            for part in self.parts
            for name, make in part.section.large_tables().items()
        }

    @property
    def other_files(self) -> dict[str, Callable[[], bytes]]:
        return {name: make for part in self.parts for name, make in part.files()}


def _has_section(job: JobResult) -> bool:
    kind = all_kinds().get(job.spec.kind)
    return is_finished(job) or bool(kind and kind.capabilities.reports_while_running)


def _rank(section: Section) -> tuple[float, ...]:
    settings = all_kinds()[section.spec.kind].capabilities.thoroughness
    return not isinstance(section, Outdated), *(getattr(section.spec, name) for name in settings)


def is_finished(job: JobResult) -> bool:
    """False too if its kind's package has been removed."""
    kind = all_kinds().get(job.spec.kind)
    return kind is not None and (bool(job.stored) or not job.spec.stores_tables)
