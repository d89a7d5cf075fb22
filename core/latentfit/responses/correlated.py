"""The gaussian response around the prediction plus a drift, which past ratings reveal.

It is the steady-state filter for AR(1) noise plus white noise, with one drift for each cue.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast, to_lanes
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.responses.base import Scorer
from latentfit.responses.gaussian import (
    LAPSE,
    SIGMA,
    GaussianResponse,
    level_terms,
    rating_levels,
)

ROOT_TWO = math.sqrt(2)


class CorrelatedResponse(GaussianResponse):
    name = "correlated"
    description = "The prediction plus noise that drifts, as real people's does: the safer choice."
    method = (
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
    drifts = True

    def spread(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float]
    ) -> tuple[Floats, Floats]:
        ratings = (rating_levels(series) / (series.levels - 1)).tolist()
        centres, sds, _ = _filter(prediction, series, parameters, lambda row, *_: ratings[row])
        return centres, sds

    def quantile(
        self, prediction: Prediction, series: Series, parameters: Mapping[str, float], at: Floats
    ) -> Floats:
        """Each rating is fed back, so that it moves the next."""
        top = series.levels - 1
        quantiles, per_level = at.tolist(), LAPSE / series.levels

        def rate(row: int, centre: float, sd: float) -> float:
            def through(level: int) -> float:
                normal = math.erfc((centre - (level + 0.5) / top) / (sd * ROOT_TWO)) / 2
                return (1 - LAPSE) * normal + per_level * (level + 1)

            return bisect_left(range(top), quantiles[row], key=through) / top

        return _filter(prediction, series, parameters, rate)[2]

    def scorer(self, series: Series) -> Scorer:
        from latentfit.kernels.scoring import score_correlated

        rated = np.flatnonzero(series.rated)
        order = rated[np.argsort(series.cues[rated], kind="stable")]
        is_first = np.zeros(len(series))
        is_first[order] = np.diff(series.cues[order], prepend=-1) != 0
        ratings = rating_levels(series) / (series.levels - 1)
        terms = np.column_stack([level_terms(series), ratings, is_first])

        def score(forecast: Forecast, values: Floats) -> Floats:
            nll = score_correlated(forecast.expectancy, to_lanes(values), terms, order, LAPSE)
            return nll.ravel()[: forecast.count]

        return score


def _filter(
    prediction: Prediction,
    series: Series,
    parameters: Mapping[str, float],
    rate: Callable[[int, float, float], float],
) -> tuple[Floats, Floats, Floats]:
    """Each rated row's centre, SD and rating. `rate` gives the last from the row and those two."""
    sigma, persistence = parameters["sigma"], parameters["persistence"]
    gain = parameters["carry_over"] * persistence
    first_sd = sigma * math.sqrt(1 + gain**2 / (1 - persistence**2))
    expected, cues = prediction.expectancy.tolist(), series.cues.tolist()
    rated = np.flatnonzero(series.rated)
    steps: list[float] = []
    drifts: dict[int, float] = {}
    for row in rated.tolist():
        drift, sd = (drifts[cues[row]], sigma) if cues[row] in drifts else (0.0, first_sd)
        centre = expected[row] + drift
        rating = rate(row, centre, sd)
        drifts[cues[row]] = persistence * drift + gain * (rating - centre)
        steps += centre, sd, rating
    found = np.full((len(series), 3), np.nan)
    found[rated] = np.reshape(steps, (-1, 3))
    return found[:, 0], found[:, 1], found[:, 2]
