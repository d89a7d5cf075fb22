"""Figures that need no model: ratings around reversals, and a result against a covariate."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measures import Measures
from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.wording import series_names
from latentfit.drawing import canvas
from latentfit.drawing.colours import DARK, GREY, INK, PALE, WARM
from latentfit.drawing.lettering import plain, width_of

DIRECTIONS = {"high": (DARK, "^"), "low": (WARM, "v")}


def reversal_curves(measures: Measures) -> Figure:
    """The mean rating around reversals in each direction, with its SEM between people."""
    table = measures.tables.get("reversal_curves")
    if table is None or not table["n"].any():
        raise SpecError(
            "There is no reversal to show. That needs a `state` column which changes between high "
            "and low within a cue."
        )
    views = list(table.groupby(["session", "cue"]))
    legend: dict[str, Artist] = {
        f"Into the {state} state": canvas.line_key(colour, marker=marker, markersize=4)
        for state, (colour, marker) in DIRECTIONS.items()
    }
    if table["sem"].notna().any():
        legend["± 1 SEM between people"] = Patch(color=PALE)
    figure, panels = canvas.panels(
        "Ratings around reversals", len(views), columns=2, height=2.2, legend=legend
    )
    height = "Mean standardised amplitude" if measures.standardised else "Mean rating"
    for axes, (key, curves) in zip(panels, views, strict=False):
        axes.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
        for state, curve in curves.groupby("new_state"):
            colour, marker = DIRECTIONS[str(state)]
            trial, mean, sem = curve["trial"], curve["mean"], curve["sem"]
            axes.fill_between(trial, mean - sem, mean + sem, color=colour, alpha=0.18, linewidth=0)
            axes.plot(trial, mean, color=colour, marker=marker, markersize=4)
        if not measures.standardised:
            axes.set_ylim(-0.02, 1.02)
        canvas.whole_ticks(axes.xaxis)
        title = canvas.heading(*series_names(*key), f"n = {curves['n'].max()}", most=60)
        canvas.label(axes, title, "Trial of this cue (1 is the new state's first)", height)
    return figure


def relation(relation: Relation, result_name: str = "", covariate_name: str = "") -> Figure:
    """One point per participant and session, with the test of that session.

    The names label the axes, in place of the variables' own.
    """
    points = relation.tables["points"]
    result_name = _axis_name(points, "result", result_name)
    covariate_name = _axis_name(points, "covariate", covariate_name)
    views = list(points.groupby("session"))
    numeric = "correlations" in relation.tables
    groups = [] if numeric else sorted(points["covariate_value"].unique())
    names = [plain(group, 16) for group in groups]
    slanted = width_of(names) * len(names) > (6 if len(views) == 1 else 2.8)
    summary = "Least-squares line" if numeric else "Mean ± 1 SEM"
    legend = {"A participant": canvas.marker_key(DARK), summary: canvas.line_key(INK)}
    if _flagged(points).any():
        legend["With a flagged fit"] = canvas.marker_key(WARM, "x")
    figure, panels = canvas.panels(
        f"{plain(result_name, 48)} against {plain(covariate_name, 36)}",
        len(views),
        columns=2,
        height=2.8,
        left=0.9,
        above=0.48,
        below=0.5 + slanted * width_of(names) / 2,
        legend=legend,
    )
    for axes, (session, people) in zip(panels, views, strict=False):
        if axes is not panels[0]:
            axes.sharey(panels[0])
            axes.sharex(panels[0])
        if numeric:
            test = _draw_correlation(axes, people, relation.tables["correlations"])
        else:
            test = _draw_groups(axes, people, groups, relation.tables["group_tests"])
            slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            canvas.name_ticks(axes.xaxis, names, **slant)
        title = canvas.heading(*series_names(session, ""), f"n = {len(people)}", most=70)
        canvas.label(axes, f"{title}\n{test}", plain(covariate_name, 56), _folded(result_name))
    return figure


def _axis_name(points: pd.DataFrame, role: str, stated: str) -> str:
    """A variable's bare name is filled out with its pair of models and its transform."""
    title = str(points[role].iloc[0]) if role in points else stated
    return title if stated.partition(":")[0] in title else stated


def _folded(name: str) -> str:
    return "\n".join(plain(line, 48) for line in name.replace(" (", "\0(", 1).split("\0", 1))


def _flagged(points: pd.DataFrame) -> pd.Series:
    return points.get("flags", pd.Series("", points.index)) != ""


def _dots(axes: Axes, x: Floats, people: pd.DataFrame, crowd: int) -> None:
    y, flagged = people["result_value"].to_numpy(float), _flagged(people).to_numpy()
    canvas.dots(axes, x, y, DARK, crowd)
    if flagged.any():
        crowded = crowd > canvas.MOST_VECTOR_POINTS
        axes.scatter(x[flagged], y[flagged], 40, WARM, marker="x", lw=0.8, rasterized=crowded)


def _draw_correlation(axes: Axes, people: pd.DataFrame, tests: pd.DataFrame) -> str:
    x, y = (people[name].to_numpy(float) for name in ("covariate_value", "result_value"))
    _dots(axes, x, people, len(people))
    test = _test_of(people, tests, "pearson")
    if pd.isna(test["r"]):
        return "No correlation can be computed"
    ends = np.array([x.min(), x.max()])
    axes.plot(ends, y.mean() + test["r"] * y.std() / x.std() * (ends - x.mean()), color=INK, lw=1.2)
    return f"r = {test['r']:.2f}, {_p_value(test, tests)}"


def _draw_groups(axes: Axes, people: pd.DataFrame, groups: list[str], tests: pd.DataFrame) -> str:
    for place, group in enumerate(groups):
        members = people[people["covariate_value"] == group]
        values = members["result_value"]
        _dots(axes, place + canvas.spread(len(values), 0.15), members, len(people))
        if len(values) > 1:
            sem = values.std() / np.sqrt(len(values))
            axes.errorbar(place + 0.28, values.mean(), sem, fmt="_", color=INK, markersize=10)
    axes.set_xlim(-0.5, len(groups) - 0.5)
    test = _test_of(people, tests, "means")
    if pd.isna(test["p_value"]):
        return "The groups cannot be compared"
    return f"η² = {test['eta_squared']:.2f}, {_p_value(test, tests)}"


def _test_of(people: pd.DataFrame, tests: pd.DataFrame, method: str) -> pd.Series:
    own = (tests["session"] == people["session"].iloc[0]) & (tests["method"] == method)
    test: pd.Series = tests[own].iloc[0]
    return test


def _p_value(test: pd.Series, tests: pd.DataFrame) -> str:
    corrected = " (Holm)" if tests["session"].nunique() > 1 else ""
    return f"permutation p = {test['p_holm']:.3g}{corrected}"
