"""The 1-state model's likelihood for a batch of candidates."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.belief import (
    ALPHA0,
    BETA0,
    DECAY,
    TAU_NOSHOCK,
    TAU_SHOCK,
    learn,
    score_beliefs,
)
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, store
from latentfit.kernels.scoring import block_count, take_block


@kernel
def score_one_state(candidates: Floats, outcomes: Floats, terms: Floats, gaussian: bool) -> Floats:
    """The NLLs, in rows of WIDTH."""
    nll = np.empty((block_count(candidates), WIDTH))
    block = np.empty((candidates.shape[1], WIDTH))
    a_by_row, b_by_row = np.empty((len(outcomes), WIDTH)), np.empty((len(outcomes), WIDTH))
    for number in range(len(nll)):
        take_block(candidates, number * WIDTH, block)
        tau_shock, tau_noshock = load(block, TAU_SHOCK), load(block, TAU_NOSHOCK)
        a, b, decay = load(block, ALPHA0), load(block, BETA0), load(block, DECAY)
        for row in range(len(outcomes)):
            store(a_by_row, row, a)
            store(b_by_row, row, b)
            if not math.isnan(outcomes[row]):
                a, b = learn(a, b, outcomes[row], tau_shock, tau_noshock, decay)
        score_beliefs(a_by_row, b_by_row, block, terms, gaussian, nll, number)
    return nll
