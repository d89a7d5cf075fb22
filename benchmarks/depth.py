"""The search's depth and CPU time, beside two general optimisers on the same kernels and scales."""

import warnings

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks._reversal import (
    SEEDS,
    people,
    print_depth,
    print_depth_header,
    searched_nll,
    warm_up,
)
from latentfit.inference.objective import Objective
from latentfit.inference.request import FitRequest, carry_on


def by_differential_evolution(request: FitRequest) -> float:
    objective = Objective(request, carry_on)
    found = differential_evolution(
        lambda units: objective.sample(units.T).nll,
        [(0, 1)] * objective.dimensions,
        popsize=30,
        maxiter=200,
        tol=1e-6,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=request.stream("rival"),
    )
    return float(found.fun)


def by_cma_with_restarts(request: FitRequest) -> float:
    import cma

    objective, rng = Objective(request, carry_on), request.stream("rival")
    lowest, population, budget = np.inf, 16, 8_000
    while budget > 0:
        seed = int(rng.integers(1, 2**31))
        options = {"bounds": [0, 1], "popsize": population, "tolfun": 1e-3, "seed": seed}
        with warnings.catch_warnings(action="ignore"):
            start = rng.random(objective.dimensions)
            run = cma.CMAEvolutionStrategy(start, 0.3, {**options, "verbose": -9})
            while budget > 0 and not run.stop():
                units = run.ask()
                nll = objective.sample(np.array(units)).nll
                run.tell(units, nll.tolist())
                lowest, budget = min(lowest, nll.min()), budget - population
        population *= 2
    return float(lowest)


def main() -> None:
    group = people()
    warm_up(group[0].series)
    print(f"Counts are of {len(group)} series, and times are per series.\n")
    print_depth_header()
    methods = {
        "latentfit": searched_nll,
        "SciPy's differential evolution": by_differential_evolution,
        "`cma` with restarts": by_cma_with_restarts,
    }
    for name, fit in methods.items():
        for seed in SEEDS:
            print_depth(name, fit, group, seed, effort=1)
