import numpy as np
import pandas as pd
import pytest

from latentfit.data.errors import TableError
from latentfit.data.read_options import ReadLimits
from latentfit.reading import add_covariates, read_trials

NAN = np.nan


def read(options=None, **columns):
    frame = pd.DataFrame({"participant": ["007", "007", "7", "7"], "outcome": 0, "rating": 50})
    return read_trials(frame.assign(**columns), **options or {})


def add(trials, text, **options):
    return add_covariates(trials, text.encode(), "scores.csv", ReadLimits(), **options)


def warned(trials):
    return "\n".join(trials.reading.warnings)


def test_columns_that_are_constant_within_sessions_are_covariates():
    trials = read(stai=["41,5", "", "NA", "30"], drug=["none"] * 2 + ["B"] * 2, rt=[1, 2, 3, 3])
    assert trials.covariates.to_dict("list") == {
        "participant": ["007", "7"],
        "session": ["", ""],
        "stai": [41.5, 30],
        "drug": ["none", "B"],
    }
    assert "the columns 'rt'" in warned(trials)


def test_missing_codes_reach_covariates_but_spare_zero():
    columns = {"stai": [-99, -99, 0, 0]}
    assert 'covariates_missing=["-99"]' in warned(read(**columns))
    trials = add(read({"missing": [-99, 0]}, **columns), "id,bdi\n007,3\n7,-99\n")
    np.testing.assert_array_equal(trials.covariates[["stai", "bdi"]], [[NAN, 3], [0, NAN]])


@pytest.mark.parametrize("values", [["1,250", "900"], ["1.250", "41,5"], ["40", "unknown"]])
def test_doubtful_numbers_stay_text(values):
    trials = read(income=np.repeat(values, 2))
    assert trials.covariates["income"].tolist() == values
    assert "kept as text" in warned(trials)


def test_scores_join_by_id_as_typed_and_name_the_unmatched():
    trials = add(read(), "Scores\nSubject;State;Rating\n7;44;2,5\n07;50;1\n")
    np.testing.assert_array_equal(trials.covariates[["State", "Rating"]], [[NAN, NAN], [44, 2.5]])
    assert trials.reading.covariates == ["State", "Rating"]
    assert "no scores for '007'" in warned(trials) and "'07', who have no trials" in warned(trials)


def test_scores_join_by_session_where_they_have_one():
    trials = read(session=[*"1212"])
    assert add(trials, "id,x\n7,1\n007,2\n").covariates["x"].tolist() == [2, 2, 1, 1]
    joined = add(trials, "id,session,x\n7,2,1\n007,1,2\n")
    np.testing.assert_array_equal(joined.covariates["x"], [2, NAN, NAN, 1])


def test_scores_from_a_frame_with_its_own_id_column():
    scores = pd.DataFrame({"code": ["7", "007"], "stai": [1, 2]})
    trials = read({"covariates": scores, "covariates_participant": "code"}, stai=9)
    assert trials.covariates["stai"].tolist() == [2, 1]
    assert "replaces 2 earlier values of 'stai'" in warned(trials)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n7,1\n7,2\n", "'7' has two different scores.*lines 2, 3"),
        ("id,x\n07,1\n", "matches no participant"),
        ("code,x\n7,1\n", "no participant column"),
        ("id\n7\n", "a column of scores"),
    ],
)
def test_scores_that_cannot_be_joined(text, message):
    with pytest.raises(TableError, match=message):
        add(read(), text)
