"""Responses: how ratings scatter around a model's prediction."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series

ResponseName = Literal["beta", "gaussian"]

RATING_CLIP = (0.005, 0.995)
DENSITY_FLOOR = 1e-4
LAPSE = 0.02


class Response(ABC):
    name: ClassVar[ResponseName]
    parameters: ClassVar[tuple[Parameter, ...]] = ()

    @abstractmethod
    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """Per row; NaN where there is no rating."""

    @abstractmethod
    def cdf(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """Where each rating falls in its predicted distribution."""

    @abstractmethod
    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        """The rating at each row's quantile. Uniform quantiles simulate a person."""

    def draw(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], noise: Floats
    ) -> Floats:
        """Map standard normal noise to ratings, on the rows that the series rates."""
        ratings = self.quantile(prediction, series, parameters, special.ndtr(noise))
        return np.where(series.rated, ratings, np.nan)

    def nll(self, prediction: Prediction, series: Series, parameters: Mapping[str, float]) -> float:
        # Not nansum: a NaN prediction must spoil the total, not drop out of it.
        return -float(self.log_likelihood(prediction, series, parameters)[series.rated].sum())


class BetaResponse(Response):
    """A rating is a draw from the model's Beta belief."""

    name = "beta"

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


class GaussianResponse(Response):
    """The prediction plus normal noise, rounded to the scale's levels, with rare lapses."""

    name = "gaussian"
    parameters = (
        Parameter(
            "sigma",
            (0.02, 0.5),
            "The SD of a rating around the prediction",
            scale=LOG,
            limits=(1e-4, 10.0),
            typical=(0.05, 0.2),
        ),
    )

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
        through = self._through(levels, prediction, series, parameters)
        return np.asarray((through < at).sum(axis=0) / (series.levels - 1))

    def _around_rating(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        level = rating_levels(series)
        return (
            self._through(level - 1, prediction, series, parameters),
            self._through(level, prediction, series, parameters),
        )

    @staticmethod
    def _through(
        level: Floats, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """P(rating <= level). The tails go to the scale's two ends."""
        top = series.levels - 1
        edge = np.where(level < 0, -np.inf, np.where(level >= top, np.inf, (level + 0.5) / top))
        normal = special.ndtr((edge - prediction.expectancy) / parameters["sigma"])
        return np.asarray((1 - LAPSE) * normal + LAPSE * (level + 1) / series.levels)


def rating_levels(series: Series) -> Floats:
    """Each rating's level on its scale, from 0."""
    return np.rint(series.ratings * (series.levels - 1))


def _belief(prediction: Prediction) -> tuple[Floats, Floats]:
    if prediction.belief is None:
        raise TypeError("A model that offers the beta response must predict a `belief`.")
    return prediction.belief


RESPONSES: dict[str, Response] = {r.name: r for r in (BetaResponse(), GaussianResponse())}
