"""A whole study's CPU time, beside its dry run's estimate, and how it grows with the people."""

import time

import pandas as pd

import latentfit
from benchmarks._population import drug_study, study
from benchmarks._whole_studies import SMALL


def main() -> None:
    print("| Study | CPU s | Dry run | Ratio | Verdicts |\n" + "|---" * 5 + "|")
    real_size()
    growth()


def real_size() -> None:
    timed("40 people, 3 visits, 190 trials", drug_study(), "rate_noshock ~ arm:session")


def growth() -> None:
    for people in (12, 120):
        trials = study("growth", people, 60, {"rate_shock": 0.8})
        timed(f"{people} people, 60 trials, 3 models", trials, "rate_shock ~ arm", **SMALL)


def timed(name: str, trials: pd.DataFrame, test: str, **settings: object) -> None:
    expected = latentfit.dry_run(trials, kind="study", tests=[test], **settings).cpu_seconds
    began = time.process_time()
    verdicts = latentfit.study(trials, test, **settings).table("hypotheses")["verdict"]
    spent = time.process_time() - began
    figures = f"{spent:.0f} | {expected:.0f} | {expected / spent:.2f}"
    print(f"| {name} | {figures} | {', '.join(verdicts)} |", flush=True)
