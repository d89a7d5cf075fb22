"""The prediction plus normal noise, rounded to the scale's levels, with rare lapses."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar

import numpy as np
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast, to_lanes
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.responses.base import Response, Scorer

LAPSE = 0.02
SIGMA = Parameter(
    "sigma",
    (0.02, 0.5),
    "The SD of a rating around the prediction",
    scale=LOG,
    limits=(1e-4, 10.0),
    typical=(0.05, 0.2),
)


class GaussianResponse(Response):
    name = "gaussian"
    description = "The prediction plus independent noise: for any model, on any rating scale."
    method = (
        "Each rating was scored as the model's prediction plus normal noise of SD sigma, "
        f"rounded to the levels of the rating scale, with {LAPSE:.0%} of lapses."
    )
    parameters: ClassVar[tuple[Parameter, ...]] = (SIGMA,)
    preset = MappingProxyType({"sigma": 0.1})

    def spread(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats | float]:
        """The mean and the SD of each row's normal."""
        return prediction.expectancy, parameters["sigma"]

    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        below, through = self._around_rating(prediction, series, parameters)
        return np.log(through - below)

    def cdf(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        below, through = self._around_rating(prediction, series, parameters)
        return (below + through) / 2

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        levels = np.arange(series.levels - 1, dtype=np.float64)[:, None]
        through = at_most(levels, series.levels, *self.spread(prediction, series, parameters))
        return np.asarray((through < at).sum(axis=0) / (series.levels - 1))

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_gaussian

        terms = level_terms(series)

        def score(forecast: Forecast, values: Floats) -> Floats:
            nll = score_gaussian(forecast.expectancy, to_lanes(values), terms, LAPSE)
            return nll.ravel()[: forecast.count]

        return score

    def _around_rating(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        level, spread = rating_levels(series), self.spread(prediction, series, parameters)
        return at_most(level - 1, series.levels, *spread), at_most(level, series.levels, *spread)


def at_most(level: Floats, levels: int, mean: Floats | float, sd: Floats | float) -> Floats:
    """P(rating <= level). The tails go to the scale's two ends."""
    top = levels - 1
    edge = np.where(level < 0, -np.inf, np.where(level >= top, np.inf, (level + 0.5) / top))
    return np.asarray((1 - LAPSE) * special.ndtr((edge - mean) / sd) + LAPSE * (level + 1) / levels)


def rating_levels(series: Series) -> Floats:
    """Each rating's level on its scale, from 0."""
    return np.rint(series.ratings * (series.levels - 1))


def level_terms(series: Series) -> Floats:
    """Per row: the edges of the rating's level, and the chance of lapsing onto it."""
    level, top = rating_levels(series), series.levels - 1
    return np.column_stack([
        np.where(level <= 0, -np.inf, (level - 0.5) / top),
        np.where(level >= top, np.inf, (level + 0.5) / top),
        np.full(len(series), LAPSE / series.levels),
    ])  # fmt: skip
