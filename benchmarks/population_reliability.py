"""Whether a reliability's interval covers the truth, where short series lower the plain ICC."""

import pandas as pd

import latentfit
from benchmarks._population import MODEL, study

STUDIES, PEOPLE, TRIALS, TRUTH = 10, 40, 12, 0.8


def main() -> None:
    found = pd.concat(reliabilities(("retest", number)) for number in range(STUDIES))
    print(f"{STUDIES} studies of {PEOPLE} people, with {TRIALS} trials at each of two visits.\n")
    columns = {"covers": "sum", "mean": "mean", "plain_icc": "mean"}
    print(found.groupby("parameter").agg(columns).round(2).to_string())


def reliabilities(seed: object) -> pd.DataFrame:
    trials = study(seed, PEOPLE, TRIALS, reliability=TRUTH, response="gaussian")
    found = latentfit.population(trials, MODEL, response="gaussian").table("reliability")
    return found.assign(covers=(found["lower"] < TRUTH) & (found["upper"] > TRUTH))
