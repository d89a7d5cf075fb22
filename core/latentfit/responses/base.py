"""What a response must declare, and what it gets in return."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series

Scorer = Callable[[Forecast, Floats], Floats]
"""From a forecast, and a row of the response's parameters per candidate, to their NLLs."""


class Response(ABC):
    """Subclasses declare the class attributes, and write the three abstract methods."""

    name: ClassVar[str]
    description: ClassVar[str]
    """When to use it, in a line."""
    method: ClassVar[str]
    """How it scores a rating, as a sentence for a methods section."""
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    preset: ClassVar[Mapping[str, float]] = {}
    """Values for simulation. Without them, people are drawn from the typical ranges."""
    version: ClassVar[int] = 1
    """Raise it with any change to the numbers, so that old fits are not reused."""
    needs_belief: ClassVar[bool] = False
    """Whether it reads a Beta belief, and so serves only the models that name it."""
    drifts: ClassVar[bool] = False
    """Whether it models the carry-over of noise itself, so that simulations add none."""

    @abstractmethod
    def log_likelihood(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """Per row, in plain arithmetic; NaN where there is no rating."""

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

    def scorer(self, series: Series) -> Scorer:
        """`nll` for many candidates at once. Override it with a kernel to speed up fitting."""
        names = [parameter.name for parameter in self.parameters]

        def score(forecast: Forecast, values: Floats) -> Floats:
            points = (dict(zip(names, row, strict=True)) for row in values.tolist())
            pairs = zip(forecast.predictions(), points, strict=True)
            return np.array([self.nll(prediction, series, point) for prediction, point in pairs])

        return score

    @property
    def is_compiled(self) -> bool:
        return type(self).scorer is not Response.scorer

    def chance_nll(self, series: Series) -> float:
        """That of uniform guessing over the scale."""
        return series.n_ratings * math.log(series.levels)

    def doubts(self, series: Series) -> Mapping[str, str]:
        """Why it may not suit this series, by the code of the flag."""
        return {}

    def draw(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], noise: Floats
    ) -> Floats:
        """Map standard normal noise to ratings, on the rows that the series rates."""
        ratings = self.quantile(prediction, series, parameters, ndtr(noise))
        return np.where(series.rated, ratings, np.nan)

    def nll(self, prediction: Prediction, series: Series, parameters: Mapping[str, float]) -> float:
        # Not nansum: a NaN prediction must spoil the total, not drop out of it.
        return -float(self.log_likelihood(prediction, series, parameters)[series.rated].sum())
