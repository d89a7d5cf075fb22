"""A membership job gathers each series' evidence. It asks for work that is done, and so reused."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.data.errors import SpecError
from latentfit.data.trials import Trials
from latentfit.data.units import answers_in
from latentfit.inference.design_matrix import check_reference
from latentfit.inference.formula import read_formula
from latentfit.inference.records import Rounds
from latentfit.jobs.checks import with_response_for
from latentfit.jobs.evidence.sampling import PosteriorSpec, Sampling
from latentfit.jobs.fits import Planned, Workload, with_covariates
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import SAME_FITS, Capabilities, JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.membership.section import MembershipSection
from latentfit.kinds.membership.settings import MembershipSpec, design_for

SAMPLED_WITH = {"response", "response_options", "effort", "seed", "search", "restarts", "particles"}
COLUMNS = [*SERIES, "model", "status", "log_evidence", "flags"]


class Fits(JobKind):
    capabilities = Capabilities(per_series=True)


class Membership(JobKind):
    name = "membership"
    title = "Who follows which model"
    purpose = (
        "Are anxious people, or those of one group, more often learners of one model? Carries "
        "each person's uncertainty through, and refits nothing."
    )
    settings = MembershipSpec
    section = MembershipSection
    steps = Sampling.steps
    capabilities = Capabilities(
        fewest_models=2,
        follows=("fit", "posterior"),
        uses_covariates=True,
        must_match=SAME_FITS - {"response"},
        reports_fits=False,
    )
    spec: MembershipSpec

    @classmethod
    def settings_after(cls, fit: Callable[[], JobResult], spec: MembershipSpec) -> dict[str, Any]:
        """The latest evidence on the same models: a posterior job's, or else the fit's own."""
        earlier, titles = fit(), [entry.title for entry in spec.models]
        for job in (*reversed(earlier.follow_ups), earlier) if spec.evidence != "bic" else ():
            sampled = job.spec
            if not isinstance(sampled, PosteriorSpec):
                if "evidence" not in job.stored or job.trials is None:
                    continue
                sampled = Sampling.after(sampled, job.trials).spec
            entries = {entry.title: entry for entry in sampled.models}
            if entries.keys() >= set(titles):
                own = {"evidence": "posterior", "models": [entries[title] for title in titles]}
                return sampled.model_dump(include=SAMPLED_WITH) | own
        # Another kind's quick fits are reused only if no restarts are asked for.
        quick = earlier.spec.quick and spec.restarts is None and spec.search
        return {"restarts": 0} if quick else {}

    @classmethod
    def complete_settings(cls, spec: MembershipSpec, trials: Trials | None) -> MembershipSpec:
        if len(spec.models) < 2:
            raise SpecError("it takes two models to ask who follows which.", field="models")
        check_reference(spec.reference, [read_formula(spec.formula)])
        spec = with_response_for(spec, answers_in(trials)) if trials else spec
        if spec.evidence == "posterior" and spec.response is None:
            spec = spec.model_copy(update={"response": PosteriorSpec.usual_response})
        complete: MembershipSpec = super().complete_settings(spec, trials)
        return complete

    @cached_property
    def _source(self) -> JobKind:
        if self.spec.evidence != "posterior":
            return Fits(self.spec, self.trials)
        shared = self.spec.model_dump(include=PosteriorSpec.model_fields.keys() - {"kind"})
        return Sampling(PosteriorSpec(**shared), self.trials)

    @cached_property
    def _series(self) -> pd.DataFrame:
        assert self.trials is not None
        parts = (p for unit in self.units for e in self.spec.models for p, _ in unit.parts(e))
        keys = pd.DataFrame(list(dict.fromkeys(part.key for part in parts)), columns=SERIES)
        return with_covariates(self.spec, self.trials, keys)

    def first_round(self) -> list[Planned]:
        return self._source.first_round()

    def next_round(self, rounds: Rounds) -> Iterable[Planned]:
        return self._source.next_round(rounds)

    def later_work(self) -> Workload:
        self._check_design()
        return self._source.later_work()

    def fewest_steps(self) -> int:
        return self._source.fewest_steps()

    def workloads(self) -> tuple[Workload, Workload]:
        self._check_design()
        return self._source.workloads()

    def _check_design(self) -> None:
        design_for(self.spec, self._series, self.spec.exclude)

    def conclude(self, rounds: Rounds) -> Tables:
        if self.spec.evidence == "posterior":
            evidence = self._source.conclude(rounds)["evidence"][COLUMNS]
        else:
            rows = [
                (*r.key, r.status, -r.estimate.bic / 2 if r.estimate else np.nan, "")
                for r in rounds[0]
            ]
            evidence = pd.DataFrame(rows, columns=COLUMNS)
        columns = dict.fromkeys([*SERIES, *read_formula(self.spec.formula).columns])
        return {"membership_evidence": evidence, "membership_covariates": self._series[[*columns]]}
