"""The contract of a job kind: a record of capabilities, and a few functions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from latentfit.data.errors import InputError, TableError
from latentfit.data.trials import Reading, Trials
from latentfit.data.units import Unit, answers_in
from latentfit.inference.records import Rounds
from latentfit.inference.step import Step
from latentfit.jobs.checks import checked, for_design, with_response_for
from latentfit.jobs.fits import Planned, Workload, fits_per_person, job_units, plan_unit
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.section import Section
from latentfit.jobs.spec import SCOPE, JobSpec
from latentfit.jobs.table_layout import Tables

SAMPLED_PEOPLE = 50
LATER_ROUNDS = "(later rounds)"
SAME_FITS = frozenset({*SCOPE, "models"})


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """All that the pages, the service and the report know of a kind before they run it."""

    # Where it is offered.
    command: str = "fit"
    """The command that repeats it from its saved settings."""
    follows: tuple[str, ...] = ("fit",)
    """The kinds of finished job on whose pages it is offered."""
    fewest_models: int = 1
    starts_from_data: bool = False
    """Whether it is offered on a dataset's page."""
    starts_from_nothing: bool = False
    """Whether it is offered on the home page, to be run with no dataset."""
    takes_schedule: bool = False
    """Whether it can work from a table that has no ratings."""

    # What its work rests on.
    per_series: bool = False
    """Whether each series has the same steps. A large job is then sized up from a few people."""
    chooses_anew: frozenset[str] = frozenset()
    """The settings that it does not inherit from a job that it follows."""
    fixes_exclusions: bool = False
    """Whether its work depends on who is excluded, who must then be known at the start."""
    uses_covariates: bool = False
    """Whether its results tell of covariates, and so are hidden wherever the dataset is."""
    reads_variables: bool = False
    """Whether it takes other jobs' results per person. It is then asked for with them in view."""

    # How it is reported.
    must_match: frozenset[str] = SAME_FITS
    """The settings that it must share with a job that it follows to be in that job's report."""
    thoroughness: tuple[str, ...] = ("effort",)
    """Of two jobs with one subject, a report has the higher in these settings, else the later."""
    reports_fits: bool = True
    """False if its first round is only a means, on which its report stays silent."""
    reports_while_running: bool = False
    for_guests: tuple[str, ...] | None = None
    """What it may show, beyond its fits, to someone who cannot see its dataset: stored tables,
    `LATER_ROUNDS`, and fields as `taken_over.NAME`. With None such a guest never sees the job."""

    def starts_from(self, reading: Reading) -> bool:
        """Whether it is offered on this dataset's page."""
        return self.takes_schedule if reading.stated.schedule else self.starts_from_data

    def belongs_with(self, spec: JobSpec, followed: JobSpec) -> bool:
        """Whether this follow-up is part of that job's report, and does not take its place."""
        if spec.stands_apart or (spec.kind == followed.kind and spec.kind in self.follows):
            return False
        same, apart = set(self.must_match - self.chooses_anew - {"models"}), {"restarts", "priors"}
        theirs = [entry.model_dump(exclude=apart) for entry in followed.models]
        entries = spec.models if "models" in self.must_match else ()
        return spec.model_dump(include=same) == followed.model_dump(include=same) and all(
            entry.model_dump(exclude=apart) in theirs for entry in entries
        )


class JobKind:
    """A job runs its first round, then each next round until there is none, and then concludes.

    A kind needs `next_round`, `later_work` and `conclude`. It may also replace `first_round`,
    `complete_settings` and `settings_after`. An instance holds no state between rounds: the queue
    makes a new one for each.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    purpose: ClassVar[str]
    """For a newcomer: the question that it answers, ending in "?", and then how."""
    settings: ClassVar[type[JobSpec]] = JobSpec
    """The fields that it adds are its settings by every way in, and make up its form."""
    section: ClassVar[Callable[..., Section]]
    steps: ClassVar[tuple[type[Step], ...]] = ()
    """The steps that it plans, other than fits."""
    capabilities: ClassVar[Capabilities] = Capabilities()
    version: ClassVar[int] = 1
    """Only a worker with this version runs its jobs."""

    def __init__(self, spec: JobSpec, trials: Trials | None, *, abridged: bool = False) -> None:
        self.spec = spec
        self.trials = trials
        self.abridged = abridged
        """Whether only a study reads it, and only its main answers. It may then stop sooner."""

    @classmethod
    def complete_settings(cls, spec: Any, trials: Trials | None) -> Any:
        """Check the settings, and fill in what they leave open. A second time changes nothing."""
        if trials:
            if trials.is_schedule and not cls.capabilities.takes_schedule:
                raise TableError(f"This table is a schedule, and a {cls.name} job needs ratings.")
            spec = with_response_for(spec, answers_in(trials))
        return checked(for_design(spec, trials), has_data=trials is not None)

    @classmethod
    def settings_after(cls, fit: Callable[[], JobResult], spec: Any) -> dict[str, Any]:
        """Settings that follow from the results of the job that it follows up."""
        return {}

    @cached_property
    def units(self) -> list[Unit]:
        return job_units(self.spec, self.trials) if self.trials else []

    def first_round(self) -> list[Planned]:
        """The fits to the people's own ratings."""
        return [fit for unit in self.units for fit in plan_unit(self.spec, unit)]

    def next_round(self, rounds: Rounds) -> Iterable[Planned]:
        """The steps that follow from the rounds so far. With none, the job concludes."""
        return ()

    def later_work(self) -> Workload:
        """An estimate of all later rounds. Raise here what should be refused before any work."""
        return Workload(fits=0, cpu_seconds=0)

    def conclude(self, rounds: Rounds) -> Tables:
        """What the job stores: enough for its section to take any selection without new work."""
        return {}

    def fewest_steps(self) -> int:
        """Known at once, however large the job."""
        return (
            int(self._fits_per_person.sum()) if self.capabilities.per_series and self.trials else 0
        )

    def workloads(self) -> tuple[Workload, Workload]:
        """Of the first round, and of all later ones."""
        if self.fewest_steps() and len(fits := self._fits_per_person) > SAMPLED_PEOPLE:
            few = fits.iloc[np.linspace(0, len(fits) - 1, SAMPLED_PEOPLE).astype(int)]
            spec = self.spec.model_copy(update={"participants": list(few.index)})
            # What is refused for these few may be fine for all.
            with suppress(InputError):
                first, later = type(self)(spec, self.trials, abridged=self.abridged).workloads()
                return first.times(fits.sum() / few.sum()), later.times(fits.sum() / few.sum())
        return Workload.of(self.first_round()), self.later_work()

    def workload(self) -> Workload:
        first, later = self.workloads()
        return first + later

    @cached_property
    def _fits_per_person(self) -> "pd.Series[int]":
        assert self.trials is not None
        return fits_per_person(self.spec, self.trials)
