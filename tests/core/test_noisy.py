"""Fitting under a Monte Carlo likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks._conditioning import conditioning_series
from latentfit.data.series import Series
from latentfit.inference import noisy, procedure
from latentfit.inference.method import BadsRun
from latentfit.inference.request import FitRequest
from latentfit.models.forgetting import Forgetting
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response

GAUSSIAN = get_response("gaussian")
TRUTH = {"nu": 0.5, "s": 0.05, "m": 0.7, "retention": 0.8, "sigma": 0.05}


def simulated(rows=None):
    rng = np.random.default_rng(0)
    task = conditioning_series(rng)
    series = Series(task.outcomes[:rows], task.ratings[:rows], task.cues[:rows], n_cues=2)
    noise = rng.standard_normal(len(series))
    return get_model("forgetting").simulate(TRUTH, series, GAUSSIAN, noise)


def quick(free=tuple(TRUTH), **changes):
    fixed = {name: value for name, value in TRUTH.items() if name not in free}
    request = FitRequest(simulated(40), "forgetting", "gaussian", fixed, restarts=0, effort=0.01)
    return replace(request, **changes)


@pytest.fixture
def seeds_used(monkeypatch):
    seeds, sample = [], Forgetting.sample

    def recording(self, parameters, series, particles, seed):
        seeds.append(seed)
        return sample(self, parameters, series, particles, seed)

    monkeypatch.setattr(Forgetting, "sample", recording)
    return seeds


def test_the_search_finds_the_generating_parameters():
    request = FitRequest(simulated(), "forgetting", "gaussian", restarts=0)
    estimate, _ = procedure.fit_whole(request)
    at_truth, _ = procedure.fit_whole(replace(request, fixed=TRUTH))
    assert at_truth.nll - 8 < estimate.nll < at_truth.nll + 0.5
    for name, tolerance in (("m", 0.05), ("retention", 0.05), ("sigma", 0.015)):
        assert estimate.parameters[name] == pytest.approx(TRUTH[name], abs=tolerance)


@settings(max_examples=12)
@given(free=st.sets(st.sampled_from(list(TRUTH))), seed=st.integers(0, 100))
def test_whatever_is_fixed_the_prediction_gives_the_reported_likelihood(free, seed):
    request = quick(free, seed=seed)
    estimate, _ = procedure.fit_whole(request)
    assert list(estimate.parameters) == list(TRUTH)
    assert request.fixed.items() <= estimate.parameters.items()
    assert all(p.bounds[0] <= estimate.parameters[p.name] <= p.bounds[1] for p in request.free)
    assert estimate.n_parameters == len(free)
    prediction = procedure.method_for(request).predict(estimate.parameters)
    assert GAUSSIAN.nll(prediction, request.series, estimate.parameters) == estimate.nll


@pytest.mark.parametrize("bounds", [(0.02, 0.5), (0.2, 0.3), (0.001, 0.01), (1e-4, 10)])
def test_sigma_is_the_best_within_its_bounds(bounds):
    request = quick(["sigma"], bounds={"sigma": bounds})
    estimate, _ = procedure.fit_whole(request)
    prediction = procedure.method_for(request).predict(estimate.parameters)
    grid = [
        GAUSSIAN.nll(prediction, request.series, {"sigma": s}) for s in np.geomspace(*bounds, 500)
    ]
    assert bounds[0] <= estimate.parameters["sigma"] <= bounds[1]
    assert estimate.nll == pytest.approx(min(grid), abs=0.01)
    assert estimate.nll <= min(grid) + 1e-6


@pytest.mark.parametrize("free", [["sigma"], ["m"], ["m", "retention", "sigma"]])
def test_restarts_reach_the_optimum_that_the_search_finds(free):
    request = quick(free, restarts=2, effort=0.1)
    searched = procedure.search(request)
    estimate, restarts = procedure.fit_whole(request)
    assert [restart.from_search for restart in restarts] == [True, False]
    assert restarts[0].start["m"] == pytest.approx(searched.points[0]["m"])
    assert estimate.restarts_at_best == 2
    assert estimate.nll == pytest.approx(searched.estimate.nll, abs=0.5)


def test_a_seed_repeats_a_fit_and_leaves_no_trace(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = np.random.get_bit_generator().state["state"]
    request = quick(["m", "s", "sigma"], restarts=1)
    first = procedure.fit_whole(request)
    assert procedure.fit_whole(request) == first
    assert procedure.fit_whole(replace(request, seed=1, restarts=0))[0].nll != first[0].nll
    np.testing.assert_equal(np.random.get_bit_generator().state["state"], before)
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr().out == ""


def test_the_plain_protocol_runs_bads_with_its_noisy_defaults(monkeypatch):
    received = []

    def staying_put(objective, start, rng, options):
        received.append(options)
        return BadsRun(start, objective(start), 1, "Stayed put.")

    monkeypatch.setattr(noisy, "run_bads", staying_put)
    estimate, restarts = procedure.fit_whole(quick(search=False, restarts=3))
    assert received == [{"uncertainty_handling": True}] * 3
    assert not any(restart.from_search for restart in restarts)
    assert estimate.nll == pytest.approx(min(restart.nll for restart in restarts), abs=0.5)


def test_the_reported_runs_took_no_part_in_the_choice(seeds_used):
    method = procedure.method_for(quick())
    winner = method.choose([*method.search(), TRUTH])
    used = seeds_used.copy()
    seeds_used.clear()
    method.predict(winner.parameters)
    assert len(set(used)) == len(used)
    assert len(seeds_used) >= 8
    assert used[-len(seeds_used) :] == seeds_used


def test_the_better_of_incumbent_and_candidate_wins():
    method, poor = procedure.method_for(quick()), TRUTH | {"m": 0.2}
    kept, replaced = method.choose([poor] * 12, TRUTH), method.choose([poor, TRUTH, poor], poor)
    assert kept == replaced
    assert kept.parameters["m"] == TRUTH["m"]


def test_the_standard_error_is_the_scatter_between_seeds():
    request = quick([], fixed=TRUTH | {"s": 0.5})
    estimates = [procedure.fit_whole(replace(request, seed=seed))[0] for seed in range(40)]
    scatter = np.std([estimate.nll for estimate in estimates], ddof=1)
    error = np.sqrt(np.mean([estimate.nll_se**2 for estimate in estimates]))
    assert error == pytest.approx(scatter, rel=0.3)


def test_effort_scales_the_search(seeds_used):
    procedure.method_for(quick()).search()
    least = len(seeds_used)
    procedure.method_for(quick(effort=0.3)).search()
    assert len(seeds_used) - least > 5 * least


class Cancelled(BaseException):
    pass


@pytest.mark.parametrize("stage", ["search", "restart", "choose"])
def test_each_stage_stops_between_evaluations(stage, seeds_used):
    def checkpoint():
        if len(seeds_used) == 5:
            raise Cancelled

    method = procedure.method_for(quick(), checkpoint)
    arguments = {"search": (), "restart": (0, []), "choose": ([TRUTH],)}[stage]
    with pytest.raises(Cancelled):
        getattr(method, stage)(*arguments)
    assert len(seeds_used) == 5
