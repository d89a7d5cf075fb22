"""Writes the tutorial's simulated study, in the state in which a lab might export it."""

from pathlib import Path

import numpy as np
import pandas as pd

import latentfit

HERE = Path(__file__).parent
PEOPLE = 14

rng = np.random.default_rng(0)
anxiety = rng.integers(22, 66, PEOPLE)
people = []
for number, score in enumerate(anxiety, 1):
    # The more anxious half infer states, and the others learn gradually.
    model, values = ("n-state", {"eta": 2.5}) if score > np.median(anxiety) else ("one-state", {})
    values |= {"decay": 0.95, "tau_shock": 0.8, "tau_noshock": 0.7}
    person = latentfit.simulate("reversal", model, values, seed=number, autocorrelation=0.3)
    people.append(person.assign(participant=f"{number:03}"))

study = pd.concat(people, ignore_index=True)
rating = (100 * study["rating"]).round().astype(int).mask(rng.random(len(study)) < 0.01, -99)
raw = study[["participant", "trial", "cue", "state"]].set_axis(
    ["VP", "Trial", "Stimulus", "State"], axis=1
)
raw.assign(Shock=study["outcome"].map({1: "yes", 0: "no"}), Slider=rating).to_csv(
    HERE / "raw_study.csv", sep=";", index=False
)
scores = pd.DataFrame({"participant": study["participant"].unique(), "stai": anxiety})
scores.to_csv(HERE / "questionnaires.csv", index=False)
