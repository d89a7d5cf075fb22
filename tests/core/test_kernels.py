import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentfit.data.errors import LatentfitError
from latentfit.data.parameters import Cube
from latentfit.data.series import Series
from latentfit.inference.search import scattered
from latentfit.kernels import compile as compiling
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, store
from latentfit.kernels.special import ROUGH_ERROR, ROUGH_FROM, rough_log_beta_density
from latentfit.models import n_state
from latentfit.models.base import Model
from latentfit.models.registry import get_model
from latentfit.models.rescorla_wagner import RescorlaWagner
from latentfit.responses.registry import get_response

every_kernel = pytest.mark.parametrize(
    ("name", "response"),
    [
        (name, response)
        for name in ("one-state", "n-state", "rescorla-wagner", "pearce-hall")
        for response in get_model(name).responses
    ],
)


def named(model, response, row):
    names = [p.name for p in model.parameters + response.parameters]
    return dict(zip(names, row.tolist(), strict=True))


def assert_fast_is_plain(model, response, candidates, series):
    plain = [model.score(named(model, response, row), series, response) for row in candidates]
    assert model.score_batch(candidates, series, response).nll == pytest.approx(plain, abs=1e-8)


def reversing(rows, rng):
    outcomes = rng.random(rows) < np.where(np.arange(rows) // 20 % 2, 0.85, 0.15)
    return Series.of_one_cue(outcomes, rng.random(rows).round(2))


@every_kernel
@given(data=st.data())
def test_any_series_and_any_allowed_values(name, response, data):
    model, response = get_model(name), get_response(response)
    row = st.tuples(st.sampled_from([0, 1, np.nan]), st.floats(0, 1) | st.just(np.nan))
    outcomes, ratings = zip(*data.draw(st.lists(row, min_size=1, max_size=50)), strict=True)
    series = Series.of_one_cue(outcomes, ratings, data.draw(st.sampled_from([2, 5, 101, 10001])))
    values = [
        st.floats(*p.bounds) | st.floats(*p.allowed) for p in model.parameters + response.parameters
    ]
    candidates = data.draw(st.lists(st.tuples(*values), min_size=1, max_size=4))
    assert_fast_is_plain(model, response, np.array(candidates), series)


@every_kernel
@pytest.mark.parametrize("to_the_limits", [False, True])
def test_long_series_and_many_values_on_bounds(name, response, to_the_limits):
    model, response, rng = get_model(name), get_response(response), np.random.default_rng(1)
    parameters = model.parameters + response.parameters
    if to_the_limits:
        parameters = tuple(replace(p, bounds=p.allowed) for p in parameters)
    units = scattered((10 * WIDTH + 3, len(parameters)), rng)
    candidates = Cube(parameters, for_search=True).to_values(units)
    assert_fast_is_plain(model, response, candidates, reversing(250, rng))


def test_states_stop_at_eleven():
    model, response, rng = get_model("n-state"), get_response("beta"), np.random.default_rng(2)
    series = Series.of_one_cue(rng.random(300) < 0.5, rng.random(300))
    candidates = rng.uniform([0, 0, 20, 20, 0.99, 0.01], [2, 2, 100, 100, 1, 0.03], (40, 6))
    states = [model.predict(named(model, response, row), series).state.max() for row in candidates]
    assert max(states) == n_state.MAX_STATES == 11
    assert_fast_is_plain(model, response, candidates, series)


def test_piece_keys_are_equal_exactly_when_the_switches_are():
    model, response, rng = get_model("n-state"), get_response("beta"), np.random.default_rng(3)
    series, candidates = reversing(40, rng), Cube(model.parameters).to_values(rng.random((300, 6)))
    keys = model.score_batch(candidates, series, response).pieces.tolist()
    paths = [tuple(model.predict(named(model, response, row), series).state) for row in candidates]
    assert 10 < len(set(keys)) == len(set(paths)) == len(set(zip(keys, paths, strict=True))) < 300


@kernel
def rough_log_densities(a, b, x):
    result = np.empty_like(a)
    for row in range(len(a)):
        store(result, row, rough_log_beta_density(load(a, row), load(b, row), load(x, row)))
    return result


def test_the_rough_density_keeps_the_bound_on_which_polls_rely():
    rng = np.random.default_rng(4)
    a, b = np.exp(rng.uniform(np.log(ROUGH_FROM), np.log(100), (2, 5000, WIDTH)))
    x = rng.random(a.shape) ** 4
    assert np.abs(rough_log_densities(a, b, x) - stats.beta.logpdf(x, a, b)).max() < ROUGH_ERROR


def batched_as(expectancies):
    class Batched(RescorlaWagner):
        forecast = Model.forecast

        def predict_batch(self, parameters, series):
            return np.array(expectancies)

    series = Series.of_one_cue([1, 0], [0.5, np.nan])
    return Batched().score_batch(np.full((2, 4), 0.1), series, get_response("gaussian")).nll


def test_a_nan_expectancy_spoils_its_candidate_only_on_a_rated_row():
    assert np.isnan(batched_as([[np.nan, 0.5], [0.5, np.nan]])).tolist() == [True, False]


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(LatentfitError, match=r"shape \(2, 2\)"):
        batched_as([[0.5, 0.5]])
    with pytest.raises(ValueError, match="6 columns"):
        get_model("n-state").score_batch(
            np.ones((1, 5)), Series.of_one_cue([1], [1]), get_response("beta")
        )


def test_compilation_is_announced_once_cached_and_redone_when_a_constant_changes(tmp_path):
    package = tmp_path / "latentfit"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "kernels").mkdir()
    shutil.copy(compiling.__file__, package / "kernels")
    (package / "sums.py").write_text(
        "from latentfit.kernels.compile import kernel\n"
        "from latentfit.constants import STEP\n"
        "@kernel\ndef add(x): return x + STEP\n"
        "@kernel\ndef add_twice(x): return add(add(x))\n"
    )

    caches = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")

    def run(step):
        (package / "constants.py").write_text(f"STEP = {step}\n")
        script = "from latentfit.sums import add_twice; print(add_twice(1))"
        done = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=tmp_path,
            env=os.environ | dict.fromkeys(caches, str(tmp_path / "cache")),
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), done.stderr.count("Compiling")

    assert [run(1), run(1), run(2)] == [(3, 1), (3, 0), (5, 1)]

    # What stands in the way stops root too: first in place of its files, then of every folder.
    for index in (tmp_path / "cache").rglob("*.nbi"):
        index.unlink()
        index.mkdir()
    assert run(2) == (5, 1)
    shutil.rmtree(tmp_path / "cache")
    for folder in (tmp_path / "cache", package / "__pycache__"):
        folder.touch()
    assert run(2) == (5, 1)
