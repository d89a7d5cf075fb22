"""What is shown of a job whose inputs have changed since it ran."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from latentfit.data.errors import SpecError
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Tables

MOST_CHANGES_TOLD = 5


class Outdated(Section):
    """Stands in for a section, and tells only why.

    Its tables can still be had, with a column that says so. Figures and files have no room for
    such a mark, and are withheld.
    """

    def __init__(self, as_it_ran: Section, changes: Sequence[str]) -> None:
        super().__init__(as_it_ran.job, as_it_ran.whole)
        self._as_it_ran = as_it_ran
        more = ["More has changed."] * (len(changes) > MOST_CHANGES_TOLD)
        self.why = " ".join([*changes[:MOST_CHANGES_TOLD], *more])

    @cached_property
    def tables(self) -> Tables:
        return {name: t.assign(outdated=self.why) for name, t in self._as_it_ran.tables.items()}

    @property
    def subject(self) -> str:
        return self._as_it_ran.subject

    @property
    def heading(self) -> tuple[str, str]:
        return self.subject or f"A {self.spec.kind} job", "Out of date"

    @property
    def notice(self) -> str:
        about = f" ({self.subject})" if self.subject else ""
        return (
            f"The {self.spec.kind} job{about} is out of date, so its results are not shown. "
            f"{self.why} Run it again."
        )

    def findings(self) -> list[str]:
        return [self.notice]

    def figures(self) -> Iterator[Drawing]:
        return (replace(each, check=self._refuse) for each in self._as_it_ran.figures())

    def _refuse(self) -> None:
        raise SpecError(self.notice)
