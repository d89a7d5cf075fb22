"""Rescorla-Wagner with one learning rate for outcomes and one for omissions."""

import math
from collections.abc import Mapping

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.forecast import Forecast, to_lanes
from latentfit.data.parameters import SQUARE_ROOT, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.models.base import Model

INITIAL = Parameter("initial", (0, 1), "The prediction before the first trial", typical=(0.2, 0.8))


def rate(name: str, description: str) -> Parameter:
    return Parameter(name, (0, 1), description, search_scale=SQUARE_ROOT, typical=(0.05, 0.5))


class RescorlaWagner(Model):
    name = "rescorla-wagner"
    description = "A gradual baseline: moves a fixed share of the way towards each outcome."
    parameters = (
        rate("rate_shock", "The learning rate after an outcome"),
        rate("rate_noshock", "The learning rate after an omitted outcome"),
        INITIAL,
    )
    cited_as = "Rescorla & Wagner, 1972"
    citation = (
        "Rescorla, R. A., & Wagner, A. R. (1972). A theory of Pavlovian conditioning: Variations "
        "in the effectiveness of reinforcement and nonreinforcement. In A. H. Black & W. F. "
        "Prokasy (Eds.), Classical conditioning II (pp. 64-99). Appleton-Century-Crofts."
    )
    search_seconds = 0.15
    restart_seconds = 0.5

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        p = parameters["initial"]
        expectancy = []
        for outcome in series.outcomes.tolist():
            expectancy.append(p)
            if not math.isnan(outcome):
                p += parameters["rate_shock" if outcome == 1 else "rate_noshock"] * (outcome - p)
        return Prediction(np.array(expectancy))

    def forecast(self, candidates: Floats, series: Series) -> Forecast:
        from latentfit.kernels.baselines import rescorla_wagner

        return Forecast(
            len(candidates), lambda: rescorla_wagner(to_lanes(candidates), series.outcomes)
        )
