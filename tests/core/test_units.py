import json

import numpy as np
import pandas as pd
import pytest

import latentfit
from latentfit.data.units import split
from latentfit.models.registry import get_model
from tests.support.studies import INPUTS, QUICK

UPDATING, GRADUAL = get_model("updating"), get_model("rescorla-wagner")


@pytest.fixture
def two_days():
    rows = [
        ("day2", "A", 0, 0.3), ("day2", "B", 0, 0.1),
        ("day1", "A", 1, 0.5), ("day1", "break", 0, None), ("day1", "B", None, 0.2),
    ]  # fmt: skip
    table = pd.DataFrame(rows, columns=["session", "cue", "outcome", "rating"])
    return latentfit.read_trials(table.assign(participant="p"))


def test_per_cue_models_skip_breaks(two_days):
    units = split(two_days, [GRADUAL], sessions=["day1"])
    assert [(unit.cue, len(unit.series)) for unit in units] == [("A", 1), ("B", 1)]


def test_sessions_join_in_the_stated_order_with_breaks_between(two_days):
    (unit,) = split(two_days, [UPDATING], join_sessions=["day1", "day2"], session_breaks=2)
    assert unit.session == "day1+day2"
    assert unit.series.cues.tolist() == [0, 2, 1, 2, 2, 0, 1]
    np.testing.assert_array_equal(unit.series.outcomes, [1, 0, np.nan, 0, 0, 0, 0])


def test_a_model_of_all_cues_learns_from_all_and_scores_the_chosen(two_days):
    (unit,) = split(two_days, [UPDATING], sessions=["day1"], cues=["B"])
    np.testing.assert_array_equal(unit.series.ratings, [np.nan, np.nan, 0.2])


def test_a_sequence_without_any_outcome_is_flagged(two_days):
    fits = latentfit.fit(two_days, "updating", **QUICK).fits.set_index("session")
    assert fits["flags"].str.contains("no_outcome").to_dict() == {"day2": True, "day1": False}


def test_an_unknown_order_is_refused_unless_the_files_order_is_true():
    table = pd.DataFrame(
        {"participant": "p", "cue": [*"ABAB"], "trial": [1, 1, 2, 2], "outcome": 1, "rating": 0.5}
    )
    with pytest.raises(latentfit.InputError, match=r"order is unknown.*file_order=True"):
        latentfit.fit(table, "updating")
    (unit,) = split(latentfit.read_trials(table, file_order=True), [UPDATING])
    assert unit.series.cues.tolist() == [0, 1, 0, 1]


def test_predict_takes_the_full_set_of_a_latent_cause_model():
    case = json.loads((INPUTS.parent / "reference" / "latent_cause_cases.json").read_text())[0]
    table = pd.DataFrame({"cue": case["cues"], "outcome": case["outcomes"]})
    predicted = latentfit.predict(case["model"], case["parameters"], table, particles=20_000)
    assert predicted["prediction"].tolist() == pytest.approx(case["p_outcome"], abs=1e-8)
    assert predicted["log_likelihood"].isna().all()
