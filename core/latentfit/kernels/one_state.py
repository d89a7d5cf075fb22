"""The 1-state model's beliefs for a batch of candidates."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.belief import ALPHA0, BETA0, DECAY, TAU_NOSHOCK, TAU_SHOCK, learn
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, store


@kernel
def one_state(parameters: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """Each row's a and b. All are `[block, row, lane]`."""
    beliefs = np.empty((2, len(parameters), len(outcomes), WIDTH))
    for number in range(len(parameters)):
        block, a_by_row, b_by_row = parameters[number], beliefs[0, number], beliefs[1, number]
        tau_shock, tau_noshock = load(block, TAU_SHOCK), load(block, TAU_NOSHOCK)
        a, b, decay = load(block, ALPHA0), load(block, BETA0), load(block, DECAY)
        for row in range(len(outcomes)):
            store(a_by_row, row, a)
            store(b_by_row, row, b)
            if not math.isnan(outcomes[row]):
                a, b = learn(a, b, outcomes[row], tau_shock, tau_noshock, decay)
    return beliefs[0], beliefs[1]
