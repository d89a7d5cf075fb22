"""The learners that track volatility, their signals, and impossible points."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentfit
from latentfit import ImpossibleError, Series
from latentfit.inference.procedure import fit_whole
from latentfit.inference.request import FitRequest
from latentfit.inference.target import Target
from latentfit.kernels.forecast import from_lanes
from latentfit.models.registry import get_model

*CASES, IMPOSSIBLE = json.loads(
    (Path(__file__).parents[1] / "reference/more_models_cases.json").read_text()
)


def series_of(case):
    return Series.of_one_cue(case["outcomes"], np.linspace(0.2, 0.8, len(case["outcomes"])))


def by_kernel(case):
    model = get_model(case["model"])
    row = [case["parameters"][p.name] for p in model.parameters]
    forecast = model.forecast(np.array([row]), series_of(case))
    return [from_lanes(x, 1)[0] for x in (forecast.expectancy, forecast.signals["volatility"])]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
def test_the_plain_model_and_its_kernel_give_the_reference_values(case):
    plain = get_model(case["model"]).predict(case["parameters"], series_of(case))
    for found in ([plain.expectancy, plain.signals["volatility"]], by_kernel(case)):
        expected = [case["prediction"], case["volatility"]]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_the_impossible_reference_case():
    with pytest.raises(ImpossibleError, match="not positive") as raised:
        get_model("hgf").predict(IMPOSSIBLE["parameters"], series_of(IMPOSSIBLE))
    assert pickle.loads(pickle.dumps(raised.value)).row + 1 == IMPOSSIBLE["impossible_after_trial"]
    assert np.isnan(by_kernel(IMPOSSIBLE)).all()


@pytest.mark.parametrize("rated", [slice(0, 3), slice(40, None)], ids=["earlier", "another cue"])
def test_a_breakdown_counts_wherever_the_ratings_are(rated):
    outcomes = np.array([*IMPOSSIBLE["outcomes"], 0, 1], float)
    ratings = np.full(42, np.nan)
    ratings[rated] = 0.5
    series = Series(outcomes, ratings, np.repeat([0, 1], [40, 2]), n_cues=2)
    target = Target(series, "hgf", "gaussian", shared=True)
    point = IMPOSSIBLE["parameters"] | {"sigma": 0.1}
    assert target.nll(point) == target.nll_batch(target.free_values(point)[None]).nll[0] == np.inf


@given(st.integers(0, 9999), st.sampled_from(["hgf", "volatile-kalman"]), st.booleans())
def test_kernels_follow_the_plain_models_to_the_users_limits(seed, name, wide):
    rng, model = np.random.default_rng(seed), get_model(name)
    outcomes = rng.random(90) < np.repeat(rng.choice([0, 0.2, 0.8, 1], 3), 30)
    series = Series.of_one_cue(np.where(rng.random(90) < 0.1, np.nan, outcomes), rng.random(90))
    bounds = {p.name: p.allowed for p in model.parameters if wide}
    target = Target(series, name, "gaussian", bounds=bounds)
    values = target.prior.to_values(rng.random((20, 4)))
    plain = [target.nll(target.point(row)) for row in values]
    np.testing.assert_allclose(target.nll_batch(values).nll, plain, rtol=1e-6)


def test_the_signals_by_hand():
    series = Series.of_one_cue([1, np.nan, 0], [0.5] * 3)
    point = {"kappa": 0.5, "gamma": 0.25, "initial": 0.2, "associability0": 1.0}
    signals = get_model("pearce-hall").predict(point, series).all_signals(series.outcomes)
    np.testing.assert_allclose(signals["prediction_error"], [0.8, np.nan, -0.6])
    np.testing.assert_allclose(signals["uncertainty"], [0.16, 0.24, 0.24])
    np.testing.assert_allclose(signals["associability"], [1, 0.95, 0.95])


@pytest.mark.parametrize("search", [True, False])
def test_a_fit_finds_its_way_among_mostly_impossible_points(search):
    bounds = {"omega2": (-2, 0), "omega3": (-2, 0)}
    series = series_of(IMPOSSIBLE)
    settings = {"bounds": bounds, "restarts": 1, "search": search, "effort": 0.05}
    request = FitRequest(series, "hgf", "gaussian", {"initial": 0.5, "sigma": 0.2}, **settings)
    drawn = request.completed(request.prior.to_values(np.random.default_rng(0).random((500, 2))))
    nll = request.nll_batch(drawn).nll
    assert np.isinf(nll).mean() > 0.3
    estimate, (restart,) = fit_whole(request)
    # BADS moves a start that lies on a bound a little inside it.
    assert restart.nll - 1e-4 <= request.nll(restart.start) < np.inf
    assert not search or estimate.nll <= nll.min()


def test_a_sampled_model_may_declare_points_impossible(monkeypatch):
    kind = type(get_model("updating"))
    sample = kind.sample

    def fragile(self, parameters, series, particles, seed):
        if parameters["nu"] > 0.1:
            raise ImpossibleError(0, "nu is large")
        return sample(self, parameters, series, 20, seed)

    monkeypatch.setattr(kind, "sample", fragile)
    series = Series.of_one_cue([1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 1, 0], levels=2)
    estimate, _ = fit_whole(FitRequest(series, "updating", "choice", restarts=0, effort=0.2))
    assert estimate.parameters["nu"] <= 0.1


def test_a_simulation_draws_again_or_names_the_trial():
    people = latentfit.simulate("reversal", "hgf", {"omega3": -0.5}, participants=6)
    assert people["rating"].notna().all()
    with pytest.raises(ImpossibleError, match=r"after trial \d+ \(participant 'p001', cue"):
        latentfit.simulate("reversal", "hgf", {"omega2": 0, "omega3": 0})
