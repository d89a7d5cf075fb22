"""What the responses share whose noise drifts: each rating moves the centre of the next."""

import math
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtri

from latentfit.data.arrays import Floats
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.responses.gaussian import LAPSE, GaussianResponse, rating_levels

ROOT_TWO = math.sqrt(2)

Rate = Callable[[int, float, float], float]
"""Gives the rating from a row, and the centre and scale of its distribution."""


class DriftingResponse(GaussianResponse):
    drifts = True

    @abstractmethod
    def walk(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], rate: Rate
    ) -> Floats:
        """Each row's centre, scale and rating, in three columns; NaN where it is not rated."""

    @staticmethod
    def one_noise_cdf(x: float) -> float:
        """`noise_cdf` of a single number, which is much faster without NumPy."""
        return math.erfc(-x / ROOT_TWO) / 2

    @staticmethod
    def noise_quantile(p: Floats) -> Floats:
        return np.asarray(ndtri(p))

    def spread(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        ratings = (rating_levels(series) / (series.levels - 1)).tolist()
        walked = self.walk(prediction, series, parameters, lambda row, *_: ratings[row])
        return walked[:, 0], walked[:, 1]

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        """Each rating is fed back, so that it moves the next."""
        top, noise_cdf = series.levels - 1, self.one_noise_cdf
        quantiles, per_level = at.tolist(), LAPSE / series.levels
        # The lapses below a level come to between none and all, which leaves few levels to try.
        shares = np.clip(np.array([at - LAPSE, at]) / (1 - LAPSE), 0, 1)
        least, most = np.clip(self.noise_quantile(shares), -1e9, 1e9).tolist()

        def rate(row: int, centre: float, scale: float) -> float:
            def through(level: int) -> float:
                below = noise_cdf(((level + 0.5) / top - centre) / scale)
                return (1 - LAPSE) * below + per_level * (level + 1)

            low, high = (centre + scale * least[row]) * top, (centre + scale * most[row]) * top
            first = round(low) if 0 < low < top else top if low >= top else 0
            last = round(high) if 0 < high < top else 0 if high <= 0 else top
            return bisect_left(range(top), quantiles[row], first, last, key=through) / top

        return self.walk(prediction, series, parameters, rate)[:, 2]


def by_rated_row(series: Series, steps: list[float]) -> Floats:
    """What `walk` returns, from the three numbers of each rated row in turn."""
    walked = np.full((len(series), 3), np.nan)
    walked[series.rated] = np.reshape(steps, (-1, 3))
    return walked
