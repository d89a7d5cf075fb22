"""Whole population fits of fresh studies, against the power that a plan gave them from a pilot.

The truth is the pilot's estimate, with a stated effect on one rate and none of the arm on the
other. So each fit counts towards both the power and the false positives. STUDIES sets their
number, FIRST the first one's seed, and SETTING chooses one setting.
"""

import os
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr

import latentfit
from benchmarks._population import BLOCK, study
from latentfit.data.series import Series
from latentfit.inference.target import Target
from latentfit.result import Result

MODEL, RESPONSE, FIXED = "rescorla-wagner", "anchored", {"initial": 0.5}
TESTED, UNTOUCHED = "rate_shock", "rate_noshock"
BLANK = Target(Series.of_one_cue(np.zeros(1), np.zeros(1)), MODEL, RESPONSE, FIXED)


class Setting(NamedTuple):
    term: str
    visits: int
    trials: int
    people: int
    coefficient: float
    """Of the term, on z."""


SETTINGS = {
    "groups": Setting("arm", visits=1, trials=20, people=20, coefficient=0.42),
    "interaction": Setting("arm:session", visits=2, trials=30, people=12, coefficient=0.6),
}
PILOT_PEOPLE = 20


def fitted(table: pd.DataFrame, setting: Setting, **settings: float) -> Result:
    tests = [f"{name} ~ {setting.term}" for name in (TESTED, UNTOUCHED)]
    return latentfit.population(table, [{"name": MODEL, "fixed": FIXED}], tests=tests, **settings)


def pilot_of(setting: Setting) -> pd.DataFrame:
    reliability = 0.6 if setting.visits > 1 else None
    return study("pilot", PILOT_PEOPLE, setting.trials, {}, reliability, visits=setting.visits)


class Truth:
    """From the pilot's tables. It uses none of the plan's code."""

    def __init__(self, pilot: Result, setting: Setting) -> None:
        self.setting, self.names = setting, [p.name for p in BLANK.free]
        means = pilot.table("effects").pivot(index="term", columns="parameter", values="mean")
        means = means[self.names]
        self.arms = sorted(pilot.trials.covariates["arm"].unique())
        self.terms = means[~means.index.str.match("sd_|reliability")].copy()
        of_arm = self.terms.index[self.terms.index.str.contains("arm")]
        self.terms.loc[of_arm, UNTOUCHED] = 0.0
        self.terms.loc[max(of_arm, key=len), TESTED] = setting.coefficient
        self.covariances = []
        for level, pair in pilot.table("parameter_correlations").set_index("level").iterrows():
            matrix, sds = np.eye(len(self.names)), means.loc[f"sd_{level}"].to_numpy()
            matrix[0, 1] = matrix[1, 0] = pair["mean"]
            self.covariances.append(matrix * np.outer(sds, sds))

    def centre(self, arm: int, visit: int) -> np.ndarray:
        on = [(arm or "arm" not in t) and (visit or "session" not in t) for t in self.terms.index]
        return self.terms[np.array(on, bool)].sum().to_numpy()

    def point(self, z: np.ndarray) -> Mapping[str, float]:
        return BLANK.point(BLANK.prior.to_values(ndtr(z[None]))[0])

    @property
    def effect(self) -> float:
        gaps = [
            self.point(self.centre(1, v))[TESTED] - self.point(self.centre(0, v))[TESTED]
            for v in range(self.setting.visits)
        ]
        return gaps[-1] - sum(gaps[:-1])

    def study(self, seed: int) -> pd.DataFrame:
        rng, setting, rows = np.random.default_rng([seed, 27]), self.setting, []
        chance = np.where(np.arange(setting.trials) // BLOCK % 2, 0.25, 0.75)
        zero = np.zeros(len(self.names))
        for person in range(setting.people):
            own = rng.multivariate_normal(zero, self.covariances[0])
            for visit in range(setting.visits):
                z = self.centre(person % 2, visit) + own
                z += sum(rng.multivariate_normal(zero, each) for each in self.covariances[1:])
                outcomes, point = 1.0 * (rng.random(setting.trials) < chance), self.point(z)
                series = Series.of_one_cue(outcomes, np.zeros(setting.trials))
                noise = rng.standard_normal(setting.trials)
                ratings = BLANK.response.draw(
                    BLANK.model.predict(point, series), series, point, noise
                )
                labels = {
                    "participant": f"p{person}",
                    "session": visit + 1,
                    "arm": self.arms[person % 2],
                }
                trials = {"trial": np.arange(setting.trials) + 1, "outcome": outcomes}
                rows.append(pd.DataFrame(labels | trials | {"rating": np.round(100 * ratings)}))
        return pd.concat(rows, ignore_index=True)


def main() -> None:
    count, first = int(os.environ.get("STUDIES", 150)), int(os.environ.get("FIRST", 1))
    for name in os.environ.get("SETTING", " ".join(SETTINGS)).split():
        setting = SETTINGS[name]
        table, asked = pilot_of(setting), f"{TESTED} ~ {setting.term}"
        latentfit.plan(fitted(table, setting, effort=0.01), tests=asked, pool=10)  # Loads kernels.
        began = time.process_time()
        pilot = fitted(table, setting)
        fit_seconds, truth = time.process_time() - began, Truth(pilot, setting)
        sizes, began = [setting.people, 80, 160], time.process_time()
        plan = latentfit.plan(pilot, tests=asked, participants=sizes, effect=truth.effect)
        ratio = (time.process_time() - began) / fit_seconds
        planned = plan.table("power").query("basis == 'stated'").iloc[0]
        print(
            f"{name}: the plan cost {ratio:.1f} times its pilot's {fit_seconds:.1f} s. For "
            f"{truth.effect:.3f} in {setting.people} people it gives a power of "
            f"{planned.power:.3f}, and {planned.false_positives:.3f} with no effect.",
            flush=True,
        )
        found, clearances = np.zeros(2, int), []
        for done, seed in enumerate(range(first, first + count), 1):
            tested, null = (
                fitted(truth.study(seed), setting, seed=seed).table("hypotheses").itertuples()
            )
            found += tested.lower > 0, null.lower > 0 or null.upper < 0
            clearances.append(tested.lower / (tested.upper - tested.lower))
            if done % 10 == 0 or done == count:
                smooth = ndtr(np.mean(clearances) / np.std(clearances))
                low, high = stats.binomtest(found[0], done).proportion_ci(method="wilson")
                print(
                    f"  Of {done} studies, {found[0]} found it ({found[0] / done:.3f}; {low:.3f} "
                    f"to {high:.3f}), and {found[1]} found an effect of 0. A normal curve through "
                    f"their lower limits gives {smooth:.3f}.",
                    flush=True,
                )
