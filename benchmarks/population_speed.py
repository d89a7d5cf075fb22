"""The reference study beside Stan: the same posterior, and effective draws per CPU second."""

import os

import numpy as np
import pandas as pd

from benchmarks import _population
from benchmarks._population import REFERENCE, effects_of, gaps, reference_effects
from benchmarks._reversal import timed
from benchmarks._stan import stan_draws
from latentfit.inference.population.convergence import diagnostics


def main() -> None:
    _population.warm_up()
    result, seconds = timed(_population.reference_study)
    print(
        "| Sampler | CPU s | Effective draws a second, worst effect | Median effect | Worst R-hat "
        "| Largest gap of a mean, in SDs | Of an SD |\n" + "|---" * 7 + "|"
    )
    ours = effects_of(result)
    print_row("latentfit, the whole job", ours, seconds)
    if "CMDSTAN" not in os.environ:
        print("For Stan, set CMDSTAN to a folder of CmdStan, such as conda-forge's.")
        return
    trials = pd.read_csv(REFERENCE / "population_trials.csv")
    trials["rating"] /= 100
    series = trials.groupby(["participant", "session"], as_index=False)["arm"].first()
    drug, later = series["arm"] == "drug", series["session"] == "visit2"
    x = np.column_stack([np.ones(len(series)), drug, later, drug & later])
    draws, seconds = stan_draws(trials, x, pd.factorize(series["participant"])[0].tolist())
    flat = draws.reshape(*draws.shape[:2], -1).transpose(2, 0, 1)
    rows = [(each.mean(), each.std(), *diagnostics(each)) for each in flat]
    print_row("Stan", pd.DataFrame(rows, ours.index, ["mean", "sd", "r_hat", "ess"]), seconds)


def print_row(name: str, effects: pd.DataFrame, seconds: float) -> None:
    means, sds = gaps(effects, reference_effects())
    rate = effects["ess"] / seconds
    print(
        f"| {name} | {seconds:.0f} | {rate.min():.2f} | {rate.median():.2f} "
        f"| {effects['r_hat'].max():.3f} | {means:.2f} | {sds:.0%} |",
        flush=True,
    )
