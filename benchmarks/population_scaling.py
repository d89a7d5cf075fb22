"""A population fit's time and memory as the study grows."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import latentfit
from benchmarks._population import MODEL, study, warm_up
from benchmarks._reversal import timed

TRIALS, RESPONSE = 30, "gaussian"


def main() -> None:
    print("| People | CPU s | Sweeps | Worst R-hat | Peak memory, MB |\n" + "|---" * 5 + "|")
    for people in (100, 1000):
        # A process of its own, so that the peak is this size's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(_of_size, people).result(), flush=True)


def _of_size(people: int) -> str:
    """One process holds every step's output, so a worker needs less."""
    warm_up(RESPONSE)
    trials = study("scaling", people, TRIALS, {"rate_shock": 0.3}, response=RESPONSE)
    result, seconds = timed(
        lambda: latentfit.population(trials, MODEL, formula="arm", response=RESPONSE)
    )
    sampling = result.table("sampling").iloc[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        f"| {people:,} | {seconds:.0f} | {sampling['sweeps']:,} "
        f"| {sampling['worst_r_hat']:.3f} | {peak:.0f} |"
    )
