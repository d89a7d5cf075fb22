"""The series on which the per-cue models are measured, and what the benchmarks share."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from latentfit.data.series import Series
from latentfit.inference import procedure
from latentfit.inference.request import FitRequest
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response
from latentfit.simulation.cohort import draw_within

MODELS = ("one-state", "n-state")
SEEDS = (1, 2, 3)
ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("LATENTFIT_REAL_DATA", ROOT.parent / "shared" / "data"))

Result = TypeVar("Result")


class Person(NamedTuple):
    name: str
    series: Series
    best_known: dict[str, float]
    published: dict[str, float]


def people() -> list[Person]:
    """The real reversal cues. Without them, simulated ones, measured from a far deeper search."""
    if not DATA.is_dir():
        print("No real data. Simulated series stand in, and their true parameters for the paper's.")
        return [_simulated(number) for number in range(6)]
    trials = pd.read_csv(DATA / "reversal" / "trials.csv").query("cue == 'reversal'")
    known = pd.read_csv(DATA / "reversal" / "best_known.csv").set_index(["participant", "model"])
    return [
        Person(
            str(name),
            Series.of_one_cue(rows["outcome"], rows["rating"]),
            known["best_known_nll"][name].to_dict(),
            known["published_nll"][name].to_dict(),
        )
        for name, rows in trials.groupby("participant")
    ]


def simulated_series(rows: int, rng: np.random.Generator) -> tuple[Series, dict[str, float]]:
    """An n-state learner on a cue that reverses every 25 trials, with the true parameters."""
    model = get_model("n-state")
    outcomes = rng.random(rows) < np.where(np.arange(rows) // 25 % 2, 0.75, 0.25)
    truth = draw_within(model.parameters, {}, rng)
    blank = Series.of_one_cue(outcomes, np.zeros(rows))
    return model.simulate(truth, blank, get_response("beta"), rng.standard_normal(rows)), truth


def _simulated(number: int) -> Person:
    series, truth = simulated_series(190, np.random.default_rng(number))
    deep = {m: searched_nll(FitRequest(series, m, "beta", effort=10)) for m in MODELS}
    true = {m: get_model(m).score(truth, series, get_response("beta")) for m in MODELS}
    return Person(f"simulated {number}", series, deep, true)


def searched_nll(request: FitRequest) -> float:
    estimate = procedure.search(request).estimate
    assert estimate is not None
    return estimate.nll


def warm_up(series: Series) -> None:
    """Compile or load the kernels, so that no timing includes it."""
    for model in MODELS:
        searched_nll(FitRequest(series, model, "beta", effort=0.01))


def timed(work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def print_depth_header() -> None:
    print(
        "| Method | Seed | CPU s, 1-state | CPU s, n-state | 1-state within 0.01 "
        "| n-state within 1 nat | n-state no worse than published | n-state mean gap |"
    )
    print("|---" * 8 + "|")


def print_depth(
    method: str, fit: Callable[[FitRequest], float], group: list[Person], seed: int, effort: float
) -> None:
    """One row of the table."""
    gaps, seconds, matched = {}, {}, 0
    for model in MODELS:
        requests = [FitRequest(p.series, model, "beta", seed=seed, effort=effort) for p in group]
        nll, cost = np.array([timed(fit, request) for request in requests]).T
        gaps[model], seconds[model] = nll - [p.best_known[model] for p in group], cost.mean()
        # The published values have three decimals.
        matched = (nll <= np.array([p.published[model] for p in group]) + 0.001).sum()
    print(
        f"| {method} | {seed} | {seconds['one-state']:.2f} | {seconds['n-state']:.2f} "
        f"| {(gaps['one-state'] <= 0.01).sum()} | {(gaps['n-state'] <= 1).sum()} "
        f"| {matched} | {gaps['n-state'].mean():.2f} |",
        flush=True,
    )
