"""Heavy-tailed noise around the prediction plus a drift, which learning itself wipes out.

It generalises the update from a person's previous rating, r' = r + rate (outcome - r), to any
model. That update is Rescorla-Wagner under this response with `carry_over` at 1.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast, to_lanes
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.kernels.constants import LEAST_ERROR
from latentfit.responses.base import Scorer
from latentfit.responses.drifting import DriftingResponse, Rate, by_rated_row
from latentfit.responses.gaussian import LAPSE, SIGMA, level_terms, rating_levels

# Stands in for infinity, where the closed form of the t distribution gives NaN.
FAR = 1e7


class AnchoredResponse(DriftingResponse):
    name = "anchored"
    description = "Each rating starts from the last one, as real people's do: the safer choice."
    scoring = (
        "Each rating was scored as the model's prediction plus a drift plus Student's t noise "
        "with 4 degrees of freedom and scale sigma, rounded to the levels of the rating scale, "
        f"with {LAPSE:.0%} of lapses. A cue's drift kept the share carry_over of each surprise in "
        "its ratings, and shrank after each outcome by the share of its error that the learner "
        "corrected."
    )
    parameters = (
        replace(
            SIGMA,
            bounds=(0.01, 0.5),
            description="The scale of what is new in a rating",
            typical=(0.03, 0.15),
        ),
        Parameter(
            "carry_over",
            (0, 1),
            "How much of a surprise in the rating is kept",
            typical=(0.3, 0.9),
        ),
    )
    preset = MappingProxyType({"sigma": 0.07, "carry_over": 0.6})

    @staticmethod
    def noise_cdf(x: Floats) -> Floats:
        x = np.clip(x, -FAR, FAR)
        u = x / np.sqrt(4 + x * x)
        return np.asarray(0.5 + u * (3 - u * u) / 4)

    @staticmethod
    def one_noise_cdf(x: float) -> float:
        u = x / math.sqrt(4 + x * x)
        return 0.5 + u * (3 - u * u) / 4

    @staticmethod
    def noise_quantile(p: Floats) -> Floats:
        u = 2 * np.sin(np.arcsin(2 * p - 1) / 3)
        return np.asarray(2 * u / np.sqrt(np.maximum(1 - u * u, FAR**-2)))

    def walk(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], rate: Rate
    ) -> Floats:
        sigma, carry_over = parameters["sigma"], parameters["carry_over"]
        expected = self.expected(prediction, series, parameters).tolist()
        columns = series.cues, prediction.expectancy, series.outcomes, series.rated
        rows = zip(*(column.tolist() for column in columns), strict=True)
        # Per cue: the drift, the share corrected, and the previous prediction and outcome.
        states = [(0.0, 0.0, math.nan, math.nan)] * (series.n_cues + 1)
        steps: list[float] = []
        for row, (cue, m, outcome, is_rated) in enumerate(rows):
            drift, share, m0, y = states[cue]
            if not math.isnan(y):
                if abs(y - m0) > LEAST_ERROR:
                    share = min(max((m - m0) / (y - m0), 0.0), 1.0)
                drift *= 1 - share
            if is_rated:
                centre = expected[row] + drift
                rating = rate(row, centre, sigma)
                drift += carry_over * (rating - centre)
                steps += centre, sigma, rating
            states[cue] = drift, share, m, outcome
        return by_rated_row(series, steps)

    @staticmethod
    def terms(series: Series) -> Floats:
        """The series as `kernels.scoring.anchored_nll` reads it."""
        order = np.argsort(series.cues, kind="stable")
        is_first = np.diff(series.cues[order], prepend=-1) != 0
        previous = np.where(is_first, np.nan, np.roll(series.outcomes[order], 1))
        levels = np.clip(level_terms(series), -FAR, FAR)[order]
        ratings = rating_levels(series)[order] / (series.levels - 1)
        return np.column_stack([levels, ratings, is_first, previous, order])

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_anchored

        terms = self.terms(series)

        def score(forecast: Forecast, values: Floats) -> Floats:
            nll = score_anchored(forecast.expectancy, to_lanes(values), terms, LAPSE)
            return nll.ravel()[: forecast.count]

        return score
