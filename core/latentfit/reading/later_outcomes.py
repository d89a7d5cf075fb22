"""Tables in which a rating's outcome stands on a later row."""

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Ints
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, Column, combined, run_numbers
from latentfit.reading.findings import KEEP_TRIALS, Findings

_NONE = -1


def with_later_outcomes(cells: Cells, plugins: Column | None, findings: Findings) -> Cells:
    """Move each outcome up to the row of its rating, be that a missed one, and drop its own."""
    outcome, cue = cells.role("outcome"), cells.role("cue")
    rated, has_outcome = cells.role("rating").given(), outcome.given()
    stretches = combined(cells.groups("participant", "session"), cells.files)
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
