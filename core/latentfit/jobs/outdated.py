"""What a job rests on besides its trials, whether that has changed, and what is shown then."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.inference.request import digest
from latentfit.jobs.kind import JobKind
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import Tables

KEYS = ["participant", "session"]

MOST_CHANGES_TOLD = 5


def score_digests(kind: type[JobKind], spec: JobSpec, trials: Trials | None) -> dict[str, str]:
    """Of each covariate that the job uses, over the people and sessions that it covers."""
    if trials is None:
        return {}
    named = spec.named_scores
    if named is None:
        named = trials.covariates.columns if kind.capabilities.uses_covariates else ()
    covered = Selection(
        sessions=spec.join_sessions or spec.sessions,
        exclude=spec.exclude if kind.capabilities.fixes_exclusions else {},
    )
    table = covered.apply_to_part(trials.covariates)
    if spec.participants:
        table = table[table["participant"].isin(spec.participants)]
    return {name: _digest(table[name]) for name in table.columns.drop(KEYS) if name in named}


def _digest(column: pd.Series) -> str:
    known = column.dropna()
    values = known.astype(float) if pd.api.types.is_numeric_dtype(column) else known
    return digest([f"{row} {value}" for row, value in values.items()])


def changed_scores(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"The score {name} has {'changed' if name in now else 'been removed'} since the job ran."
        for name in then
        if now.get(name) != then[name]
    ]


def changed_exclusions(
    kind: type[JobKind], spec: JobSpec, excluded: Collection[str], lifted: Iterable[str] = ()
) -> list[str]:
    """`excluded` is who is left out now, and `lifted` who was then and no longer is."""
    if not (kind.capabilities.fixes_exclusions and spec.uses_people):
        return []
    changes = {name: "excluded" for name in excluded if name not in spec.exclude}
    changes |= dict.fromkeys(lifted, "included again")
    return [
        f"Participant {name} has been {change} since the job ran."
        for name, change in changes.items()
        if spec.participants is None or name in spec.participants
    ]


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
