"""A calibration's work: fit both models to simulations of the null."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentfit.analysis.comparison import OVERALL, ROUNDING, SERIES, comparable_scores
from latentfit.data.arrays import Floats
from latentfit.data.trials import Trials
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Record, Rounds, estimates_by_key
from latentfit.inference.request import random_stream
from latentfit.jobs.fits import Planned, Workload, plan_unit, repeated_fits
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.calibration.section import CalibrationSection, p_value
from latentfit.kinds.calibration.settings import CalibrationSpec, chosen_pair

COLUMNS = [
    *SERIES, "bic_difference", "autocorrelation", "p_value", "calibrated_score", "simulations",
    "null_model", "rival_model", "noise_autocorrelation",
]  # fmt: skip


class Calibration(JobKind):
    """The spec's models are the null and then the rival. A positive difference is for the rival."""

    name = "calibration"
    title = "Calibration"
    purpose = (
        "Is a win more than noise would give? Sets each BIC difference against simulated learners "
        "with that person's own noise."
    )
    settings = CalibrationSpec
    section = CalibrationSection
    capabilities = Capabilities(
        for_guests=("calibration", "calibration_simulations"),
        fewest_models=2,
        per_series=True,
        thoroughness=("n_simulations", "effort"),
    )
    spec: CalibrationSpec

    @classmethod
    def settings_after(cls, fit: Callable[[], JobResult], spec: CalibrationSpec) -> dict[str, Any]:
        compared = fit().compared
        overall = compared["comparison"].set_index("model")
        overall = overall[overall["group"] == OVERALL]
        if not {entry.title for entry in spec.models} <= set(overall.index):
            return {}
        sizes = compared["comparison_series"].groupby("model")["n_parameters"].mean()
        standings = {
            str(title): (row["protected_exceedance"], -row["sum_bic"])
            for title, row in overall.iterrows()
        }
        return chosen_pair(spec, {str(title): size for title, size in sizes.items()}, standings)

    @classmethod
    def complete_settings(cls, spec: CalibrationSpec, trials: Trials | None) -> CalibrationSpec:
        spec = cast(CalibrationSpec, super().complete_settings(spec, trials))
        pair, entries = chosen_pair(spec, {}, {}), {entry.title: entry for entry in spec.models}
        models = [entries[title] for title in pair.values()]
        return spec.model_copy(update={**pair, "models": models, "simulations": spec.n_simulations})

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        for null in self._null_fits(rounds[0]) if len(rounds) == 1 else ():
            autocorrelation = null.matching_autocorrelation()
            content = null.parts[0].request.identity
            for number in range(self.spec.n_simulations):
                # With the labels, two people who gave the same ratings get different cohorts.
                rng = random_stream(content, null.unit.key, "calibration", number)
                simulated = null.simulate(autocorrelation, rng)
                yield from plan_unit(self.spec, simulated, simulation=number, noise=autocorrelation)

    def later_work(self) -> Workload:
        return repeated_fits(self.spec, self.units, self.spec.n_simulations)

    def conclude(self, rounds: Rounds) -> Tables:
        observed, derived = rounds[0], [record for later in rounds[1:] for record in later]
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
        pooled = any(record.cue == ALL_CUES for record in derived)
        noises = {
            (r.participant, r.session, ALL_CUES if pooled else r.cue): r.tag.get("noise")
            for r in derived
        }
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
                noises.get(unit.key, np.nan),
            ))  # fmt: skip
        return {
            "calibration": pd.DataFrame(rows, columns=COLUMNS),
            "calibration_simulations": pd.DataFrame(
                simulations, columns=[*SERIES, "simulation", "bic_difference"]
            ),
        }

    def _null_fits(self, observed: Sequence[Record]) -> Iterator[FittedUnit]:
        estimates = estimates_by_key(observed)
        for unit in self.units:
            if fitted := FittedUnit.find(self.spec, self.spec.models[0], unit, estimates):
                yield fitted

    def _differences(self, records: Sequence[Record]) -> dict[tuple[str, str, str], float]:
        null, rival = (entry.title for entry in self.spec.models)
        return {
            key: own[null].bic - own[rival].bic for key, own in comparable_scores(records).items()
        }


def calibrated_score(real: float, simulated: Floats) -> float:
    """The normal score of the real value's rank: standard normal if the null is true."""
    rank = (simulated < real - ROUNDING).sum() + (abs(simulated - real) <= ROUNDING).sum() / 2 + 0.5
    return float(ndtri(rank / (len(simulated) + 1)))
