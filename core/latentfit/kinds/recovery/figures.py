"""Whether simulated people's models and parameters come back."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from latentfit.drawing import canvas
from latentfit.drawing.colours import DARK, INK, WASH
from latentfit.drawing.lettering import SMALL, plain, width_of
from latentfit.jobs.contents import declared_parameters
from latentfit.jobs.job_result import JobResult
from latentfit.wording import with_minus_signs

SHADES = LinearSegmentedColormap.from_list("share", [WASH, DARK])


def recovery_matrices(table: pd.DataFrame) -> Figure:
    """The confusion matrix, its inversion, and the mean BICs."""
    fitted, generators = list(table["fitted"].unique()), list(table["generator"].unique())

    def matrix(column: str) -> pd.DataFrame:
        wide = table.pivot(index="generator", columns="fitted", values=column)
        return wide.reindex(index=generators, columns=fitted).astype(float)

    confusion, inversion, bic = map(matrix, ("proportion", "inversion", "mean_bic"))
    behind = bic.sub(bic.min(axis=1), axis=0)
    nearness = 1 - behind.div(behind.max(axis=1), axis=0).fillna(0)
    views: list[tuple[str, pd.DataFrame, pd.DataFrame, Callable[[float], str]]] = [
        ("P(winner | generator)\nRows sum to 1, less ties", confusion, confusion, "{:.2f}".format),
        ("P(generator | winner)\nColumns sum to 1", inversion, inversion, "{:.2f}".format),
        ("Mean BIC\nEach row's lowest is darkest", bic, nearness, "{:.1f}".format),
    ]
    across, down = ([plain(name, 18) for name in names] for names in (fitted, generators))
    columns = 3 if len(fitted) <= 3 else 1
    slanted = width_of(across) * len(fitted) > (1.9 if columns == 3 else 6)
    figure, panels = canvas.panels(
        "Model recovery",
        len(views),
        columns=columns,
        height=len(generators) * (0.6 if columns == 3 else 0.32),
        left=0.45 + width_of(down),
        between=0.3,
        above=0.48,
        below=0.5 + slanted * width_of(across) / 2,
    )
    for number, (axes, (title, values, shades, written)) in enumerate(
        zip(panels, views, strict=True)
    ):
        _draw_matrix(axes, values, shades, written)
        slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        canvas.name_ticks(axes.xaxis, across, **slant)
        first = number % columns == 0
        canvas.name_ticks(axes.yaxis, down if first else [])
        canvas.label(axes, title, "Fitted model", "Generator" if first else "")
    return figure


def _draw_matrix(
    axes: Axes, values: pd.DataFrame, shades: pd.DataFrame, written: Callable[[float], str]
) -> None:
    darkness = shades.fillna(0).to_numpy()
    down, across = (np.arange(size + 1) - 0.5 for size in values.shape)
    axes.pcolormesh(across, down, darkness, cmap=SHADES, vmin=0, vmax=1, edgecolor="white")
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        text = "never won" if np.isnan(value) else with_minus_signs(written(value))
        colour = "white" if darkness[row, column] > 0.55 else INK
        axes.text(column, row, text, ha="center", va="center", color=colour, size=SMALL)


def parameter_recovery(result: JobResult, pairs: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """True against recovered values, each model fitted to its own simulations."""
    views = list(pairs.groupby(["model", "parameter"], sort=False))
    pearson = summary.set_index(["model", "parameter"])["pearson"].to_dict()
    colours = result.colours
    figure, panels = canvas.panels(
        "Parameter recovery",
        len(views),
        columns=4,
        height=1.25,
        left=0.68,
        between=0.68,
        above=0.45,
    )
    for axes, (key, points) in zip(panels, views, strict=False):
        title, name = map(str, key)
        values = canvas.true_and_recovered(axes, points, colours[title])
        if canvas.logarithmic(declared_parameters(result, title).get(name), values):
            axes.set(xscale="log", yscale="log")
            canvas.log_ticks(axes.xaxis)
            canvas.log_ticks(axes.yaxis)
        r = pearson[title, name]
        agreement = "r undefined" if pd.isna(r) else f"r = {r:.2f}"
        canvas.label(
            axes, f"{plain(title, 20)}\n{agreement}", f"True {plain(name, 18)}", "Recovered"
        )
    return figure
