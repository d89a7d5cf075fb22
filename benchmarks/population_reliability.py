"""Whether a reliability's interval covers the truth, with short series or with two cues."""

import io

import pandas as pd
import xarray
from scipy.special import ndtri
from scipy.stats import binomtest

import latentfit
from benchmarks._population import MODEL, study

STUDIES, PEOPLE, TRIALS, TRUTH = 10, 40, 12, 0.8
SMALL_STUDIES = 25


def main() -> None:
    found = pd.concat(reliabilities(("retest", number)) for number in range(STUDIES))
    print(f"{STUDIES} studies of {PEOPLE} people, with {TRIALS} trials at each of two visits.\n")
    columns = {"covers": "sum", "mean": "mean", "plain_icc": "mean"}
    print(found.groupby("parameter").agg(columns).round(2).to_string())
    test = binomtest(int(found["covers"].sum()), len(found), 0.95, alternative="less")
    print(f"\nAgainst a coverage of 95%: p = {test.pvalue:.2f}")
    found = pd.concat(with_two_cues(number) for number in range(SMALL_STUDIES))
    covers = (found["lower"] < TRUTH) & (found["upper"] > TRUTH)
    print(f"\nWith two cues and 10 people, {covers.sum()} of {len(covers)} intervals cover it.")


def with_two_cues(seed: int) -> pd.DataFrame:
    """A person's parameters on one cue say nothing of those on the other."""
    cues = (study((seed, cue), 10, 30, reliability=TRUTH, response="gaussian") for cue in "AB")
    trials = pd.concat(each.assign(cue=cue) for each, cue in zip(cues, "AB", strict=True))
    return latentfit.population(trials, MODEL, response="gaussian").table("reliability")


def reliabilities(seed: object, people: int = PEOPLE, effort: float = 1) -> pd.DataFrame:
    """`normal_score` is the truth's place in the posterior: standard normal, if that is right."""
    trials = study(seed, people, TRIALS, reliability=TRUTH, response="gaussian")
    result = latentfit.population(trials, MODEL, response="gaussian", effort=effort)
    found = result.table("reliability")
    file = io.BytesIO(result.other_files["draws.nc"]())
    posterior = xarray.open_datatree(file, engine="h5netcdf")["posterior"]
    draws = (posterior[f"{MODEL}.{name}"] for name in found["parameter"])
    below = [float((own.sel({own.dims[2]: "reliability"}) < TRUTH).mean()) for own in draws]
    covers = (found["lower"] < TRUTH) & (found["upper"] > TRUTH)
    return found.assign(covers=covers, normal_score=ndtri(below))
