"""A yes or a no, by a logistic rule on the prediction's log odds, with rare lapses."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from scipy.special import expit, logit

from latentfit.data.arrays import Floats
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.kernels.forecast import KernelScorer
from latentfit.responses.base import Response, Scorer

LAPSE = 0.02
CLIP = (0.001, 0.999)


class ChoiceResponse(Response):
    name = "choice"
    description = "For yes-or-no answers: a yes grows likelier with the prediction."
    method = (
        "Each answer was scored as a yes with the probability {} + {} logistic(bias + slope "
        "logit(p)), where p is the model's prediction, clipped to {}..{}."
    ).format(LAPSE / 2, 1 - LAPSE, *CLIP)
    parameters = (
        Parameter(
            "bias",
            (-5, 5),
            "The log odds of a yes when the prediction is one half",
            limits=(-100, 100),
            typical=(-1, 1),
        ),
        Parameter(
            "slope",
            (0.1, 20),
            "How closely the answers follow the prediction; 1 matches its probability",
            scale=LOG,
            limits=(1e-6, 1e4),
            typical=(1, 5),
        ),
    )
    preset = MappingProxyType({"bias": 0.0, "slope": 2.0})
    takes = ("binary",)
    held_if_flat = MappingProxyType({"slope": 1.0})

    def prepare(self, session: Series) -> Series:
        """A column of 0 and 1 is the same fit whether or not its scale was stated."""
        return replace(session, levels=2)

    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        yes = _yes(prediction, parameters)
        return np.log(series.ratings * yes + (1 - series.ratings) * (1 - yes))

    def cdf(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """The middle of the answer's share of 0..1, where a no comes first."""
        return (1 - _yes(prediction, parameters) + series.ratings) / 2

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        return (at > 1 - _yes(prediction, parameters)).astype(np.float64)

    def expected(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        return _yes(prediction, parameters)

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_choice

        return KernelScorer(score_choice, (2 * series.ratings - 1, CLIP, LAPSE))


def _yes(prediction: Prediction, parameters: Mapping[str, float]) -> Floats:
    log_odds = logit(np.clip(prediction.expectancy, *CLIP))
    leaning = expit(parameters["bias"] + parameters["slope"] * log_odds)
    return np.asarray(LAPSE / 2 + (1 - LAPSE) * leaning)
