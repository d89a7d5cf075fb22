"""Tables in which a rating's cue stands on an earlier row, or its outcome on a later one."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Ints
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn, run_numbers
from latentfit.reading.findings import KEEP_TRIALS, RATED_AFTER, Findings, name_column, named
from latentfit.reading.layouts.base import FileLayout
from latentfit.reading.layouts.jspsych import plugin_column

_NONE = -1
_MOST_CUES = 8
_SCREENS_BACK = 3
_NEARLY_ALL = 0.95
_ENOUGH = 6


class SplitTrials(FileLayout):
    name = "split-trials"

    def trials(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        cells = _with_earlier_cues(cells, plugin_column(cells), findings)
        if options.outcome_row == "next":
            cells = _with_later_outcomes(cells, plugin_column(cells), findings)
            findings.raise_problems()
        return cells


def _with_later_outcomes(cells: Cells, plugins: TextColumn | None, findings: Findings) -> Cells:
    """Move each outcome up to the row of its rating, be that a missed one, and drop its own."""
    outcome, cue = cells.role("outcome"), cells.role("cue")
    rated, has_outcome = cells.role("rating").given(), outcome.given()
    stretches = cells.stretches()
    known_cue = cue.like(rated)
    blank = ~rated & ~has_outcome & known_cue & (plugins.like(rated) if plugins else True)
    # Beside nearly every rating, such rows are the trial's other screens, not missed ratings.
    runs = run_numbers(stretches, cue.codes)
    beside = np.append(blank[1:] & (runs[1:] == runs[:-1]), False)
    beside |= np.append(False, blank[:-1] & (runs[1:] == runs[:-1]))
    are_screens = rated.any() and beside[rated].mean() > 0.95

    later = has_outcome & ~rated & ~cue.where(BREAK.__eq__)
    anchors = _latest(rated if are_screens else rated | blank, stretches)
    so_far = pd.Series(_latest(later, stretches)).groupby(stretches)
    before = np.asarray(so_far.shift(fill_value=_NONE), np.int64)
    other_cue = known_cue & cue.given() & cue.given()[anchors] & (cue.codes != cue.codes[anchors])
    anchors = np.where((anchors <= before) | other_cue, _latest(blank, stretches), anchors)
    other_cue = known_cue & cue.given() & cue.given()[anchors] & (cue.codes != cue.codes[anchors])
    moved = later & (anchors > before) & ~other_cue
    # A rating's row may hold a filler, such as 0, or a copy. Any other outcome there is its own.
    overwritten = moved & has_outcome[anchors] & (outcome.codes != outcome.codes[anchors])
    own_outcomes = len(outcome.take(rated & has_outcome).labels) > 1
    if not moved.any() or (overwritten.any() and own_outcomes):
        findings.warn(
            "No outcome was moved, since the ratings have none on later rows that could be theirs.",
            *[RATED_AFTER] * own_outcomes,
        )
        return cells
    # The outcome may be repeated on the very next screens, such as the pause after it.
    repeated = later & ~moved & ~(known_cue & cue.given()) & (before != _NONE)
    repeated &= (outcome.codes == outcome.codes[before]) & _always_repeated(later, moved, before)
    findings.problems += cells.problems(
        later & ~moved & ~repeated & ~known_cue,
        outcome,
        lambda _: "an outcome that follows no rating of its own, so that its cue is unknown.",
        KEEP_TRIALS,
    )

    own = np.arange(len(cells))
    sources = own.copy()
    sources[anchors[moved]] = own[moved]
    for role in ("cue", "trial", "phase", "state"):
        cells = cells.filled_from(role, np.where(cells.role(role).given(), own, sources))
    unused = blank & (sources == own) if are_screens else np.zeros(len(cells), bool)
    return cells.filled_from("outcome", sources).take(~(moved | repeated | unused))


def _latest(marked: Bools, stretches: Ints) -> Ints:
    """For each row, the last marked row of its stretch up to it."""
    rows = pd.Series(np.where(marked, np.arange(len(marked)), _NONE))
    return np.asarray(rows.groupby(stretches).cummax(), np.int64)


def _always_repeated(later: Bools, moved: Bools, before: Ints) -> bool:
    followed = np.zeros(len(later), bool)
    followed[before[later & ~moved & (before != _NONE)]] = True
    return bool(moved.any() and followed[moved].mean() > 0.95)


def _with_earlier_cues(cells: Cells, plugins: TextColumn | None, findings: Findings) -> Cells:
    """Where every rating stands on the same question, the cue was shown just before it."""
    cue, rated = cells.role("cue"), cells.role("rating").given()
    question = cue.take(rated).labels
    if len(question) != 1 or len(cue.labels) < 3 or rated.sum() < _ENOUGH:
        return cells
    asking = cue.like(rated) & (plugins.like(rated) if plugins else rated | cue.given())
    silent = ~asking & ~cells.role("outcome").given() & ~cue.where(BREAK.__eq__)
    stretches, rows = cells.stretches(), np.flatnonzero(asking)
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
