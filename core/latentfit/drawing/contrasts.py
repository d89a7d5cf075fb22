"""By how much each participant's series favours one model over another."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.analysis.comparison import ROUNDING, SIGNIFICANT, Contrast
from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK, PALE
from latentfit.drawing.lettering import plain, width_of
from latentfit.wording import series_names

MOST_NAMED = 40


def contrast_figure(
    contrasts: list[Contrast], colours: dict[str, str], title: str, score: str
) -> Figure:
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
        canvas.stacked(*series, "calibration's fits" * contrast.is_tested, most=room)
        for contrast, series, _ in views
    ]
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


def _legend(contrasts: list[Contrast], colours: dict[str, str]) -> dict[str, Artist]:
    titles = dict.fromkeys(title for each in contrasts for title in (each.first, each.second))
    keys: dict[str, Artist] = {
        f"Favours {plain(title, 20)}": canvas.marker_key(colours[title]) for title in titles
    }
    if contrasts[0].is_tested:
        keys["Middle 90% of the null's simulations"] = Patch(color=PALE)
        keys[f"p ≤ {SIGNIFICANT}"] = canvas.marker_key(INK, markerfacecolor="none", markersize=8)
    return keys


def _draw(axes: Axes, contrast: Contrast, people: pd.DataFrame, colours: dict[str, str]) -> None:
    count, difference = len(people), people["difference"].to_numpy()
    ranks, crowded = np.arange(count), count > canvas.MOST_VECTOR_POINTS
    axes.axvline(0, color=GREY, linewidth=0.8)
    if contrast.is_tested:
        width = min(5, 150 / count)
        axes.hlines(ranks, people["low"], people["high"], PALE, lw=width, rasterized=crowded)
        beyond = (people["p_value"] <= SIGNIFICANT).to_numpy()
        size, edge = (8, 1) if count <= MOST_NAMED else (4, 0.4)
        ring = {"markerfacecolor": "none", "markeredgewidth": edge, "markersize": size}
        canvas.dots(axes, difference[beyond], ranks[beyond], INK, count, alpha=1, **ring)
    elif count <= MOST_NAMED:
        axes.hlines(ranks, 0, difference, PALE, linewidth=0.8)
    sides = (
        (difference < -ROUNDING, colours[contrast.first]),
        (abs(difference) <= ROUNDING, GREY),
        (difference > ROUNDING, colours[contrast.second]),
    )
    for side, colour in sides:
        canvas.dots(axes, difference[side], ranks[side], colour, count, alpha=1, zorder=3)
    margin = max(0.7, count / 50)
    axes.set_ylim(-margin, count - 1 + margin)
    axes.margins(x=0.08)
