import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit.analysis.conditioning import learner_group
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.reading import read_trials
from latentfit.simulation.tasks import conditioning_schedule

PROBES = {
    "CS+": {21: 0.6, 24: 0.7, 26: 0.8, 69: 0.1, 103: 0.5},
    "CS-": {21: 0.3, 24: 0.2, 26: 0.1, 69: 0.05, 103: 0.2},
}
EXPECTED = {
    "discrimination": 0.5,
    "extinction_plus": 0.7,
    "extinction_minus": 0.05,
    "recovery_plus": 0.4,
    "recovery_minus": 0.15,
    "group": "remembering",
}
DAYS = {"acquisition": "day1", "extinction": "day2", "retrieval": "day3"}


@pytest.fixture
def study():
    table = conditioning_schedule(np.random.default_rng(0))
    table["rating"] = [
        PROBES[row.cue].get(row.trial - 1, 0.99) if row.rated else np.nan
        for row in table.itertuples()
    ]
    return table.drop(columns="rated").assign(participant="p")


@pytest.fixture
def three_days(study):
    return study.assign(session=study.phase.map(DAYS)).dropna(subset="session")


def measure(table, **stated):
    result = measures(read_trials(table), MeasureSettings(**stated), Selection())
    return result.tables["conditioning"].to_dict("records"), " ".join(result.notes)


def row(session="", **changes):
    values = {"participant": "p", "session": session, **EXPECTED, **changes}
    return pytest.approx(values, nan_ok=True)


def acquisition_only(session=""):
    return row(session, **dict.fromkeys(list(EXPECTED)[1:-1], np.nan), group="")


@pytest.mark.parametrize(
    ("values", "group"),
    [
        ((0.09, 0.5, 0.5), "non-learner"),
        ((0.09, np.nan, np.nan), "non-learner"),
        ((0.5, 0, 0), "updating"),
        ((0.5, 0.16, 0), "remembering"),
        ((0.5, 0.16, 0.16), "forgetting"),
        ((0.5, -0.3, 0.16), "unclassified"),
        ((0.5, 0.5, np.nan), ""),
        ((np.nan, 0.5, 0.5), ""),
    ],
)
def test_the_group_rule(values, group):
    assert learner_group(*values) == group


@given(st.integers(0, 84))
def test_thresholds_hold_exactly_wherever_on_the_scale(base):
    def rise(points):
        return (base + points) / 100 - base / 100

    assert learner_group(rise(10), rise(15), rise(15)) == "updating"
    assert learner_group(rise(10), rise(16), rise(15)) == "remembering"


def test_the_built_in_task_needs_no_settings(study):
    assert measure(study)[0] == [row()]


def test_the_schedule_reads_back_in_its_order(study):
    read = read_trials(study).table
    assert read.row.tolist() == list(range(len(study)))


def test_other_names_can_be_stated(study):
    renamed = study.replace({"CS+": "square", "CS-": "circle", "retrieval": "test"})
    renamed["phase"] = renamed.phase.str.upper()
    assert measure(renamed, cs_plus="square", cs_minus="circle", retrieval="TEST")[0] == [row()]


def test_acquisition_alone_gives_discrimination(study):
    acquisition = study[study.phase == "acquisition"]
    rows, notes = measure(acquisition)
    assert rows == [acquisition_only()]
    assert "no phase is named as extinction" in notes
    rows, notes = measure(acquisition.drop(columns="phase"))
    assert rows == [acquisition_only()]
    assert "taken as acquisition" in notes


def test_phases_on_different_days_are_joined(three_days):
    rows, notes = measure(three_days)
    assert rows == [row("day1")]
    assert "joined in one row" in notes
    assert measure(three_days.drop(columns="phase"), **DAYS)[0] == [row("day1")]


def test_a_repeated_task_gives_a_row_per_session(study):
    second = study[study.phase == "acquisition"].assign(session="b")
    rows, _ = measure(pd.concat([study.assign(session="a"), second]))
    assert rows == [row("a"), acquisition_only("b")]


def test_sessions_are_not_joined_by_guessing(three_days):
    again = three_days[three_days.phase == "extinction"].assign(session="day4")
    rows, notes = measure(pd.concat([three_days, again]))
    assert rows == [acquisition_only("day1")]
    assert "were not joined" in notes


def test_discrimination_needs_three_ratings_of_each_cue(study):
    rows, notes = measure(study[study.outcome.notna() | (study.trial > 22)])
    assert rows == [row(discrimination=np.nan, group="")]
    assert "Too few ratings for the discrimination measure: 'p'" in notes


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"cs_plus": "square"}, "cs_plus: there is no cue 'square'"),
        ({"retrieval": "test"}, "retrieval: there is no phase 'test'"),
        ({"cs_plus": "CS+", "cs_minus": "CS+"}, "cs_minus: .* two parts"),
        ({"cs_plus": "CS-"}, "cs_minus: name this cue"),
    ],
)
def test_wrong_names_are_refused(study, stated, message):
    with pytest.raises(SpecError, match=message):
        measure(study, **stated)


def test_unknown_phases_are_listed(study):
    table = read_trials(study[study.phase == "acquisition"].assign(phase="acq"))
    found = measures(table, MeasureSettings(), Selection())
    assert "The phases are 'acq'" in found.notes[0]
    assert set(found.tables["learning_curves"]["cue"]) == {"CS+", "CS-"}


def test_measures_over_a_stated_number_of_trials(study):
    (found,), notes = measure(study, average_trials=2, discrimination_trials=1)
    assert found["discrimination"] == pytest.approx(0.8 - 0.1)
    assert found["extinction_plus"] == pytest.approx((0.7 + 0.8) / 2 - (0.99 + 0.1) / 2)
    assert found["recovery_minus"] == pytest.approx((0.2 + 0.99) / 2 - (0.99 + 0.05) / 2)
    assert "means over 2 ratings" in notes

    (found,), notes = measure(study, average_trials=7)
    assert np.isnan(found["recovery_plus"])
    assert "Too few ratings for the recovery measure" in notes
