"""What the responses share whose noise drifts: each rating moves the centre of the next.

Each cue has a drift, which starts at 0. A row first keeps a share of it. If the row is rated, the
drift joins its centre, and then takes up the share `carry_over` of the surprise in the rating.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.responses.gaussian import LAPSE, GaussianResponse, rating_levels


class DriftingResponse(GaussianResponse):
    drifts = True
    heavy_tails: ClassVar[bool] = False
    """Whether `noise_cdf` is Student's t with 4 degrees of freedom, and not the normal."""

    @abstractmethod
    def course(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        """Per row: the share of its cue's drift that it keeps, and the scale of its noise."""

    def spread(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        kept, scales = self.course(prediction, series, parameters)
        expected = self.expected(prediction, series, parameters)
        ratings = rating_levels(series) / (series.levels - 1)
        columns = series.cues, kept, expected, ratings, series.rated
        drifts, centres = [0.0] * (series.n_cues + 1), []
        for cue, share, mean, rating, rated in zip(*(c.tolist() for c in columns), strict=True):
            drifts[cue] *= share
            centres.append(mean + drifts[cue])
            if rated:
                drifts[cue] += parameters["carry_over"] * (rating - centres[-1])
        return np.where(series.rated, centres, np.nan), scales

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        """Each rating is fed back, so that it moves the next."""
        from latentfit.kernels.scoring import drifting_ratings

        expected = self.expected(prediction, series, parameters)
        rows = [expected, *self.course(prediction, series, parameters), at, series.rated]
        return drifting_ratings(
            np.array([*rows, series.cues], dtype=np.float64),
            series.levels,
            float(parameters["carry_over"]),
            LAPSE,
            self.heavy_tails,
        )
