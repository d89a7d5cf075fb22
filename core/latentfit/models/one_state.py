"""The 1-state model of Zika et al.: one belief, updated gradually."""

import math
from collections.abc import Mapping

from latentfit.data.arrays import Floats
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series
from latentfit.models.base import BatchScores, Model
from latentfit.models.belief import CORNERS, Belief, belief_parameters, prediction_from
from latentfit.responses import Response


class OneState(Model):
    name = "one-state"
    description = "A gradual learner: one Beta belief that follows the outcomes and decays."
    parameters = belief_parameters(decay_bounds=(0.001, 0.999))
    responses = ("beta", "gaussian")
    search_seconds = 0.15
    restart_seconds = 0.75
    corners = CORNERS

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        belief = Belief(parameters["alpha0"], parameters["beta0"])
        beliefs = []
        for outcome in series.outcomes.tolist():
            beliefs.append(belief)
            if not math.isnan(outcome):
                belief = belief.learn(outcome, parameters)
        return prediction_from(beliefs, states=[1] * len(beliefs))

    def score_batch(self, candidates: Floats, series: Series, response: Response) -> BatchScores:
        from latentfit.kernels.one_state import score_one_state
        from latentfit.kernels.scoring import rating_terms

        batch, terms = self._checked_batch(candidates, response), rating_terms(series, response)
        nll = score_one_state(batch, series.outcomes, terms, response.name == "gaussian")
        return BatchScores(nll.ravel()[: len(batch)])
