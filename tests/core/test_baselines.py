import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentfit.data.series import Series
from latentfit.models.registry import get_model

SERIES = Series.of_one_cue([1, np.nan, 0, 1], [0.5, 0.5, np.nan, 0.5])


def test_rescorla_wagner_by_hand():
    point = {"rate_shock": 0.5, "rate_noshock": 0.25, "initial": 0.2}
    prediction = get_model("rescorla-wagner").predict(point, SERIES)
    assert prediction.expectancy == pytest.approx([0.2, 0.6, 0.6, 0.45])


def test_pearce_hall_by_hand():
    point = {"kappa": 0.5, "gamma": 0.25, "initial": 0.2, "associability0": 1.0}
    prediction = get_model("pearce-hall").predict(point, SERIES)
    assert prediction.expectancy == pytest.approx([0.2, 0.6, 0.6, 0.6 - 0.5 * 0.95 * 0.6])


def test_published_rescorla_wagner_likelihoods(real_data):
    trials = pd.read_csv(real_data / "reversal" / "trials.csv").query("cue == 'reversal'")
    fits = pd.read_csv(real_data / "reversal" / "published_rescorla_wagner.csv")
    assert len(fits) == 20
    for fit in fits.to_dict("records"):
        rows = trials[trials["participant"] == fit["participant"]]
        series = Series.of_one_cue(rows["outcome"], rows["rating"])
        expectancy = get_model("rescorla-wagner").predict(fit, series).expectancy
        nll = -stats.norm.logpdf(series.ratings, expectancy, 0.2)[series.rated].sum()
        assert nll == pytest.approx(fit["nll_gaussian_sd_0.2"], abs=1e-6)
