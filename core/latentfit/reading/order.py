"""The true order of the rows, from their trial numbers, phases and places in the file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.errors import Problem
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK, TrialOrder
from latentfit.reading.cells import Cells, Codes, combined, first_rows
from latentfit.reading.findings import Findings, ignore_column, name_column, named, quoted
from latentfit.reading.numbers import maybe_thousands, missing_codes, to_number

_STATE_PHASES = "state the order with phase_order (--phase-order A,B)"
_TRUST_FILE = "say that the rows are in their true order with file_order (--file-order)"


@dataclass(frozen=True)
class Order:
    rows: Ints
    """The rows' positions, grouped by participant and session, first trial first."""
    numbers: Floats
    """Each row's trial number, before ordering."""
    kind: TrialOrder
    cue_order_known: bool


def find_order(cells: Cells, probes: Bools, options: ReadOptions, findings: Findings) -> Order:
    people, sessions = cells.groups("participant"), cells.groups("participant", "session")
    phases = cells.groups("participant", "session", "phase")
    numbers = _trial_numbers(cells, options, findings)
    stated = _stated_phase_ranks(cells, options, findings)
    if np.isnan(numbers).all():
        rows = np.lexsort((stated, sessions, people))
        _doubt_file_order(cells, sessions, findings)
        return Order(rows, numbers, "file", True)

    cue = cells.role("cue").codes
    counted = ~probes & ~np.isnan(numbers)
    _refuse_repeats(cells, combined(phases, cue, numbers), counted, findings)
    # Each session is judged alone, since a study's script may have changed along the way.
    per_cue = _anywhere_in(sessions, _shared(combined(phases, numbers), cue, counted))
    cue_key = np.where(per_cue, cells.groups("participant", "session", "cue"), 0)
    counters = combined(sessions, cue_key)
    per_phase = _anywhere_in(sessions, _restarting(counters, phases, numbers, counted))
    phase_key = np.where(per_phase, phases, 0)
    runs = combined(sessions, phase_key, cue_key)

    if options.file_order:
        _refuse_falling_numbers(cells, runs, numbers, probes, findings)
        _doubt_file_order(cells, sessions, findings)
        return Order(np.lexsort((stated, sessions, people)), numbers, "file", True)
    if options.phase_order is None:
        _doubt_phase_order(cells, counters, phases, per_phase, findings)
        findings.problems += cells.problems(
            per_phase & ~cells.role("phase").where(bool),
            cells.role("phase"),
            lambda _: (
                f"the phase is empty, but is needed for the order. Fill it in, or {_TRUST_FILE}."
            ),
            "file_order",
        )
    rows = np.lexsort((~probes, numbers, cue_key, phase_key, stated, sessions, people))
    if (falling := _falling(runs[rows], numbers[rows])).any():
        findings.warn(
            f"{cells.place(rows[falling])}: the stated order of phases goes against the trial "
            "numbers, and was followed."
        )
    _note_gaps(cells, runs, numbers, findings)
    kind: TrialOrder = "cue" if per_cue.any() else "phase" if per_phase.any() else "session"
    return Order(rows, numbers, kind, not per_cue.any())


def _trial_numbers(cells: Cells, options: ReadOptions, findings: Findings) -> Floats:
    column = cells.role("trial")
    numbers: Floats = np.array(list(map(to_number, column.labels)))[column.codes]
    missing = missing_codes(options.missing)
    # A declared code such as 99 is also a trial's number, but -99 is not.
    numbers[(numbers < 0) & np.isin(numbers, [c for c in missing if isinstance(c, float)])] = np.nan
    words = column.where(lambda t: t.casefold() not in missing and to_number(t) != to_number(t))
    findings.problems += cells.problems(
        words,
        column,
        lambda row: (
            f"the trial {quoted(column.text(row))} is not a number. Correct it, or "
            f"{ignore_column('trial')}."
        ),
        "columns",
    )
    if any(map(str.isdigit, column.labels)):
        grouped = column.where(maybe_thousands(column.labels).__contains__)
        findings.problems += cells.problems(
            grouped,
            column,
            lambda row: (
                f"the trial {quoted(column.text(row))} may have a thousands separator. Remove it, "
                f"or {ignore_column('trial')}."
            ),
            "columns",
        )
        numbers[grouped], words = np.nan, words | grouped
    if not options.file_order and not np.isnan(numbers).all():
        findings.problems += cells.problems(
            np.isnan(numbers) & ~words,
            column,
            lambda _: f"the trial number is missing. Fill it in, or {_TRUST_FILE}.",
            "file_order",
        )
    return numbers + 0.0


def _stated_phase_ranks(cells: Cells, options: ReadOptions, findings: Findings) -> Ints:
    column = cells.role("phase")
    if options.phase_order is None:
        return np.zeros(len(cells), np.int64)
    ranks = {phase.strip(): rank for rank, phase in enumerate(options.phase_order)}
    if "phase" not in cells.roles:
        message = f"phase_order (--phase-order) needs phases. To go on, {name_column('phase')}."
        findings.problems.append(Problem(message, field="phase_order"))
    elif lacking := [label for label in column.labels if label not in ranks]:
        fault = f"phase_order (--phase-order) lacks {named(lacking)}. It must name every phase."
        row = int(column.where(lacking[0].__eq__).argmax())
        findings.problems.append(cells.problem(row, column, fault, "phase_order"))
    return np.array([ranks.get(label, 0) for label in column.labels])[column.codes]


def _anywhere_in(groups: Ints, marked: Bools) -> Bools:
    return np.isin(groups, groups[marked])


def _shared(groups: Ints, kinds: Ints | Codes, among: Bools) -> Bools:
    """The rows, of those `among`, whose kind is not that of their group's first such row."""
    rows = np.flatnonzero(among)
    first_kind = np.zeros(groups.max() + 1, np.int64)
    firsts = rows[first_rows(groups[rows])]
    first_kind[groups[firsts]] = kinds[firsts]
    shared: Bools = among & (kinds != first_kind[groups])
    return shared


def _restarting(counters: Ints, phases: Ints, numbers: Floats, counted: Bools) -> Bools:
    """Rows which show that a counter of trials starts again with a new phase."""
    lowest = pd.Series(numbers).groupby(counters).transform("min").to_numpy()
    only_probes = ~_anywhere_in(phases, counted)
    at_start = (numbers == lowest) | (only_probes & (numbers <= 1))
    twice = _shared(combined(counters, numbers), phases, counted)
    return twice | _shared(counters, phases, at_start)


def _refuse_repeats(cells: Cells, trials: Ints, counted: Bools, findings: Findings) -> None:
    def fault(row: int) -> str:
        first = int((counted & (trials == trials[row])).argmax())
        labels = [(role, cells.role(role).text(row)) for role in ("session", "phase", "cue")]
        scope = "".join(f", {role} {quoted(label)}" for role, label in labels if label)
        return (
            f"participant {quoted(cells.role('participant').text(row))}{scope} has trial "
            f"{cells.role('trial').text(row)[:20]} twice ({cells.place([first, row])}). Remove or "
            "renumber one. If another column tells them apart, name it as the session, phase or "
            "cue with columns (--column phase=NAME)."
        )

    repeats = counted & pd.Series(np.where(counted, trials, -1)).duplicated().to_numpy()
    findings.problems += cells.problems(repeats, cells.role("trial"), fault, "columns")


def _falling(runs: Ints, values: Floats | Ints) -> Bools:
    """The rows whose value is below an earlier one of their run."""
    return (pd.Series(values).groupby(runs).cummax() > values).to_numpy()


def _refuse_falling_numbers(
    cells: Cells, runs: Ints, numbers: Floats, probes: Bools, findings: Findings
) -> None:
    column = cells.role("trial")
    falling = _falling(runs, numbers)
    findings.problems += cells.problems(
        falling,
        column,
        lambda row: (
            f"trial {numbers[row]:g} comes after a later one, so the rows are not in their true "
            f"order. Leave out file_order (--file-order), or {ignore_column('trial')}."
        ),
        "file_order",
    )
    if (
        late := _falling(combined(runs, numbers), np.where(probes, 0, 1)) & ~np.isnan(numbers)
    ).any():
        findings.warn(
            f"{cells.place(late)}: a probe stands after the outcome that shares its number, and "
            "was left there because the file's order was stated to be the true one."
        )


def _doubt_file_order(cells: Cells, sessions: Ints, findings: Findings) -> None:
    participant = cells.role("participant")
    if (spread := _shared(sessions, cells.files, np.ones(len(cells), bool))).any():
        findings.warn(
            f"The rows of {named(participant.take(spread).labels)} come from several files, which "
            "were joined in the order of their names."
        )
    rows = np.flatnonzero(~cells.role("cue").where(BREAK.__eq__))
    rows = rows[np.argsort(sessions[rows], kind="stable")]
    cues = cells.groups("participant", "session", "cue")[rows]
    blocks, n_sessions = len(np.unique(cues)), len(np.unique(sessions))
    if n_sessions < blocks == np.count_nonzero(np.diff(cues)) + 1 and len(rows) >= 4 * blocks:
        findings.warn(
            "The rows are grouped by cue, and their order was taken as the true one. If the cues "
            "were in fact interleaved, a model of all cues will be wrong."
        )


def _doubt_phase_order(
    cells: Cells, counters: Ints, phases: Ints, per_phase: Bools, findings: Findings
) -> None:
    """Where only first appearance orders the phases, say so if the file looks sorted or mixed."""
    firsts = first_rows(phases)
    firsts = firsts[per_phase[firsts]]
    phase, sessions = cells.role("phase"), cells.groups("participant", "session")
    orders: dict[int, list[str]] = {}
    for row in firsts.tolist():
        orders.setdefault(int(sessions[row]), []).append(phase.text(row))
    distinct = list(dict.fromkeys(map(tuple, orders.values())))
    if len(distinct) > len(set(map(frozenset, distinct))):
        findings.warn(
            "Phases were ordered as they first appear, which differs between participants or "
            f"sessions. If all had one order, {_STATE_PHASES}."
        )
    elif distinct and (
        _falling(counters, phases)[per_phase].any()
        or (len(distinct[0]) > 2 and list(distinct[0]) == sorted(distinct[0]))
    ):
        findings.warn(
            f"Phases were ordered as they first appear: {named(distinct[0])}. If the file was "
            f"sorted and that is wrong, {_STATE_PHASES}."
        )


def _note_gaps(cells: Cells, runs: Ints, numbers: Floats, findings: Findings) -> None:
    # An index of screens skips a number at every screen that is not a trial.
    if cells.rows[-1] >= len(cells) and "index" in cells.role("trial").name.casefold():
        return
    rows = np.lexsort((numbers, runs))
    with np.errstate(over="ignore"):
        after_gap = rows[1:][(np.diff(runs[rows]) == 0) & (np.diff(numbers[rows]) > 1)]
    if len(after_gap):
        findings.warn(
            f"{cells.place(after_gap)}: trial numbers are skipped for "
            f"{named(cells.role('participant').take(after_gap).labels)}. The models cannot learn "
            "from trials that the table lacks."
        )
