"""The true order of the rows, from their trial numbers, phases and places in the file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.errors import Note, Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import BREAK, TrialOrder
from latentfit.reading.cells import FROM_NAME, Cells, Codes, combined, first_rows
from latentfit.reading.findings import (
    KEEP_TRIALS,
    STATE_PATTERN,
    Findings,
    name_column,
    named,
    quoted,
)
from latentfit.reading.layouts import bids
from latentfit.reading.numbers import maybe_thousands, missing_codes, natural, to_numbers

_STATE_PHASES = Remedy("If that is wrong, state the order", "phase_order")
_TRUST_FILE = Remedy("If the rows are in their true order, say so", "file_order", True)
_DO_WITHOUT = Remedy(
    "If each row is one trial, in its true order, do without the numbers", "columns", {"trial": ""}
)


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
        stated = _ranks_across_files(cells, sessions, stated, options, findings)
        rows = np.lexsort((stated, sessions, people))
        _doubt_file_order(cells, sessions, findings)
        if options.phase_order is None and not options.file_order:
            _doubt_sorted_numbers(cells, rows[sessions[rows] == 0], findings)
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
        early = probes & (options.rating_time != "after")
        _refuse_falling_numbers(cells, runs, numbers, early, findings)
        stated = _ranks_across_files(cells, sessions, stated, options, findings)
        _doubt_file_order(cells, sessions, findings)
        return Order(np.lexsort((stated, sessions, people)), numbers, "file", True)
    if options.phase_order is None:
        if (by_number := _numbered_phases(cells)) is not None:
            stated = np.where(per_phase, by_number, 0)
            if (moved := _falling(counters, stated)).any():
                fault = "phases were ordered by their numbers, not as they appear."
                findings.warn(fault, _STATE_PHASES, place=cells.place(moved))
        elif (per_phase & _shared(sessions, cells.files, np.ones(len(cells), bool))).any():
            _ranks_across_files(cells, sessions, stated, options, findings)
        else:
            _doubt_phase_order(cells, counters, phases, per_phase, findings)
        findings.problems += cells.problems(
            per_phase & ~cells.role("phase").where(bool),
            cells.role("phase"),
            lambda _: "the phase is empty, but is needed for the order. Fill it in.",
            _TRUST_FILE,
        )
    last = probes if options.rating_time == "after" else ~probes
    rows = np.lexsort((last, numbers, cue_key, phase_key, stated, sessions, people))
    if (falling := _falling(runs[rows], numbers[rows])).any():
        findings.warn(
            "the stated order of phases goes against the trial numbers, and was followed.",
            place=cells.place(rows[falling]),
        )
    _note_gaps(cells, runs, numbers, options, findings)
    kind: TrialOrder = "cue" if per_cue.any() else "phase" if per_phase.any() else "session"
    return Order(rows, numbers, kind, not per_cue.any())


def _trial_numbers(cells: Cells, options: ReadOptions, findings: Findings) -> Floats:
    column = cells.role("trial")
    numbers: Floats = to_numbers(column.labels)[column.codes]
    unread = np.isnan(numbers)
    missing = missing_codes(options.missing)
    # A declared code such as 99 is also a trial's number, but -99 is not.
    numbers[(numbers < 0) & np.isin(numbers, [c for c in missing if isinstance(c, float)])] = np.nan
    words = unread & column.where(lambda label: label.casefold() not in missing)
    findings.problems += cells.problems(
        words,
        column,
        lambda row: f"the trial {quoted(column.text(row))} is not a number.",
        KEEP_TRIALS if (~unread).any() else _DO_WITHOUT,
    )
    if any(map(str.isdigit, column.labels)):
        grouped = column.where(maybe_thousands(column.labels).__contains__)
        findings.problems += cells.problems(
            grouped,
            column,
            lambda row: (
                f"the trial {quoted(column.text(row))} may have a thousands separator. Remove it."
            ),
        )
        numbers[grouped], words = np.nan, words | grouped
    if not options.file_order and not np.isnan(numbers).all():
        findings.problems += cells.problems(
            np.isnan(numbers) & ~words,
            column,
            lambda _: "the trial number is missing. Fill it in.",
            _TRUST_FILE,
            KEEP_TRIALS,
        )
    return numbers + 0.0


def _stated_phase_ranks(cells: Cells, options: ReadOptions, findings: Findings) -> Ints:
    column = cells.role("phase")
    if options.phase_order is None:
        return np.zeros(len(cells), np.int64)
    ranks = {phase.strip(): rank for rank, phase in enumerate(options.phase_order)}
    # A task's place holds for all its runs.
    known = [label if label in ranks else bids.task_of(label) for label in column.labels]
    if "phase" not in cells.roles:
        remedies = (name_column("phase"), *[STATE_PATTERN] * (len(cells.origins) > 1))
        findings.problems.append(
            Note("An order of phases needs phases.", "", remedies).as_problem()
        )
    elif lacking := [
        t for t, phase in zip(column.labels, known, strict=True) if phase not in ranks
    ]:
        fault = f"the stated order of phases lacks {named(lacking)}."
        row = int(column.where(lacking[0].__eq__).argmax())
        remedy = Remedy("Name every phase", "phase_order")
        findings.problems.append(cells.problem(row, column, fault, remedy))
    keys = [(ranks.get(p, 0), natural(t)) for p, t in zip(known, column.labels, strict=True)]
    places = {key: place for place, key in enumerate(sorted(keys))}
    return np.array([places[key] for key in keys])[column.codes]


def _numbered_phases(cells: Cells) -> Ints | None:
    """Each row's rank, if the phases are numbers, or the runs of one task."""
    column = cells.role("phase")
    labels = column.labels
    if column.name == FROM_NAME and len(set(map(bids.task_of, labels))) == 1:
        labels = [label.rpartition(bids.RUN)[2] for label in labels]
    numbers = to_numbers(labels)
    if np.isnan(numbers).any() or len(np.unique(numbers)) < len(numbers):
        return None
    ranks: Ints = np.argsort(np.argsort(numbers))[column.codes]
    return ranks


def _ranks_across_files(
    cells: Cells, sessions: Ints, stated: Ints, options: ReadOptions, findings: Findings
) -> Ints:
    """Where no trial numbers run through a session's files, its phases must order them."""
    everywhere = np.ones(len(cells), bool)
    if options.phase_order is None and (by_number := _numbered_phases(cells)) is not None:
        spread = _anywhere_in(sessions, _shared(sessions, cells.files, everywhere))
        stated = np.where(spread, by_number, 0)
    if (guessed := _shared(combined(sessions, stated), cells.files, everywhere)).any():
        first = np.flatnonzero(sessions == sessions[guessed.argmax()])
        files = named((cells.origins[file].name for file in pd.unique(cells.files[first])), 6)
        findings.warn(
            f"The rows of {named(cells.role('participant').take(guessed).labels)} come from "
            f"several files, whose order is a guess from their names: {files}.",
            *[STATE_PATTERN] * ("phase" not in cells.roles),
            _STATE_PHASES,
        )
    return stated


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
            "renumber one."
        )

    repeats = counted & pd.Series(np.where(counted, trials, -1)).duplicated().to_numpy()
    row = int(repeats.argmax())
    both = [int((trials == trials[row]).argmax()), row]
    # In a wide table, a row is a person.
    if cells.headings and repeats[row] and cells.place(both[:1]) != cells.place([row]):
        person, place = cells.role("participant"), cells.place(both)
        twice = f"participant {quoted(person.text(row))} has two rows ({place}). Remove one."
        visits = Remedy("If they are sessions, name their column", "columns", {"session": "NAME"})
        findings.problems.append(cells.problem(row, person, twice, visits))
        return
    apart = "If another column tells them apart, name it as the session, phase or cue"
    remedies = [Remedy(apart, "columns", {"phase": "NAME"}), KEEP_TRIALS]
    if len(cells.origins) > 1:
        remedies.append(STATE_PATTERN)
    findings.problems += cells.problems(repeats, cells.role("trial"), fault, *remedies)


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
            "order, as was stated. Take that back, or correct the numbers."
        ),
        name_column("trial"),
    )
    if (
        late := _falling(combined(runs, numbers), np.where(probes, 0, 1)) & ~np.isnan(numbers)
    ).any():
        findings.warn(
            "a probe stands after the outcome that shares its number, and was left there because "
            "the file's order was stated to be the true one.",
            place=cells.place(late),
        )


def _doubt_file_order(cells: Cells, sessions: Ints, findings: Findings) -> None:
    rows = np.flatnonzero(~cells.role("cue").where(BREAK.__eq__))
    rows = rows[np.argsort(sessions[rows], kind="stable")]
    cues = cells.groups("participant", "session", "cue")[rows]
    blocks, n_sessions = len(np.unique(cues)), len(np.unique(sessions))
    if n_sessions < blocks == np.count_nonzero(np.diff(cues)) + 1 and len(rows) >= 4 * blocks:
        findings.warn(
            "The rows are grouped by cue, and their order was taken as the true one. If the cues "
            "were in fact interleaved, a model of all cues will be wrong."
        )


def _doubt_sorted_numbers(cells: Cells, session: Ints, findings: Findings) -> None:
    phases = cells.role("phase").take(session).labels
    if phases == sorted(phases) != sorted(phases, key=natural):
        findings.warn(
            f"The rows' order was kept, but the phases look sorted as text: {named(phases)}.",
            _STATE_PHASES,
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
            "sessions.",
            _STATE_PHASES,
        )
    elif distinct and (
        _falling(counters, phases)[per_phase].any()
        or (len(distinct[0]) > 2 and list(distinct[0]) == sorted(distinct[0]))
    ):
        findings.warn(
            f"Phases were ordered as they first appear: {named(distinct[0])}. The file may have "
            "been sorted.",
            _STATE_PHASES,
        )


def _note_gaps(
    cells: Cells, runs: Ints, numbers: Floats, options: ReadOptions, findings: Findings
) -> None:
    # An index of screens skips a number at every screen that is not a trial.
    if cells.counts_screens():
        return
    rows = np.lexsort((numbers, runs))
    # Rows that the user chose not to keep explain as many numbers.
    expected = np.diff(cells.rows[rows]).clip(1) if options.keep else 1
    with np.errstate(over="ignore"):
        after_gap = rows[1:][(np.diff(runs[rows]) == 0) & (np.diff(numbers[rows]) > expected)]
    if len(after_gap):
        findings.warn(
            "trial numbers are skipped for "
            f"{named(cells.role('participant').take(after_gap).labels)}. The models cannot learn "
            "from trials that the table lacks.",
            place=cells.place(after_gap),
        )
