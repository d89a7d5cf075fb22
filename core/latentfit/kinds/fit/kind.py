"""The papers' fits, and then the evidence from which the job concludes."""

from collections.abc import Iterable
from functools import cached_property

from latentfit.inference.records import Rounds
from latentfit.jobs.evidence.sampling import Sampling
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.fit.section import FitSection, FitSpec


class Fit(JobKind):
    name = "fit"
    title = "Fit"
    purpose = (
        "Which model fits each person best? Gives the papers' fits and BICs, and concludes from "
        "evidence that allows for the drift in people's ratings."
    )
    settings = FitSpec
    section = FitSection
    steps = Sampling.steps
    capabilities = Capabilities(
        follows=(), for_guests=("evidence", "priors"), starts_from_data=True, per_series=True
    )
    spec: FitSpec

    def next_round(self, rounds: Rounds) -> Iterable[Planned]:
        if not self.spec.weighs:
            return ()
        return self._sampling.next_round(rounds[1:]) if rounds[1:] else self._sampling.first_round()

    def later_work(self) -> Workload:
        return self._sampling.workload() if self.spec.weighs else super().later_work()

    def conclude(self, rounds: Rounds) -> Tables:
        if not self.spec.weighs:
            return {}
        tables = self._sampling.conclude(rounds[1:])
        return {name: tables[name] for name in ("evidence", "priors")}

    @cached_property
    def _sampling(self) -> Sampling:
        assert self.trials is not None
        return Sampling.after(self.spec, self.trials)
