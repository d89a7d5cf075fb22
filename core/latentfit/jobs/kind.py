"""A job kind says which fits to run and how to summarise them. This base is the plain fit."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import pandas as pd

from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.data.units import Unit
from latentfit.jobs.fits import FitRecord, PlannedFit, job_units, plan_unit
from latentfit.jobs.spec import JobSpec

Tables = dict[str, pd.DataFrame]


class JobKind:
    """Every job runs in one order: its observed fits, the fits derived from them, a summary."""

    derives = False

    def __init__(self, spec: JobSpec, trials: Trials | None) -> None:
        self.spec = spec
        self.trials = trials

    @cached_property
    def units(self) -> list[Unit]:
        return job_units(self.spec, self.trials) if self.trials else []

    def observed(self) -> list[PlannedFit]:
        """The fits to the people's own ratings."""
        return [fit for unit in self.units for fit in plan_unit(self.spec, unit)]

    def derived(self, observed: Sequence[FitRecord]) -> Iterator[PlannedFit]:
        return iter(())

    def derived_outlook(self) -> tuple[list[Unit], float]:
        """For a dry run: units like those that will be derived, and how often each is fitted."""
        return [], 0

    def conclude(self, observed: Sequence[FitRecord], derived: Sequence[FitRecord]) -> Tables:
        """Everything that the job stores when it ends."""
        return self.select(self.summarise(observed, derived), Selection())

    def summarise(self, observed: Sequence[FitRecord], derived: Sequence[FitRecord]) -> Tables:
        """Tables per series, which hold enough to take any selection without refitting."""
        return {}

    @staticmethod
    def select(stored: Mapping[str, pd.DataFrame], selection: Selection) -> Tables:
        """The stored tables for a part of the study, with their group statistics."""
        return {}
