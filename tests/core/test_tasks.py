from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit.data.errors import SpecError
from latentfit.simulation.tasks import conditioning_schedule, reversal_schedule

generators = st.integers(0, 2**32).map(np.random.default_rng)
contingencies = st.sampled_from([60, 75, 90])
experiments = st.sampled_from([1, 2, 3])


def longest_run(cues):
    return max(len(list(run)) for _, run in groupby(cues))


def reversal_states(schedule):
    rows = schedule[schedule.cue == "reversal"]
    return [state for _, state in rows.groupby((rows.state != rows.state.shift()).cumsum())]


@given(generators)
def test_conditioning_phases_hold_their_trials(rng):
    trials = conditioning_schedule(rng).query("not rated")
    assert trials.trial.tolist() == list(range(1, 136))
    assert [(name, len(list(run))) for name, run in groupby(trials.phase)] == [
        ("acquisition", 26),
        ("short_break", 13),
        ("extinction", 30),
        ("long_break", 34),
        ("retrieval", 16),
        ("relearning", 16),
    ]
    assert trials.value_counts(["phase", "cue", "outcome"]).to_dict() == {
        ("acquisition", "CS+", 1): 8,
        ("acquisition", "CS+", 0): 8,
        ("acquisition", "CS-", 0): 10,
        ("short_break", "break", 0): 13,
        ("extinction", "CS+", 0): 18,
        ("extinction", "CS-", 0): 12,
        ("long_break", "break", 0): 34,
        ("retrieval", "CS+", 0): 10,
        ("retrieval", "CS-", 0): 6,
        ("relearning", "CS+", 1): 4,
        ("relearning", "CS+", 0): 6,
        ("relearning", "CS-", 0): 6,
    }
    for _, phase in trials[trials.cue != "break"].groupby("phase"):
        assert longest_run(phase.cue) <= 3


@pytest.mark.parametrize("cue", ["CS+", "CS-"])
def test_conditioning_probes_take_the_number_of_the_next_trial(cue):
    schedule = conditioning_schedule(np.random.default_rng(0))
    assert schedule.rated.equals(schedule.outcome.isna())
    assert schedule.rated.sum() == 68
    completed = (~schedule.rated).cumsum()
    probes = schedule[schedule.rated & (schedule.cue == cue)]
    assert completed[probes.index].groupby(probes.phase).agg(list).to_dict() == {
        "acquisition": [*range(0, 25, 3), 26],
        "extinction": [*range(39, 70, 3)],
        "retrieval": [*range(103, 119, 3)],
        "relearning": [*range(119, 135, 3), 135],
    }
    assert (probes.trial == completed[probes.index] + 1).all()


@given(generators, contingencies, experiments)
def test_reversal_sessions_keep_their_constraints(rng, contingency, experiment):
    schedule = reversal_schedule(rng, contingency, experiment)
    assert schedule.trial.tolist() == list(range(1, len(schedule) + 1))
    assert schedule.rated.all()
    assert longest_run(schedule.cue) <= 3

    rates = 100 * schedule.groupby(["cue", "state"]).outcome.mean()
    assert rates.to_dict() == pytest.approx(
        {
            ("reversal", "high"): contingency,
            ("reversal", "low"): 100 - contingency,
            ("stable_high", "high"): contingency,
            ("stable_low", "low"): 100 - contingency,
        },
        abs=5 + 1e-9,
    )
    share = {1: 0.4, 2: 0.5, 3: 0.6}[experiment]
    assert (schedule.cue == "reversal").mean() == pytest.approx(share, abs=0.03)
    assert (schedule.cue == "stable_high").sum() == (schedule.cue == "stable_low").sum()

    states = reversal_states(schedule)
    assert 6 <= len(states) <= 10
    for state in states[1:]:
        assert (state.outcome == (state.state == "high"))[:5].sum() >= 3


@given(generators, contingencies)
def test_each_block_is_as_near_its_rates_as_its_length_allows(rng, contingency):
    # In experiment 3 a block is a state. Its end is unmarked, so try every end that it could have.
    schedule = reversal_schedule(rng, contingency, experiment=3)
    rows = list(schedule.itertuples())
    ends = {0}
    for state in reversal_states(schedule):
        assert 15 <= len(state) <= 27
        ends = {
            start + length
            for start in ends
            for length in range(25, 46)
            if is_block(rows[start : start + length], len(state), contingency)
        }
    assert len(schedule) in ends


def is_block(rows, reversal_trials, contingency):
    stable = round(len(rows) / 5)
    for cue, trials in (
        ("reversal", reversal_trials),
        ("stable_high", stable),
        ("stable_low", stable),
    ):
        typical = [row.outcome == (row.state == "high") for row in rows if row.cue == cue]
        if not typical or len(typical) != trials:
            return False
        closest = np.abs(np.linspace(0, 100, trials + 1) - contingency).min()
        if abs(100 * np.mean(typical) - contingency) > max(5, closest) + 1e-9:
            return False
    return True


@pytest.mark.parametrize(("experiment", "trials"), [(1, 12 / 0.75), (2, 15 / 0.75), (3, 21)])
def test_states_last_as_long_as_the_experiment_says(experiment, trials):
    rng = np.random.default_rng(1)
    lengths = [
        len(state)
        for _ in range(40)
        for state in reversal_states(reversal_schedule(rng, experiment=experiment))[:-1]
    ]
    assert np.mean(lengths) == pytest.approx(trials, rel=0.08)


@pytest.mark.parametrize("schedule", [conditioning_schedule, reversal_schedule])
def test_the_seed_decides_the_schedule(schedule):
    first, again, other = (schedule(np.random.default_rng(seed)) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


@pytest.mark.parametrize("setting", [{"contingency": 40}, {"experiment": 4}])
def test_unknown_designs_are_refused(setting):
    with pytest.raises(SpecError, match=next(iter(setting))):
        reversal_schedule(np.random.default_rng(0), **setting)
