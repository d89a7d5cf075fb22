"""A lab's own model: a Kalman filter that tracks a drifting outcome rate."""

import math
from collections.abc import Mapping

import numpy as np

from latentfit import LOG, Model, Parameter, Prediction, Series


class Kalman(Model):
    name = "kalman"
    description = "Learns quickly while it is unsure, and then at a rate set by the drift."
    parameters = (
        Parameter("initial", (0, 1), "The prediction before the first trial"),
        Parameter("doubt", (0.01, 10), "Its variance, relative to an outcome's", scale=LOG),
        Parameter("drift", (0.001, 1), "The variance that each trial adds", scale=LOG),
    )

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        mean, variance = parameters["initial"], parameters["doubt"]
        expectancy = []
        for outcome in series.outcomes.tolist():
            expectancy.append(mean)
            if math.isnan(outcome):  # A probe teaches nothing.
                continue
            gain = variance / (variance + 1)
            mean += gain * (outcome - mean)
            variance = (1 - gain) * variance + parameters["drift"]
        return Prediction(np.array(expectancy))
