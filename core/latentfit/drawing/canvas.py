"""Panels on a page of one width.

Margins are stated in inches, since matplotlib's layout engines draw every figure twice.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from latentfit.data.arrays import Floats
from latentfit.data.parameters import LOG, Parameter
from latentfit.drawing.colours import GREY, INK
from latentfit.drawing.lettering import LARGE, NORMAL, SMALL, literal, plain, width_of
from latentfit.drawing.rendering import saving

WIDTH = 8.0
RIGHT_MARGIN, TITLE_HEIGHT, LEGEND_ROW, LEGEND_HANDLE = 0.22, 0.36, 0.19, 0.5
MOST_PANELS = 48
WIDE_RATIO = 50
# More points than this make a vector file large and slow, so they are embedded as an image.
MOST_VECTOR_POINTS = 300


class _Publishable(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with saving():
            super().savefig(*arguments, **options)


def panels(
    title: str,
    count: int,
    *,
    columns: int = 1,
    height: float,
    left: float = 0.7,
    between: float | None = None,
    above: float = 0.3,
    below: float = 0.5,
    legend: Mapping[str, Artist] | None = None,
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, row by row. Past MOST_PANELS, the title says what is missing.

    `left`, `above` and `below` are each panel's room for labels. `between` replaces `left`
    after the first column.
    """
    if count > MOST_PANELS:
        title, count = f"{title} (first {MOST_PANELS} of {count} panels)", MOST_PANELS
    legend = legend or {}
    widths = [width_of([label]) + LEGEND_HANDLE for label in legend]
    per_row = len(legend) if sum(widths) < WIDTH else max(1, int(WIDTH / max(widths)))
    head = TITLE_HEIGHT + (LEGEND_ROW * math.ceil(len(legend) / per_row) + 0.05 if legend else 0)
    columns = min(columns, count)
    total = head + math.ceil(count / columns) * (above + height + below) + 0.05

    figure = _Publishable(figsize=(WIDTH, total), facecolor="white")
    figure.set_layout_engine("none")
    figure.suptitle(title, x=0.1 / WIDTH, y=1 - 0.1 / total, ha="left", color=INK, **literal(LARGE))
    if legend:
        key = figure.legend(
            list(legend.values()),
            list(legend),
            loc="upper left",
            bbox_to_anchor=(0.06 / WIDTH, 1 - TITLE_HEIGHT / total),
            ncols=per_row,
            frameon=False,
            fontsize=SMALL,
            borderaxespad=0,
            handlelength=1.4,
            handletextpad=0.5,
            columnspacing=1.4,
        )
        for text in key.get_texts():
            text.set(**literal(SMALL))

    gap = left + 0.1 if between is None else between
    width = (WIDTH - left - RIGHT_MARGIN - gap * (columns - 1)) / columns
    made = []
    for number in range(count):
        row, column = divmod(number, columns)
        x = left + column * (width + gap)
        y = total - head - row * (above + height + below) - above - height
        axes = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(labelsize=SMALL, color=GREY, labelcolor=INK, length=3)
        axes.xaxis.set_major_locator(_round_ticks(max(4, round(width * 1.4))))
        axes.yaxis.set_major_locator(_round_ticks(4))
        made.append(axes)
    return figure, made


def _round_ticks(most: int) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3)


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    # A stated height spares matplotlib from measuring every tick to place the title.
    axes.set_title(title, loc="left", y=1, pad=5, color=INK, **literal(NORMAL))
    axes.set_xlabel(x, color=INK, **literal(SMALL))
    axes.set_ylabel(y, color=INK, **literal(SMALL))


def name_ticks(axis: Axis, names: Sequence[str], **properties: Any) -> None:
    """One name at each of 0, 1, 2 and so on."""
    axis.set_ticks(range(len(names)), names, **literal(SMALL), **properties)
    axis.set_tick_params(length=0)


def whole_ticks(axis: Axis, most: int = 10) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def log_ticks(axis: Axis) -> None:
    """As plain numbers: the usual labels are mathtext, whose parser is not safe in threads."""
    axis.set_major_locator(LogLocator(numticks=5))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def dots(axes: Axes, x: Any, y: Any, colour: str, crowd: int = 0, **style: Any) -> None:
    """Points that shrink and fade as the panel's `crowd` grows, by default their own number."""
    crowd = crowd or len(x)
    size, alpha = (4.5, 0.85) if crowd <= 40 else (3, 0.6) if crowd <= 200 else (1.8, 0.4)
    look = {"markersize": size, "alpha": alpha, "markeredgewidth": 0, **style}
    axes.plot(x, y, "o", color=colour, rasterized=crowd > MOST_VECTOR_POINTS, **look)


def spread(count: int, half_width: float = 0.28) -> Floats:
    """Offsets that keep a strip's points apart, with no random numbers."""
    golden = (np.arange(count) * (math.sqrt(5) - 1) / 2 + 0.5) % 1
    return (2 * golden - 1) * half_width


def marker_key(colour: str, marker: str = "o", **style: Any) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="", **{"markersize": 5, **style})


def line_key(colour: str, **style: Any) -> Line2D:
    return Line2D([], [], color=colour, **style)


def key_inside(axes: Axes, keys: Mapping[str, Artist], title: str) -> None:
    key = axes.legend(keys.values(), keys, title=title, loc="center right", frameon=False)
    for text in (*key.get_texts(), key.get_title()):
        text.set(**literal(SMALL))


def stacked(*parts: str, most: int) -> str:
    """Users' names, a line each, for a narrow panel."""
    return "\n".join(plain(part, most) for part in parts if part)


def room_for(titles: Iterable[str]) -> float:
    """The `above` that these titles need."""
    return 0.3 + 0.15 * max(title.count("\n") for title in titles)


def heading(*parts: str, most: int = 80) -> str:
    """Users' names, joined for a panel's title."""
    named = [part for part in parts if part]
    return " · ".join(plain(part, most // len(named)) for part in named)


def logarithmic(parameter: Parameter | None, values: np.ndarray) -> bool:
    """Whether these values of a parameter are best shown on a log scale."""
    searched_so = parameter is not None and (parameter.search_scale or parameter.scale) is LOG
    return searched_so and bool(0 < WIDE_RATIO * values.min() <= values.max())


def true_and_recovered(axes: Axes, points: pd.DataFrame, colour: str) -> Floats:
    """A square panel of a table's `true` and `recovered`, with the diagonal. Returns both."""
    values: Floats = points[["true", "recovered"]].to_numpy(float)
    ends = [values.min(), values.max()]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    dots(axes, points["true"], points["recovered"], colour)
    axes.locator_params(axis="x", nbins=3, min_n_ticks=2)
    axes.set_box_aspect(1)
    axes.set_anchor("W")
    return values
