"""Calibration: how often a null learner with this person's noise gives such a BIC difference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentfit.analysis.comparison import SERIES, comparable_bics, groups_of
from latentfit.data.arrays import Floats
from latentfit.data.selection import Selection
from latentfit.data.units import Unit
from latentfit.inference.request import random_stream
from latentfit.jobs.fits import FitRecord, PlannedFit, estimates_by_key, plan_unit
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.kind import JobKind, Tables

COLUMNS = [
    *SERIES, "bic_difference", "autocorrelation", "p_value", "calibrated_score", "simulations",
    "null_model", "rival_model",
]  # fmt: skip
GROUP_COLUMNS = [
    "group", "session", "cue", "n_participants", "simulations",
    "mean_difference", "simulated_mean_difference", "p_mean_difference",
    "wins", "simulated_wins", "p_wins",
]  # fmt: skip


class Calibration(JobKind):
    """The spec's models are the null and then the rival. A positive difference is for the rival."""

    derives = True

    def derived(self, observed: Sequence[FitRecord]) -> Iterator[PlannedFit]:
        for null in self._null_fits(observed):
            autocorrelation = null.autocorrelation()
            content = null.parts[0].request.identity
            for number in range(self.spec.n_simulations):
                # With the labels, two people who gave the same ratings get different cohorts.
                rng = random_stream(content, null.unit.key, "calibration", number)
                simulated = null.simulate(autocorrelation, rng)
                yield from plan_unit(self.spec, simulated, simulation=number)

    def derived_outlook(self) -> tuple[list[Unit], float]:
        return self.units, self.spec.n_simulations

    def summarise(self, observed: Sequence[FitRecord], derived: Sequence[FitRecord]) -> Tables:
        cohorts = defaultdict(list)
        for record in derived:
            cohorts[record.tag["simulation"]].append(record)
        simulated = defaultdict(list)
        simulations = []
        for number, records in cohorts.items():
            for key, difference in self._differences(records).items():
                simulated[key].append(difference)
                simulations.append((*key, number, difference))

        real = self._differences(observed)
        autocorrelations = {n.unit.key: n.autocorrelation() for n in self._null_fits(observed)}
        rows = []
        for unit in self.units:
            difference, null = real.get(unit.key, np.nan), np.array(simulated[unit.key])
            known = unit.key in real and len(null) > 0
            rows.append((
                *unit.key,
                difference,
                autocorrelations.get(unit.key, np.nan),
                p_value(difference, null) if known else np.nan,
                calibrated_score(difference, null) if known else np.nan,
                len(null),
                self.spec.null_model,
                self.spec.rival_model,
            ))  # fmt: skip
        return {
            "calibration": pd.DataFrame(rows, columns=COLUMNS),
            "calibration_simulations": pd.DataFrame(
                simulations, columns=[*SERIES, "simulation", "bic_difference"]
            ),
        }

    @staticmethod
    def select(stored: Mapping[str, pd.DataFrame], selection: Selection) -> Tables:
        series = selection.apply_to_part(stored["calibration"])
        simulations = selection.apply_to_part(stored["calibration_simulations"])
        rows = []
        for labels, part in groups_of(series):
            incomplete = part.loc[part["p_value"].isna(), "participant"]
            complete = part[~part["participant"].isin(incomplete)]
            cohorts = (
                simulations.merge(complete[SERIES])
                .pivot(index=SERIES, columns="simulation", values="bic_difference")
                .dropna(axis=1)
            )
            if cohorts.empty:
                continue
            real = complete.groupby("participant")["bic_difference"].sum().to_numpy()
            null = cohorts.groupby("participant").sum().to_numpy()
            means, wins = null.mean(axis=0), (null > 0).sum(axis=0)
            rows.append((
                *labels, len(real), len(means),
                real.mean(), means.mean(), p_value(real.mean(), means),
                (real > 0).sum(), wins.mean(), p_value((real > 0).sum(), wins),
            ))  # fmt: skip
        return {
            "calibration": series,
            "calibration_groups": pd.DataFrame(rows, columns=GROUP_COLUMNS),
            "calibration_simulations": simulations,
        }

    def _null_fits(self, observed: Sequence[FitRecord]) -> Iterator[FittedUnit]:
        estimates = estimates_by_key(observed)
        for unit in self.units:
            if fitted := FittedUnit.find(self.spec, self.spec.models[0], unit, estimates):
                yield fitted

    def _differences(self, records: Sequence[FitRecord]) -> dict[tuple[str, str, str], float]:
        null, rival = (entry.title for entry in self.spec.models)
        return {key: bic[null] - bic[rival] for key, bic in comparable_bics(records).items()}


def p_value(real: float, simulated: Floats) -> float:
    return float((1 + (simulated >= real).sum()) / (len(simulated) + 1))


def calibrated_score(real: float, simulated: Floats) -> float:
    """The normal score of the real value's rank: standard normal if the null is true."""
    rank = (simulated < real).sum() + (simulated == real).sum() / 2 + 0.5
    return float(ndtri(rank / (len(simulated) + 1)))
