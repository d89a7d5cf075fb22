"""Which outcome code means the shock."""

from collections import Counter

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells
from latentfit.reading.findings import Findings, counted, declare_missing, named, quoted
from latentfit.reading.numbers import USUAL_MISSING, code_of

_TRUTH = {"true": 1.0, "t": 1.0, "wahr": 1.0, "false": 0.0, "f": 0.0, "falsch": 0.0}
_SHOCK_WORDS = {"yes", "y", "ja", "shock", "shocked", "us", "reinforced", "scream"}
_NO_SHOCK_WORDS = {
    *("no", "n", "nein", "none", "noshock", "nous", "noscream"),
    *("unreinforced", "nonreinforced", "omission", "omitted"),
}
_STATE_SHOCK = "say which code is the shock with shock (--shock CODE)"

Code = str | float


def read_outcomes(
    cells: Cells, breaks: Bools, options: ReadOptions, findings: Findings
) -> tuple[Floats, dict[str, int]]:
    """Each row's outcome, and what each code in the file was taken to mean."""
    column = cells.role("outcome")
    codes = [_code(label) for label in column.labels]
    counts: Counter[Code] = Counter()
    for position, count in enumerate(np.bincount(column.codes[~breaks]).tolist()):
        if count:
            counts[codes[position]] += count
    absent = _absent(set(counts), options)
    present = [code for code, _ in counts.most_common() if code not in absent]
    shock = None if options.shock is None else _code(options.shock)
    meanings = _meanings(present, shock)
    as_typed = dict(zip(codes, column.labels, strict=True))
    found = named(sorted(as_typed[code] for code in present))

    def rows_with(wanted: set[Code]) -> Bools:
        return (
            np.isin(column.codes, [at for at, code in enumerate(codes) if code in wanted]) & ~breaks
        )

    unclear = set(present) - set(meanings)
    if unclear and len(present) <= 2:
        if len(present) == 2:
            found = " and ".join(sorted(quoted(as_typed[code]) for code in present))
        stated = "" if options.shock is None else f", not {quoted(options.shock)}"
        fault = f"the outcomes are {found}{stated}. To go on, {_STATE_SHOCK}."
        row = int(rows_with(unclear).argmax())
        findings.problems.append(cells.problem(row, column, fault, "shock"))
    elif unclear:
        findings.problems += cells.problems(
            rows_with(unclear),
            column,
            lambda row: (
                f"the outcome {quoted(column.text(row))} is unclear. There can be two codes, and "
                f"the column has {found}. Correct it, {declare_missing(column.text(row))}, "
                f"or {_STATE_SHOCK}."
            ),
            "missing",
        )
    outcomes = np.array([meanings.get(code, np.nan) for code in codes], float)[column.codes]
    if (declared := rows_with(absent - USUAL_MISSING)).any():
        findings.warn(
            f"{cells.place(declared)}: {counted(declared.sum(), 'outcome')} with a declared "
            "missing code. Such a row is a probe, and teaches nothing."
        )
    if (overruled := breaks & (outcomes == 1)).any():
        findings.warn(f"{cells.place(overruled)}: a break has no shock, so its outcome became 0.")
    if options.shock is not None and shock not in counts:
        findings.warn(f"The shock's code {quoted(options.shock)} never occurs.")
    outcomes[breaks] = 0
    by_label = zip(column.labels, codes, strict=True)
    return outcomes, {label: meanings[code] for label, code in by_label if code in meanings}


def _code(label: str) -> Code:
    code = code_of(label)
    if isinstance(code, float):
        return code
    word = code.replace(" ", "").replace("_", "").replace("-", "")
    return word if word in _NO_SHOCK_WORDS else _TRUTH.get(code, code)


def _absent(codes: set[Code], options: ReadOptions) -> set[Code]:
    """The codes that mean no outcome at all, as against an outcome without a shock."""
    declared = set(map(_code, options.missing))
    absent: set[Code] = {*USUAL_MISSING, *declared} - {0.0, 1.0}
    # A 0 that is declared missing for the ratings is still an outcome, unless it is a third code.
    if len(codes - absent) > 2:
        absent |= declared
    # Python's None stands beside 0 and 1, but "none" beside "shock" is an outcome.
    rest = codes - absent
    if len(rest) < 2 and not rest <= {0.0, 1.0} and "none" not in declared:
        absent.discard("none")
    return absent if options.shock is None else absent - {_code(options.shock)}


def _meanings(present: list[Code], shock: Code | None) -> dict[Code, int]:
    """The codes whose meaning is clear. `present` has the most frequent first."""
    usual = {code: 1 for code in present if code == 1.0 or code in _SHOCK_WORDS}
    usual |= {code: 0 for code in present if code == 0.0 or code in _NO_SHOCK_WORDS}
    if shock is None:
        return usual
    others = [code for code in present if code != shock]
    if shock not in present and (len(others) > 1 or any(code in _SHOCK_WORDS for code in others)):
        return {}
    no_shock = [code for code in others if usual.get(code) == 0] or others[:1]
    return {shock: 1} | dict.fromkeys(no_shock, 0)
