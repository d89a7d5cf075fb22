"""How often a 95% interval covers the truth, for people drawn from the prior."""

import numpy as np
import pandas as pd

from benchmarks._posteriors import posterior
from benchmarks._reversal import MODELS
from latentfit.data.series import Series
from latentfit.inference.request import random_stream
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.target import Target

PEOPLE, TRIALS, BLOCK = 400, 60, 15


def main() -> None:
    print(f"{PEOPLE} people a model, with {TRIALS} trials that reverse every {BLOCK}.\n")
    print("| Model | Response | Covered | Unsettled |\n|---|---|---|---|")
    for response in ("anchored", "correlated"):
        for model in MODELS:
            print_row(model, response, PEOPLE)


def print_row(model: str, response: str, count: int) -> None:
    people = pd.DataFrame(covered(model, response, number) for number in range(count))
    unsettled = people.pop("unsettled").sum()
    shares = ", ".join(f"{name} {share:.1%}" for name, share in people.mean().items())
    print(f"| {model} | {response} | {shares} | {unsettled} of {count} |", flush=True)


def covered(model: str, response: str, number: int, trials: int = TRIALS) -> dict[str, bool]:
    rng = random_stream("coverage", model, number)
    outcomes = rng.random(trials) < np.where(np.arange(trials) // BLOCK % 2, 0.25, 0.75)
    blank = Target(Series.of_one_cue(outcomes, np.zeros(trials)), model, response)
    truth = blank.prior.to_values(rng.random(len(blank.free)))
    noise = rng.standard_normal(trials)
    series = blank.model.simulate(blank.point(truth), blank.series, blank.response, noise)
    found = posterior(series, model, response=response)
    lower, upper = np.quantile(to_values(blank, found.z), [0.025, 0.975], axis=0)
    inside = (lower <= truth) & (truth <= upper)
    return dict(zip((p.name for p in blank.free), inside, strict=True)) | {
        "unsettled": not found.settled
    }
