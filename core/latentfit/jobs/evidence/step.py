"""One series' posterior under one model, with everything that the results need of it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.inference.cost import REFERENCE_ROWS
from latentfit.inference.flags import chance_flags, series_flags
from latentfit.inference.records import Flag, Output
from latentfit.inference.request import Checkpoint, random_stream
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.sampling.sampler import Posterior, sample_posterior
from latentfit.inference.step import Step
from latentfit.inference.target import Target
from latentfit.jobs.evidence.predictive import REPEATS, checks, variance_explained
from latentfit.jobs.evidence.replay import IMPLIED_RATES, ImpliedRates, replays, successive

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


class PosteriorStep(Step):
    """The request has `seed`, `effort`, `particles`, the search's `start` and the true `states`."""

    name = "posterior"
    version = 7

    @property
    def seconds(self) -> float:
        (target,) = self.targets
        searches = 0.6 if target.is_batched else 5
        sampling = 0.3 + searches * target.model.search_seconds * self.request["effort"]
        return float(sampling * len(target.series) / REFERENCE_ROWS)

    def run(self, checkpoint: Checkpoint) -> Output:
        (target,), asked = self.targets, self.request
        posterior = sample_posterior(
            target,
            asked["seed"],
            effort=asked["effort"],
            starts=[] if asked["start"] is None else [target.point(asked["start"])],
            particles=asked["particles"],
            checkpoint=checkpoint,
            finish=True,
        )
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
    if doubled := posterior.doubled:
        moved = doubled.log - posterior.log_evidence
        if abs(moved) > max(NEGLIGIBLE, 3 * math.hypot(doubled.se, posterior.log_evidence_se)):
            message = f"Twice the particles move the log evidence by {moved:+.2f}. Use more."
            yield Flag(code=FEW_PARTICLES, message=message)
