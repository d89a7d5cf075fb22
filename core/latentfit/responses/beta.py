"""The response of Zika et al.: a rating is a draw from the model's Beta belief."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.kernels.forecast import Forecast
from latentfit.responses.base import Response, Scorer

RATING_CLIP = (0.005, 0.995)
DENSITY_FLOOR = 1e-4
COARSE_SCALE = 20


class BetaResponse(Response):
    name = "beta"
    description = "A draw from the model's belief: the protocol of Zika et al., for a slider."
    method = (
        "Each rating, on 0..1 and clipped to {}..{}, was scored as a draw from the model's "
        "Beta belief.".format(*RATING_CLIP)
    )
    needs_belief = True

    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        a, b = _belief(prediction)
        r = np.clip(series.ratings, *RATING_CLIP)
        log_density = (a - 1) * np.log(r) + (b - 1) * np.log1p(-r) - special.betaln(a, b)
        return np.asarray(np.log(DENSITY_FLOOR + np.exp(log_density)))

    def cdf(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        ratings = np.clip(series.ratings, *RATING_CLIP)
        return np.asarray(special.betainc(*_belief(prediction), ratings))

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        return np.asarray(np.clip(special.betaincinv(*_belief(prediction), at), *RATING_CLIP))

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_beta

        ratings = np.clip(series.ratings, *RATING_CLIP)
        terms = np.column_stack([np.log(ratings), np.log1p(-ratings)])

        def score(forecast: Forecast, values: Floats) -> Floats:
            return score_beta(*_belief(forecast), terms, DENSITY_FLOOR).ravel()[: forecast.count]

        return score

    def chance_nll(self, series: Series) -> float:
        return 0.0  # The uniform density on 0..1 is 1.

    def doubts(self, series: Series) -> Mapping[str, str]:
        doubts = super().doubts(series)
        if series.levels >= COARSE_SCALE:
            return doubts
        advice = "" if doubts else " Prefer the gaussian response."
        coarse = f"The beta response treats this {series.levels}-level scale as continuous."
        return {"coarse_scale": coarse + advice, **doubts}


def _belief(predicted: Prediction | Forecast) -> tuple[Floats, Floats]:
    if predicted.belief is None:
        raise TypeError("A model that offers the beta response must predict a `belief`.")
    return predicted.belief
