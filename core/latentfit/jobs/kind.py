"""What a job kind must declare, and what it gets in return."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from latentfit.data.errors import InputError, TableError
from latentfit.data.layout import Tables
from latentfit.data.trials import Reading, Trials
from latentfit.data.units import Unit, answers_in
from latentfit.inference.records import Rounds
from latentfit.inference.step import Step
from latentfit.jobs.checks import checked, suited
from latentfit.jobs.fits import Planned, Workload, fits_per_person, job_units, plan_unit
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.section import Section
from latentfit.jobs.spec import SCOPE, JobSpec

SAMPLED_PEOPLE = 50
LATER_ROUNDS = "(later rounds)"


class JobKind:
    """A job runs the fits to people's own ratings, then any later rounds, and then concludes.

    An instance holds no state between rounds: the queue makes a new one for each.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    purpose: ClassVar[str]
    """For a newcomer: the question that it answers, ending in "?", and then how."""
    settings: ClassVar[type[JobSpec]] = JobSpec
    """The fields that it adds are its settings by every way in, and make up its form."""
    section: ClassVar[type[Section]]
    steps: ClassVar[tuple[type[Step], ...]] = ()
    """The steps that it plans, other than fits."""
    version: ClassVar[int] = 1
    """Only a worker with this version runs its jobs."""
    command: ClassVar[str] = "fit"
    """The command that repeats it from its saved settings."""
    fewest_models: ClassVar[int] = 1
    follows: ClassVar[tuple[str, ...]] = ("fit",)
    """The kinds of finished job on whose pages it is offered."""
    starts_from_data: ClassVar[bool] = False
    """Whether it is offered on a dataset's page."""
    starts_from_nothing: ClassVar[bool] = False
    """Whether it is offered on the home page, to be run with no dataset."""
    takes_schedule: ClassVar[bool] = False
    """Whether it can work from a table that has no ratings."""
    chooses_anew: ClassVar[frozenset[str]] = frozenset()
    """The settings that it does not take over from a fit that it follows."""
    uses_covariates: ClassVar[bool] = False
    """Whether its results tell of covariates, and so are hidden wherever the dataset is."""
    for_guests: ClassVar[tuple[str, ...] | None] = None
    """What it may show, beyond its fits, to someone who cannot see its dataset: stored tables,
    `LATER_ROUNDS`, and fields as `taken_over.NAME`. With None such a guest never sees the job."""
    per_series: ClassVar[bool] = False
    """Whether each series has the same steps. A large job is then sized up from a few people."""
    fixes_exclusions: ClassVar[bool] = False
    """Whether its work depends on who is excluded, who must then be known at the start."""

    def __init__(self, spec: JobSpec, trials: Trials | None) -> None:
        self.spec = spec
        self.trials = trials

    @classmethod
    def starts_from(cls, reading: Reading) -> bool:
        """Whether it is offered on this dataset's page."""
        return cls.takes_schedule if reading.stated.schedule else cls.starts_from_data

    @classmethod
    def suit(cls, spec: Any, trials: Trials) -> JobSpec:
        """Fill in what follows from the table, before the settings are settled."""
        if trials.is_schedule and not cls.takes_schedule:
            raise TableError(f"This table is a schedule, and a {cls.name} job needs ratings.")
        settled: JobSpec = suited(spec, answers_in(trials))
        return settled

    @classmethod
    def settle(cls, spec: Any, has_data: bool) -> JobSpec:
        """Check the settings, and fill in what they leave open."""
        settled: JobSpec = checked(spec, has_data)
        return settled

    @classmethod
    def suggest(cls, fit: Callable[[], JobResult], spec: Any) -> dict[str, Any]:
        """Settings that follow from the results of the fit that it follows up."""
        return {}

    @classmethod
    def belongs_with(cls, spec: JobSpec, fit: JobSpec) -> bool:
        """Whether this follow-up is about that fit's models and series."""
        scope, apart = SCOPE - cls.chooses_anew, {"restarts", "priors"}
        theirs = [entry.model_dump(exclude=apart) for entry in fit.models]
        return spec.model_dump(include=scope) == fit.model_dump(include=scope) and all(
            entry.model_dump(exclude=apart) in theirs for entry in spec.models
        )

    @classmethod
    def goes_on(cls, spec: JobSpec) -> bool:
        """Whether there is any work after the first round."""
        return cls.next_round is not JobKind.next_round or cls.conclude is not JobKind.conclude

    @cached_property
    def units(self) -> list[Unit]:
        return job_units(self.spec, self.trials) if self.trials else []

    def observed(self) -> list[Planned]:
        """The first round: the fits to the people's own ratings."""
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
        return int(self._fits_per_person.sum()) if self.per_series and self.trials else 0

    def workloads(self) -> tuple[Workload, Workload]:
        """Of the first round, and of all later ones."""
        if self.fewest_steps() and len(fits := self._fits_per_person) > SAMPLED_PEOPLE:
            few = fits.iloc[np.linspace(0, len(fits) - 1, SAMPLED_PEOPLE).astype(int)]
            spec = self.spec.model_copy(update={"participants": list(few.index)})
            # What is refused for these few may be fine for all.
            with suppress(InputError):
                first, later = type(self)(spec, self.trials).workloads()
                return first.times(fits.sum() / few.sum()), later.times(fits.sum() / few.sum())
        return Workload.of(self.observed()), self.later_work()

    def workload(self) -> Workload:
        first, later = self.workloads()
        return first + later

    @cached_property
    def _fits_per_person(self) -> "pd.Series[int]":
        assert self.trials is not None
        return fits_per_person(self.spec, self.trials)
