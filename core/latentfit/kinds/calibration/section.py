"""What a calibration tells. A difference is the null's BIC minus the rival's."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import pandas as pd

from latentfit.analysis.comparison import (
    OVERALL,
    ROUNDING,
    SERIES,
    SIGNIFICANT,
    Contrast,
    main_groups,
    parts_of,
)
from latentfit.analysis.variables import Variable
from latentfit.data.arrays import Floats
from latentfit.jobs.contents import difference_variable, with_fit_flags
from latentfit.jobs.section import Section
from latentfit.jobs.spec import JobSpec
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
from latentfit.kinds.calibration.settings import CalibrationSpec
from latentfit.wording import MOST_LISTED, counted, p_is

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


def p_value(real: float, simulated: Floats) -> float:
    return float((1 + (simulated >= real - ROUNDING).sum()) / (len(simulated) + 1))


class CalibrationSection(Section):
    layouts = (BY_GROUP, BY_SERIES)
    spec: CalibrationSpec

    @cached_property
    def tables(self) -> Tables:
        series, simulations = self.selected("calibration"), self.selected("calibration_simulations")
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
