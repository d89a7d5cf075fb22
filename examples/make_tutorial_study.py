"""Writes the tutorial's simulated drug study, in the state in which a lab might export it."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import latentfit

HERE = Path(__file__).parent
PEOPLE, TRIALS = 20, 80
# The drug slows learning from shocks, and does nothing else. Anxiety does nothing at all.
TYPICAL_RATE_SHOCK = {"placebo": 0.4, "verum": 0.2}

rng = np.random.default_rng(0)
scores = pd.DataFrame(
    {
        "participant": [f"{number:03}" for number in range(1, PEOPLE + 1)],
        "arm": np.resize(list(TYPICAL_RATE_SHOCK), PEOPLE),
        "stai": rng.integers(22, 66, PEOPLE),
    }
)
people = []
for seed, (name, arm, _) in enumerate(scores.itertuples(index=False)):
    rates = expit(rng.normal(logit([TYPICAL_RATE_SHOCK[arm], 0.25]), 0.4))
    values = {"rate_shock": rates[0], "rate_noshock": rates[1], "sigma": 0.1}
    person = latentfit.simulate(
        "reversal", "rescorla-wagner", values, seed=seed, autocorrelation=0.4
    )
    people.append(person.query("cue == 'reversal'").head(TRIALS).assign(participant=name))

study = pd.concat(people, ignore_index=True)
missed = rng.random(len(study)) < 0.01
raw = {
    "VP": study["participant"],
    "Trial": study.groupby("participant").cumcount() + 1,
    "Shock": study["outcome"].map({1: "yes", 0: "no"}),
    "Slider": (100 * study["rating"]).round().astype(int).mask(missed, -99),
}
pd.DataFrame(raw).to_csv(HERE / "raw_study.csv", sep=";", index=False)
scores.to_csv(HERE / "questionnaires.csv", index=False)
