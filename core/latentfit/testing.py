"""The contract that every model must keep. Call `check_model` from a plug-in's own tests."""

from dataclasses import replace

import numpy as np

from latentfit.data.series import Series
from latentfit.inference.procedure import fit_whole, method_for
from latentfit.inference.request import FitRequest
from latentfit.jobs.job_result import DOUBT_COLUMNS, FIT_COLUMNS
from latentfit.models.base import Model, SampledModel
from latentfit.models.registry import get_model
from latentfit.responses.base import Response
from latentfit.responses.registry import get_response
from latentfit.simulation.people import draw_within

__all__ = ["check_model"]

ROWS = 48
PROBE = 5
# A brief search may end a little short of the truth, and a noisy likelihood is only estimated.
FIT_SLACK = 3.0


def check_model(name: str) -> None:
    """Raise an AssertionError that says how the installed model breaks the contract."""
    model = get_model(name)
    _check_declarations(model)
    rng = np.random.default_rng(0)
    schedule = _schedule(model, rng)
    for response in map(get_response, model.responses):
        truth = draw_within(model.parameters + response.parameters, {}, rng)
        series = model.simulate(truth, schedule, response, rng.standard_normal(ROWS))
        ratings = series.ratings[schedule.rated]
        _require(np.all((ratings >= 0) & (ratings <= 1)), "simulated ratings must lie in 0..1")
        _check_predictions(model, truth, series)
        _check_scores(model, response, series, rng)
        _check_fit(model, response, series, truth)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(f"The model breaks its contract: {rule}.")


def _check_declarations(model: Model) -> None:
    names = [parameter.name for parameter in model.parameters]
    taken = {*FIT_COLUMNS, *DOUBT_COLUMNS, "sigma"}
    _require(getattr(model, "description", ""), "it needs a description")
    _require(len(set(names)) == len(names), "each parameter needs its own name")
    _require(not taken & set(names), f"no parameter may be named {', '.join(sorted(taken))}")
    for p in model.parameters:
        low, high = p.bounds
        _require(p.allowed[0] <= low < high <= p.allowed[1], f"{p.name} needs rising bounds")
        with np.errstate(all="ignore"):
            ends = p.scale.forward(np.array(p.bounds, dtype=float))
        _require(np.isfinite(ends).all(), f"the bounds of {p.name} must suit its scale")


def _schedule(model: Model, rng: np.random.Generator) -> Series:
    """With a probe and a missed rating, as real series have."""
    n_cues = 2 if model.all_cues else 1
    cues = rng.integers(n_cues, size=ROWS)
    outcomes = (rng.random(ROWS) < np.repeat([0.8, 0.2], ROWS // 2)).astype(float)
    ratings = np.full(ROWS, 0.5)
    outcomes[PROBE], ratings[PROBE + 2] = np.nan, np.nan
    return Series(outcomes, ratings, cues, n_cues)


def _check_predictions(model: Model, point: dict[str, float], series: Series) -> None:
    def expectancy(changed: Series) -> np.ndarray:
        return np.asarray(model.predict(point, changed).expectancy)

    usual = expectancy(series)
    _require(usual.shape == (ROWS,), "predict must give one expectancy per row")
    _require(np.all((usual >= 0) & (usual <= 1)), "expectancies must lie in 0..1, probes' too")
    _require(np.array_equal(usual, expectancy(series)), "predict must repeat exactly")
    _require(
        np.array_equal(usual, expectancy(series.with_ratings(1 - series.ratings))),
        "predictions must not depend on the ratings",
    )
    half = ROWS // 2
    flipped = np.concatenate([series.outcomes[:half], 1 - series.outcomes[half:]])
    _require(
        np.array_equal(
            usual[: half + 1], expectancy(replace(series, outcomes=flipped))[: half + 1]
        ),
        "a prediction must come before its row's outcome",
    )
    kept = np.arange(ROWS) != PROBE
    unprobed = Series(series.outcomes[kept], series.ratings[kept], series.cues[kept], series.n_cues)
    _require(np.array_equal(usual[kept], expectancy(unprobed)), "a probe must change nothing")


def _check_scores(
    model: Model, response: Response, series: Series, rng: np.random.Generator
) -> None:
    declared = model.parameters + response.parameters
    bounds = {p.name: p.bounds for p in declared}
    points = [draw_within(declared, bounds, rng) for _ in range(5)]
    points += [{p.name: float(p.bounds[end]) for p in declared} for end in (0, 1)]
    plain = np.array([model.score(point, series, response) for point in points])
    _require(np.isfinite(plain).all(), "the likelihood must be finite within the bounds")
    if not isinstance(model, SampledModel):
        batch = model.score_batch(np.array([[*p.values()] for p in points]), series, response)
        _require(np.allclose(batch.nll, plain, rtol=0, atol=1e-8), "batches must equal predict")


def _check_fit(model: Model, response: Response, series: Series, truth: dict[str, float]) -> None:
    request = FitRequest(series, model.name, response.name, restarts=1, effort=0.3)
    estimate, restarts = fit_whole(request)
    _require(restarts[0].end, f"BADS must run ({restarts[0].stopped})")
    at_truth = response.nll(method_for(request).predict(truth), series, truth)
    _require(estimate.nll <= at_truth + FIT_SLACK, "a fit must do as well as the true parameters")
