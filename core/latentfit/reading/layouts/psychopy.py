"""PsychoPy's files, which have a row for each pass of each loop."""

import re

import numpy as np

from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells, count_in, run_numbers
from latentfit.reading.findings import Findings, quoted
from latentfit.reading.layouts.base import FileLayout
from latentfit.reading.layouts.screens import agreeing, joined_rows

_COUNTER = re.compile(r"[._ ]this_?n$", re.IGNORECASE)
"""PsychoPy's `trials.thisN`, also as other programs rename it."""
_ONE_KEY = re.compile(r"\[u?'([^']*)'\]")
_ENOUGH_RUNS = 6


class PsychoPy(FileLayout):
    name = "psychopy"

    def answers(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        """The one key that was pressed may be saved as a list, `['7']`."""
        rating = cells.role("rating")
        if not rating.name.endswith(".keys"):
            return cells
        labels = [key[1] if (key := _ONE_KEY.fullmatch(text)) else text for text in rating.labels]
        return cells.with_role("rating", rating.relabelled(labels))

    def trials(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        for counter in _loop_counters(cells):
            cells = _by_loop(cells, counter, findings)
        return cells


def _loop_counters(cells: Cells) -> list[str]:
    return [c.name for c in [*cells.others, *cells.roles.values()] if _COUNTER.search(c.name)]


def _by_loop(cells: Cells, name: str, findings: Findings) -> Cells:
    """PsychoPy writes a row for each pass of an inner loop, and one more to end the outer pass."""
    counters = {c.name: c for c in [*cells.others, *cells.roles.values()]}
    inner = counters[name].given()
    outer = [counters[other] for other in _loop_counters(cells) if other != name]
    around = [column.codes for column in outer if column.given()[inner].all()]
    if not around or not inner.any():
        return cells
    passes = run_numbers(cells.files, cells.groups("participant", "session"), *around)
    closing = ~inner & np.append(False, inner[:-1] & (passes[1:] == passes[:-1]))
    closing &= cells.role("outcome").given()
    rated, loop = cells.role("rating").given(), _COUNTER.sub("", name)
    one_trial = count_in(passes, rated) <= 1
    one_trial &= agreeing(passes, cells.role("outcome")) & agreeing(passes, cells.role("cue"))
    if not closing.any():
        # The outer pass may write no row of its own. A loop of real trials has unlike ones.
        inside = one_trial[passes][inner].all() and len(np.unique(passes[inner])) >= _ENOUGH_RUNS
        if not inside or "trial" in loop.casefold():
            return cells
        return joined_rows(
            cells, passes, inner, findings, f"in PsychoPy's inner loop {quoted(loop)}"
        )
    one_trial &= count_in(passes, closing) > 0
    # After several trials, the closing row only repeats the last one's conditions.
    echo = closing & ~rated & ~one_trial[passes]
    groups = np.where(one_trial[passes], passes, passes.max() + 1 + np.cumsum(~echo))
    why = f"since PsychoPy ends the loop {quoted(loop)} with one more row"
    return joined_rows(cells, groups, np.ones(len(cells), bool), findings, why)
