"""The work behind the evidence: a short search of each series, and then its sampling."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
from pydantic import Field

from latentfit.analysis.comparison import SERIES
from latentfit.data.errors import SpecError
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, answers_in
from latentfit.inference.records import Estimate, FitKey, Rounds, estimates_by_key
from latentfit.inference.step import NO_RATINGS
from latentfit.jobs.checks import checked, suited, without_held
from latentfit.jobs.evidence.predictive import CHECK_COLUMNS, changing_states
from latentfit.jobs.evidence.step import SUMMARY_COLUMNS, PosteriorStep
from latentfit.jobs.fits import Planned, Workload, fit_request, job_response, plan_unit
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.spec import DRIFT_RESPONSE, JobSpec, ModelSpec
from latentfit.jobs.table_layout import Tables

SEARCH_SHARE = 0.25
"""The effort of the search before the sampling, as a share of a fit's."""
LITTLE_CONTRACTION = 0.2
UNINFORMED = "little_information"
FIT = [*SERIES, "model"]
EVIDENCE_TYPES: dict[str, Any] = {
    "response": "str", "log_evidence": float, "log_evidence_se": float, "flags": "str",
    "variance_explained": float, "sampling": "str",
    "status": "str", "n_ratings": "Int64", "n_parameters": "Int64", "effective_draws": float,
    "pareto_k": float, "evaluations": "Int64", "particles": "Int64",
    "doubled_log_evidence": float, "doubled_log_evidence_se": float, "warnings": "str",
}  # fmt: skip


class PosteriorSpec(JobSpec):
    quick = True
    usual_response = DRIFT_RESPONSE

    particles: int | None = Field(
        None,
        ge=1,
        le=10_000,
        title="Particles",
        description="Only for a latent-cause model's filter. By default the model's own number.",
    )


class Sampling(JobKind):
    """Whichever kind runs these steps, another finds them done."""

    steps = (PosteriorStep,)
    capabilities = Capabilities(per_series=True)
    spec: PosteriorSpec

    @staticmethod
    def after(fit: JobSpec, trials: Trials) -> "Sampling":
        """The work of a posterior job that follows this fit, which then finds it done.

        The fit's own response serves if it drifts or is made for such answers, or if no other can.
        """
        stated = fit.model_dump(include=JobSpec.model_fields.keys() - {"restarts", "search"})
        entries = [entry.model_copy(update={"restarts": None}) for entry in fit.models]
        own, response = PosteriorSpec(**stated | {"models": entries}), job_response(fit)
        if not response.drifts and "graded" in response.takes:
            entries = [_of_the_model_alone(without_held(fit, entry)) for entry in entries]
            changed = {"models": entries, "response": None, "response_options": fit.rescaling}
            with suppress(SpecError):
                usual = suited(own.model_copy(update=changed), answers_in(trials))
                return Sampling(checked(usual), trials)
        return Sampling(own, trials)

    def first_round(self) -> list[Planned]:
        """The search gives a BIC, and points the sampler to modes that are easily missed."""
        return short_searches(self.spec, self.units)

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        if len(rounds) == 1:
            yield from self._planned(estimates_by_key(rounds[0]))

    def later_work(self) -> Workload:
        if not any(unit.series.n_ratings for unit in self.units):
            raise SpecError("there is no rating to score in these participants, sessions and cues.")
        steps = [each.step for each in self._planned({})]
        return Workload(fits=len(steps), cpu_seconds=sum(step.seconds for step in steps))

    def _planned(self, estimates: Mapping[FitKey, Estimate]) -> Iterator[Planned]:
        assert self.trials is not None
        spec = self.spec
        pairs = ((unit, entry) for unit in self.units for entry in spec.models)
        for entry, part in ((e, part) for unit, e in pairs for part, _ in unit.parts(e)):
            target, key = fit_request(spec, entry, part.series), (*part.key, entry.title)
            best = estimates.get(key)
            request = {
                "seed": spec.seed,
                "effort": float(spec.effort),
                "particles": spec.particles if target.is_sampled else None,
                "start": target.free_values(best.parameters) if best else None,
                "states": changing_states(self.trials, part),
            }
            yield Planned(**_labels(key), step=PosteriorStep([target], request))

    def conclude(self, rounds: Rounds) -> Tables:
        evidence, parameters, checks = [], [], []
        priors: dict[tuple[str, str], str] = {}
        for record in rounds[1]:
            known = {**_labels(record.key), "response": self.spec.response, "status": record.status}
            if record.status != "final":
                evidence.append(
                    known | {"flags": record.status, "warnings": record.note or NO_RATINGS}
                )
                continue
            output = record.load_output()
            evidence.append(known | output["evidence"])
            flags = output["evidence"]["flags"]
            for row in output["parameters"]:
                own = f"{flags} {UNINFORMED}".strip() if row[-1] < LITTLE_CONTRACTION else flags
                parameters.append([*record.key, *row, own])
            checks += [[*record.key, *row, flags] for row in output["checks"]]
            priors |= {(record.model, name): text for name, text in output["priors"].items()}
        return {
            "evidence": pd.DataFrame(evidence, columns=[*FIT, *EVIDENCE_TYPES]).astype(
                EVIDENCE_TYPES
            ),
            "posterior": pd.DataFrame(parameters, columns=[*FIT, *SUMMARY_COLUMNS, "flags"]),
            "predictive_checks": pd.DataFrame(
                checks, columns=[*FIT, *CHECK_COLUMNS, "flags"]
            ).astype({"curve_trial": "Int64"}),
            "priors": pd.DataFrame(
                [(*key, text) for key, text in priors.items()],
                columns=["model", "parameter", "prior"],
            ),
        }


def _of_the_model_alone(entry: ModelSpec) -> ModelSpec:
    """What is stated of one response's parameters does not hold for another's."""
    names = {parameter.name for parameter in entry.model.parameters}
    kept = {
        field: {name: value for name, value in getattr(entry, field).items() if name in names}
        for field in ("fixed", "bounds", "priors")
    }
    tie = {name: leader for name, leader in entry.tie.items() if {name, leader} <= names}
    return entry.model_copy(update={**kept, "tie": tie})


def short_searches(spec: JobSpec, units: Sequence[Unit]) -> list[Planned]:
    spec = spec.model_copy(update={"effort": spec.effort * SEARCH_SHARE})
    return [fit for unit in units for fit in plan_unit(spec, unit)]


def _labels(key: FitKey) -> dict[str, Any]:
    return dict(zip(FIT, key, strict=True))
