import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.data.errors import TableError
from latentfit.data.selection import Selection
from latentfit.figures import learning_curves
from latentfit.reading import read_trials
from latentfit.simulation.tasks import reversal_schedule

EVERYTHING = Selection()


def measure(table, selection=EVERYTHING, **stated):
    return measures(read_trials(table, rating_scale=(0, 1)), MeasureSettings(**stated), selection)


def series(*lengths, lag=3, participant="p", low=0.2, high=0.8):
    """States that alternate from low, rated by someone who follows them `lag` trials late."""
    is_high = pd.Series(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths))
    return pd.DataFrame(
        {
            "participant": participant,
            "cue": "A",
            "trial": is_high.index + 1,
            "state": np.where(is_high, "high", "low"),
            "outcome": is_high.astype(float),
            "rating": np.where(is_high.shift(lag, fill_value=False), high, low),
        }
    )


def noted(result, words):
    return any(words in note for note in result.notes)


def test_the_published_switches_are_reproduced(real_data):
    switches = measure(real_data / "reversal" / "trials.csv").tables["switches"]
    published = pd.read_csv(real_data / "reversal" / "published_switches.csv")
    both = switches.merge(published, on=["participant", "first_trial", "new_state"])
    assert len(both) == len(switches) == 174
    assert (both.switch_point_x == both.switch_point_y).all()
    assert ((both.steepness_x - both.steepness_y).abs() <= 0.002).sum() >= 160


def test_switches_of_a_late_follower():
    switches = measure(series(20, 20, 20)).tables["switches"]
    assert switches.iloc[:, :6].to_dict("list") == {
        "participant": ["p", "p"],
        "session": ["", ""],
        "cue": ["A", "A"],
        "first_trial": [21, 41],
        "new_state": ["high", "low"],
        "switch_point": [3, 3],
    }
    assert switches.columns[6] == "steepness"
    slope = np.polyfit(range(10), [0.2] * 3 + [0.8] * 7, 1)[0]
    assert switches.slope.tolist() == pytest.approx([slope, -slope])
    assert switches.switch_size.tolist() == pytest.approx([0.6, -0.6], abs=0.001)
    assert switches.log_steepness.tolist() == pytest.approx(np.log(switches.steepness))


def test_a_tie_goes_to_the_first_trial_despite_rounding():
    table = series(5, 15)
    table.loc[:14, "rating"] = [0.1] * 5 + [0.3] * 5 + [0.5] * 5
    assert measure(table).tables["switches"].switch_point[0] == 0


def test_flat_ratings_are_marked_and_stay_out_of_the_means():
    result = measure(series(20, 20, low=0.7, high=0.7))
    switch = result.tables["switches"].iloc[0]
    assert (switch.switch_point, switch.steepness, switch["flat"]) == (-4, 0, True)
    assert result.tables["measures"][["switch_point", "log_steepness"]].isna().all(axis=None)
    assert noted(result, "`flat`")


@pytest.mark.parametrize(
    ("lengths", "lag", "missing"),
    [
        ((5, 10), 3, []),
        ((4, 20), 3, ["switch_point", "steepness"]),
        ((20, 9), 3, ["switch_point", "steepness", "slope"]),
        ((20, 9, 20), 3, ["switch_point", "steepness", "slope"]),
        ((20, 11, 20), 7, ["steepness"]),
    ],
)
def test_windows_stop_at_the_series_ends_and_at_other_reversals(lengths, lag, missing):
    table = pd.concat([series(*lengths, lag=lag, participant=name) for name in "pq"])
    result = measure(table)
    for _, switches in result.tables["switches"].groupby("participant"):
        values = switches.iloc[0][["switch_point", "steepness", "slope"]]
        assert values.index[values.isna()].tolist() == missing
    assert noted(result, "cut short") == bool(missing)


def test_a_window_may_lack_a_fifth_of_its_ratings():
    table = series(20, 20)
    table.loc[[21, 28], "rating"] = np.nan
    switch = measure(table).tables["switches"].iloc[0]
    rated = table[20:30].dropna()
    assert switch.switch_point == 3
    assert switch.slope == pytest.approx(np.polyfit(rated.trial, rated.rating, 1)[0])
    table.loc[[26, 27], "rating"] = np.nan
    assert measure(table).tables["switches"][["switch_point", "slope"]].isna().all(axis=None)


def test_probes_stand_in_for_the_next_trial():
    table = series(20, 20, 20)
    probed = pd.concat([table.assign(outcome=np.nan), table.assign(rating=np.nan)])
    result = measure(probed.sort_values("trial", kind="stable"))
    for name, expected in measure(table).tables.items():
        pd.testing.assert_frame_equal(result.tables[name], expected)
    assert noted(result, "60 of 60 probes")


def plain_state_measures(rows, meaningful_trials):
    """The definitions, trial by trial, for one series."""
    seen, records, count = {"high": [], "low": []}, [], 0
    rows = list(rows.itertuples())
    stable = len({row.state for row in rows}) == 1
    for index, row in enumerate(rows):
        count = count + 1 if index and rows[index - 1].state == row.state else 1
        seen[row.state].append(row.outcome)
        record = {"state": row.state, "error": row.rating - np.mean(seen[row.state])}
        if stable or count >= 10:
            record["stable_rating"] = row.rating
        if index + 1 < len(rows) and row.outcome != row.rating:
            rate = (rows[index + 1].rating - row.rating) / (row.outcome - row.rating)
            typical = row.outcome == (row.state == "high")
            if 0 <= rate <= 1:
                record["learning_rate"] = rate
                if typical and count <= meaningful_trials:
                    record["meaningful_learning_rate"] = rate
                if not typical and count > meaningful_trials:
                    record["oddball_learning_rate"] = rate
        records.append(record)
    return pd.DataFrame(records).groupby("state").mean()


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(3, 12))
def test_state_measures_follow_their_definitions(seed, meaningful_trials):
    rng = np.random.default_rng(seed)
    table = pd.concat(
        reversal_schedule(rng).drop(columns="rated").assign(participant="p", session=session)
        for session in "ab"
    )
    table["rating"] = rng.choice([*np.linspace(0, 1, 11), np.nan], len(table))
    result = measure(table, meaningful_trials=meaningful_trials).tables["measures"]
    assert len(result) == 8
    for (session, cue), rows in table.groupby(["session", "cue"]):
        expected = plain_state_measures(rows, meaningful_trials)
        found = result[(result.session == session) & (result.cue == cue)].set_index("state")
        np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected)


def test_curves_weigh_people_equally():
    table = pd.concat([series(20, 20, 20, 20, high=0.9), series(20, 12, participant="q", high=0.5)])
    curves = measure(table).tables["reversal_curves"]
    assert curves.columns.tolist() == ["session", "cue", "new_state", "trial", "mean", "sem", "n"]
    rising = curves[curves.new_state == "high"].set_index("trial")[["mean", "sem", "n"]]
    assert rising.index.tolist() == list(range(-4, 16))
    np.testing.assert_allclose(
        rising.loc[[3, 4, 13]], [[0.2, 0, 2], [0.7, 0.2, 2], [0.9, np.nan, 1]], atol=1e-12
    )


def test_stable_cues_alone_give_empty_switch_tables():
    result = measure(series(20))
    assert result.tables["switches"].empty
    assert result.tables["reversal_curves"].empty
    assert result.tables["measures"].stable_rating.tolist() == pytest.approx([0.2])
    assert noted(result, "No cue changes its state")


def test_unknown_states_gaps_and_exclusions_are_reported():
    holed = series(20, 20, participant="holed")
    holed.loc[7, "state"] = ""
    gapped = series(20, 20, participant="gapped").drop(index=3)
    table = pd.concat([holed, gapped, series(20, 20, participant="asleep")])
    result = measure(table, Selection(exclude={"asleep": "fell asleep"}))
    switches = result.tables["switches"]
    assert switches[["participant", "first_trial", "cue_trial"]].to_numpy().tolist() == [
        ["gapped", 21, 20]
    ]
    for words in ("participant 'holed'", "'gapped' have gaps", "fell asleep"):
        assert noted(result, words)


def test_one_cue_without_states_has_learning_curves():
    people = [series(20, 20, lag=1, participant=name) for name in "pq"]
    people[1]["rating"] += 0.1
    result = measure(pd.concat(people).drop(columns=["state", "cue"]))
    curve, history = result.tables["learning_curves"], result.tables["outcome_history"]
    assert curve["mean"].tolist() == pytest.approx([0.25] * 21 + [0.85] * 19)
    assert curve["sem"].tolist() == pytest.approx([0.05] * 40)
    assert curve["outcome_rate"].tolist() == [0] * 20 + [1] * 20
    # A trial's own outcome is no part of its history.
    assert history["mean"].tolist() == pytest.approx([0.25, 0.85, 0.85, 0.85])
    assert noted(result, "`state` column")
    assert learning_curves(result).axes[0].lines[0].get_ydata()[-1] == pytest.approx(0.85)


def test_phases_line_up_between_people_and_long_series_are_averaged_in_blocks():
    people = [
        series(length, 40, lag=0, participant=str(length)).rename(columns={"state": "phase"})
        for length in (30, 40)
    ]
    curve = measure(pd.concat(people)).tables["learning_curves"].query("phase == 'high'")
    assert curve["first_trial"].tolist() == list(range(1, 40, 2))
    assert curve["mean"].tolist() == pytest.approx([0.8] * 20)
    assert (curve["n"] == 2).all()


def test_a_selection_with_nothing_to_measure_is_refused():
    with pytest.raises(TableError, match="leaves no trials"):
        measure(series(20, 20), Selection(exclude={"p": "withdrew"}))


def test_choosing_one_cue_leaves_no_gaps():
    table = series(20, 20).assign(cue=["A", "B"] * 20)
    assert not noted(measure(table, Selection(cues=["A"])), "have gaps")
    assert noted(measure(table.drop(index=3), Selection(cues=["A"])), "have gaps")
