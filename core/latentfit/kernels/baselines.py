"""The gradual baselines' expectancies, from their parameters. Both are `[block, row, lane]`.

`columns` is `Model.columns`: where each row finds each parameter.
"""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, store, where


@kernel
def rescorla_wagner(parameters: Floats, columns: Ints, outcomes: Floats) -> Floats:
    expectancies = np.empty((len(parameters), len(outcomes), WIDTH))
    for block in range(len(parameters)):
        own, by_row = parameters[block], expectancies[block]
        p = load(own, columns[0, 2])
        for row, outcome in enumerate(outcomes):
            store(by_row, row, p)
            if not math.isnan(outcome):
                shock, noshock = load(own, columns[row, 0]), load(own, columns[row, 1])
                if outcome == 1 or outcome == 0:
                    p = p + (shock if outcome else noshock) * (outcome - p)
                else:
                    p = p + where(p < outcome, shock, noshock) * (outcome - p)
    return expectancies


@kernel
def pearce_hall(parameters: Floats, columns: Ints, outcomes: Floats) -> tuple[Floats, Floats]:
    """The associabilities too."""
    found = np.empty((2, len(parameters), len(outcomes), WIDTH))
    for block in range(len(parameters)):
        own, by_row, associabilities = parameters[block], found[0, block], found[1, block]
        p, associability = load(own, columns[0, 2]), load(own, columns[0, 3])
        for row, outcome in enumerate(outcomes):
            store(by_row, row, p)
            store(associabilities, row, associability)
            if not math.isnan(outcome):
                kappa, gamma = load(own, columns[row, 0]), load(own, columns[row, 1])
                error = outcome - p
                p = p + kappa * associability * error
                associability = (1 - gamma) * associability + gamma * abs(error)
    return found[0], found[1]
