"""Screens around a rating that seem to be cues, since the cue column names whatever was shown."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Ints
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, Column, combined
from latentfit.reading.findings import Findings, counted, name_column, named, quoted
from latentfit.reading.outcomes import usual_outcome

_MOST_CUES = 8
_SCREENS_BACK = 3
_NEARLY_ALL = 0.95
_ENOUGH = 6


def with_earlier_cues(cells: Cells, plugins: Column | None, findings: Findings) -> Cells:
    """Where every rating stands on the same question, the cue was shown just before it."""
    cue, rated = cells.role("cue"), cells.role("rating").given()
    question = cue.take(rated).labels
    if len(question) != 1 or len(cue.labels) < 3 or rated.sum() < _ENOUGH:
        return cells
    asking = cue.like(rated) & (plugins.like(rated) if plugins else rated | cue.given())
    silent = ~asking & ~cells.role("outcome").given() & ~cue.where(BREAK.__eq__)
    stretches, rows = _stretches(cells), np.flatnonzero(asking)
    for back in range(1, _SCREENS_BACK + 1):
        rows = rows[(rows >= back) & silent[rows - back]]
        rows = rows[stretches[rows] == stretches[rows - back]]
        if rated[rows].sum() < _NEARLY_ALL * rated.sum():
            break
        shown = cue.take(rows - back)
        if 2 <= len(shown.labels) <= min(_MOST_CUES, len(rows) // 3) and shown.given().all():
            findings.warn(
                f"no rating's own row tells the cues apart, so the cue was taken from the row "
                f"before it: {named(shown.labels)}.",
                name_column("cue"),
                place=cells.place(rows),
            )
            sources = np.arange(len(cells))
            sources[rows] = rows - back
            moved = np.isin(np.arange(len(cells)), rows - back)
            return cells.filled_from("cue", sources).take(~moved)
    return cells


def without_echoing_cues(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """Leave out what is never rated and only repeats the outcome beside it, as a fixation does."""
    cue, outcome = cells.role("cue"), cells.role("outcome")
    trials = cue.like(cells.role("rating").given())
    others = ~trials & outcome.given() & ~cue.where(BREAK.__eq__)
    if not others.any() or not trials.any():
        return cells
    marked = pd.Series(np.where(trials, outcome.codes, np.nan)).groupby(_stretches(cells))
    echoes = np.zeros(len(cells), bool)
    for beside in (marked.ffill().to_numpy(), marked.bfill().to_numpy()):
        # A run that was stopped may end between a trial's screens.
        unlike = others & (beside != outcome.codes) & ~np.isnan(beside)
        echoes |= others & cue.like(others & (beside == outcome.codes)) & ~cue.like(unlike)
    # Agreeing on "no shock" shows nothing, since a real cue may never be shocked.
    stated = options.shock
    shocks = outcome.where(lambda text: text == stated if stated else usual_outcome(text) == 1)
    if (echoes & shocks).sum() < max(2, _NEARLY_ALL * (trials & shocks).sum()):
        return cells
    findings.warn(
        f"left out {counted(echoes.sum(), 'row')} with {named(cue.take(echoes).labels, 6)} in the "
        f"column {quoted(cue.name)}. They are never rated, and only repeat the outcome of the "
        "trial beside them.",
        place=cells.place(echoes),
    )
    return cells.take(~echoes)


def _stretches(cells: Cells) -> Ints:
    return combined(cells.groups("participant", "session"), cells.files)
