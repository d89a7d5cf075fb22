"""A population's figures. Each takes its title, the stored tables and the models' colours."""

import textwrap
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentfit.analysis.hypotheses import LEARNING_RATES
from latentfit.drawing import canvas
from latentfit.drawing.cells import band, cell_strips, shades_of, short_names
from latentfit.drawing.colours import GREY, PALE, PALETTE, WASH
from latentfit.drawing.lettering import plain, width_of
from latentfit.inference.design_matrix import INTERCEPT, RELIABILITY
from latentfit.jobs.table_layout import HUNDREDTHS, Tables
from latentfit.kinds.population.reliability import by_session
from latentfit.kinds.population.summaries import SPREADS
from latentfit.kinds.population.wording import Account
from latentfit.wording import capitalised, series_names

Colours = Mapping[str, str]
Panel = tuple[tuple[str, ...], pd.DataFrame]
Heading = Callable[[tuple[str, ...]], str]
PARAMETER = ["model", "parameter"]
ROW_HEIGHT = 0.2


def _panels(table: pd.DataFrame, *more: str) -> list[Panel]:
    groups = table.groupby([*PARAMETER, *more], sort=False)
    return [(tuple(map(str, key)), rows) for key, rows in groups]


def _of(table: pd.DataFrame, key: tuple[str, ...]) -> pd.DataFrame:
    return table[(table["model"] == key[0]) & (table["parameter"] == key[1])]


def _title(key: tuple[str, ...], tables: Tables) -> str:
    several = len(tables["sampling"]) > 1
    return canvas.heading(key[0] * several, key[1], most=34)


def effects(title: str, tables: Tables, colours: Colours) -> Figure:
    table = tables["effects"]
    coefficients = table[~table["term"].isin(SPREADS)]
    hidden = [RELIABILITY] + [INTERCEPT] * bool((coefficients["term"] != INTERCEPT).any())
    table = table[~table["term"].isin(hidden)]
    table = table.sort_values("term", key=lambda terms: terms.isin(SPREADS), kind="stable")
    places = {key: number for number, (key, _) in enumerate(_panels(tables["effects"]))}
    names = [plain(parameter, 24) for _, parameter in places]
    terms = {
        canvas.stacked(
            *str(term).replace("]:", "] \N{MULTIPLICATION SIGN}\n").split("\n"), most=30
        ): rows
        for term, rows in table.groupby("term", sort=False)
    }
    models = table["model"].unique()
    figure, made = canvas.panels(
        title,
        len(terms),
        columns=3,
        height=ROW_HEIGHT * (len(places) + 1),
        left=width_of(names) + 0.25,
        between=0.3,
        above=canvas.room_for(terms),
        legend={plain(model): canvas.marker_key(colours[model]) for model in models},
    )
    shown = table[~table["term"].isin(SPREADS)]
    reach = 1.08 * shown[["lower", "upper"]].abs().to_numpy().max()
    for number, (axes, (name, rows)) in enumerate(zip(made, terms.items(), strict=False)):
        is_spread = rows["term"].iloc[0] in SPREADS
        for row in rows.to_dict("records"):
            y, colour = places[row["model"], row["parameter"]], colours[row["model"]]
            clear = not is_spread and (row["lower"] > 0 or row["upper"] < 0)
            axes.plot([row["lower"], row["upper"]], [y, y], color=colour, linewidth=1.4)
            face = colour if clear else "white"
            axes.plot(row["mean"], y, "o", color=colour, markerfacecolor=face, markersize=5)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_xlim(*(0, None) if is_spread else (-reach, reach))
        axes.set_ylim(len(places) - 0.4, -0.6)
        axes.grid(axis="y", color=WASH)
        axes.set_axisbelow(True)
        axes.spines["left"].set_visible(False)
        canvas.name_ticks(axes.yaxis, [""] * len(names) if number % 3 else names)
        canvas.label(axes, name, "SD (probit scale)" if is_spread else "Effect (probit scale)")
    return figure


def finding(title: str, account: Account, colours: Colours) -> Figure:
    """What the finding is about: along the scores, if it tells of any, or else in each cell."""
    tables, asked = dict(account.tables), pd.DataFrame({"parameter": account.quantities})
    curves = asked.merge(tables["typical_curves"])
    tables |= {
        "typical_values": asked.merge(tables["typical_values"]),
        "typical_curves": curves[curves["score"].isin(account.columns)],
    }
    draw = _scores if len(tables["typical_curves"]) else _cells
    return draw(title, tables, colours, lambda key: _in_words(account.words(key[1])))


def _in_words(words: str) -> str:
    lines = textwrap.wrap(words.removeprefix("the "), 40, max_lines=3)
    return canvas.stacked(capitalised(lines[0]), *lines[1:], most=44)


def _estimated(tables: Tables, name: str) -> Tables:
    """Without the implied rates, which the finding shows where they matter."""
    return tables | {name: tables[name][~tables[name]["parameter"].isin(LEARNING_RATES)]}


def cells(title: str, tables: Tables, colours: Colours) -> Figure:
    return _cells(title, _estimated(tables, "typical_values"), colours, lambda k: _title(k, tables))


def scores(title: str, tables: Tables, colours: Colours) -> Figure:
    return _scores(
        title, _estimated(tables, "typical_curves"), colours, lambda k: _title(k, tables)
    )


def _cells(title: str, tables: Tables, colours: Colours, heading: Heading) -> Figure:
    values = tables["typical_values"]
    panels = _panels(values[values["score"] == ""])
    most = max(len(rows) for _, rows in panels)
    figure, made = canvas.panels(
        title,
        len(panels),
        columns=2,
        height=max(0.5, min(0.3 * most, ROW_HEIGHT * most + 0.6)),
        left=width_of(short_names(values["cell"])) + 0.25,
        above=canvas.room_for(heading(key) for key, _ in panels),
        below=0.35,
    )
    for axes, (key, rows) in zip(made, panels, strict=False):
        people = _of(tables["posterior"], key)
        cell_strips(axes, rows, people["cell"], people["mean"], colours[key[0]])
        canvas.label(axes, heading(key))
    return figure


def _scores(title: str, tables: Tables, colours: Colours, heading: Heading) -> Figure:
    curves = tables["typical_curves"]
    panels = _panels(curves, "score")
    shades, legend = shades_of(curves["cell"])
    above = canvas.room_for(heading(key) for key, _ in panels)
    figure, made = canvas.panels(
        title, len(panels), columns=2, height=1.5, left=0.6, above=above, legend=legend
    )
    known = tables["population_scores"]
    for axes, (key, rows) in zip(made, panels, strict=False):
        people = _of(tables["posterior"], key).merge(known[known["score"] == key[2]])
        for cell, line in rows.groupby("cell", sort=False):
            shade, own = shades.get(str(cell), colours[key[0]]), people[people["cell"] == cell]
            band(axes, line, shade)
            canvas.dots(axes, own["score_value"], own["mean"], shade, len(people))
        canvas.label(axes, heading(key), plain(key[2], 30))
    return figure


def shrinkage(title: str, tables: Tables, colours: Colours) -> Figure:
    panels = _panels(tables["posterior"])
    figure, made = canvas.panels(title, len(panels), columns=3, height=1.7)
    for axes, (key, rows) in zip(made, panels, strict=False):
        x, many = rows["separate_fit"], len(rows) > canvas.MOST_VECTOR_POINTS
        axes.vlines(x, rows["lower"], rows["upper"], color=PALE, linewidth=0.7, rasterized=many)
        canvas.dots(axes, x, rows["mean"], colours[key[0]])
        _diagonal(axes)
        canvas.label(axes, _title(key, tables), "Separate fit", "In the population")
    return figure


def retest(title: str, tables: Tables, colours: Colours) -> Figure:
    panels = _panels(tables["reliability"])
    legend = {"Separate fits": canvas.marker_key(PALE)} | {
        f"In the population of {plain(model)}": canvas.marker_key(colours[model])
        for model in tables["reliability"]["model"].unique()
    }
    figure, made = canvas.panels(
        title, len(panels), columns=3, height=1.7, above=0.45, legend=legend
    )
    for axes, (key, rows) in zip(made, panels, strict=False):
        people = _of(tables["posterior"], key)
        wide = by_session(people, "mean")
        alone = by_session(people, "separate_fit")
        # The two sessions that most people have both of, and of those the first.
        both = np.triu(wide.notna().T.to_numpy(int) @ wide.notna().to_numpy(int), 1)
        pair = wide.columns[list(np.unravel_index(both.argmax(), both.shape))]
        canvas.dots(axes, alone[pair[0]], alone[pair[1]], PALE)
        canvas.dots(axes, wide[pair[0]], wide[pair[1]], colours[key[0]])
        _diagonal(axes)
        mean, lower, upper = map(HUNDREDTHS, rows[["mean", "lower", "upper"]].iloc[0])
        x, y = (plain(series_names(each, "")[0], 36) for each in pair)
        canvas.label(axes, f"{_title(key, tables)}\nreliability {mean} [{lower}, {upper}]", x, y)
    return figure


def traces(title: str, tables: Tables, colours: Colours) -> Figure:
    panels = _panels(tables["traces"], "term")
    figure, made = canvas.panels(title, len(panels), columns=2, height=1.1, left=0.55, above=0.45)
    for axes, (key, rows) in zip(made, panels, strict=False):
        for (_, chain), shade in zip(rows.groupby("chain"), PALETTE, strict=False):
            axes.plot(chain["sweep"], chain["value"], color=shade, linewidth=0.6, alpha=0.8)
        own = _of(tables["effects"], key)
        r_hat = own.loc[own["term"] == key[2], "r_hat"].iloc[0]
        heading = f"{_title(key, tables)} · R-hat {r_hat:.3f}\n{plain(key[2], 48)}"
        canvas.label(axes, heading, "Sweep")
    return figure


def _diagonal(axes: Axes) -> None:
    ends = (*axes.get_xlim(), *axes.get_ylim())
    span = min(ends), max(ends)
    axes.plot(span, span, color=GREY, linewidth=0.7, zorder=0)
    axes.set(xlim=span, ylim=span)
