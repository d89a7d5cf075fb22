"""Calibration: how often a null learner with this person's noise gives such a BIC difference.

A difference is the null's BIC minus the rival's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtri

from latentfit.analysis.comparison import (
    OVERALL,
    ROUNDING,
    SERIES,
    SIGNIFICANT,
    Contrast,
    comparable_scores,
    main_groups,
    parts_of,
)
from latentfit.analysis.variables import Variable
from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.selection import require_known
from latentfit.data.trials import Trials
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Record, Rounds, estimates_by_key
from latentfit.inference.request import random_stream
from latentfit.jobs.contents import difference_variable, infers_structure, with_fit_flags
from latentfit.jobs.fits import Planned, Workload, plan_unit, repeated_fits
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.section import Section
from latentfit.jobs.spec import JobSpec, Text
from latentfit.jobs.table_layout import (
    GROUP,
    HUNDREDTHS,
    LABELS,
    PEOPLE,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Tables,
    p_figures,
)
from latentfit.wording import MOST_LISTED, counted, p_is

USUAL_SIMULATIONS = 99

GROUP_COLUMNS = [
    "group", "session", "cue", "n_participants", "simulations",
    "mean_difference", "simulated_mean_difference", "p_mean_difference",
    "wins", "simulated_wins", "p_wins",
]  # fmt: skip
PAIR = {"null_model": Column("Null"), "rival_model": Column("Rival")}
BY_GROUP = Layout(
    "calibration_groups",
    "Calibration by group",
    "A difference is the null's BIC minus the rival's, so a positive one is for the rival, and "
    "wins are the rival's. Each p says how often simulated groups of null learners did as well.",
    {
        **GROUP, **PAIR, **PEOPLE,
        "simulations": Column("Simulated cohorts", WHOLE),
        "mean_difference": Column("Mean difference", TENTHS),
        "simulated_mean_difference": Column("Simulated difference", TENTHS),
        "p_mean_difference": Column("p, difference", p_figures),
        "wins": Column("Wins", WHOLE),
        "simulated_wins": Column("Simulated wins", TENTHS),
        "p_wins": Column("p, wins", p_figures),
    },
)  # fmt: skip
BY_SERIES = Layout(
    "calibration",
    "Calibration by series",
    "The p-values are not corrected for the number of series.",
    {
        **LABELS, **PAIR,
        "bic_difference": Column("Null's BIC minus rival's", TENTHS),
        "autocorrelation": Column("Autocorrelation", HUNDREDTHS),
        "p_value": Column("p", p_figures),
    },
    detail="series",
)  # fmt: skip

SERIES_COLUMNS = [
    *SERIES, "bic_difference", "autocorrelation", "p_value", "calibrated_score", "simulations",
    "null_model", "rival_model", "noise_autocorrelation",
]  # fmt: skip


class CalibrationSpec(JobSpec):
    # A hundred simulations per series are affordable only with the search alone.
    quick = True

    simulations: int | None = Field(
        None,
        ge=1,
        le=100_000,
        title="Simulations per series",
        description="It takes 19 to reach p = 0.05, and 99, the default, for 0.01.",
    )
    null_model: Text | None = Field(
        None,
        title="Null model",
        description="People are simulated from it. By default the simplest.",
        json_schema_extra={"choices": "models"},
    )
    rival_model: Text | None = Field(
        None,
        title="Rival model",
        description="Its wins are tested. By default the one that leads the fit.",
        json_schema_extra={"choices": "models"},
    )

    @property
    def n_simulations(self) -> int:
        return self.simulations or USUAL_SIMULATIONS


def _chosen_pair(
    spec: CalibrationSpec, sizes: Mapping[str, float], standings: Mapping[str, Any]
) -> dict[str, str]:
    """The leading model against the simplest, as far as the settings leave them open.

    `sizes` counts parameters, and a higher standing leads. A model that has no fit yet is sized
    by its declaration, and the most flexible then stands in for the leader.
    """
    flexibility = {}
    for entry in spec.models:
        model = entry.model
        declared = sum(parameter.name not in entry.held for parameter in model.parameters)
        flexibility[entry.title] = (infers_structure(model), sizes.get(entry.title, declared))

    def options(stated: str | None, field: str, taken: str | None) -> list[str]:
        titles = [title for title in flexibility if title != taken]
        if len(flexibility) < 2:
            raise SpecError("calibration needs two models: a null and a rival.", field="models")
        require_known([] if stated is None else [stated], titles, field, "other model")
        return [stated] if stated else titles

    null = min(
        options(spec.null_model, "null_model", spec.rival_model), key=flexibility.__getitem__
    )
    rivals = options(spec.rival_model, "rival_model", null)
    rival = max(rivals, key=lambda title: (standings.get(title, ()), flexibility[title]))
    return {"null_model": null, "rival_model": rival}


def p_value(real: float, simulated: Floats) -> float:
    return float((1 + (simulated >= real - ROUNDING).sum()) / (len(simulated) + 1))


def calibrated_score(real: float, simulated: Floats) -> float:
    """The normal score of the real value's rank: standard normal if the null is true."""
    rank = (simulated < real - ROUNDING).sum() + (abs(simulated - real) <= ROUNDING).sum() / 2 + 0.5
    return float(ndtri(rank / (len(simulated) + 1)))


class CalibrationSection(Section):
    layouts = (BY_GROUP, BY_SERIES)
    spec: CalibrationSpec

    @cached_property
    def tables(self) -> Tables:
        series = self.selection.apply_to_part(self.job.stored["calibration"])
        simulations = self.selection.apply_to_part(self.job.stored["calibration_simulations"])
        groups = pd.DataFrame(_group_rows(series, simulations), columns=GROUP_COLUMNS)
        pair = self.spec.model_dump(include=set(PAIR))
        return {
            "calibration": series,
            "calibration_groups": groups.assign(**pair),
            "calibration_simulations": simulations.assign(**pair),
        }

    @property
    def subject(self) -> str:
        some = self.spec.participants
        people = (
            "" if some == self.whole.spec.participants else f", for {', '.join(some or ['all'])}"
        )
        return f"{self.spec.rival_model} against {self.spec.null_model}{people}"

    def variables(self) -> Iterator[Variable]:
        def load(column: str, *models: str) -> pd.DataFrame:
            return with_fit_flags(self.tables["calibration"], column, self.job, models)

        null, rival = str(self.spec.null_model), str(self.spec.rival_model)
        score = partial(load, "calibrated_score", null, rival)
        yield difference_variable("calibrated_score", null, rival, score, usual=True)
        if not self.job.stored:  # The fits have yet to say which model is the null.
            yield difference_variable("calibrated_score", rival, null, score, usual=False)
        residuals = partial(load, "autocorrelation", null)
        yield Variable("autocorrelation", "fit", residuals, f"autocorrelation (around {null})")

    def calibrated_contrasts(self) -> Iterator[Contrast]:
        series = self.tables["calibration"].dropna(subset="p_value")
        if not series.empty:
            null = self.tables["calibration_simulations"].groupby(SERIES)["bic_difference"]
            tested = series.set_index(SERIES).rename(columns={"bic_difference": "difference"})
            yield Contrast(
                str(self.spec.null_model),
                str(self.spec.rival_model),
                tested.assign(low=null.quantile(0.05), high=null.quantile(0.95)),
            )

    def findings(self) -> Iterator[str]:
        series = self.tables["calibration"].dropna(subset="p_value")
        if series.empty:
            yield "The calibration has no p-value for any selected series."
            return
        null, rival = str(self.spec.null_model), str(self.spec.rival_model)
        groups = {
            group: rows.to_dict("records")[0]
            for group, rows in main_groups(self.tables["calibration_groups"]).items()
        }
        overall = groups.pop(OVERALL, None)
        if overall:
            yield f"Calibration: {_against_the_null(overall, null, rival)}"
        for group, row in list(groups.items())[:MOST_LISTED]:
            if overall is None or _beyond_noise(row) != _beyond_noise(overall):
                yield f"Calibration for {group}: {_against_the_null(row, null, rival)}"
        testable = series[1 / (series["simulations"] + 1) <= SIGNIFICANT]
        if not testable.empty:
            yield (
                f"Taken singly, {(testable['p_value'] <= SIGNIFICANT).sum():,} of "
                f"{len(testable):,} series lean further towards {rival} than {null} explains "
                f"(p ≤ {SIGNIFICANT}); chance alone would give about "
                f"{SIGNIFICANT * len(testable):.1f}."
            )

    def caveats(self) -> Iterator[str]:
        series, planned = self.tables["calibration"], self.spec.n_simulations
        if 1 / (planned + 1) > SIGNIFICANT:
            yield (
                f"With {counted(planned, 'simulation')} per series, no p-value of the calibration "
                f"can be below {1 / (planned + 1):.3g}. Reaching {SIGNIFICANT} takes at least "
                f"{round(1 / SIGNIFICANT) - 1}."
            )
        titles = (entry.title for entry in self.spec.models)
        if any(_search_of(self.spec, t) != _search_of(self.whole.spec, t) for t in titles):
            yield (
                "The calibration fitted the real series again, with the search that it used on "
                "its simulations. Its p-values hold for those BIC differences, not the "
                "comparison's."
            )
        if short := ((series["simulations"] < planned) | series["p_value"].isna()).sum():
            yield f"The calibration lacks some or all fits for {short:,} of {len(series):,} series."

    def methods(self) -> Iterator[str]:
        null, rival = self.spec.null_model, self.spec.rival_model
        matched = "noise_autocorrelation" in self.job.stored["calibration"]
        noise = "whose ratings matched" if matched else "at"
        yield (
            f"To calibrate the BIC difference between {null} and {rival}, each series was "
            f"simulated {counted(self.spec.n_simulations, 'time')} from its {null} fit, on the "
            f"same outcomes, with first-order autoregressive noise {noise} the lag-1 "
            "autocorrelation of that fit's residuals. Both models were fitted to the real and the "
            "simulated series by the same procedure. A p-value is (1 + k) / (1 + N), where k of N "
            "simulated differences reached the real one."
        )


def _group_rows(series: pd.DataFrame, simulations: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for labels, part in parts_of(series):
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
        means, wins, real_wins = null.mean(axis=0), (null > ROUNDING).sum(axis=0), real > ROUNDING
        yield (
            *labels, len(real), len(means),
            real.mean(), means.mean(), p_value(real.mean(), means),
            real_wins.sum(), wins.mean(), p_value(real_wins.sum(), wins),
        )  # fmt: skip


def _search_of(spec: JobSpec, title: str) -> tuple[object, ...]:
    restarts = [spec.restarts_of(entry) for entry in spec.models if entry.title == title]
    return spec.search, spec.effort, spec.seed, restarts


def _beyond_noise(group: dict[Any, Any]) -> bool:
    return bool(group["p_mean_difference"] <= SIGNIFICANT)


def _against_the_null(group: dict[Any, Any], null: str, rival: str) -> str:
    learners = f"{null} learners with the same noise"
    if _beyond_noise(group):
        verdict = f"{rival} does better than it would on {learners}"
    elif 1 / (group["simulations"] + 1) > SIGNIFICANT:
        verdict = f"there are too few simulations to test {rival} against {learners}"
    else:
        verdict = f"{rival} does not do reliably better than it would on {learners}"
    return (
        f"{verdict}. The mean BIC difference ({null} minus {rival}) is "
        f"{group['mean_difference']:.1f}, against {group['simulated_mean_difference']:.1f} in "
        f"simulation ({p_is(group['p_mean_difference'])}), and {rival} wins for "
        f"{group['wins']:,} of {counted(group['n_participants'], 'participant')}, against "
        f"{group['simulated_wins']:.1f} in simulation ({p_is(group['p_wins'])})."
    )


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
        return _chosen_pair(spec, {str(title): size for title, size in sizes.items()}, standings)

    @classmethod
    def complete_settings(cls, spec: CalibrationSpec, trials: Trials | None) -> CalibrationSpec:
        spec = cast(CalibrationSpec, super().complete_settings(spec, trials))
        pair, entries = _chosen_pair(spec, {}, {}), {entry.title: entry for entry in spec.models}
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
            "calibration": pd.DataFrame(rows, columns=SERIES_COLUMNS),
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
