"""The learners over all cues: on real gradients and compounds, and recovered on their tasks."""

import time

import numpy as np
import pandas as pd

import latentfit
from benchmarks._across_cues import compound_series
from benchmarks._reversal import DATA
from latentfit.inference.procedure import search
from latentfit.inference.request import FitRequest

LEARNERS = ["elemental", "generalising", "compound-kalman"]
MODELS = ["rescorla-wagner", *LEARNERS]
STEPS = {cue: step for step, cue in enumerate(["CS-", "GS1", "GS2", "GS3", "GS4", "CS+"])}
SIMULATIONS, EFFORT = 20, 0.3


def searches() -> None:
    series = compound_series(np.random.default_rng(0))
    print("| Model | CPU seconds of a search, 343 trials and 22 stimuli |\n|---|---|")
    for name in LEARNERS:
        search(FitRequest(series, name, "gaussian", effort=0.01))
        start = time.process_time()
        search(FitRequest(series, name, "gaussian"))
        print(f"| {name} | {time.process_time() - start:.2f} |")


def compare(title: str, trials: latentfit.Trials, models: list[str], people: int) -> None:
    chosen = list(trials.table["participant"].unique()[:people])
    result = latentfit.fit(trials, models, participants=chosen, restarts=0, rescale=True)
    bics = result.table("fits").pivot(index="participant", columns="model", values="bic")[models]
    print(f"\n| {title}, {len(bics)} people | Mean BIC less that of {models[0]} | SE | Wins |")
    print("|---" * 4 + "|")
    for name in models:
        gap, wins = bics[name] - bics[models[0]], (bics.idxmin(axis=1) == name).sum()
        print(f"| {name} | {gap.mean():.1f} | {gap.sem():.1f} | {wins} |")


def real(people: int = 90) -> None:
    if not DATA.is_dir():
        print("No real data.")
        return
    gradients = latentfit.read_trials(
        DATA / "conditioning/ratings.csv",
        columns={"cue": "threat"},
        rating_scale=(1, 5),
        missing=[0],
        positions=STEPS,
    )
    compare("Gradients", gradients, ["rescorla-wagner", "generalising"], people)
    compounds = latentfit.read_trials(
        DATA / "compounds/trials.csv", rating_scale=(1, 5), compound="letters"
    )
    compare("Compounds", compounds, MODELS, people)


def recovery(tasks: tuple[str, ...] = ("renewal", "generalisation", "blocking")) -> None:
    for task in tasks:
        result = latentfit.recover(
            None, MODELS, task=task, simulations=SIMULATIONS, restarts=0, effort=EFFORT
        )
        print(f"\n{task}")
        for name in ("model_recovery", "parameter_recovery"):
            print(result.table(name).round(2).to_string(index=False), flush=True)


def blocks() -> None:
    """Two rates by block, whose true mean difference is -0.2."""
    rng, by = np.random.default_rng(0), {"rate_shock": "block"}
    chances = np.concatenate([np.full(60, 0.7), np.repeat([0.2, 0.8, 0.2, 0.8], 15)])
    outcomes = (rng.random(len(chances)) < chances).astype(int)
    schedule = pd.DataFrame({"block": np.repeat(["stable", "volatile"], 60), "outcome": outcomes})
    truth = {
        "rate_shock[stable]": rng.uniform(0.05, 0.3, 30),
        "rate_shock[volatile]": rng.uniform(0.25, 0.5, 30),
    }
    people = latentfit.simulate(schedule, "rescorla-wagner", truth, by=by)
    models = [{"name": "rescorla-wagner", "by": by}]
    fits = latentfit.fit(people, models, restarts=0).table("fits")
    for name, true in truth.items():
        print(f"{name}: r = {np.corrcoef(true, fits[name])[0, 1]:.2f}")
    result = latentfit.population(people, models, tests=[" - ".join(truth) + " ~ 1"])
    print(result.table("hypotheses").round(3).to_string(index=False))


def main() -> None:
    for part in (searches, real, recovery, blocks):
        part()
