"""How well 100 trials of ratings, of choices and of amplitudes recover the learning rates."""

import numpy as np
import pandas as pd

import latentfit

PEOPLE, TRIALS, BLOCK = 100, 100, 20
MODEL, RATES = "rescorla-wagner", ("rate_shock", "rate_noshock")


def main() -> None:
    print("| Response | Rate | r, posterior mean | r, maximum likelihood | Intervals that cover |")
    print("|---" * 5 + "|")
    for response in ("correlated", "choice", "amplitude"):
        for rate, figures in recovered(response).items():
            print(
                "| {} | {} | {:.2f} | {:.2f} | {:.0%} |".format(response, rate, *figures),
                flush=True,
            )


def recovered(response: str, people: int = PEOPLE) -> dict[str, tuple[float, float, float]]:
    rng = np.random.default_rng(0)
    chance = np.where(np.arange(TRIALS) // BLOCK % 2, 0.25, 0.75)
    schedules = pd.DataFrame({
        "participant": np.repeat(np.arange(people), TRIALS),
        "outcome": (rng.random((people, TRIALS)) < chance).ravel().astype(int),
    })  # fmt: skip
    trials = latentfit.simulate(schedules, MODEL, response=response)
    result = latentfit.sample(trials, MODEL, response=response, effort=0.5)
    truth, fits = trials.groupby("participant").first(), result.fits.set_index("participant")
    found = {}
    for rate in RATES:
        own = result.table("posterior").query("parameter == @rate").set_index("participant")
        true = truth[f"true_{rate}"][own.index]
        covered = true.between(own["lower"], own["upper"]).mean()
        found[rate] = true.corr(own["mean"]), true.corr(fits[rate]), covered
    return found
