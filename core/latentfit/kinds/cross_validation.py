"""Cross-validation: a fit of every model for each fold, scored on the ratings that it hid."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import stdtrit

from latentfit.analysis.comparison import (
    OVERALL,
    ROUNDING,
    SERIES,
    Group,
    groups_of,
    main_groups,
    wins_and_ties,
    with_leaders,
)
from latentfit.analysis.variables import Variable
from latentfit.data.arrays import Ints
from latentfit.data.units import Unit
from latentfit.inference.records import Rounds, estimates_by_key
from latentfit.jobs.contents import comparable, difference_variables
from latentfit.jobs.fits import Planned, Workload, plan_unit, repeated_fits
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import (
    GROUP,
    LABELS,
    MODEL,
    PEOPLE,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Tables,
)
from latentfit.wording import MOST_LISTED, counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure


GROUP_COLUMNS = [
    "group", "session", "cue", "model", "n_participants", "mean_held_out_nll", "wins",
    "ties", "lowest_model", "mean_difference", "difference_se",
]  # fmt: skip
BY_GROUP = Layout(
    "cross_validation_groups",
    "Cross-validation by group",
    "The negative log likelihood (NLL) is that of ratings hidden from the fit, and lower is "
    "better. The standard error (SE) of a difference is between people.",
    {
        **GROUP, **MODEL, **PEOPLE,
        "wins": Column("Wins", WHOLE),
        "ties": Column("Ties", WHOLE),
        "mean_held_out_nll": Column("Mean held-out NLL", TENTHS),
        "mean_difference": Column("Minus the lowest", TENTHS),
        "difference_se": Column("SE", TENTHS),
    },
)  # fmt: skip
BY_SERIES = Layout(
    "cross_validation",
    "Cross-validation by series",
    "",
    {
        **LABELS, **MODEL,
        "held_out_nll": Column("Held-out NLL", TENTHS),
        "nll_difference": Column("Minus the lowest", TENTHS),
    },
    detail="series",
)  # fmt: skip
UNRATED = -1
COLUMNS = [*SERIES, "model", "n_held_out", "held_out_nll", "nll_difference", "winner"]


class CrossValidationSpec(JobSpec):
    folds: int = Field(5, ge=2, le=100, title="Folds")
    block_ratings: int = Field(
        10,
        ge=1,
        le=100_000,
        title="Ratings per hidden block",
    )


class CrossValidationSection(Section):
    layouts = (BY_GROUP, BY_SERIES)
    spec: CrossValidationSpec

    @cached_property
    def tables(self) -> Tables:
        series = self.selected("cross_validation")
        scored = (group for group in groups_of(series, "held_out_nll") if group.people)
        rows = [row for group in scored for row in group.rows_with(_by_held_out_nll(group))]
        groups = pd.DataFrame(rows, columns=GROUP_COLUMNS)
        return {"cross_validation": series, "cross_validation_groups": groups}

    def findings(self) -> Iterator[str]:
        groups = main_groups(self.tables["cross_validation_groups"])
        if not groups:
            yield "The cross-validation has no participant with a score for every model."
            return
        compared = main_groups(self.whole.comparison) if len(self.whole.spec.models) > 1 else {}
        overall = None
        for group, rows in list(groups.items())[: MOST_LISTED + 1]:
            best, *others = rows.sort_values("mean_held_out_nll", kind="stable").to_dict("records")
            opening = "Cross-validation" if group == OVERALL else f"Cross-validation for {group}"
            if not others:
                score = f"mean negative log likelihood of {best['mean_held_out_nll']:.1f}"
                yield f"{opening}: {best['model']} has a {score} on held-out ratings."
                continue
            level = [other for other in others if not _is_beaten(other)]
            if group == OVERALL:
                overall = best["model"], bool(level)
            elif (best["model"], bool(level)) == overall:
                continue
            rival = (level or others)[0]
            lead = _lead(best, rival)
            if level:
                pair = f"{best['model']} from {rival['model']}"
                yield f"{opening} cannot tell {pair}. The first's {lead}"
                continue
            by_bic = compared[group].nsmallest(1, "sum_bic")["model"] if group in compared else ()
            dissent = "".join(
                f" The summed BIC is lowest for {model}."
                for model in by_bic
                if model != best["model"]
            )
            yield f"{opening}: {best['model']} predicts held-out ratings best. Its {lead}{dissent}"

    def caveats(self) -> Iterator[str]:
        table = self.tables["cross_validation"]
        if len(names := table.loc[table["nll_difference"].isna(), "participant"].unique()):
            yield (
                f"The cross-validation leaves out {counted(len(names), 'participant')} for want "
                f"of a fit: {joined(names)}."
            )

    def methods(self) -> Iterator[str]:
        yield (
            f"For cross-validation, each series' ratings were dealt into {self.spec.folds} folds "
            f"in contiguous blocks of up to {self.spec.block_ratings:,}. Each fold's ratings were "
            "hidden in turn, with every outcome kept, and scored by the models fitted to the rest."
        )

    def variables(self) -> Iterator[Variable]:
        return difference_variables(
            self.job, "held_out_difference", lambda: self.tables["cross_validation"], "held_out_nll"
        )

    def figures(self) -> Iterator[Drawing]:
        yield Drawing(
            "cross_validation",
            "Held-out ratings",
            "Each point is one participant's series, and lies on the side of the model that "
            "better predicted the ratings hidden from its fit.",
            self._differences,
            self._scored,
        )

    def _scored(self) -> pd.DataFrame:
        table = self.tables["cross_validation"]
        return comparable(table[table["nll_difference"].notna()], "a held-out likelihood")

    def _differences(self) -> "Figure":
        from latentfit.drawing.contrasts import contrast_figure

        contrasts = list(with_leaders(self._scored(), "held_out_nll"))
        title = "Differences in the negative log likelihood (NLL) of held-out ratings"
        return contrast_figure(contrasts, self.whole.colours, title, "Held-out NLL")


def _by_held_out_nll(group: Group) -> dict[str, Any]:
    totals = pd.DataFrame(group.total("held_out_nll"), columns=group.models)
    own = {"mean_held_out_nll": [totals[model].mean() for model in totals]}
    if len(group.models) == 1:
        return own | {"lowest_model": [""]}
    lowest = totals.mean().idxmin()
    behind = {model: totals[model] - totals[lowest] for model in totals}
    return {
        **own,
        **group.tally("held_out_nll"),
        "lowest_model": [lowest] * len(behind),
        "mean_difference": [each.mean() for each in behind.values()],
        "difference_se": [math.nan if m == lowest else each.sem() for m, each in behind.items()],
    }


def _is_beaten(row: dict[Any, Any]) -> bool:
    """Whether the 95% interval of its distance from the lowest lies above 0."""
    margin = stdtrit(row["n_participants"] - 1, 0.975) * row["difference_se"]
    return bool(row["mean_difference"] > margin + ROUNDING)


def _lead(best: dict[Any, Any], rival: dict[Any, Any]) -> str:
    error = rival["difference_se"]
    doubt = "no standard error" if pd.isna(error) else f"standard error {error:.1f}"
    return (
        f"mean negative log likelihood is {rival['mean_difference']:.1f} lower than that of "
        f"{rival['model']} ({doubt}), and it is best for {best['wins']:,} of "
        f"{counted(best['n_participants'], 'participant')}."
    )


class CrossValidation(JobKind):
    name = "cross-validation"
    title = "Cross-validation"
    purpose = (
        "Which model predicts ratings that it has not seen? Hides blocks of ratings, fits the "
        "rest, and scores what was hidden."
    )
    settings = CrossValidationSpec
    section = CrossValidationSection
    capabilities = Capabilities(
        for_guests=("cross_validation",), per_series=True, thoroughness=("folds", "effort")
    )
    spec: CrossValidationSpec

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        for unit in self.units if len(rounds) == 1 else ():
            folds = self.folds_of(unit)
            for fold in np.unique(folds[folds != UNRATED]).tolist():
                shown = unit.with_ratings(np.where(folds == fold, np.nan, unit.series.ratings))
                yield from plan_unit(self.spec, shown, fold=fold)

    def later_work(self) -> Workload:
        return repeated_fits(self.spec, self.units, self.spec.folds)

    def folds_of(self, unit: Unit) -> Ints:
        """Each row's fold. Blocks shrink where a series is too short to fill every fold."""
        count = unit.series.n_ratings
        block = max(1, min(self.spec.block_ratings, count // self.spec.folds))
        folds = np.full(len(unit.series), UNRATED)
        folds[unit.series.rated] = np.arange(count) // block % self.spec.folds
        return folds

    def conclude(self, rounds: Rounds) -> Tables:
        by_fold = defaultdict(list)
        for record in (record for later in rounds[1:] for record in later):
            by_fold[record.tag["fold"]].append(record)
        estimates = {fold: estimates_by_key(records) for fold, records in by_fold.items()}

        rows = []
        for unit in self.units:
            folds = self.folds_of(unit)
            scores = dict.fromkeys((entry.title for entry in self.spec.models), 0.0)
            for fold in np.unique(folds[folds != UNRATED]).tolist():
                for entry in self.spec.models:
                    fitted = FittedUnit.find(self.spec, entry, unit, estimates[fold])
                    hidden = fitted.log_likelihood()[folds == fold].sum() if fitted else np.nan
                    scores[entry.title] -= hidden
            count = unit.series.n_ratings
            nll = np.array(list(scores.values())) if count else np.full(len(scores), np.nan)
            ranked = zip(scores, nll, nll - nll.min(), wins_and_ties(nll)[0], strict=True)
            rows += [(*unit.key, model, count, *figures) for model, *figures in ranked]
        return {"cross_validation": pd.DataFrame(rows, columns=COLUMNS)}
