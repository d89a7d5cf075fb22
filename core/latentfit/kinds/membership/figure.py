"""The share of people who follow each model."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from latentfit.drawing import canvas
from latentfit.drawing.lettering import plain, width_of
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.population.figures import band, cell_strips, shades_of, short_names


def shares(
    tables: Tables, covariates: pd.DataFrame, colours: Mapping[str, str], evidence: str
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
