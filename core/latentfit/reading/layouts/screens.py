"""Tables with several rows for one trial, each repeating its outcome.

Left as they are, each shock would be learned from several times. The rows are joined where the
table shows which belong together: by a trial number or a steady rhythm.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Ints
from latentfit.data.errors import Note, Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn, combined, count_in, first_rows, run_numbers
from latentfit.reading.findings import KEEP_TRIALS, Findings, proposal, quoted
from latentfit.reading.layouts.base import FileLayout
from latentfit.reading.layouts.jspsych import plugin_column
from latentfit.wording import counted

_ASKS_FOR_RATING = re.compile("slider|likert")
_NEARLY_ALL = 0.95
_ENOUGH_RUNS = 6
_ENOUGH_ECHOES = 4
_CODES = 3
_LONE_SHARE = 0.2
"""In a real sequence, at least this share of the runs of like trials are one trial long."""
_KEEP = "If so, keep one row of each trial"


class Screens(FileLayout):
    name = "screens"

    def trials(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        return _by_rhythm(_by_number(cells, options, findings), options, findings)


def _with_outcome(cells: Cells, options: ReadOptions) -> Bools:
    rows = cells.role("outcome").given() | (options.empty_outcome == "no-shock")
    return rows & ~cells.role("cue").where(BREAK.__eq__)


def agreeing(groups: Ints, column: TextColumn) -> Bools:
    """The groups whose filled cells are all alike."""
    rows = np.flatnonzero(column.given())
    distinct = np.zeros(len(groups), bool)
    distinct[rows[first_rows(combined(groups[rows], column.codes[rows]))]] = True
    return count_in(groups, distinct) <= 1


def joined_rows(cells: Cells, groups: Ints, joining: Bools, findings: Findings, why: str) -> Cells:
    """One row for each group of the `joining` rows, with the first filled cell of each role."""
    own = np.arange(len(cells))
    groups = np.where(joining, groups, groups.max() + 1 + own)

    def first_filled(role: str) -> Ints:
        ranks = np.where(cells.role(role).given(), own, own + len(cells))
        return pd.Series(ranks).groupby(groups).transform("min").to_numpy(np.int64) % len(cells)

    kept = first_filled("rating") == own
    if kept.all():
        return cells
    findings.warn(
        f"{counted((~kept).sum(), 'row')} repeated the trial of a row beside them, {why}. Each "
        "trial was counted once.",
        place=cells.place(~kept),
    )
    for role in ("outcome", "cue", "trial", "phase", "state"):
        sources = np.where(cells.role(role).given(), own, first_filled(role))
        cells = cells.filled_from(role, sources)
    return cells.take(kept)


def _by_number(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """Where most trials' numbers stand on neighbouring rows, as with a row for each screen."""
    trial = cells.role("trial")
    if not (trial.codes[1:] == trial.codes[:-1]).any():
        return cells
    groups = run_numbers(cells.groups("participant", "session", "phase", "cue"), trial.codes)
    rows = _with_outcome(cells, options) & trial.given()
    sizes, rated = count_in(groups, rows), count_in(groups, rows & cells.role("rating").given())
    shocks = count_in(groups, cells.role("outcome").given() & rows)
    if (sizes > 1).sum() < 2 or (sizes > 1).sum() <= (sizes == 1).sum():
        return cells
    one_trial = agreeing(groups, cells.role("outcome")) | (shocks == 0)
    if not one_trial.all():
        return cells
    if (unclear := rows & (rated > 1)[groups]).any():
        fault = "each trial has several rows, and more than one of them has a response."
        note = Note(fault, cells.place(unclear), tuple(_ways_to_keep(cells, groups, rows)))
        findings.problems.append(note.as_problem(int(cells.lines[unclear.argmax()]), trial.name))
        findings.raise_problems()
    return joined_rows(cells, groups, rows, findings, "under the same number")


def _by_rhythm(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """Without shared numbers, repeats show as a cue and outcome that never stand alone."""
    among = _with_outcome(cells, options)
    rows = np.flatnonzero(among)
    if len(rows) < 2:
        return cells
    outcome = cells.role("outcome")
    sessions = cells.groups("participant", "session")[rows]
    kinds = combined(cells.role("cue").codes[rows], outcome.codes[rows])
    runs = run_numbers(sessions, cells.role("phase").codes[rows], kinds)
    lengths = np.bincount(runs)
    rated = cells.role("rating").given()[rows]
    if (lengths > 1).mean() < 1 - _LONE_SHARE:
        _doubt_echoes(cells, rows, runs, rated, findings)
        return cells
    plugins = plugin_column(cells)
    twins = (runs[1:] == runs[:-1]) & (rated[1:] != rated[:-1])
    twinned = (
        rated.any() and (np.append(twins, False) | np.append(False, twins))[rated].mean() > 0.95
    )
    ratings = count_in(runs, rated)
    enough = len(lengths) >= _ENOUGH_RUNS and (lengths > 1).mean() >= _NEARLY_ALL
    one_rating = enough and (ratings == 1).mean() >= _LONE_SHARE
    step = np.gcd.reduce(lengths)
    steady = enough and step > 1 and _LONE_SHARE <= (lengths == step).mean() < 1
    # Only jsPsych is known to write a row per screen. Stated trial numbers overrule that.
    of_screens = plugins is not None and "trial" not in options.columns
    of_screens &= not (plugins and plugins.where(_ASKS_FOR_RATING.search)[rows].all())
    mixed = plugins is not None and len(np.unique(plugins.codes[rows])) > 1 and twinned
    if not (one_rating or steady or (of_screens and mixed)):
        _doubt_echoes(cells, rows, runs, rated, findings)
        return cells
    groups = np.full(len(cells), len(cells), np.int64)
    if of_screens and one_rating and (trials := _beats(runs, kinds, sessions, rated)) is not None:
        groups[rows] = trials
        return joined_rows(cells, groups, among, findings, "on another screen")
    groups[rows] = runs
    fault = (
        "each trial seems to have its outcome on several screens or rows, and would be learned "
        "from several times."
    )
    numbered = Remedy(
        "If each row is a trial, name a column that counts them", "columns", {"trial": "NAME"}
    )
    note = Note(fault, cells.place(among & (groups == np.argmax(lengths > 1))))
    remedies = tuple(_ways_to_keep(cells, groups, among))
    if of_screens and (one_rating or mixed):
        problem = Note(note.fault, note.place, (*remedies, numbered))
        findings.problems.append(problem.as_problem(int(cells.lines[rows[0]]), outcome.name))
    else:
        findings.warn(note.fault, *remedies, place=note.place)
    return cells


def _doubt_echoes(cells: Cells, rows: Ints, runs: Ints, rated: Bools, findings: Findings) -> None:
    """One outcome alone may be repeated, as when giving the shock writes a row of its own."""
    outcome = cells.role("outcome")
    unrated, ratings = count_in(runs, ~rated), count_in(runs, rated)
    of_run = outcome.codes[rows][first_rows(runs)]
    rating = cells.role("rating").codes[rows]
    copies = run_numbers(runs, rating)
    for code in np.unique(of_run)[:_CODES]:
        own, with_code = (of_run == code) & (ratings > 0), outcome.codes[rows] == code
        blank = own.sum() >= _ENOUGH_ECHOES and (unrated >= ratings)[own].mean() >= _NEARLY_ALL
        # Where only some trials are rated by design, many runs have no rating at all.
        blank &= own.sum() >= (1 - _LONE_SHARE) * (of_run == code).sum()
        copied = np.gcd.reduce(np.bincount(copies)[copies[with_code & rated]]) > 1
        if blank or (copied and len(np.unique(rating[with_code & rated])) >= _ENOUGH_ECHOES):
            findings.warn(
                f"nearly every rated row with the outcome {quoted(outcome.labels[code])} has a row "
                "beside it that repeats its cue and outcome, with no rating of its own. Each was "
                "read as a trial, and is learned from.",
                KEEP_TRIALS,
                place=cells.place(rows[own[runs] & (~rated if blank else rated)]),
                kind="echoes",
            )


def _beats(runs: Ints, kinds: Ints, sessions: Ints, rated: Bools) -> Ints | None:
    """Each row's trial, if all trials of one cue and outcome have the same number of screens."""
    starts, lengths = first_rows(runs), np.bincount(runs)
    # A session's last trial may have been cut short.
    whole = np.append(sessions[starts][1:] == sessions[starts][:-1], False)
    answers = np.flatnonzero(rated)
    paired = runs[answers][1:] == runs[answers][:-1]
    steps = np.zeros(kinds.max() + 1, np.int64)
    np.gcd.at(steps, kinds[starts][whole], lengths[whole])
    np.gcd.at(steps, kinds[answers][1:][paired], np.diff(answers)[paired])
    steps[steps == 0] = np.gcd.reduce(steps)
    if steps.min() < 2:
        return None
    trials = run_numbers(runs, (np.arange(len(runs)) - starts[runs]) // steps[kinds])
    return trials if count_in(trials, rated).max() <= 1 else None


def _ways_to_keep(cells: Cells, groups: Ints, rows: Bools) -> Iterator[Remedy]:
    """A column's values that mark rated rows in nearly every group, and only some of its rows."""
    rated = rows & cells.role("rating").given()
    present = count_in(groups, rows) > 0
    rating = cells.role("rating")
    # "Zone Type" says more to a reader than "Screen Number".
    for column in sorted(cells.others, key=lambda each: any(map(str.isdigit, each.labels[:9]))):
        codes = np.unique(column.codes[rated]).tolist()
        fitting = [
            column.labels[code]
            for code in (codes if len(codes) <= 4 else ())
            if (count_in(groups, rows & (column.codes == code))[present] > 0).mean() >= _NEARLY_ALL
            and (column.codes[rows] == code).mean() <= 0.6
            # Neither a button nor a slider's starting point varies.
            and len(np.unique(rating.codes[rated & (column.codes == code)])) > 1
        ]
        if fitting:
            for label in fitting:
                action = f"If the ratings are on the rows with {quoted(label)}, keep only those"
                yield proposal(action, "keep", {column.name: [label]})
            return
    yield Remedy(_KEEP, "keep")
