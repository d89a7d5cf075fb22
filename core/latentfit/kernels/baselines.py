"""The gradual baselines' expectancies, from their parameters. Both are `[block, row, lane]`."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, store


@kernel
def rescorla_wagner(parameters: Floats, outcomes: Floats) -> Floats:
    expectancies = np.empty((len(parameters), len(outcomes), WIDTH))
    for block in range(len(parameters)):
        own, by_row = parameters[block], expectancies[block]
        p = load(own, 2)
        for row, outcome in enumerate(outcomes):
            store(by_row, row, p)
            if not math.isnan(outcome):
                p = p + load(own, 0 if outcome == 1 else 1) * (outcome - p)
    return expectancies


@kernel
def pearce_hall(parameters: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """The associabilities too."""
    found = np.empty((2, len(parameters), len(outcomes), WIDTH))
    for block in range(len(parameters)):
        own, by_row, associabilities = parameters[block], found[0, block], found[1, block]
        kappa, gamma, p, associability = load(own, 0), load(own, 1), load(own, 2), load(own, 3)
        for row, outcome in enumerate(outcomes):
            store(by_row, row, p)
            store(associabilities, row, associability)
            if not math.isnan(outcome):
                error = outcome - p
                p = p + kappa * associability * error
                associability = (1 - gamma) * associability + gamma * abs(error)
    return found[0], found[1]
