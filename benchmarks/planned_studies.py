"""Whole studies, each simulated and fitted afresh, against the power that a plan gave them."""

import numpy as np
from scipy import stats

import latentfit
from latentfit.responses.registry import get_response

STUDIES, PEOPLE, TRIALS = 200, 24, 60
MODEL, RESPONSE, EFFORT = "rescorla-wagner", "correlated", 0.3
EFFECTS = {"rate_shock": 0.7, "rate_noshock": -0.5}


def main() -> None:
    plan = latentfit.plan(
        trials=TRIALS,
        participants=PEOPLE,
        correlation=EFFECTS,
        estimator="likelihood",
        effort=EFFORT,
    )
    print(
        plan.table("power")[["question", "power", "lower", "upper", "power_if_exact"]], flush=True
    )
    found = np.array([finds(seed) for seed in range(1, STUDIES + 1)]).sum(axis=0)
    print("\n| Question | The plan | Whole studies | Their 95% interval |\n|---|---|---|---|")
    for row, count in zip(plan.table("power").itertuples(), found, strict=True):
        low, high = stats.binomtest(count, STUDIES).proportion_ci(method="wilson")
        print(
            f"| {row.question} | {row.power:.3f} ({row.lower:.3f} to {row.upper:.3f}) "
            f"| {count} of {STUDIES}: {count / STUDIES:.3f} | {low:.3f} to {high:.3f} |"
        )


def finds(seed: int) -> list[bool]:
    """One study, by `simulate`, `fit` and SciPy. It uses none of the plan's own code."""
    rng = np.random.default_rng(seed)
    noise = {
        p.name: p.scale.inverse(rng.uniform(*p.scale.forward(np.array(p.typical)), PEOPLE))
        for p in get_response(RESPONSE).parameters
    }
    people = latentfit.simulate(
        "reversal", MODEL, noise, response=RESPONSE, trials=TRIALS, correlation=EFFECTS, seed=seed
    )
    fits = latentfit.fit(
        people, MODEL, response=RESPONSE, cues=["reversal"], restarts=0, effort=EFFORT
    ).fits
    score = people.groupby("participant")["score"].first()[fits["participant"]]
    found = []
    for name, r in EFFECTS.items():
        test = stats.pearsonr(stats.norm.ppf((stats.rankdata(fits[name]) - 0.5) / PEOPLE), score)
        found.append(bool(test.pvalue < 0.05 and test.statistic * r > 0))
    return found
