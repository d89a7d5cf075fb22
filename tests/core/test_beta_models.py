import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentfit.data.series import Series
from latentfit.models.belief import Belief
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response

BETA = get_response("beta")
CASES = json.loads((Path(__file__).parents[1] / "reference" / "beta_cases.json").read_text())
POINT = {"tau_shock": 1, "tau_noshock": 0.5, "alpha0": 2, "beta0": 6, "decay": 0.9, "eta": 1.5}
both_models = pytest.mark.parametrize("name", ["one-state", "n-state"])


@both_models
@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_reference_cases(name, case):
    model, series = get_model(name), Series.of_one_cue(case["outcomes"], case["ratings"])
    expected, prediction = case[name], model.predict(case["parameters"], series)
    row = np.array([[case["parameters"][p.name] for p in model.parameters]])
    assert model.score(case["parameters"], series, BETA) == pytest.approx(expected["nll"], abs=1e-8)
    assert model.score_batch(row, series, BETA).nll == pytest.approx([expected["nll"]], abs=1e-8)
    assert prediction.expectancy == pytest.approx(expected["prediction"], abs=1e-8)
    assert prediction.sd == pytest.approx(expected["sd"], abs=1e-8)
    assert prediction.state.tolist() == expected.get("state", [1] * len(series))


def test_published_parameters_give_the_published_bics(real_data):
    trials = pd.read_csv(real_data / "reversal" / "trials.csv").query("cue == 'reversal'")
    fits = pd.read_csv(real_data / "reversal" / "published_fits.csv").query("parameters_give_bic")
    assert len(fits) == 33
    for fit in fits.to_dict("records"):
        rows = trials[trials["participant"] == fit["participant"]]
        model, series = get_model(fit["model"]), Series.of_one_cue(rows["outcome"], rows["rating"])
        penalty = len(model.parameters) * math.log(series.n_ratings)
        assert 2 * model.score(fit, series, BETA) + penalty == pytest.approx(fit["bic"], abs=1e-3)


def test_the_flat_belief_has_its_mode_in_the_middle():
    assert Belief(1, 1).mode == 0.5


def test_the_floor_lifts_one_but_not_a_value_just_above():
    assert Belief(1.0, 1.005).floored() == (1.01, 1.005)


def test_the_cap_can_push_the_mode_past_one_but_not_the_prediction():
    point = {**POINT, "tau_shock": 2, "alpha0": 10, "beta0": 1, "decay": 0.999}
    prediction = get_model("one-state").predict(point, Series.of_one_cue([1] * 20, [1] * 20))
    last = Belief(*(weights[-1] for weights in prediction.belief))
    assert last.a + last.b == pytest.approx(30)
    assert last.mode > 1
    assert prediction.expectancy[-1] == 1


@given(st.floats(0.2, 100), st.floats(0.2, 100), st.floats(1e-3, 1 - 1e-3))
def test_the_density_is_scipys(a, b, x):
    assert Belief(a, b).density(x) == pytest.approx(stats.beta.pdf(x, a, b), rel=1e-9, abs=1e-290)


@pytest.mark.parametrize(("a", "expected"), [(0.9, math.inf), (1, 3), (1.01, 0)])
def test_the_density_at_the_ends(a, expected):
    assert Belief(a, 3).density(0) == pytest.approx(expected)
    assert Belief(3, a).density(1) == pytest.approx(expected)


@both_models
def test_a_probe_teaches_nothing_and_an_unrated_row_still_teaches(name):
    model, outcomes = get_model(name), [0, 1, 1, 1, 1, 0, 0]
    plain = model.predict(POINT, Series.of_one_cue(outcomes, [0.5] * 7)).expectancy
    probed = Series.of_one_cue(np.insert(np.array(outcomes, float), 3, np.nan), [np.nan] * 8)
    assert (
        model.predict(POINT, probed).expectancy.tolist() == np.insert(plain, 3, plain[3]).tolist()
    )


def test_predicting_does_not_load_numba():
    script = (
        "import sys; from latentfit.models.registry import get_model;"
        "from latentfit.data.series import Series;"
        f"get_model('n-state').predict({POINT}, Series.of_one_cue([1], [1]));"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
