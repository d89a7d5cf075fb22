"""The search's CPU time and memory with ten times the trials."""

import tracemalloc

import numpy as np

from benchmarks._reversal import MODELS, searched_nll, simulated_series, timed, warm_up
from latentfit.inference.request import FitRequest


def main() -> None:
    print("| Trials | Model | CPU s | Peak allocation, MB |")
    print("|---" * 4 + "|")
    for rows in (190, 1900):
        series, _ = simulated_series(rows, np.random.default_rng(0))
        warm_up(series)
        for model in MODELS:
            request = FitRequest(series, model, "beta")
            _, seconds = timed(searched_nll, request)
            # Tracing slows the search, so it gets a run of its own.
            tracemalloc.start()
            searched_nll(request)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {rows} | {model} | {seconds:.2f} | {peak / 1e6:.1f} |", flush=True)
