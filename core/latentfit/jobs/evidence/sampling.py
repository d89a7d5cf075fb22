"""The work behind the evidence: a short search of each series, and a step that samples it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtr

from latentfit.analysis.comparison import SERIES
from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.trials import Trials
from latentfit.data.units import Unit, answers_in
from latentfit.inference.flags import chance_flags, series_flags
from latentfit.inference.records import Estimate, FitKey, Flag, Output, Rounds, estimates_by_key
from latentfit.inference.request import Checkpoint, random_stream
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.sampling.sampler import Posterior, sample_posterior
from latentfit.inference.step import NO_RATINGS, REFERENCE_ROWS, Step
from latentfit.inference.target import Target
from latentfit.jobs.checks import checked, with_response_for, without_held
from latentfit.jobs.evidence.predictive import (
    CHECK_COLUMNS,
    IMPLIED_RATES,
    REPEATS,
    ImpliedRates,
    changing_states,
    checks,
    replays,
    successive,
    variance_explained,
)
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
UNSETTLED, FEW_PARTICLES = "unsettled", "few_particles"
SUMMARY_COLUMNS = ["parameter", "mean", "sd", "median", "lower", "upper", "contraction"]
PREDICTION_BAND = ["prediction", "lower", "upper"]
EXPECTED_BAND = ["expected", "expected_lower", "expected_upper"]
"""On the ratings' own scale, where the response makes that differ from the prediction's."""
PRIOR_GRID = np.linspace(0, 1, 201)
# Draws times rows behind the band of a prediction. It bounds the memory of a very long series.
BAND_CELLS = 10_000_000
NEGLIGIBLE = 0.1
"""In log evidence."""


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


class PosteriorStep(Step):
    """The request has `seed`, `effort`, `particles`, the search's `start` and the true `states`."""

    name = "posterior"
    version = 8
    rough: ClassVar[bool] = False

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        searches = 0.6 if target.is_batched else 5
        sampling = 0.3 + searches * target.model.search_seconds * self.request["effort"]
        return float(sampling * len(target.series) / REFERENCE_ROWS)

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,), asked = self.targets, self.request
        sample = partial(
            sample_posterior,
            target,
            asked["seed"],
            effort=asked["effort"],
            starts=[] if asked["start"] is None else [target.point(asked["start"])],
            checkpoint=checkpoint,
            finish=not self.rough,
            rough=self.rough,
        )
        posterior = sample(particles=asked["particles"])
        if _moved_by_particles(posterior) and not asked["particles"]:
            posterior = sample(particles=2 * (posterior.particles or 0))
        rates, trajectory, repeats = self._replayed(posterior, checkpoint)
        names = [parameter.name for parameter in target.free]
        units = dict(zip(names, ndtr(posterior.z).T, strict=True))
        draws = dict(zip(names, to_values(target, posterior.z).T, strict=True))
        for name, values in zip(IMPLIED_RATES, rates.T, strict=True):
            if np.isfinite(values).all():
                draws[name] = values
        priors = target.prior.by_name
        explained = variance_explained(
            target.series, trajectory.get("expected", trajectory["prediction"])
        )
        return {
            "evidence": _evidence(target, posterior) | {"variance_explained": explained},
            "parameters": [summary(name, draws[name], units.get(name)) for name in draws],
            "checks": list(checks(target.series, repeats, asked["states"])),
            "priors": {name: prior.description for name, prior in priors.items()},
            "prior_quantiles": {name: prior.to_value(PRIOR_GRID) for name, prior in priors.items()},
            "units": {name: values.astype(np.float32) for name, values in units.items()},
            "draws": draws,
            "trajectory": trajectory,
        }

    def _replayed(
        self, posterior: Posterior, checkpoint: Checkpoint
    ) -> tuple[Floats, dict[str, Floats], Floats]:
        """Each draw's implied rates, the figures per row, and the simulated ratings."""
        (target,) = self.targets
        series, response = target.series, target.response
        rng = random_stream(target.content(), self.request["seed"], "repeats")
        curves, repeats = [], []
        expected: list[Floats] = []
        before, after = successive(series, np.arange(len(series)))
        switches, stated = np.zeros(len(series)), 0
        implied, banded = ImpliedRates(series), max(REPEATS, BAND_CELLS // len(series))
        later_rates, has_expected = [], "expected" in response.columns
        for number, (point, prediction, states) in enumerate(
            replays(target, posterior.z, posterior.seeds, posterior.particles, checkpoint)
        ):
            if number >= banded:
                later_rates.append(implied(prediction.expectancy))
            else:
                curves.append(np.array(prediction.expectancy))
                if has_expected:
                    expected.append(response.expected(prediction, series, point))
            if number < REPEATS:
                checkpoint()
                noise = rng.standard_normal(len(series))
                repeats.append(response.draw(prediction, series, point, noise))
            if states is not None:
                switches[after] += states[after] != states[before]
                stated += 1
        trajectory = _band(PREDICTION_BAND, curves)
        if expected:
            trajectory |= _band(EXPECTED_BAND, expected)
        if stated:
            trajectory["p_switch"] = switches / stated
        return np.vstack([implied(np.array(curves)), *later_rates]), trajectory, np.array(repeats)


class EvidenceStep(PosteriorStep):
    """For sums over people, in which a series' sampling error hardly counts.

    It keeps no estimates. Its few draws would give a person's parameters false intervals.
    """

    name = "evidence"
    version = 1
    rough = True

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        return super().seconds * (1.5 if target.model.creates_states else 0.4)

    def run(self, checkpoint: Checkpoint) -> Output:
        found = super().run(checkpoint)
        return {name: found[name] for name in ("evidence", "checks", "priors")} | {"parameters": []}


class Sampling(JobKind):
    """Whichever kind runs these steps, another finds them done."""

    steps = (PosteriorStep, EvidenceStep)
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
                usual = with_response_for(own.model_copy(update=changed), answers_in(trials))
                return Sampling(checked(usual), trials)
        return Sampling(own, trials)

    def first_round(self) -> list[Planned]:
        """The search gives a BIC, and points the sampler to modes that are easily missed."""
        searches = short_searches(self.spec, self.units)
        if self.abridged:  # No BIC is read, and a filter's swarms find all that its search does.
            return [each for each in searches if not each.step.targets[0].is_sampled]
        return searches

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
        spec, step = self.spec, EvidenceStep if self.abridged else PosteriorStep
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
            yield Planned(**_labels(key), step=step([target], request))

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


def _band(names: Sequence[str], curves: Sequence[Floats]) -> dict[str, Floats]:
    figures = np.mean(curves, axis=0), *np.quantile(curves, [0.025, 0.975], axis=0)
    return dict(zip(names, figures, strict=True))


def summary(name: str, draws: Floats, units: Floats | None) -> list[Any]:
    """A row of SUMMARY_COLUMNS. The prior is uniform in `units`, so its variance is 1/12."""
    contraction = math.nan if units is None else 1 - 12 * float(units.var(ddof=1))
    quantiles = np.quantile(draws, [0.5, 0.025, 0.975]).tolist()
    return [name, draws.mean(), draws.std(ddof=1), *quantiles, contraction]


def _evidence(target: Target, posterior: Posterior) -> dict[str, Any]:
    doubts = [*_sampling_flags(posterior)]
    flags = [*doubts, *series_flags(target)]
    flags += chance_flags(-posterior.log_evidence, target.response.chance_nll(target.series))
    doubled, doubled_se = posterior.doubled or (None, None)
    return {
        "log_evidence": posterior.log_evidence,
        "log_evidence_se": posterior.log_evidence_se,
        "flags": " ".join(flag.code for flag in flags),
        "sampling": "rough" if doubts else "can be trusted",
        "n_ratings": target.series.n_ratings,
        "n_parameters": len(target.free),
        "effective_draws": posterior.effective_draws,
        "pareto_k": posterior.pareto_k,
        "evaluations": posterior.evaluations,
        "particles": posterior.particles,
        "doubled_log_evidence": doubled,
        "doubled_log_evidence_se": doubled_se,
        "warnings": " ".join(flag.message for flag in flags),
    }


def _sampling_flags(posterior: Posterior) -> Iterator[Flag]:
    if not posterior.settled:
        message = (
            f"The sampling did not settle (standard error {posterior.log_evidence_se:.2f}, "
            f"{posterior.effective_draws:,.0f} effective draws, Pareto k {posterior.pareto_k:.2f})"
            ", so its evidence and intervals are rough."
        )
        yield Flag(code=UNSETTLED, message=message)
    if moved := _moved_by_particles(posterior):
        message = f"Twice the particles move the log evidence by {moved:+.2f}."
        yield Flag(code=FEW_PARTICLES, message=message)


def _moved_by_particles(posterior: Posterior) -> float:
    """The change in log evidence at twice the particles, or 0 if chance explains it."""
    if not (doubled := posterior.doubled):
        return 0
    moved = doubled.log - posterior.log_evidence
    error = math.hypot(doubled.se, posterior.log_evidence_se)
    return moved if abs(moved) > max(NEGLIGIBLE, 3 * error) else 0
