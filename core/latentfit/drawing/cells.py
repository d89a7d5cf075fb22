"""A regression's cells and curves, as a population fit and a membership draw them."""

from collections.abc import Iterable, Mapping
from itertools import cycle

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentfit.drawing import canvas
from latentfit.drawing.colours import INK, PALETTE
from latentfit.drawing.lettering import plain, width_of


def short_names(cells: Iterable[str]) -> list[str]:
    """Of several labels, the levels alone."""
    parts = (cell.split(", ") for cell in cells)
    names = (each if len(each) < 2 else [part.split(" = ")[-1] for part in each] for each in parts)
    return [plain(", ".join(each) or "everyone", 30) for each in names]


def shades_of(cells: Iterable[str]) -> tuple[dict[str, str], dict[str, Artist]]:
    """A colour for each cell, and their legend."""
    shades = dict(zip(dict.fromkeys(filter(None, cells)), cycle(PALETTE), strict=False))
    return shades, {plain(cell, 60): canvas.line_key(shade) for cell, shade in shades.items()}


def cell_strips(
    axes: Axes, rows: pd.DataFrame, cells: pd.Series, points: pd.Series, colour: str
) -> None:
    for y, row in enumerate(rows.to_dict("records")):
        own = points[cells == row["cell"]]
        canvas.dots(axes, own, y + canvas.spread(len(own)), colour, alpha=0.45)
        axes.plot([row["lower"], row["upper"]], [y, y], color=INK, linewidth=1.6)
        axes.plot(row["mean"], y, "D", color=INK, markersize=4.5)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    canvas.name_ticks(axes.yaxis, short_names(rows["cell"]))


def band(axes: Axes, line: pd.DataFrame, colour: str) -> None:
    x = line["score_value"]
    axes.fill_between(x, line["lower"], line["upper"], color=colour, alpha=0.18, linewidth=0)
    axes.plot(x, line["mean"], color=colour, linewidth=1.5)


def shares(
    tables: Mapping[str, pd.DataFrame],
    covariates: pd.DataFrame,
    colours: Mapping[str, str],
    evidence: str,
) -> Figure:
    table, people = tables["membership_shares"], tables["membership_people"]
    models = table["model"].unique()
    # Of two models, one's share is the rest of the other's.
    panels = list(
        table[table["model"].isin(models[len(models) == 2 :])].groupby(["model", "score"])
    )
    along_scores = (table["score"] != "").all()
    shades, legend = shades_of(table["cell"] if along_scores else [])
    figure, made = canvas.panels(
        f"Who follows which model, by {evidence}",
        len(panels),
        columns=2,
        height=2.2,
        left=0.7 if along_scores else width_of(short_names(table["cell"])) + 0.25,
        legend=legend,
    )
    for axes, ((model, score), rows) in zip(made, panels, strict=False):
        own, colour = people[people["model"] == model], colours[str(model)]
        meaning = f"Share following {plain(str(model), 24)}"
        if not along_scores:
            cell_strips(axes, rows, own["cell"], own["alone"], colour)
            axes.set_xlim(-0.03, 1.03)
            canvas.label(axes, x=meaning)
            continue
        for cell, line in rows.groupby("cell", sort=False):
            shade, its = shades.get(str(cell), colour), own[own["cell"] == cell]
            band(axes, line, shade)
            canvas.dots(axes, covariates.loc[its["participant"], str(score)], its["alone"], shade)
        axes.set_ylim(-0.03, 1.03)
        canvas.label(axes, x=plain(str(score)), y=meaning)
    return figure
