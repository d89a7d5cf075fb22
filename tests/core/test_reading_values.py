import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.data.errors import SpecError, TableError
from latentfit.reading import read_for_prediction, read_trials

INPUTS = Path(__file__).parent.parent / "inputs"
NAN = np.nan


def read(options=None, **columns):
    frame = pd.DataFrame({"participant": "p", "outcome": 1, "rating": 50} | columns)
    return read_trials(frame, **options or {})


def warned(trials):
    return "\n".join(trials.reading.warnings)


@pytest.mark.parametrize(
    ("name", "message", "way_on"),
    [
        (
            "likert.csv",
            r"scale is unclear.*rating_scale",
            {"rating_scale": (1, 9)},
        ),
        ("missing_code.csv", r"line 17.*'-99'.*missing=\[.-99.\]", {"missing": [-99]}),
        ("outcome_one_two.csv", r"'1' and '2'.*option shock", {"shock": 2}),
        ("repeated_trial.csv", r"'007'.*trial 3 twice.*lines 4, 26", {"columns": {"trial": ""}}),
    ],
)
def test_ambiguous_samples_say_how_to_go_on(name, message, way_on):
    with pytest.raises(TableError, match=message):
        read_trials(INPUTS / name)
    assert read_trials(INPUTS / name, **way_on).table["outcome"].tolist()[:4] == [1, 1, 0, 1]


def test_the_account_of_a_file():
    reading = read_trials(INPUTS / "r_export.csv").reading
    assert reading.columns == {
        "participant": "subjID",
        "cue": "stimulus",
        "trial": "trial",
        "outcome": "shock",
        "rating": "expectancy",
    }
    assert (reading.rows, reading.participants, reading.rating_scale) == (24, 2, (0, 100))
    assert (reading.outcome_codes, reading.warnings) == ({"TRUE": 1, "FALSE": 0}, [])
    assert "participant=subjID" in reading.describe() and "0..100" in reading.describe()
    counts = read_trials(INPUTS / "missed_ratings.csv").reading.counts
    assert [(c.participant, c.trials, c.ratings) for c in counts] == [("007", 12, 9), ("7", 12, 0)]


def test_the_conditioning_study(real_data):
    path = real_data / "conditioning" / "ratings.csv"
    stated = {"columns": {"cue": "threat"}, "rating_scale": (1, 5)}
    untouched, source = read_trials(path, **stated), pd.read_csv(path)
    (warning,) = (text for text in untouched.reading.warnings if 'missing=["0"]' in text)
    assert [str(row + 2) in warning for row in source.index[source["rating"] == 0]] == [True] * 2
    with pytest.raises(TableError, match=r"outside 1\.\.4"):
        read_trials(path, **stated | {"rating_scale": (1, 4)})
    trials = read_trials(path, **stated, missing=[0])
    assert trials.table.equals(untouched.table)
    assert (trials.levels, trials.reading.participants, trials.cue_order_known) == (5, 90, True)
    source = source.iloc[trials.table["row"]]
    np.testing.assert_array_equal(trials.table["outcome"], source["shock"])
    np.testing.assert_array_equal(
        trials.table["rating"], (source["rating"].replace(0, NAN) - 1) / 4
    )


def test_the_reversal_study(real_data):
    path = real_data / "reversal" / "trials.csv"
    trials = read_trials(path)
    assert (len(trials.table), trials.reading.order, trials.cue_order_known) == (6018, "cue", False)
    assert trials.reading.covariates == ["trait_anxiety"]
    source = pd.read_csv(path).iloc[trials.table["row"]]
    np.testing.assert_allclose(trials.table["rating"], source["rating"], rtol=0, atol=1e-12)


@settings(max_examples=12)
@given(st.lists(st.decimals(0, 1, places=15) | st.decimals(0, 1, places=3), max_size=4))
def test_every_way_to_write_a_rating_gives_the_same_bits(ratings):
    ratings = [*ratings, *[Decimal("0.6230000000005")] * 16]
    forms = [
        [f"{rating:f}" for rating in ratings],
        [f"{rating:f}".replace(".", ",") for rating in ratings],
        [f"{rating * 100:f}" for rating in ratings],
        [f"{rating * 100:f} %" for rating in ratings],
        [float(rating) * 100 for rating in ratings],
    ]
    assert len({read(rating=form).table["rating"].to_numpy().tobytes() for form in forms}) == 1


@given(st.lists(st.floats(0, 1), min_size=1))
def test_ratings_on_0_to_1_hardly_move(ratings):
    np.testing.assert_allclose(read(rating=ratings).table["rating"], ratings, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [
        ([0] * 30, [0] * 30),
        ([50] * 30, [0.5] * 30),
        ([100] * 30, [1] * 30),
        ([0.005, 0.995], [0.005, 0.995]),
        ([5, 20], [0.05, 0.2]),
        (["5%", "1%", "0"], [0.05, 0.01, 0]),
        (["5e-1", " ,25 ", "NA", "None", ""], [0.5, 0.25, NAN, NAN, NAN]),
    ],
)
def test_plain_scales_need_no_option(ratings, expected):
    trials = read(rating=ratings, outcome=0)
    np.testing.assert_array_equal(trials.table["rating"], expected)
    assert trials.levels == 101


@pytest.mark.parametrize(
    "columns",
    [
        {"rating": [1, 4, 7]},
        {"rating": [0, 2.5, 10]},
        {"rating": [*range(21)]},
        {"rating": [1, 4, 5, 99]},
        {"rating": [1, 2, 3, 4, 5, 33]},
        {"rating": [0.1, 0.2, 0.5, 0.7, 0.9, 50]},
        {"rating": ["50%", "0.5"]},
        {"rating": [0.2, 0.7, 20, 70], "participant": [*"aabb"]},
        {"rating": [1, 3, 5, 2, 4, 20, 70, 40, 50, 60], "session": [*"1111122222"]},
    ],
)
def test_an_unclear_scale_is_never_guessed(columns):
    with pytest.raises(TableError, match="scale is unclear") as caught:
        read(**columns)
    assert caught.value.problems[0].field == "rating_scale"


@pytest.mark.parametrize(
    ("scale", "ratings", "expected", "levels"),
    [
        ((1, 5), [1, 2, 5], [0, 0.25, 1], 5),
        ((1, 5), [1, 2.5], [0, 0.375], 101),
        ((-3, 3), ["\u22123", "0"], [0, 0.5], 7),
        ((0, 100), [1, 3], [0.01, 0.03], 101),
        ((0, 1000), [1, 300], [0.001, 0.3], 101),
        ((0, 1), ["50%", "0.25"], [0.5, 0.25], 101),
    ],
)
def test_a_stated_scale(scale, ratings, expected, levels):
    trials = read({"rating_scale": scale}, rating=ratings)
    assert (trials.table["rating"].tolist(), trials.levels) == (expected, levels)


@pytest.mark.parametrize(
    ("outcomes", "options", "expected"),
    [
        (["Yes", "no", "NA"], {}, [1, 0, NAN]),
        (["WAHR", "FALSCH", "1.0"], {}, [1, 0, 1]),
        (["US", "no-US"], {}, [1, 0]),
        (["shock", "none"], {}, [1, 0]),
        (["1", "0", "None"], {}, [1, 0, NAN]),
        (["air", "none"], {"shock": "air"}, [1, 0]),
        ([1, 0], {"shock": 0}, [0, 1]),
        ([True, False], {"shock": True}, [1, 0]),
        ([1, 0, -99], {"missing": ["-99.0"]}, [1, 0, NAN]),
        ([1, 0], {"missing": [0]}, [1, 0]),
        ([1, 2, 0], {"missing": [0], "shock": 2}, [0, 1, NAN]),
    ],
)
def test_outcome_codes(outcomes, options, expected):
    np.testing.assert_array_equal(read(options, outcome=outcomes).table["outcome"], expected)


@pytest.mark.parametrize(
    ("outcomes", "options"),
    [
        ([1, -1], {}),
        ([0, 1, 2], {}),
        ([0, 1, 2], {"shock": 2}),
        ([1, 2], {"shock": 3}),
        ([0.5], {}),
    ],
)
def test_unclear_outcomes_are_refused(outcomes, options):
    with pytest.raises(TableError, match="option shock"):
        read(options, outcome=outcomes)


def test_empty_outcomes_beside_only_shocks_are_doubted():
    assert 'empty_outcome="no-shock"' in warned(read(outcome=[1, NAN, 1]))


def test_breaks_have_no_shock():
    trials = read({"shock": 2}, cue=["A", "Break", "BREAK", "A"], outcome=[2, NAN, 0, 1])
    assert trials.table["cue"].tolist() == ["A", "break", "break", "A"]
    assert trials.table["outcome"].tolist() == [1, 0, 0, 0]


def test_a_trial_with_neither_outcome_nor_rating_is_an_unrated_probe():
    trials = read(cue=["A", "A", "intro"], outcome=[0, NAN, NAN], rating=[50, NAN, NAN])
    assert trials.table["row"].tolist() == [0, 1]
    assert "kept as unrated probes" in warned(trials) and "left out 1 row" in warned(trials)


def test_labels_stay_as_typed():
    trials = read(participant=["007", "7", "7.0", "NA"], cue=["NA", "null", "cs", "CS"])
    assert trials.table["participant"].tolist() == ["007", "7", "7.0", "NA"]
    assert trials.reading.cues == ["NA", "null", "cs", "CS"]
    assert "only in letter case" in warned(trials)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"participant": ["a", None]}, "participant is empty"),
        ({"participant": ["a b", "a\xa0b"]}, "typed differently"),
        ({"participant": ["a", "a\0"]}, "NUL"),
        ({"cue": ["A", ""]}, "cue is empty"),
        ({"state": ["High", "middle"]}, "'middle' is neither"),
        ({"rating": [50, np.inf]}, "'inf' is not a number"),
        ({"cs": ["A"], "cue_type": ["B"]}, "could each be the cue column"),
    ],
)
def test_faulty_cells_are_named(columns, message):
    with pytest.raises(TableError, match=message):
        read(**columns)


def test_a_column_that_only_shares_the_name_state_is_a_covariate():
    assert read(state=["Ohio"]).covariates["state"].tolist() == ["Ohio"]


def test_problems_come_together_and_are_capped():
    with pytest.raises(TableError) as caught:
        read(rating=[-99] * 500 + [777, 50], outcome=[1] * 500 + [0, 5])
    assert len(caught.value.problems) < 10
    assert all(text in str(caught.value) for text in ("'777'", "outcome '5'", "501 rows"))


def test_stated_columns_beat_recognised_ones():
    trials = read({"columns": {"rating": "My Answer"}}, my_answer=[20, 30])
    assert trials.table["rating"].tolist() == [0.2, 0.3]
    with pytest.raises(TableError, match=r"no column 'nope'.*'my_answer'"):
        read({"columns": {"rating": "nope"}}, my_answer=[20])


def test_an_unrecognised_cue_column_is_pointed_out():
    assert "'threat'. All rows were taken as one cue" in warned(read(threat=["CS+", "CS-"]))


@pytest.mark.parametrize(
    "dtype", ["int8", "float16", "float32", "Int64", "Float64", "category", object]
)
def test_frames_of_any_dtype(dtype):
    frame = pd.DataFrame({"participant": 7, "trial": [2, 1], "outcome": [1, 0], "rating": [25, 50]})
    table = read_trials(frame.astype(dtype).set_axis([9, 9])).table
    assert table[["participant", "outcome", "rating", "row"]].to_numpy().tolist() == [
        ["7", 0, 0.5, 1],
        ["7", 1, 0.25, 0],
    ]


def test_nullable_booleans():
    outcomes = pd.array([True, None, False], "boolean")
    np.testing.assert_array_equal(read(outcome=outcomes).table["outcome"], [1, NAN, 0])


def test_prediction_needs_only_outcomes_and_keeps_every_row():
    frame = pd.DataFrame({"cue": [*"ABA"], "trial": [2, 2, 1], "outcome": [1, None, 0]})
    table = read_for_prediction(frame).table
    assert table["row"].tolist() == [2, 1, 0]
    assert set(table["participant"]) == {""} and table["rating"].isna().all()


def test_trials_pass_through_but_take_no_options():
    trials = read_trials(INPUTS / "clean.csv")
    assert read_trials(trials) is trials is read_for_prediction(trials)
    assert read_trials(trials.table).table.equals(trials.table)
    with pytest.raises(SpecError, match="already read"):
        read_trials(trials, shock=0)


@pytest.mark.parametrize(
    "option",
    [
        {"rating_scale": (5, 5)},
        {"rating_scale": (0, NAN)},
        {"columns": {"colour": "x"}},
        {"phase_order": ["a", "a"]},
    ],
)
def test_malformed_options_are_named(option):
    with pytest.raises(SpecError, match=next(iter(option))):
        read_trials(INPUTS / "clean.csv", **option)


def test_the_options_load_without_pandas():
    code = "import sys, latentfit.data.read_options; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
