"""What a response must declare, and what it gets in return."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.special import ndtr

from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError, parsed
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import PREDICTION, Prediction
from latentfit.data.series import Answers, Series, answers_of
from latentfit.kernels.forecast import Forecast

Scorer = Callable[[Forecast, Floats], Floats]
"""From a forecast, and a row of the response's parameters per candidate, to their NLLs."""

ANSWERS_IN_WORDS: Mapping[Answers, str] = {
    "graded": "ratings on a scale of more than two levels",
    "binary": "yes-or-no answers, on a scale of two levels",
    "amplitude": "amplitudes, declared by the rating scale 'amplitude' (--rating-scale amplitude)",
}
# With fewer, a person may well have used only the two ends of a slider.
TELLING_RATINGS = 8


class Options(BaseModel):
    """A response's own settings. Each needs a default, under which it stays out of identities."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Response(ABC):
    """Subclasses declare the class attributes, and write the three abstract methods."""

    name: ClassVar[str]
    description: ClassVar[str]
    """When to use it, in a line."""
    method: ClassVar[str]
    """How it scores a rating, as a sentence for a methods section."""
    parameters: tuple[Parameter, ...] = ()
    """An option may add to those of the class."""
    preset: Mapping[str, float] = MappingProxyType({})
    """Values for simulation. Without them, people are drawn from the typical ranges."""
    version: ClassVar[int] = 1
    """Raise it with any change to the numbers, so that old fits are not reused."""
    needs_belief: ClassVar[bool] = False
    """Whether it reads a Beta belief, and so serves only the models that name it."""
    drifts: ClassVar[bool] = False
    """Whether it models the carry-over of noise itself, so that simulations add none."""
    takes: ClassVar[tuple[Answers, ...]] = ("graded", "binary")
    """The kinds of rating that it scores. It simulates the first."""
    held_if_flat: ClassVar[Mapping[str, float]] = {}
    """Where it has an intercept of its own: its slope, at the value for a constant prediction."""
    unscaled: Mapping[str, float] = MappingProxyType({})
    """Where it rescales the prediction: the values at which that changes nothing."""
    options_type: ClassVar[type[Options]] = Options

    def __init__(self, **options: Any) -> None:
        self.options = parsed(self.options_type, options)

    @property
    def stated(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return self.options.model_dump(mode="json", exclude_defaults=True)

    @property
    def signal(self) -> str:
        """Which of the model's signals it reads. An option of this name chooses it."""
        return str(getattr(self.options, "signal", PREDICTION))

    def require(self, answers: Answers) -> None:
        if answers not in self.takes:
            wanted = " or ".join(ANSWERS_IN_WORDS[kind] for kind in self.takes)
            message = f"{self.name} scores {wanted}. This table has {ANSWERS_IN_WORDS[answers]}."
            raise SpecError(message, field="response")

    def prepare(self, session: Series) -> Series:
        """One person's whole session as it is to be scored, before it is cut into series."""
        return session

    @property
    def prepares(self) -> bool:
        return type(self).prepare is not Response.prepare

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

    def expected(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        """The model's account of each row on the ratings' own scale, as figures draw it."""
        return prediction.expectancy

    @property
    def columns(self) -> list[str]:
        """What it adds to a table of trials: the values as scored, and `expected`."""
        own_account = type(self).expected is not Response.expected
        return ["standardised"] * ("amplitude" in self.takes) + ["expected"] * own_account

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
        telling = series.levels == 2 or series.n_ratings >= TELLING_RATINGS
        binary = answers_of(series.ratings, series.levels) == "binary"
        if not (binary and telling and "graded" in self.takes):
            return {}
        return {
            "two_levels": "The ratings have only two levels. If they are yes-or-no answers, "
            "prefer the choice response."
        }

    def draw(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], noise: Floats
    ) -> Floats:
        """Map standard normal noise to ratings, on the rows that the series rates."""
        ratings = self.quantile(prediction, series, parameters, ndtr(noise))
        return np.where(series.rated, ratings, np.nan)

    def nll(self, prediction: Prediction, series: Series, parameters: Mapping[str, float]) -> float:
        # Not nansum: a NaN prediction must spoil the total, not drop out of it.
        return -float(self.log_likelihood(prediction, series, parameters)[series.rated].sum())
