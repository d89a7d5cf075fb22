"""Studies drawn from the population model itself, and what the population benchmarks share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

import latentfit
from benchmarks._reversal import ROOT
from latentfit.data.series import Series
from latentfit.inference.request import random_stream
from latentfit.inference.target import Target

MODEL = "rescorla-wagner"
REFERENCE = ROOT / "tests" / "reference"
INTERCEPTS = {"rate_shock": -0.7, "rate_noshock": -1.0, "sigma": -0.2}
"""On z. The other parameters' are 0."""
SD = 0.4
BLOCK = 15
REFERENCE_SETTINGS = {
    "formula": "arm * session",
    "response": "correlated",
    "effect_prior": 0.5,
    "spread_prior": 1,
    "covariance": "diagonal",
}


def study(
    seed: object,
    people: int,
    trials: int,
    effects: Mapping[str, float] = {},
    reliability: float | None = None,
    model: str = MODEL,
    response: str = "anchored",
    visits: int = 2,
    correlation: float = 0,
    sds: Mapping[str, float] = {},
) -> pd.DataFrame:
    """Two arms, whose difference on z is `effects`. With a reliability, several visits too.

    The `correlation` is that of the first two parameters.
    """
    rng = random_stream("population", seed)
    blank = Target(Series.of_one_cue(np.zeros(1), np.zeros(1)), model, response)
    names = [parameter.name for parameter in blank.free]
    intercept, drug = (np.array([each.get(n, 0) for n in names]) for each in (INTERCEPTS, effects))
    stable = 1 if reliability is None else reliability
    chance, series = np.where(np.arange(trials) // BLOCK % 2, 0.25, 0.75), []
    factor = np.eye(len(names))
    factor[1, :2] = correlation, (1 - correlation**2) ** 0.5
    factor *= [[sds.get(name, SD)] for name in names]
    for person in range(people):
        own = intercept + person % 2 * drug + factor @ rng.normal(0, stable**0.5, len(names))
        for visit in range(1, 2 if reliability is None else visits + 1):
            z = own + factor @ rng.normal(0, (1 - stable) ** 0.5, len(names))
            outcomes = (rng.random(trials) < chance).astype(float)
            rated = blank.model.simulate(
                blank.point(blank.prior.to_values(ndtr(z))),
                Series.of_one_cue(outcomes, np.zeros(trials)),
                blank.response,
                rng.standard_normal(trials),
            )
            labels = {"participant": f"p{person:04}", "session": f"visit{visit}"}
            arm = "drug" if person % 2 else "control"
            series.append(
                pd.DataFrame(labels | {"arm": arm, "outcome": outcomes, "rating": rated.ratings})
            )
    return pd.concat(series, ignore_index=True)


def drug_study() -> pd.DataFrame:
    """The size of a real one, in which nearly everyone starts from the same expectation."""
    sds = {"initial": 0.02, "carry_over": 0.6}
    return study("drug", 40, 190, {"rate_shock": 0.3}, 0.7, visits=3, correlation=0.6, sds=sds)


def effects_of(result: latentfit.Result) -> pd.DataFrame:
    return result.table("effects").set_index(["parameter", "term"])


def reference_study(**settings: object) -> latentfit.Result:
    trials = REFERENCE / "population_trials.csv"
    return latentfit.population(trials, MODEL, **REFERENCE_SETTINGS | settings)


def gaps(found: pd.DataFrame, wanted: pd.DataFrame) -> tuple[float, float]:
    """The largest gap of a mean, in posterior SDs, and of an SD, as a share."""
    found = found.loc[wanted.index]
    means, sds = (found["mean"] - wanted["mean"]) / wanted["sd"], found["sd"] / wanted["sd"] - 1
    return means.abs().max(), sds.abs().max()


def reference_effects() -> pd.DataFrame:
    return pd.read_csv(REFERENCE / "population_effects.csv").set_index(["parameter", "term"])


def warm_up(response: str = "anchored") -> None:
    """Compile or load the kernels, so that no timing includes it."""
    small = study("warm", 4, 10, reliability=0.5)
    latentfit.population(small, MODEL, response=response, effort=0.01)
