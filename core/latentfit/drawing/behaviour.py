"""Figures that need no model: learning curves, and a result against a covariate."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.analysis.covariates import Relation
from latentfit.analysis.learning_curves import RECENT
from latentfit.analysis.measures import Measures, curves
from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.drawing import canvas
from latentfit.drawing.colours import DARK, GREY, INK, PALE, PALETTE, WARM
from latentfit.drawing.lettering import SMALL, literal, plain, width_of
from latentfit.wording import counted, results_in_words, series_names

DIRECTIONS = {"high": (DARK, "^"), "low": (WARM, "v")}
CUES_PER_PANEL = 6
FEWEST_OF_PEOPLE = 0.25
"""A point that fewer of a curve's people reach is theirs, not the group's, and is not drawn."""


def learning_curves(source: Trials | Measures, selection: Selection | None = None) -> Figure:
    """Ratings, choices or amplitudes over each cue's trials, and after its recent outcomes.

    `selection` is for trials: measures have had theirs.
    """
    found = curves(source, selection or Selection()) if isinstance(source, Trials) else source
    if (table := found.tables.get("learning_curves")) is None:
        raise SpecError("There is no rating to draw a learning curve of.")
    rated = table[table.groupby("cue")["n"].transform("any")]
    number = rated["cue"].map({cue: k for k, cue in enumerate(sorted(rated["cue"].unique()))})
    rated = rated.assign(page=number // CUES_PER_PANEL, shade=number % CUES_PER_PANEL)
    views = list(rated.groupby(["session", "page"]))
    legend: dict[str, Artist] = {"Mean": canvas.line_key(INK)}
    if table["sem"].notna().any():
        legend["± 1 SEM between people"] = Patch(color=PALE)
    if not found.standardised:
        legend["Share of trials with the outcome"] = canvas.line_key(INK, linestyle=":")
    figure, panels = canvas.panels(
        "Learning curves", 2 * len(views), columns=2, height=2.2, above=0.55, legend=legend
    )
    height = "Mean standardised amplitude" if found.standardised else "Mean rating"
    history, done = found.tables.get("outcome_history"), set()
    for left, right, ((session, _), rows) in zip(panels[::2], panels[1::2], views, strict=False):
        _widen(left, right)
        if not found.standardised:
            left.set_ylim(-0.02, 1.02)
        right.sharey(left)
        _draw_over_trials(left, rows, with_outcomes=not found.standardised)
        title = canvas.heading(*series_names(session, ""), f"n = {rows['n'].max()}", most=50)
        canvas.label(left, f"{title}\n", left.get_xlabel(), height)
        if history is None or session in done:
            right.remove()
            continue
        done.add(session)
        own = history[history["session"] == session]
        right.errorbar(own["recent_outcomes"], own["mean"], own["sem"], fmt="o-", color=INK, ms=4)
        right.set_xticks(range(RECENT + 1))
        right.set_xlim(-0.4, RECENT + 0.4)
        canvas.label(
            right, "All cues" if number.any() else "", f"Outcomes in the last {RECENT} trials"
        )
    return figure


def _widen(left: Axes, right: Axes) -> None:
    wide, narrow = left.get_position(), right.get_position()
    left.set_position((wide.x0, wide.y0, 1.65 * wide.width, wide.height))
    right.set_position((narrow.x1 - 0.45 * wide.width, wide.y0, 0.45 * wide.width, wide.height))


def _draw_over_trials(axes: Axes, rows: pd.DataFrame, with_outcomes: bool) -> None:
    """Phases stand side by side, each as wide as its most frequent cue."""
    lengths = rows.groupby("phase", sort=False)["last_trial"].max()
    starts = lengths.cumsum() - lengths
    rows = rows.assign(x=rows["phase"].map(starts) + (rows["first_trial"] + rows["last_trial"]) / 2)
    keys = {}
    for (cue, shade), curve in rows.groupby(["cue", "shade"]):
        colour = PALETTE[int(str(shade))]
        keys[plain(str(cue), 12)] = canvas.line_key(colour)
        shown = curve[curve["n"] >= FEWEST_OF_PEOPLE * curve["n"].max()]
        for _, part in shown.groupby("phase"):
            x, mean, sem = part["x"], part["mean"], part["sem"]
            axes.fill_between(x, mean - sem, mean + sem, color=colour, alpha=0.18, linewidth=0)
            axes.plot(x, mean, ".-", color=colour, markersize=3)
            if with_outcomes:
                axes.plot(x, part["outcome_rate"], ":", color=colour, linewidth=0.9)
    if any(keys):
        place: Any = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "ncols": len(keys),
            "borderpad": 0,
        }
        tight: Any = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 0.9}
        key = axes.legend(keys.values(), keys, frameon=False, fontsize=SMALL, **place, **tight)
        for text in key.get_texts():
            text.set(**literal(SMALL))
    canvas.whole_ticks(axes.xaxis)
    axes.set_xlabel("Trial of the cue" + ", by phase" * (len(lengths) > 1))
    if len(lengths) > 1:
        for start in starts.iloc[1:]:
            axes.axvline(start + 0.5, color=PALE, linewidth=0.8)
        room = (90 * lengths / lengths.sum()).clip(lower=3)
        names = [plain(str(phase), int(most)) for phase, most in room.items()]
        axes.set_xticks(starts + (lengths + 1) / 2, names, **literal(SMALL))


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
    for axes, (key, rows) in zip(panels, views, strict=False):
        axes.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
        for state, curve in rows.groupby("new_state"):
            colour, marker = DIRECTIONS[str(state)]
            trial, mean, sem = curve["trial"], curve["mean"], curve["sem"]
            axes.fill_between(trial, mean - sem, mean + sem, color=colour, alpha=0.18, linewidth=0)
            axes.plot(trial, mean, color=colour, marker=marker, markersize=4)
        if not measures.standardised:
            axes.set_ylim(-0.02, 1.02)
        canvas.whole_ticks(axes.xaxis)
        title = canvas.heading(*series_names(*key), f"n = {rows['n'].max()}", most=60)
        canvas.label(axes, title, "Trial of this cue (1 is the new state's first)", height)
    return figure


def gradient(measures: Measures) -> Figure:
    """The mean rating at each position, and the widths of people's own gradients."""
    if (table := measures.tables.get("gradient")) is None:
        raise SpecError("There is no gradient to show. That needs three rated positions or more.")
    views, people = list(table.groupby("session")), measures.tables["generalisation"]
    legend: dict[str, Artist] = {
        "Mean": canvas.line_key(DARK, marker="o", markersize=4),
        "± 1 SEM between people": Patch(color=PALE),
        "Most reinforced": canvas.line_key(GREY, linestyle=":"),
    }
    figure, panels = canvas.panels(
        "Generalisation gradient", 2 * len(views), columns=2, height=2.2, legend=legend
    )
    for left, right, (session, rows) in zip(panels[::2], panels[1::2], views, strict=False):
        _widen(left, right)
        for (_, curve), colour in zip(rows.groupby("reinforced"), cycle((DARK, *PALETTE))):
            x, mean, sem = curve["position"], curve["mean"], curve["sem"]
            left.axvline(curve["reinforced"].iloc[0], color=GREY, linestyle=":", linewidth=1)
            left.fill_between(x, mean - sem, mean + sem, color=colour, alpha=0.18, linewidth=0)
            left.plot(x, mean, "o-", color=colour, markersize=4)
        widths = people.loc[people["session"] == session, "gradient_width"]
        title = canvas.heading(*series_names(session, ""), f"n = {len(widths)}", most=50)
        canvas.label(left, title, "Position, from lowest to highest", _height(left, measures))
        widths = widths.dropna()
        canvas.dots(right, canvas.spread(len(widths), 0.3), widths.to_numpy(), DARK, len(widths))
        right.set(xlim=(-0.6, 0.6), ylim=(-0.02, 1.02), xticks=[])
        median = f"Median {widths.median():.2f}" if len(widths) else "All are flat"
        canvas.label(right, median, counted(len(widths), "person", "people"), "Width")
    return figure


def renewal(measures: Measures) -> Figure:
    """Each person's rating at the end of extinction, and then in another context."""
    if (table := measures.tables.get("renewal")) is None:
        raise SpecError("There is no renewal to show. That needs a new context after extinction.")
    views = list(table.groupby("contexts"))
    legend: dict[str, Artist] = {
        "A participant": canvas.line_key(PALE),
        "Mean ± 1 SEM": canvas.line_key(DARK, marker="o", markersize=4),
    }
    figure, panels = canvas.panels("Renewal", len(views), columns=3, height=2.2, legend=legend)
    for axes, (contexts, people) in zip(panels, views, strict=False):
        ends = people[["end_of_extinction", "test"]]
        axes.plot(ends.head(canvas.MOST_VECTOR_POINTS).to_numpy().T, color=PALE, linewidth=0.7)
        axes.errorbar([0, 1], ends.mean(), ends.sem(), fmt="o-", color=DARK, ms=4, zorder=3)
        axes.set_xticks([0, 1], ["End of extinction", "Another context"])
        axes.set_xlim(-0.5, 1.5)
        canvas.label(axes, f"{contexts}, n = {len(people)}", "", _height(axes, measures))
    return figure


STIMULUS_FIGURES = {"gradient": gradient, "renewal": renewal}
"""Each by the table of measures that it shows."""


def _height(axes: Axes, measures: Measures) -> str:
    """Set the ratings' axis, and name it."""
    if measures.standardised:
        return "Mean standardised amplitude"
    axes.set_ylim(-0.02, 1.02)
    return "Mean rating"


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
    return results_in_words(title if stated.partition(":")[0] in title else stated)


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
