"""The prediction plus normal noise, rounded to the scale's levels, with rare lapses."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.kernels.forecast import KernelScorer
from latentfit.responses.base import Options, Response, Scorer

LAPSE = 0.02
SIGMA = Parameter(
    "sigma",
    (0.02, 0.5),
    "The SD of a rating around the prediction",
    scale=LOG,
    limits=(1e-4, 10.0),
    typical=(0.05, 0.2),
)
ENDS = (
    Parameter(
        "rating_low",
        (-0.5, 1),
        "The rating at a prediction of 0",
        limits=(-10, 10),
        typical=(0, 0.3),
    ),
    Parameter(
        "rating_high",
        (0, 1.5),
        "The rating at a prediction of 1",
        limits=(-10, 10),
        typical=(0.7, 1),
    ),
)


class RatingOptions(Options):
    rescale: bool = Field(
        False,
        title="Rescale",
        description="Estimate each person's own use of the scale: the ratings that stand for "
        "predictions of 0 and 1. It makes learning rates less certain.",
    )


class GaussianResponse(Response):
    name = "gaussian"
    description = "The prediction plus independent noise: for any model, on any rating scale."
    scoring: ClassVar[str] = (
        "Each rating was scored as the model's prediction plus normal noise of SD sigma, "
        f"rounded to the levels of the rating scale, with {LAPSE:.0%} of lapses."
    )
    parameters: tuple[Parameter, ...] = (SIGMA,)
    preset = MappingProxyType({"sigma": 0.1})
    options_type = RatingOptions
    options: RatingOptions

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.options.rescale:
            self.parameters += ENDS
            self.preset = MappingProxyType({**self.preset, "rating_low": 0.15, "rating_high": 0.85})
            self.unscaled = {"rating_low": 0.0, "rating_high": 1.0}

    @property
    def method(self) -> str:  # type: ignore[override]
        rescaled = (
            " The prediction was first rescaled linearly, so that 0 became the parameter "
            "rating_low and 1 became rating_high."
        )
        return self.scoring + rescaled * self.options.rescale

    @property
    def columns(self) -> list[str]:
        return ["expected"] * self.options.rescale

    @staticmethod
    def noise_cdf(x: Floats) -> Floats:
        """That of the noise, at a scale of 1."""
        return np.asarray(special.ndtr(x))

    def expected(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> Floats:
        if not self.options.rescale:
            return prediction.expectancy
        low, high = parameters["rating_low"], parameters["rating_high"]
        return low + (high - low) * prediction.expectancy

    def spread(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats | float]:
        """The centre and the scale of each row's noise."""
        return self.expected(prediction, series, parameters), parameters["sigma"]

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
        through = self._at_most(levels, series, *self.spread(prediction, series, parameters))
        return np.asarray((through < at).sum(axis=0) / (series.levels - 1))

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_gaussian

        return KernelScorer(score_gaussian, (level_terms(series), LAPSE))

    def _around_rating(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        level, spread = rating_levels(series), self.spread(prediction, series, parameters)
        return self._at_most(level - 1, series, *spread), self._at_most(level, series, *spread)

    def _at_most(
        self, level: Floats, series: Series, centre: Floats, scale: Floats | float
    ) -> Floats:
        """P(rating <= level). The tails go to the scale's two ends."""
        top = series.levels - 1
        edge = np.where(level < 0, -np.inf, np.where(level >= top, np.inf, (level + 0.5) / top))
        below = self.noise_cdf((edge - centre) / scale)
        return (1 - LAPSE) * below + LAPSE * (level + 1) / series.levels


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
