"""The gaussian response around the prediction plus a drift, which past ratings reveal.

It is the steady-state filter for AR(1) noise plus white noise, with one drift for each cue.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series, per_series
from latentfit.kernels.forecast import KernelScorer
from latentfit.responses.base import Scorer
from latentfit.responses.drifting import DriftingResponse
from latentfit.responses.gaussian import LAPSE, SIGMA, level_terms, rating_levels


class CorrelatedResponse(DriftingResponse):
    name = "correlated"
    description = "The prediction plus noise that drifts at a speed of its own, however slow."
    scoring = (
        "Each rating was scored as the model's prediction plus a drift plus normal noise of SD "
        f"sigma, rounded to the levels of the rating scale, with {LAPSE:.0%} of lapses. Each "
        "cue's drift was filtered from its earlier ratings as a first-order autoregressive "
        "process, with the parameters persistence and carry_over."
    )
    parameters = (
        replace(SIGMA, description="The SD of what is new in a rating"),
        Parameter(
            "persistence",
            (0, 0.99),
            "How much of the drift is left after a rating",
            limits=(0, 0.9999),
            typical=(0.6, 0.95),
        ),
        Parameter(
            "carry_over",
            (0, 1),
            "How much of a surprise in the rating joins the drift",
            typical=(0.3, 0.8),
        ),
    )
    preset = MappingProxyType({"sigma": 0.1, "persistence": 0.8, "carry_over": 0.5})

    def course(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        sigma, persistence = parameters["sigma"], parameters["persistence"]
        gain = parameters["carry_over"] * persistence
        first_sd = sigma * math.sqrt(1 + gain**2 / (1 - persistence**2))
        is_first = _terms(series)[0][:, 4]
        return np.where(series.rated, persistence, 1.0), np.where(is_first, first_sd, sigma)

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_correlated

        return KernelScorer(score_correlated, (*_terms(series), LAPSE))


@per_series
def _terms(series: Series) -> tuple[Floats, Ints]:
    """The series as `kernels.scoring.score_correlated` reads it."""
    rated = np.flatnonzero(series.rated)
    order = rated[np.argsort(series.cues[rated], kind="stable")]
    is_first = np.zeros(len(series))
    is_first[order] = np.diff(series.cues[order], prepend=-1) != 0
    ratings = rating_levels(series) / (series.levels - 1)
    return np.column_stack([level_terms(series), ratings, is_first]), order
