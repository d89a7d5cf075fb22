"""What a cross-validation tells."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import Field
from scipy.special import stdtrit

from latentfit.analysis.comparison import (
    OVERALL,
    ROUNDING,
    groups_of,
    main_groups,
    wins_and_ties,
    with_leaders,
)
from latentfit.analysis.variables import Variable
from latentfit.jobs.contents import comparable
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
from latentfit.jobs.variables import differences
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
        series = self.selection.apply_to_part(self.job.stored["cross_validation"])
        groups = pd.DataFrame(_group_rows(series), columns=GROUP_COLUMNS)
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
        return differences(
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


def _group_rows(series: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for group in groups_of(series, "held_out_nll"):
        if not group.people:
            continue
        totals = pd.DataFrame(group.total("held_out_nll"), columns=group.models)
        wins, ties = (marks.sum(axis=0) for marks in wins_and_ties(totals.to_numpy(float)))
        lowest = totals.mean().idxmin()
        for k, model in enumerate(totals):
            behind = totals[model] - totals[lowest]
            error = math.nan if model == lowest else behind.sem()
            compared = (wins[k], ties[k], lowest, behind.mean(), error)
            alone = (math.nan, math.nan, "", math.nan, math.nan)
            scores = (*group.labels, model, len(totals), totals[model].mean())
            yield *scores, *(compared if totals.shape[1] > 1 else alone)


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
