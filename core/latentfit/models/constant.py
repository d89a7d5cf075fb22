"""No learning at all: the floor that a learner must beat."""

from collections.abc import Mapping

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import PREDICTION, Prediction
from latentfit.data.series import Series
from latentfit.models.base import Model
from latentfit.responses.base import Response


class Constant(Model):
    name = "constant"
    description = "No learning: one prediction throughout. The floor that a learner must beat."
    parameters = (Parameter("level", (0, 1), "The prediction on every trial", typical=(0.2, 0.8)),)
    uses = ("magnitudes",)
    version = 1001
    search_seconds = 0.1
    restart_seconds = 0.3

    def adapt(self, response: Response) -> Response:
        """With the slope held, the signal is idle. So it is the floor for any model's signal."""
        if not (response.held_if_flat and "signal" in response.stated):
            return response
        return type(response)(**response.stated | {"signal": PREDICTION})

    def held_under(self, response: Response) -> Mapping[str, float]:
        return (
            {"level": 0.5, **response.held_if_flat} if response.held_if_flat else response.unscaled
        )

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        return Prediction(np.full(len(series), float(parameters["level"])))

    def predict_batch(self, parameters: Mapping[str, Floats], series: Series) -> Floats:
        return np.repeat(parameters["level"][:, None], len(series), axis=1)
