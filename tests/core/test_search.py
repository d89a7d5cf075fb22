import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import LatentfitError
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.inference import exact, procedure
from latentfit.inference.exact import ExactMethod
from latentfit.inference.method import BadsRun
from latentfit.inference.request import FitRequest, carry_on
from latentfit.models.base import Model
from latentfit.models.registry import get_model
from latentfit.models.rescorla_wagner import RescorlaWagner
from latentfit.responses.registry import get_response

TRUTH = {
    **{"tau_shock": 1.2, "tau_noshock": 0.8, "alpha0": 3, "beta0": 5, "decay": 0.93, "eta": 2.5},
    **{"rate_shock": 0.3, "rate_noshock": 0.1, "initial": 0.4, "sigma": 0.08},
    **{"kappa": 0.5, "gamma": 0.3, "associability0": 0.6},
}


def simulated(name, response="beta", rows=100, **settings):
    rng = np.random.default_rng(5)
    outcomes = rng.random(rows) < np.where(np.arange(rows) // 20 % 2, 0.85, 0.15)
    blank = Series.of_one_cue(outcomes, np.zeros(rows))
    series = get_model(name).simulate(
        TRUTH, blank, get_response(response), rng.standard_normal(rows)
    )
    return FitRequest(series, name, response, **settings)


def plain_nll(request, point):
    return request.model.score(point, request.series, request.response)


def assert_steady(request, point):
    for name in point:
        for factor in (1 - 1e-9, 1 + 1e-9):
            nudged = plain_nll(request, {**point, name: point[name] * factor})
            assert nudged == pytest.approx(plain_nll(request, point), abs=1e-4)


def with_model(request, model, monkeypatch):
    monkeypatch.setattr("latentfit.inference.target.get_model", lambda name: model)
    return replace(request)


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("one-state", "beta"),
        ("n-state", "beta"),
        ("n-state", "gaussian"),
        ("rescorla-wagner", "gaussian"),
        ("pearce-hall", "gaussian"),
    ],
)
def test_the_search_beats_the_truth_and_reports_the_plain_score(name, response):
    request = simulated(name, response, effort=0.2)
    estimate = procedure.search(request).estimate
    assert estimate.nll < plain_nll(request, TRUTH)
    assert estimate.nll == plain_nll(request, estimate.parameters)
    assert_steady(request, estimate.parameters)


@pytest.mark.parametrize(
    ("participant", "name", "within"),
    [("m14", "one-state", 0.01), ("m29", "one-state", 0.01), ("m14", "n-state", 1)],
)
def test_optima_in_corners_are_found(real_data, participant, name, within):
    trials = pd.read_csv(real_data / "reversal" / "trials.csv").query("cue == 'reversal'")
    known = pd.read_csv(real_data / "reversal" / "best_known.csv", index_col=[0, 1])
    rows = trials[trials["participant"] == participant]
    request = FitRequest(Series.of_one_cue(rows["outcome"], rows["rating"]), name, "beta")
    best = known.loc[(participant, name), "best_known_nll"]
    assert procedure.search(request).estimate.nll < best + within


@settings(max_examples=12)
@given(data=st.data())
def test_fixed_values_and_bounds_are_kept(data):
    fixed, bounds = {}, {}
    for p in get_model("n-state").parameters:
        low, high = sorted(data.draw(st.tuples(st.floats(*p.allowed), st.floats(*p.allowed))))
        if data.draw(st.booleans()):
            fixed[p.name] = low
        elif high - low > 1e-6:
            bounds[p.name] = (low, high)
    request = simulated("n-state", rows=30, fixed=fixed, bounds=bounds, effort=0.01)
    searched = procedure.search(request)
    for point in (*searched.points, searched.estimate.parameters):
        assert {name: point[name] for name in fixed} == fixed
        assert all(p.bounds[0] <= point[p.name] <= p.bounds[1] for p in request.free)
    assert searched.estimate.nll == plain_nll(request, searched.estimate.parameters)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (
        procedure.search(simulated("n-state", effort=0.01, seed=seed)).points for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_plain_python_model_is_fitted_as_well_as_its_batched_twin(monkeypatch):
    class Plain(RescorlaWagner):
        forecast = Model.forecast

    request = simulated("rescorla-wagner", "gaussian", rows=60)
    batched = procedure.search(request).estimate.nll
    plain = with_model(request, Plain(), monkeypatch)
    assert not plain.model.is_batched(plain.response)
    assert procedure.search(plain).estimate.nll == pytest.approx(batched, abs=1e-3)


class Partial(Model):
    name = description = "partial"
    parameters = (Parameter("level", (0, 1)),)

    def predict(self, parameters, series):
        level = parameters["level"]
        return Prediction(np.full(len(series), level if level > 0.6 else math.nan))


def test_values_without_a_likelihood_are_avoided_or_refused(monkeypatch):
    flat = Series.of_one_cue([1] * 10, [0.5] * 10)
    request = FitRequest(flat, "constant", "gaussian", fixed={"sigma": 0.1}, effort=0.3)
    request = with_model(request, Partial(), monkeypatch)
    assert 0.6 * (1 + 1e-9) < procedure.search(request).estimate.parameters["level"] < 0.601
    with pytest.raises(LatentfitError, match="finite"):
        procedure.search(replace(request, bounds={"level": (0, 0.5)}, effort=0.01))


def test_a_point_on_an_edge_is_backed_off_at_no_real_cost():
    request = simulated("n-state")
    inside = {p.name: float(TRUTH[p.name]) for p in request.parameters}
    nll, low, high = plain_nll(request, inside), inside["eta"], 10.0
    while low < (middle := (low + high) / 2) < high:
        same = plain_nll(request, {**inside, "eta": middle}) == pytest.approx(nll, abs=1e-9)
        low, high = (middle, high) if same else (low, middle)
    assert abs(plain_nll(request, {**inside, "eta": high}) - nll) > 0.01
    winner = ExactMethod(request, carry_on).choose([{**inside, "eta": low}])
    assert_steady(request, winner.parameters)
    assert winner.nll < nll + 1e-3


def test_the_incumbent_stands_unless_it_is_beaten():
    request = simulated("one-state")
    method = ExactMethod(request, carry_on)
    good = {p.name: float(TRUTH[p.name]) for p in request.parameters}
    bad = {**good, "decay": 0.5}
    assert method.choose([bad], incumbent=good).parameters == good
    assert method.choose([good], incumbent=bad).parameters == good


def test_restarts_begin_at_the_searchs_points_and_then_independently():
    request = simulated("rescorla-wagner", "gaussian", rows=60, effort=0.1)
    searched = procedure.search(request)
    first, later = (procedure.restart(request, searched, number) for number in (0, 10))
    assert (first.from_search, later.from_search) == (True, False)
    assert first.start == pytest.approx(searched.points[0])
    assert later.nll == plain_nll(request, later.end)
    assert later.nll == pytest.approx(searched.estimate.nll, abs=0.01)


def test_the_plain_protocol_has_default_options_and_log_uniform_decay(monkeypatch):
    def stand_still(objective, start, rng, options):
        assert options == {}
        return BadsRun(start, objective(start), 1, "")

    monkeypatch.setattr(exact, "run_bads", stand_still)
    method = ExactMethod(simulated("one-state", rows=5, search=False), carry_on)
    decays = [method.restart(number, []).start["decay"] for number in range(400)]
    assert np.quantile(np.log10(decays), [0.1, 0.5, 0.9]) == pytest.approx(
        [-2.7, -1.5, -0.3], abs=0.2
    )


def test_the_checkpoint_stops_a_search_and_a_restart():
    class Cancelled(BaseException):
        pass

    def cancel():
        raise Cancelled

    method = ExactMethod(simulated("one-state", search=False), cancel)
    with pytest.raises(Cancelled):
        method.search()
    with pytest.raises(Cancelled):
        method.restart(0, [])
