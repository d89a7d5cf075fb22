"""Heavy-tailed noise around the prediction plus a drift, which learning itself wipes out.

It generalises the update from a person's previous rating, r' = r + rate (outcome - r), to any
model. That update is Rescorla-Wagner under this response with `carry_over` at 1.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series, per_series
from latentfit.kernels.constants import LEAST_ERROR
from latentfit.kernels.forecast import KernelScorer
from latentfit.responses.base import Scorer
from latentfit.responses.drifting import DriftingResponse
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
    heavy_tails = True

    @staticmethod
    def noise_cdf(x: Floats) -> Floats:
        x = np.clip(x, -FAR, FAR)
        u = x / np.sqrt(4 + x * x)
        return np.asarray(0.5 + u * (3 - u * u) / 4)

    def course(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        terms = self.terms(series)
        is_first, outcomes, order = terms[:, 4] == 1, terms[:, 5], terms[:, 6].astype(np.int64)
        now = np.asarray(prediction.expectancy)[order]
        before = np.concatenate([now[:1], now[:-1]])
        telling = np.abs(outcomes - before) > LEAST_ERROR
        shares = np.divide(now - before, outcomes - before, np.zeros(len(now)), where=telling)
        # Where there was no error to correct, the cue's last share stands.
        latest = np.maximum.accumulate(np.arange(len(now)) * (telling | is_first))
        kept = np.empty(len(now))
        kept[order] = np.where(np.isnan(outcomes), 1, 1 - shares.clip(0, 1)[latest])
        return kept, np.full(len(now), parameters["sigma"])

    @staticmethod
    @per_series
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

        return KernelScorer(score_anchored, (self.terms(series), LAPSE))
