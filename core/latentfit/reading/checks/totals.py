"""Two promises about the result: no outcome comes or goes unsaid, and nobody vanishes unnamed."""

from collections import Counter, defaultdict

import numpy as np

from latentfit.data.arrays import Bools, Ints
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import FROM_NAME, Cells, TextColumn, first_rows
from latentfit.reading.findings import Findings, named, quoted
from latentfit.reading.numbers import USUAL_MISSING, as_written, code_of
from latentfit.reading.outcomes import usual_outcome
from latentfit.wording import counted

_PEOPLE_NAMED = 200


def shocks_in(outcome: TextColumn, options: ReadOptions) -> Bools:
    """As far as can be told before the column's codes have been judged."""
    if options.shock is None:
        return outcome.where(lambda text: usual_outcome(text) == 1)
    shock = code_of(options.shock)
    coded = outcome.where(lambda text: code_of(text) == shock)
    return outcome.given() if shock == "filled" and not coded.any() else coded


def totals_of(outcome: TextColumn, options: ReadOptions) -> Ints:
    """The numbers of outcomes and of shocks."""
    return np.array([outcome.given().sum(), shocks_in(outcome, options).sum()])


def tell_change(
    step: str, before: Cells, after: Cells, options: ReadOptions, findings: Findings
) -> None:
    old, new = (totals_of(cells.role("outcome"), options) for cells in (before, after))
    tell_totals(step, old, new, findings)


def tell_totals(step: str, before: Ints, after: Ints, findings: Findings) -> None:
    if (before != after).any():
        old, new = (
            f"{counted(n, 'outcome')} with {counted(k, 'shock')}" for n, k in (before, after)
        )
        findings.warn(f"{step} turned {old} into {new}.")


def name_absent_people(cells: Cells, options: ReadOptions, findings: Findings) -> None:
    present = set(cells.role("participant").labels)
    renamed = set(map(as_written, options.recode.get("participant", ())))
    absent = [
        person
        for person in dict.fromkeys(map(str.strip, findings.people))
        if not {person, f"sub-{person}"} & present
        and person.casefold() not in USUAL_MISSING
        and as_written(person) not in renamed
    ]
    if absent:
        findings.warn(f"There are no trials of {named(absent, _PEOPLE_NAMED)}, who are left out.")
    _name_absent_files(cells, findings)


def _name_absent_files(cells: Cells, findings: Findings) -> None:
    """Where a session or phase is a file, a lost file would leave no gap in any trial numbers."""
    roles = [role for role in ("session", "phase") if cells.role(role).name == FROM_NAME]
    if not roles:
        return
    person, columns = cells.role("participant"), list(map(cells.role, roles))
    parts = defaultdict(set)
    for row in first_rows(cells.groups("participant", *roles)).tolist():
        parts[person.text(row)].add(", ".join(filter(None, (c.text(row) for c in columns))))
    people_with = Counter(map(frozenset, parts.values()))
    usual = max(people_with, key=lambda each: (people_with[each], len(each)))
    for part in sorted(usual):
        if lacking := [who for who, own in parts.items() if own < usual and part not in own]:
            who = named(lacking, _PEOPLE_NAMED)
            findings.warn(f"There are no trials of {quoted(part)} for {who}, though others have.")
