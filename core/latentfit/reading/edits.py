"""Changes to the cells: keeping rows, recoding values, naming phases, applying value labels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools
from latentfit.data.errors import Note, Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells, Origin, TextColumn, encode, numbering
from latentfit.reading.checks.totals import tell_change, tell_totals, totals_of
from latentfit.reading.columns import called, fitting
from latentfit.reading.findings import Findings, name_column, named, quoted, refusal
from latentfit.reading.grid import Table
from latentfit.reading.numbers import as_written, code_of, to_numbers
from latentfit.reading.outcomes import usual_outcome
from latentfit.wording import counted

_CORRECT_KEEP = Remedy("Correct the rows to keep", "keep")
_VALUES_NAMED = 12


class Keeper:
    """Keeps rows file by file, and remembers which of the stated values it has met."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, keep = options, options.keep
        self._totals = np.zeros((2, 2), np.int64)
        self._wanted = {name: set(map(as_written, values)) for name, values in keep.items()}
        self._unmet = {name: set(values) for name, values in self._wanted.items()}
        self._present: dict[str, dict[str, None]] = {name: {} for name in keep}

    def rows(self, table: Table, outcomes_at: int | None, place: str) -> Bools:
        kept = np.ones(len(table), bool)
        for name, wanted in self._wanted.items():
            if len(found := called(table.header, name)) != 1:
                fault = (
                    f"there is no one column {quoted(name)} to keep rows by. The columns are "
                    f"{named(filter(None, table.header), 40)}."
                )
                raise refusal(fault, _CORRECT_KEEP, place=place)
            column = table.columns[found[0]]
            met = [
                wanted & {as_written(label), as_written(column.meanings.get(label, label))}
                for label in column.labels
            ]
            kept &= np.array(list(map(bool, met)), bool)[column.codes]
            self._unmet[name] -= set().union(*met)
            self._present[name] |= dict.fromkeys(column.labels[:_VALUES_NAMED])
        if self._wanted and outcomes_at is not None:
            outcomes = table.columns[outcomes_at]
            self._totals += [totals_of(c, self._options) for c in (outcomes, outcomes.take(kept))]
        return kept

    def report(self, findings: Findings) -> None:
        tell_totals("Keeping only some rows", self._totals[0], self._totals[1], findings)
        for name, unmet in self._unmet.items():
            if not unmet:
                continue
            fault = (
                f"No row has {named(sorted(unmet))} in the column {quoted(name)}, whose values "
                f"include {named(list(self._present[name])[:_VALUES_NAMED])}."
            )
            if unmet == self._wanted[name]:
                findings.problems.append(Note(fault, "", (_CORRECT_KEEP,)).as_problem(None, name))
            else:
                findings.warn(fault)


def with_joined_columns(table: Table, options: ReadOptions, origin: Origin) -> Table:
    """A stated name with a star joins the columns that fit it, of which a row fills only one."""
    for name in options.columns.values():
        if name in table.header or not (found := fitting(table.header, name)):
            continue
        columns, positions = [table.columns[at] for at in found], numbering()
        codes = np.full(len(table), positions[""], np.int32)
        for column in columns:
            new, given = encode(column.labels, positions)[column.codes], column.given()
            if (twice := given & (codes != positions[""]) & (codes != new)).any():
                line = int(table.lines[twice.argmax()])
                fault = (
                    f"{named(each.name for each in columns)} fit {quoted(name)}, and this row has "
                    "different values in them. Name fewer columns."
                )
                raise refusal(fault, place=origin.at(line), line=line)
            codes[given] = new[given]
        meanings = {code: text for column in columns for code, text in column.meanings.items()}
        rest = [column for at, column in enumerate(table.columns) if at not in found]
        table = replace(table, columns=[*rest, TextColumn(name, codes, list(positions), meanings)])
    return table


def recoded(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    for role, changes in options.recode.items():
        if role not in cells.roles:
            raise refusal(f"There is no {role} column to recode.", name_column(role))
        column = cells.roles[role]
        new = {as_written(old): value.strip() for old, value in changes.items()}
        keys = list(map(as_written, column.labels))
        if unmet := sorted(new.keys() - keys):
            findings.warn(f"The {role} {named(unmet)} never occurs, so it was not recoded.")
        labels = [new.get(key, label) for key, label in zip(keys, column.labels, strict=True)]
        before, cells = cells, cells.with_role(role, column.relabelled(labels))
        if role == "outcome":
            tell_change("Replacing values", before, cells, options, findings)
    return cells


def with_phases(cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
    """Without trial numbers, or with an index of screens, a session's trials are counted from 1."""
    if not options.phases:
        return cells
    trial = cells.role("trial")
    numbers = to_numbers(trial.labels)[trial.codes]
    if np.isnan(numbers).all() or (cells.counts_screens() and "trial" not in options.columns):
        sessions = cells.groups("participant", "session")
        order = pd.Series(np.nan_to_num(numbers)).groupby(sessions)
        numbers = np.asarray(order.rank(method="first"), np.float64)
    codes = np.full(len(cells), len(options.phases), np.int32)
    for code, (first, last) in enumerate(options.phases.values()):
        codes[(first <= numbers) & (numbers <= last)] = code
    if (outside := codes == len(options.phases)).any():
        fault = f"{counted(outside.sum(), 'trial')} outside the stated phases, kept without one."
        findings.warn(fault, place=cells.place(outside))
    phases = TextColumn("(trial numbers)", codes, [*options.phases, ""])
    return cells.with_role("phase", phases.take(np.arange(len(cells))))


def with_labels(
    column: TextColumn, role: str, options: ReadOptions, findings: Findings
) -> TextColumn:
    """Where a statistics program stored a label for each code, choose which of the two is read.

    `role` is empty for a covariate. A code that the options speak of stays a code.
    """
    meanings = {code: text for code, text in column.meanings.items() if code in column.labels}
    if not meanings:
        return column
    if role == "rating":
        some = ", ".join(f"{code} = {quoted(text)}" for code, text in list(meanings.items())[:12])
        findings.warn(f"The ratings were read as numbers. The file labels them {some}.")
    missing = {*map(code_of, options.missing if role else options.covariates_missing)}
    recoded = {*map(as_written, options.recode.get(role, ()))}
    codes = [
        t for t in filter(None, column.labels) if code_of(t) not in missing and t not in recoded
    ]
    if role in ("rating", "trial"):
        return column
    if role == "outcome" and _codes_do(codes, meanings, options):
        if options.shock is None and "1" in codes and usual_outcome(meanings.get("1", "1")) is None:
            findings.warn(
                f"The outcome 1, which the file labels {quoted(meanings['1'])}, was taken as the "
                "shock.",
                Remedy("If the other code is the shock, say so", "shock"),
            )
        return column
    # A score's few labels mark the ends of its scale.
    if not role and not all(code in meanings for code in codes):
        return column
    labelled = {code: meanings[code] for code in codes if code in meanings}
    # Two codes under one label must not become one.
    texts = list(labelled.values())
    if role != "outcome" and len(set(texts)) < len(texts):
        labelled = {code: f"{text} ({code})" for code, text in labelled.items()}
    return column.relabelled([labelled.get(label, label) for label in column.labels])


def _codes_do(codes: list[str], meanings: dict[str, str], options: ReadOptions) -> bool:
    if options.shock is not None:
        return code_of(options.shock) not in map(code_of, meanings.values())
    return all(
        code in ("0", "1") and usual_outcome(meanings.get(code, code)) in (None, int(code))
        for code in codes
    )
