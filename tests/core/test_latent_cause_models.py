"""How the latent-cause models behave in the conditioning task, and which values they take."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks._conditioning import conditioning_series
from latentfit.analysis.conditioning import learner_group
from latentfit.data.errors import SpecError
from latentfit.data.series import Series
from latentfit.models.registry import get_model

ORDERS = 400
PLUS, MINUS, BREAK = 0, 1, 2


def with_every_probe(cues, outcomes):
    """Both cues probed before each trial and after the last."""
    rows = np.tile([[PLUS, np.nan], [MINUS, np.nan], [0, 0]], (len(cues) + 1, 1))[:-1]
    rows[2::3] = np.column_stack([cues, outcomes])
    return Series(rows[:, 1], np.full(len(rows), np.nan), rows[:, 0].astype(np.int64), n_cues=2)


def probes(name, changes, series, seed):
    """`[completed trials, cue]`."""
    model = get_model(name)
    expectancy = model.sample({**model.preset, **changes}, series, 200, seed).expectancy
    return expectancy[np.isnan(series.outcomes)].reshape(-1, 2)


@cache
def orders():
    tasks = (conditioning_series(np.random.default_rng(order)) for order in range(ORDERS))
    return [with_every_probe(s.cues[~s.rated], s.outcomes[~s.rated]) for s in tasks]


@cache
def cohort(name, **changes):
    return np.array([probes(name, changes, series, seed) for seed, series in enumerate(orders())])


def own_group_rate(name, people):
    discrimination = (people[:, [21, 24, 26], PLUS] - people[:, [21, 24, 26], MINUS]).mean(axis=1)
    rise = people[:, 103] - people[:, 69]
    return np.mean(
        [learner_group(d, *r) == name for d, r in zip(discrimination, rise, strict=True)]
    )


# Counting all trials has no tolerance of its own: its 25% gets three standard errors.
@pytest.mark.parametrize(
    ("name", "changes", "expected", "own_group"),
    [
        ("updating", {}, [[0.5, 0.001], [0.235, 0.001], [0.235, 0.001]], (0.98, 1)),
        ("forgetting", {}, [[0.5, 0.006], [0.004, 0.006], [0.324, 0.372]], (0.98, 1)),
        ("remembering", {}, [[0.5, 0.011], [0.097, 0.004], [0.283, 0.018]], (0.7, 0.92)),
        (
            "forgetting",
            {"retention": 0.4274},
            [[0.5, 0.087], [0.031, 0.082], [0.5, 0.5]],
            (0.98, 1),
        ),
        (
            "remembering",
            {"context_counts": "all_trials"},
            [[0.5, 0.005], [0.14, 0.001], [0.261, 0.007]],
            (0.185, 0.315),
        ),
        ("remembering", {"eta": 0.95}, [[0.51, 0.006], [0.028, 0.002], [0.297, 0.03]], (0.98, 1)),
    ],
)
def test_mean_ratings_after_acquisition_extinction_and_the_break(
    name, changes, expected, own_group
):
    people = cohort(name, **changes)
    tolerance = 0.002 if name == "updating" else np.array([[0.07, 0.02], [0.02] * 2, [0.02] * 2])
    means = people[:, [26, 69, 103]].mean(axis=0)
    assert (np.abs(means - expected) <= tolerance).all(), means
    assert own_group[0] <= own_group_rate(name, people) <= own_group[1]


@pytest.mark.parametrize(
    ("name", "early_in_extinction", "relearned"),
    [("updating", 0.4, 0.04), ("forgetting", 0.045, 0.37), ("remembering", 0.224, 0.29)],
)
def test_speed_of_extinction_and_relearning(name, early_in_extinction, relearned):
    people = cohort(name)
    after_fourth = [40 + np.flatnonzero(s.cues[2::3][39:] == PLUS)[3] for s in orders()]
    early = people[range(ORDERS), after_fourth, PLUS]
    assert early.mean() == pytest.approx(early_in_extinction, abs=0.02)
    gain = people[:, 135, PLUS] - people[:, 119, PLUS]
    assert gain.mean() == pytest.approx(relearned, abs=0.05)


@pytest.mark.parametrize(
    ("name", "plus", "minus", "seeds", "tolerance"),
    [
        ("updating", [0.5, 0.5, 0.235, 0.235, 0.222], [0.001, 0.001, 0.001, 0.001, 0], 1, 0.003),
        (
            "forgetting",
            [0.412, 0.416, 0.004, 0.328, 0.202],
            [0.008, 0.06, 0.005, 0.365, 0.007],
            1,
            0.003,
        ),
        (
            "remembering",
            [0.449, 0.508, 0.116, 0.267, 0.147],
            [0.012, 0.048, 0.003, 0.02, 0.003],
            100,
            0.01,
        ),
    ],
)
def test_one_fixed_order(name, plus, minus, seeds, tolerance):
    order = (
        f"BAaaBABABBABaABaBaAABaBaAa{'-' * 13}aBBaaBaaaBaaaBBaaaBBBaaBaBaaaB{'-' * 34}"
        "aaaBaaBBaBaaBBaaAAaBBABaBaBABaaa"
    )
    cues = [{"A": PLUS, "a": PLUS, "B": MINUS, "-": BREAK}[trial] for trial in order]
    series = with_every_probe(cues, [trial == "A" for trial in order])
    mean = np.mean([probes(name, {}, series, seed) for seed in range(seeds)], axis=0)
    assert_allclose(mean[[26, 39, 69, 103, 135]].T, [plus, minus], rtol=0, atol=tolerance)


def test_s_and_m_win_over_the_four_priors():
    model = get_model("remembering")
    values = model.accept({**model.preset, "s": 0.1, "m": 0.75, "sigma": 0.2, "cue": "CS+"})
    assert values == pytest.approx(
        {"nu": 0.5, "alpha": 5, "eta": 0.8, "gamma": 1, "context_counts": "redraws"}
        | {"a_cue": 0.1, "b_cue": 0.1, "a_outcome": 0.15, "b_outcome": 0.05}
    )
    assert model.accept(values) == values


def test_another_models_empty_gamma_is_ignored():
    fitted = {"nu": 1, "s": 0.1, "m": 0.5, "alpha": 2, "eta": 0.9, "gamma": np.nan}
    assert get_model("remembering").accept(fitted)["gamma"] == 1


@pytest.mark.parametrize(
    ("name", "changes", "field"),
    [
        ("updating", {"s": 0.1}, "m"),
        ("updating", {"m": 0.5}, "s"),
        ("updating", {"s": 0.1, "m": 1}, "m"),
        ("updating", {"nu": 0}, "nu"),
        ("updating", {"a_cue": -1}, "a_cue"),
        ("updating", {"b_outcome": None}, "b_outcome"),
        ("forgetting", {"retention": 1.01}, "retention"),
        ("remembering", {"eta": np.nan}, "eta"),
        ("remembering", {"gamma": 0}, "gamma"),
        ("remembering", {"context_counts": "every"}, "context_counts"),
    ],
)
def test_bad_values_are_refused_by_name(name, changes, field):
    model = get_model(name)
    with pytest.raises(SpecError, match=field) as refusal:
        model.accept({**model.preset, **changes})
    assert [problem.field for problem in refusal.value.problems] == [field]


def test_without_any_priors_it_asks_for_s_and_m():
    with pytest.raises(SpecError) as refusal:
        get_model("updating").accept({"nu": 1})
    assert [problem.field for problem in refusal.value.problems] == ["s", "m"]
