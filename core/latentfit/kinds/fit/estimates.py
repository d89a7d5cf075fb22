"""What the fits found: their parameters, and how often the optimiser agreed with itself."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentfit.drawing import canvas
from latentfit.drawing.colours import GREY, INK
from latentfit.drawing.lettering import plain, width_of
from latentfit.jobs.contents import (
    declared_parameters,
    free_estimates,
    restarted_records,
)
from latentfit.jobs.job_result import JobResult
from latentfit.wording import series_names

FEWEST_FOR_QUARTILES = 5


def parameters(result: JobResult) -> Figure:
    """Each free parameter's estimates between its bounds, by session and cue."""
    estimates = free_estimates(result)
    series = sorted(set(zip(estimates["session"], estimates["cue"], strict=True)))
    estimates["strip"] = pd.MultiIndex.from_tuples(series).get_indexer(
        pd.MultiIndex.from_frame(estimates[["session", "cue"]])
    )
    names = [canvas.stacked(*series_names(*key), most=24) or "all fits" for key in series]
    colours, entries = result.colours, result.entries
    views = [
        (title, str(name), own)
        for title in entries
        for name, own in estimates[estimates["model"] == title].groupby("parameter", sort=False)
    ]
    legend = {"Bounds": canvas.line_key(GREY, linestyle=":", linewidth=1)}
    if any(own["strip"].value_counts().max() >= FEWEST_FOR_QUARTILES for _, _, own in views):
        legend["Median and quartiles"] = canvas.line_key(INK, marker="|", markersize=9)
    figure, panels = canvas.panels(
        "Fitted parameters",
        len(views),
        columns=3,
        height=0.2 + 0.36 * len(series),
        left=0.25 + width_of(line for name in names for line in name.splitlines()),
        between=0.35,
        legend=legend,
    )
    for number, (axes, (title, name, own)) in enumerate(zip(panels, views, strict=False)):
        parameter = declared_parameters(result, title).get(name)
        bounds = entries[title].bounds.get(name, parameter.bounds if parameter else ())
        for bound in bounds:
            axes.axvline(bound, color=GREY, linestyle=":", linewidth=1)
        if canvas.logarithmic(parameter, np.array([*bounds, *own["value"]])):
            axes.set_xscale("log")
            canvas.log_ticks(axes.xaxis)
        for strip in own["strip"].unique():
            _draw_strip(axes, strip, own.loc[own["strip"] == strip, "value"], colours[title])
        canvas.name_ticks(axes.yaxis, names if number % 3 == 0 else [])
        axes.spines["left"].set_visible(False)
        axes.set_ylim(len(series) - 0.5, -0.5)
        doubt = " (poorly recoverable)" if parameter and parameter.weak else ""
        canvas.label(axes, plain(title, 24), plain(name, 20) + doubt)
    return figure


def _draw_strip(axes: Axes, strip: int, values: pd.Series, colour: str) -> None:
    canvas.dots(axes, values, strip + canvas.spread(len(values)), colour)
    if len(values) >= FEWEST_FOR_QUARTILES:
        low, median, high = values.quantile([0.25, 0.5, 0.75])
        axes.plot([low, median, high], [strip] * 3, "|-", color=INK, markersize=9, markevery=[1])


def restarts(result: JobResult, participant: str) -> Figure:
    """Each fit's runs of BADS, sorted by likelihood, against the fit that is reported."""
    records = restarted_records(result, participant)
    colours = result.colours
    columns = 3 if len({record.model for record in records}) % 3 == 0 else 2
    titles = [
        canvas.stacked(record.model, *series_names(record.session, record.cue), most=70 // columns)
        for record in records
    ]
    figure, panels = canvas.panels(
        f"Restarts for participant {plain(participant, 50)}",
        len(records),
        columns=columns,
        height=1.4,
        left=0.8,
        above=canvas.room_for(titles),
        legend={
            "From a random start": canvas.marker_key(GREY),
            "From a point that the search found": canvas.marker_key(GREY, "D", mfc="white"),
            "The reported fit": canvas.line_key(INK, linestyle="--", linewidth=0.8),
        },
    )
    for axes, record, title in zip(panels, records, titles, strict=False):
        assert record.estimate is not None
        runs, colour = result.load_restarts(record), colours[record.model]
        ended = sorted((run.nll, run.from_search) for run in runs if run.nll is not None)
        nll, searched = (
            np.array([run[0] for run in ended]),
            np.array([run[1] for run in ended], bool),
        )
        ranks = np.arange(1, len(ended) + 1)
        axes.axhline(record.estimate.nll, color=INK, linestyle="--", linewidth=0.8)
        canvas.dots(axes, ranks[~searched], nll[~searched], colour, len(ended), alpha=1)
        axes.plot(ranks[searched], nll[searched], "D", color=colour, mfc="white", markersize=4)
        # Without a least range, differences in the sixth decimal would look like disagreement.
        low, high = min([record.estimate.nll, *nll]), max([record.estimate.nll + 1, *nll])
        axes.set_ylim(low - (high - low) / 12, high + (high - low) / 12)
        axes.set_xlim(0.4, max(1, len(ended)) + 0.6)
        axes.ticklabel_format(axis="y", useOffset=False)
        canvas.whole_ticks(axes.xaxis, 6)
        crashed = f" ({len(runs) - len(ended)} crashed)" if len(ended) < len(runs) else ""
        canvas.label(axes, title, f"Restart, best first{crashed}", "Negative log likelihood")
    return figure
