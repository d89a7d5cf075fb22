"""Rows that are no trials: instructions, pauses, and the last of a run that was stopped."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools
from latentfit.data.errors import TableError
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn
from latentfit.reading.checks.totals import shocks_in
from latentfit.reading.findings import Findings, named, quoted
from latentfit.reading.layouts.base import FileLayout
from latentfit.reading.layouts.jspsych import plugin_column
from latentfit.wording import counted

_NEARLY_ALL = 0.95


class OtherRows(FileLayout):
    name = "other-rows"

    def trials(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        outcome, cue = cells.role("outcome"), cells.role("cue")
        informative = outcome.given() | cells.role("rating").given() | cue.where(BREAK.__eq__)
        # Beside a named cue, the outcome "none" may mean that there was no shock.
        informative |= outcome.where(lambda label: label.casefold() == "none") & cue.given()
        if not informative.any():
            raise TableError(f"{cells.origins[0].name}: no row has an outcome or a rating.")
        trials = _trial_rows(cells, informative, plugin_column(cells))
        if not trials.all():
            findings.warn(
                f"left out {counted((~trials).sum(), 'row')} with neither an outcome nor a rating, "
                "and without the labels of a trial.",
                place=cells.place(~trials),
            )
        cells = _without_aborted_rows(cells.take(trials), options, findings)
        return _without_echoing_cues(cells, options, findings)


def _without_echoing_cues(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """Leave out what is never rated and only repeats the outcome beside it, as a fixation does."""
    cue, outcome = cells.role("cue"), cells.role("outcome")
    trials = cue.like(cells.role("rating").given())
    others = ~trials & outcome.given() & ~cue.where(BREAK.__eq__)
    if not others.any() or not trials.any():
        return cells
    marked = pd.Series(np.where(trials, outcome.codes, np.nan)).groupby(cells.stretches())
    echoes = np.zeros(len(cells), bool)
    for beside in (marked.ffill().to_numpy(), marked.bfill().to_numpy()):
        # A run that was stopped may end between a trial's screens.
        unlike = others & (beside != outcome.codes) & ~np.isnan(beside)
        echoes |= others & cue.like(others & (beside == outcome.codes)) & ~cue.like(unlike)
    # Agreeing on "no shock" shows nothing, since a real cue may never be shocked.
    shocks = shocks_in(outcome, options)
    if (echoes & shocks).sum() < max(2, _NEARLY_ALL * (trials & shocks).sum()):
        return cells
    findings.warn(
        f"left out {counted(echoes.sum(), 'row')} with {named(cue.take(echoes).labels, 6)} in the "
        f"column {quoted(cue.name)}. They are never rated, and only repeat the outcome of the "
        "trial beside them.",
        place=cells.place(echoes),
    )
    return cells.take(~echoes)


def _without_aborted_rows(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """A run that is stopped in a trial leaves a last row with the rating, but no conditions."""
    unlabelled = np.zeros(len(cells), bool)
    for role in ("cue",) if options.file_order else ("cue", "trial"):
        column = cells.role(role)
        filled = column.where(bool) if role == "cue" else column.given()
        unlabelled |= ~filled & filled.any()
    if not (unlabelled := unlabelled & ~cells.role("outcome").given()).any():
        return cells
    runs = cells.stretches()
    aborted = unlabelled & ~pd.Series(runs).duplicated(keep="last").to_numpy()
    aborted &= (np.bincount(runs, unlabelled) == 1)[runs] & (np.bincount(runs) > 1)[runs]
    if not aborted.any():
        return cells
    findings.warn(
        f"left out {counted(aborted.sum(), 'last row')} with a rating but without the labels and "
        "outcome of a trial. The run seems to have been stopped there.",
        place=cells.place(aborted),
    )
    return cells.take(~aborted)


def _trial_rows(cells: Cells, informative: Bools, plugins: TextColumn | None) -> Bools:
    """Rows with an outcome or a rating, and rows that lack both but are labelled like those."""
    alike = np.ones(len(cells), bool)
    if "participant" in cells.roles:
        alike &= cells.roles["participant"].where(bool)
    if "trial" in cells.roles:
        alike &= cells.roles["trial"].given()
    unlabelled = not cells.roles.keys() & {"cue", "trial"}
    for column in (cells.role("participant" if unlabelled else "cue"), plugins):
        if column:
            alike &= column.like(informative)
    return informative | alike
