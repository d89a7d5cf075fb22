"""Studies whose verdict is in doubt, and a second question to one."""

import pandas as pd
import pytest

import latentfit
from benchmarks._population import study
from benchmarks._whole_studies import SMALL, resting_on_one_person
from latentfit.analysis.hypotheses import needs_new_fit
from latentfit.kinds.study.robustness import Alternatives

TEST = "rate_shock ~ anxiety"
CLOSE_CALL = study("known", 10, 30, {"rate_shock": 1.6})


@pytest.fixture(scope="module")
def result():
    settings = SMALL | {"models": ["rescorla-wagner"], "responses": ["anchored"]}
    return latentfit.study(resting_on_one_person(0), TEST, **settings)


def test_an_effect_that_rests_on_one_person_is_fragile_and_names_them(result):
    (row,) = result.table("hypotheses").to_dict("records")
    assert row["lower"] > 0 and row["verdict"] == "fragile"
    assert "included 0 without participant odd" in next(
        iter(result.reported_parts[0].section.findings())
    )


def test_a_further_hypothesis_reuses_the_finished_steps(result, performed):
    more = latentfit.study(result, [TEST, "rate_shock - rate_noshock ~ anxiety"])
    assert not {"fit", "evidence"} & set(performed)
    before, after = (each.table("hypotheses") for each in (result, more))
    assert len(after) == 2 and after["mean"][0] == before["mean"][0]
    assert "0.10 would exclude 0 by chance" in " ".join(more.reported_parts[0].section.findings())


def test_no_prior_counts_as_an_analysis_where_there_is_no_effect(result):
    plain = latentfit.study(result, "rate_shock - rate_noshock ~ 1")
    assert not plain.table("robustness")["alternative"].str.contains("prior").any()
    assert plain.table("hypotheses")["analyses"][0] == len(plain.table("robustness"))


def test_a_close_call_is_decided_by_a_new_fit_or_called_rough(monkeypatch):
    """By the seed, reweighting puts the lower end from -0.03 to 0.08. A full fit gives 0.05."""
    settings = SMALL | {"models": ["rescorla-wagner"], "responses": ["correlated"]}
    found = latentfit.study(CLOSE_CALL, "rate_shock ~ arm", **settings)
    rows = found.table("robustness")
    half, twice = rows[rows["alternative"].str.startswith("prior")].itertuples()
    assert (half.method, twice.method) == ("fitted", "reweighted")
    assert 0 < half.lower < 0.1 and found.table("hypotheses")["verdict"][0] == "holds"

    monkeypatch.setattr(Alternatives, "_prior_refits", lambda *_: [])
    caveats = " ".join(latentfit.study(found).reported_parts[0].section.caveats())
    assert "intervals are rough: prior at half its width" in caveats


def test_a_population_leaves_a_close_call_open():
    asked = {"tests": ["rate_shock ~ arm"], "sensitivity": True, "response": "correlated"}
    found = latentfit.population(CLOSE_CALL, "rescorla-wagner", effort=0.1, **asked)
    said = " ".join(found.reported_parts[0].section.findings())
    assert "It takes a new fit to judge it with the effects' prior half as wide" in said
    assert "Whether an interval includes 0 changes" not in said


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("before", "after", "k", "needed"),
    [
        (2, 0.1, 0.1, True),
        (2, -0.6, 0.1, True),
        (-1, 0.1, 0.1, True),
        (2, 0.8, 0.1, False),
        (2, -0.8, 0.1, False),
        (0.3, -0.1, 0.1, False),
        (2, 2, 0.8, True),
        (2, float("nan"), float("nan"), True),
    ],
)
def test_reweighting_cannot_judge_an_end_that_it_moved_far_to_near_0(
    sign, before, after, k, needed
):
    def rows(contrast, end):
        lower, upper = (end, end + 3.92) if sign > 0 else (-end - 3.92, -end)  # An SD of 1.
        return {"hypothesis": "h", "contrast": contrast, "lower": lower, "upper": upper}

    main = pd.DataFrame([rows("other", 9), rows("c", before)])
    reweighted = pd.DataFrame([rows("c", after)], index=[7]).assign(pareto_k=k)
    assert needs_new_fit(reweighted, main).to_dict() == {7: needed}
