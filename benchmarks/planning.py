"""A plan's power against the textbook's, how often its interval holds, and what it costs."""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import stats

import latentfit
from latentfit.analysis.power import Correlation, Difference, power_of
from latentfit.inference.request import random_stream
from latentfit.inference.step import FitStep

POOL, COHORTS, POOLS = 400, 2000, 200
TRIALS, SIZES = [60, 120, 240], [20, 40, 84, 160, 320]


def main() -> None:
    cost_and_checks()
    coverage()


def textbook(r, people):
    return stats.norm.cdf((np.arctanh(r) + r / (2 * people - 2)) * np.sqrt(people - 3) - 1.96)


def cost_and_checks() -> None:
    """By maximum likelihood, whose fits are the cheapest, so that the rest weighs most."""
    asked = {"estimator": "likelihood", "correlation": {"rate_shock": 0.3}}
    latentfit.plan(**asked, trials=20, sizes=20, pool=10, cohorts=100)  # Loads and compiles.
    run, fitting = FitStep.run, []

    def timed(step, checkpoint):
        start = time.process_time()
        output = run(step, checkpoint)
        fitting.append(time.process_time() - start)
        return output

    start = time.process_time()
    with patch.object(FitStep, "run", timed):
        result = latentfit.plan(**asked, trials=TRIALS, sizes=SIZES)
        whole, fits = time.process_time() - start, sum(fitting)
        print(f"{len(fitting):,} fits took {fits:.1f} CPU-s, and the whole plan {whole:.1f}: ")
        print(f"{whole / fits - 1:.1%} more.")
        start, before = time.process_time(), len(fitting)
        latentfit.plan(result, correlation={"rate_shock": 0.4})
        again = time.process_time() - start
        print(f"Another effect size took {again:.1f} CPU-s and {len(fitting) - before} fits.\n")

    power = result.table("power")
    power["textbook"] = textbook(0.3 * power["recovery"], power["participants"])
    shown = ["trials", "participants", "recovery", "power", "lower", "upper", "textbook"]
    print(power[[*shown, "power_if_exact", "false_positives"]].round(3).to_string(index=False))
    print(f"\nLargest gap to the textbook: {(power['power'] - power['textbook']).abs().max():.3f}")
    print(f"Found with no effect: {power['false_positives'].mean():.4f}")
    print(result.table("sample_sizes")[["trials", "estimate", "lower", "upper", "size_if_exact"]])


def coverage(quality: float = 0.7, size: int = 60) -> None:
    """Made-up pools of one population, against the power of a very large pool of it."""

    def pool(people, seed):
        true, error = np.random.default_rng(seed).standard_normal((2, people))
        return true, quality * true + np.sqrt(1 - quality**2) * error

    for test, effect in ((Correlation, 0.4), (Difference, 0.8)):
        rng, huge = np.random.default_rng(0), test(*pool(1_000_000, POOLS), effect)
        truth = huge.found(size, 100_000, rng).mean()
        found = [
            power_of(test(*pool(POOL, seed), effect), size, COHORTS, partial(random_stream, seed))
            for seed in range(POOLS)
        ]
        held = sum(each.lower <= truth <= each.upper for each in found)
        print(f"\n{test.__name__}: {held} of {POOLS} intervals hold the true power of {truth:.3f}.")
