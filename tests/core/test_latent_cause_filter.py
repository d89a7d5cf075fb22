"""The particle filter against sums over every history, and its storage."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import betaln

from benchmarks._listing_filter import listing_filter
from latentfit.data.errors import LatentfitError, LimitError, SpecError
from latentfit.data.series import Series
from latentfit.kernels import particle_filter
from latentfit.models.base import InfersStructure
from latentfit.models.registry import get_model

CASES = json.loads((Path(__file__).parents[1] / "reference/latent_cause_cases.json").read_text())
CODES = {"CS+": 0, "CS-": 1, "break": 2}
NAMES = ("updating", "forgetting", "remembering")
PROBE = np.nan
SOFT = {"nu": 1.0, "s": 0.3, "m": 0.6, "retention": 0.7, "alpha": 3.0, "eta": 0.7}


def series_of(rows, n_cues=2):
    cues = np.array([cue for cue, _ in rows], dtype=np.int64)
    outcomes = np.array([outcome for _, outcome in rows], dtype=float)
    return Series(outcomes, np.full(len(rows), np.nan), cues, n_cues)


def random_rows(trials, seed=0):
    rng = np.random.default_rng(seed)
    return [(cue, cue == 0 and rng.random() < 0.6) for cue in rng.integers(3, size=trials)]


def log_uniform(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


parameter_sets = st.fixed_dictionaries(
    {
        "nu": log_uniform(0.01, 10),
        "a_cue": log_uniform(0.01, 2),
        "b_cue": log_uniform(0.01, 2),
        "a_outcome": log_uniform(0.01, 2),
        "b_outcome": log_uniform(0.01, 2),
        "retention": st.floats(0, 1),
        "alpha": st.just(0.0) | log_uniform(0.1, 30),
        "eta": st.floats(0, 1),
        "gamma": log_uniform(0.1, 10),
        "context_counts": st.sampled_from(["redraws", "all_trials"]),
    }
)


@st.composite
def any_series(draw, longest):
    n_cues = draw(st.integers(1, 5))
    row = st.tuples(st.integers(0, n_cues), st.sampled_from([0, 1, PROBE]))
    return series_of(draw(st.lists(row, min_size=1, max_size=longest)), n_cues)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_filter_gives_the_reference_cases(case):
    rows, expected = [], []
    for t, (cue, outcome) in enumerate(zip(case["cues"], case["outcomes"], strict=True)):
        rows += [(0, PROBE), (1, PROBE), (CODES[cue], outcome)]
        expected += [case["p_outcome_if"][q][t] for q in ("CS+", "CS-")] + [case["p_outcome"][t]]
    model = get_model(case["model"])
    tolerance = 5e-4 if model.name == "remembering" else 1e-8
    for seed in range(2):
        found = model.sample(case["parameters"], series_of(rows), 20_000, seed).expectancy
        assert_allclose(found, expected, rtol=0, atol=tolerance)

    opening = 3 * (5 if model.name == "remembering" else 7)
    exact = model.exact(case["parameters"], series_of(rows[:opening])).expectancy
    assert_allclose(exact, expected[:opening], rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", NAMES)
@given(parameters=parameter_sets, series=any_series(longest=5))
def test_with_a_place_for_every_history_the_filter_is_exact(name, parameters, series):
    model = get_model(name)
    found = model.sample(parameters, series, 3000, seed=0).expectancy
    assert_allclose(found, model.exact(parameters, series).expectancy, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_sampling_from_bundles_agrees_with_listing_every_child(name):
    model, series = get_model(name), series_of(random_rows(25))
    seeds = range(300)
    ours = np.array([model.sample(SOFT, series, 30, seed).expectancy for seed in seeds])
    listed = np.array([listing_filter(model, SOFT, series, 30, 1000 + seed) for seed in seeds])
    error = np.sqrt((ours.var(axis=0) + listed.var(axis=0)) / len(seeds))
    assert (np.abs(ours.mean(axis=0) - listed.mean(axis=0)) <= 4 * error + 1e-12).all()
    assert ours.var(axis=0).sum() < 1.5 * listed.var(axis=0).sum()


@pytest.mark.parametrize("name", NAMES)
@given(parameters=parameter_sets, series=any_series(longest=60), particles=st.integers(1, 40))
def test_neither_probes_nor_later_rows_change_a_prediction(name, parameters, series, particles):
    def run(rows):
        part = Series(series.outcomes[rows], series.ratings[rows], series.cues[rows], series.n_cues)
        return get_model(name).sample(parameters, part, particles, seed=3).expectancy

    whole = run(slice(None))
    assert ((whole > 0) & (whole < 1)).all()
    for rows in (~np.isnan(series.outcomes), slice(len(series) // 2)):
        assert_array_equal(run(rows), whole[rows])


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_the_run(name):
    model, series = get_model(name), series_of(random_rows(40))
    first, again, other = (model.sample(SOFT, series, 50, seed).expectancy for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


def test_updating_is_a_special_case_of_both_others():
    series = series_of(random_rows(6))
    updating = get_model("updating").exact(SOFT, series).expectancy
    for name, limit in (
        ("forgetting", {"retention": 1}),
        ("remembering", {"alpha": 0, "gamma": 1e12}),
    ):
        found = get_model(name).sample(SOFT | limit, series, 10_000, 0).expectancy
        assert_allclose(found, updating, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", NAMES)
def test_growing_storage_changes_nothing(name, monkeypatch):
    model, series = get_model(name), series_of(random_rows(120))
    crowded = SOFT | {"nu": 50.0, "alpha": 30.0, "gamma": 30.0}
    found = model.posteriors(crowded, series, 4, seed=0)
    assert all(p.shape[1] > max(particle_filter.FIRST_ROOM) for p in found.values())

    runs = []
    for room in ((2, 2, 2), (125, 125, 2000)):
        monkeypatch.setattr(particle_filter, "FIRST_ROOM", room)
        runs.append(model.sample(crowded, series, 20, seed=0).expectancy)
    assert_array_equal(*runs)


def test_a_cause_for_each_of_2000_trials():
    series = series_of(random_rows(2000))
    amnesic = SOFT | {"retention": 0.0}
    model = get_model("forgetting")
    assert_allclose(model.sample(amnesic, series, 8, 0).expectancy, SOFT["m"])


@pytest.mark.parametrize("name", NAMES)
def test_2000_trials_teach_the_cues_apart(name):
    model, series = get_model(name), series_of(random_rows(2000))
    late = model.predict(model.preset, series).expectancy[1000:]
    assert late[series.cues[1000:] == 0].mean() == pytest.approx(0.6, abs=0.06)
    assert late[series.cues[1000:] == 1].mean() < 0.06


def test_outgrowing_the_memory_is_an_error(monkeypatch):
    monkeypatch.setattr(particle_filter, "MEMORY_LIMIT", 2**20)
    model, series = get_model("forgetting"), series_of(random_rows(300))
    model.predict(model.preset, series)
    with pytest.raises(LimitError, match="fewer particles"):
        model.predict(SOFT | {"nu": 1000.0}, series)


def test_underflow_is_an_error():
    model = get_model("updating")
    with pytest.raises(LatentfitError, match="too improbable"):
        model.predict(model.preset, series_of([(0, 1)], n_cues=2000))


def test_impossible_runs_are_refused():
    model = get_model("updating")
    with pytest.raises(SpecError, match="particles"):
        model.sample(SOFT, series_of([(0, 1)]), 0, 0)
    with pytest.raises(LatentfitError, match="cue from 0 to 2"):
        model.predict(SOFT, series_of([(3, 1)]))


@pytest.mark.parametrize("name", NAMES)
def test_posteriors_are_those_of_the_whole_series(name):
    model = get_model(name)
    trials = [(0, 1), (1, 0), (0, 0), (0, 1)]
    values = model.accept(SOFT)
    histories = {(): 1.0}
    for _ in trials:
        histories = {
            (*history, move): weight * prior
            for history, weight in histories.items()
            for move, prior in model.moves(values, history)
        }
    assert sum(histories.values()) == pytest.approx(1)
    expected = {variable: np.zeros((4, 4)) for variable in model.hidden}
    for history, prior in histories.items():
        weight = prior * evidence(values, trials, history)
        for variable, table in expected.items():
            table[range(4), [getattr(move, variable) for move in history]] += weight

    assert isinstance(model, InfersStructure)
    found = model.posteriors(SOFT, series_of([*trials[:2], (1, PROBE), *trials[2:]]), 2000, 0)
    assert set(found) == ({"cause", "context"} if name == "remembering" else {"cause"})
    for variable, table in expected.items():
        assert np.isnan(found[variable][2]).all()
        assert_allclose(found[variable][[0, 1, 3, 4]], table / table[0].sum(), atol=1e-8)


def evidence(values, trials, history):
    """P(trials | causes), in the closed form of Beta-Bernoulli features."""
    total = 0.0
    for cause in {move.cause for move in history}:
        own = [trial for trial, move in zip(trials, history, strict=True) if move.cause == cause]
        features = [(sum(cue == f for cue, _ in own), "cue") for f in range(3)]
        for count, kind in [*features, (sum(y for _, y in own), "outcome")]:
            a, b = values[f"a_{kind}"], values[f"b_{kind}"]
            total += betaln(a + count, b + len(own) - count) - betaln(a, b)
    return np.exp(total)


def test_listing_the_models_does_not_load_numba():
    code = (
        "import sys; from latentfit.models.registry import all_models; all_models(); "
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
