"""Whole simulated studies: false findings, coverage, and power beside a t-test of fits."""

import pandas as pd
from scipy import stats

import latentfit
from benchmarks._population import MODEL, effects_of, study

STUDIES, PEOPLE, TRIALS, EFFECT = 100, 20, 30, 0.4
RESPONSE = "gaussian"
DRUG = "arm[T.drug]"


def main() -> None:
    print(f"{STUDIES} studies a row, of {PEOPLE} people with {TRIALS} trials.\n")
    print("| True effect | Interval excludes 0 | Covers the truth | t-test, p < 0.05 | Converged |")
    print("|---" * 5 + "|")
    for effect in (0, EFFECT):
        counts = pd.DataFrame(tested(effect, number) for number in range(STUDIES)).sum()
        print(f"| {effect} | {' | '.join(map(str, counts))} |", flush=True)


def tested(effect: float, number: int) -> dict[str, bool]:
    trials = study((effect, number), PEOPLE, TRIALS, {"rate_shock": effect}, response=RESPONSE)
    result = latentfit.population(trials, MODEL, formula="arm", response=RESPONSE, seed=number)
    effects = effects_of(result)
    lower, upper = effects.loc[("rate_shock", DRUG), ["lower", "upper"]]
    arms = trials.groupby("participant")["arm"].first()
    separate = result.fits.set_index("participant")["rate_shock"].groupby(arms)
    return {
        "excludes": not lower <= 0 <= upper,
        "covers": lower <= effect <= upper,
        "t": stats.ttest_ind(*(rates for _, rates in separate), equal_var=False).pvalue < 0.05,
        "converged": effects["converged"].all(),
    }
