"""By how much each participant's series favours one model over another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.analysis.comparison import SERIES
from latentfit.figures import canvas
from latentfit.figures.colours import GREY, INK, PALE, model_colours
from latentfit.figures.contents import SIGNIFICANT, compared_series, held_out_series, series_names
from latentfit.figures.lettering import plain, width_of
from latentfit.result import Result

MOST_NAMED = 40


@dataclass(frozen=True, eq=False)
class _Contrast:
    first: str
    second: str
    series: pd.DataFrame
    """Indexed by series. `difference` is positive for the second model."""

    @property
    def calibrated(self) -> bool:
        return "p_value" in self.series

    def repeats(self, other: "_Contrast") -> bool:
        mine, theirs = (contrast.series["difference"].sort_index() for contrast in (self, other))
        same_models = (self.first, self.second) == (other.first, other.second)
        return same_models and mine.index.equals(theirs.index) and np.allclose(mine, theirs)


def bic_differences(result: Result) -> Figure:
    """The first model's BIC minus each other's, with their calibration where there is one.

    A calibration refits the real series as it fits the simulated ones. Where that changes the
    differences, they get their own panels, since its p-values hold for them alone.
    """
    contrasts = list(_against_first(compared_series(result), "bic"))
    if calibrated := _calibrated(result):
        contrasts = [calibrated, *(each for each in contrasts if not each.repeats(calibrated))]
    return _figure(result, "BIC differences", "BIC", contrasts)


def cross_validation(result: Result) -> Figure:
    """The first model's negative log likelihood of held-out ratings, minus each other's."""
    contrasts = list(_against_first(held_out_series(result), "held_out_nll"))
    title = "Differences in the negative log likelihood (NLL) of held-out ratings"
    return _figure(result, title, "Held-out NLL", contrasts)


def _against_first(table: pd.DataFrame, score: str) -> Iterator[_Contrast]:
    first, *others = table["model"].unique()
    wide = table.pivot(index=SERIES, columns="model", values=score).astype(float)
    for other in others:
        yield _Contrast(first, other, (wide[first] - wide[other]).to_frame("difference"))


def _calibrated(result: Result) -> _Contrast | None:
    table = result.analyses.get("calibration")
    if table is None or table["p_value"].isna().all():
        return None
    null = result.analyses["calibration_simulations"].groupby(SERIES)["bic_difference"]
    series = (
        table.dropna(subset="p_value")
        .set_index(SERIES)
        .rename(columns={"bic_difference": "difference"})
        .assign(low=null.quantile(0.05), high=null.quantile(0.95))
    )
    return _Contrast(table["null_model"].iloc[0], table["rival_model"].iloc[0], series)


def _figure(result: Result, title: str, score: str, contrasts: list[_Contrast]) -> Figure:
    views = [
        (contrast, series_names(session, cue), people.sort_values("difference"))
        for contrast in contrasts
        for (session, cue), people in contrast.series.reset_index().groupby(["session", "cue"])
    ]
    most = max(len(people) for _, _, people in views)
    named = most <= MOST_NAMED
    names = [plain(name, 16) for _, _, people in views if named for name in people["participant"]]
    left = 0.42 + (width_of(names) if named else 0.3)
    columns = 3 if left < 1 and len(views) % 3 == 0 else 2
    room = int(12 * (canvas.WIDTH / min(columns, len(views)) - left))
    titles = [
        canvas.stacked(*series, "calibration's fits" * contrast.calibrated, most=room)
        for contrast, series, _ in views
    ]
    colours = model_colours(result)
    figure, panels = canvas.panels(
        title,
        len(views),
        columns=columns,
        height=max(0.7, 0.135 * most) if named else 2.4,
        left=left,
        between=left - 0.1,
        above=canvas.room_for(titles),
        below=0.62,
        legend=_legend(contrasts, colours),
    )
    for number, (axes, (contrast, _, people)) in enumerate(zip(panels, views, strict=False)):
        _draw(axes, contrast, people, colours)
        if named:
            canvas.name_ticks(axes.yaxis, [plain(name, 16) for name in people["participant"]])
        else:
            canvas.whole_ticks(axes.yaxis, 4)
        canvas.label(
            axes,
            titles[number],
            f"{score} of {plain(contrast.first, 16)}\nminus that of {plain(contrast.second, 16)}",
            ("Participant" if named else "Participants, in order") * (number % columns == 0),
        )
    return figure


def _legend(contrasts: list[_Contrast], colours: dict[str, str]) -> dict[str, Artist]:
    titles = dict.fromkeys(title for each in contrasts for title in (each.first, each.second))
    keys: dict[str, Artist] = {
        f"Favours {plain(title, 20)}": canvas.marker_key(colours[title]) for title in titles
    }
    if contrasts[0].calibrated:
        keys[f"Middle 90% of {plain(contrasts[0].first, 20)} simulations"] = Patch(color=PALE)
        keys[f"p ≤ {SIGNIFICANT}"] = canvas.marker_key(INK, markerfacecolor="none", markersize=8)
    return keys


def _draw(axes: Axes, contrast: _Contrast, people: pd.DataFrame, colours: dict[str, str]) -> None:
    count, difference = len(people), people["difference"].to_numpy()
    ranks, crowded = np.arange(count), count > canvas.MOST_VECTOR_POINTS
    axes.axvline(0, color=GREY, linewidth=0.8)
    if contrast.calibrated:
        width = min(5, 150 / count)
        axes.hlines(ranks, people["low"], people["high"], PALE, lw=width, rasterized=crowded)
        beyond = (people["p_value"] <= SIGNIFICANT).to_numpy()
        size, edge = (8, 1) if count <= MOST_NAMED else (4, 0.4)
        ring = {"markerfacecolor": "none", "markeredgewidth": edge, "markersize": size}
        canvas.dots(axes, difference[beyond], ranks[beyond], INK, count, alpha=1, **ring)
    elif count <= MOST_NAMED:
        axes.hlines(ranks, 0, difference, PALE, linewidth=0.8)
    sides = (
        (difference < 0, colours[contrast.first]),
        (difference == 0, GREY),
        (difference > 0, colours[contrast.second]),
    )
    for side, colour in sides:
        canvas.dots(axes, difference[side], ranks[side], colour, count, alpha=1, zorder=3)
    margin = max(0.7, count / 50)
    axes.set_ylim(-margin, count - 1 + margin)
    axes.margins(x=0.08)
