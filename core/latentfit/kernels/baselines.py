"""The gradual baselines' expectancies: one row per candidate, one column per row of the series."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel


@kernel
def rescorla_wagner(
    rate_shock: Floats, rate_noshock: Floats, initial: Floats, outcomes: Floats
) -> Floats:
    expectancies, p = np.empty((len(initial), len(outcomes))), initial.copy()
    for row, outcome in enumerate(outcomes):
        rate = rate_shock if outcome == 1 else rate_noshock
        for i in range(len(p)):
            expectancies[i, row] = p[i]
            if not math.isnan(outcome):
                p[i] += rate[i] * (outcome - p[i])
    return expectancies


@kernel
def pearce_hall(
    kappa: Floats, gamma: Floats, initial: Floats, associability0: Floats, outcomes: Floats
) -> Floats:
    expectancies, p = np.empty((len(initial), len(outcomes))), initial.copy()
    associability = associability0.copy()
    for row, outcome in enumerate(outcomes):
        for i in range(len(p)):
            expectancies[i, row] = p[i]
            if not math.isnan(outcome):
                error = outcome - p[i]
                p[i] += kappa[i] * associability[i] * error
                associability[i] = (1 - gamma[i]) * associability[i] + gamma[i] * abs(error)
    return expectancies
