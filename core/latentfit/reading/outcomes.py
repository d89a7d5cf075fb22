"""Which outcome code means the shock."""

from collections import Counter

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells, TextColumn
from latentfit.reading.findings import (
    KEEP_TRIALS,
    Findings,
    declare_missing,
    name_column,
    named,
    quoted,
    recode,
)
from latentfit.reading.numbers import USUAL_MISSING, code_of, to_numbers
from latentfit.wording import counted

_TRUTH = {"true": 1.0, "t": 1.0, "wahr": 1.0, "false": 0.0, "f": 0.0, "falsch": 0.0}
_SHOCK_WORDS = {"yes", "y", "ja", "shock", "shocked", "us", "reinforced", "scream"}
_NO_SHOCK_WORDS = {
    *("no", "n", "nein", "none", "noshock", "nous", "noscream"),
    *("unreinforced", "nonreinforced", "omission", "omitted"),
}
_STATE_SHOCK = Remedy("Say which code is the shock", "shock")
_FILLED = "filled"
_FEW_CODES = 4
_RARER = 4

Code = str | float


def read_outcomes(
    cells: Cells, breaks: Bools, options: ReadOptions, findings: Findings
) -> tuple[Floats, dict[str, int]]:
    """Each row's outcome, and what each code in the file was taken to mean."""
    column = cells.role("outcome")
    codes = [_code(label) for label in column.labels]
    meanings: dict[str, int]
    if options.outcome_scale:
        outcomes, meanings = _on_scale(cells, options.outcome_scale, breaks, options, findings), {}
    elif options.shock == _FILLED and _FILLED not in codes:
        outcomes, meanings = _by_presence(cells, options, findings)
    else:
        outcomes, meanings = _by_code(cells, codes, breaks, options, findings)
    if options.empty_outcome == "no-shock":
        outcomes[np.isnan(outcomes) & ~column.given()] = 0
        meanings |= {"(empty)": 0}
    if (declared := np.isnan(outcomes) & _declared(column, options) & ~breaks).any():
        findings.warn(
            f"{counted(declared.sum(), 'outcome')} with a declared missing code. Such a row is a "
            "probe, and teaches nothing.",
            place=cells.place(declared),
        )
    if (overruled := breaks & (outcomes > 0)).any():
        fault = "a break has no shock, so its outcome became 0."
        findings.warn(fault, place=cells.place(overruled))
    outcomes[breaks] = 0
    return outcomes, meanings


def usual_outcome(label: str) -> int | None:
    return _meanings([_code(label)], None).get(_code(label))


def _declared(column: TextColumn, options: ReadOptions) -> Bools:
    codes = set(map(_code, options.missing))
    return column.given() & column.where(lambda label: _code(label) in codes)


def _on_scale(
    cells: Cells,
    scale: tuple[float, float],
    breaks: Bools,
    options: ReadOptions,
    findings: Findings,
) -> Floats:
    column, (low, high) = cells.role("outcome"), scale
    numbers = to_numbers(column.labels)[column.codes]
    # An end of the scale that is declared missing for the ratings is still an outcome.
    given = column.given() & ~(_declared(column, options) & ~np.isin(numbers, scale))
    outcomes = np.where(given, (numbers - low) / (high - low) + 0.0, np.nan)
    if (off := given & ~breaks & ~((outcomes >= 0) & (outcomes <= 1))).any():
        findings.problems += cells.problems(
            off,
            column,
            lambda row: f"the outcome {quoted(column.text(row))} is not on {low:g}..{high:g}.",
            Remedy("State the outcomes' scale", "outcome_scale"),
            declare_missing(column.text(int(off.argmax())), "outcome"),
        )
    return outcomes


def _by_presence(
    cells: Cells, options: ReadOptions, findings: Findings
) -> tuple[Floats, dict[str, int]]:
    column = cells.role("outcome")
    filled = column.given() & ~_declared(column, options)
    if (doubtful := filled & column.where(lambda label: usual_outcome(label) == 0)).any():
        findings.warn(
            f"{counted(doubtful.sum(), 'outcome')} such as "
            f"{quoted(column.text(int(doubtful.argmax())))} counted as a shock, like any value.",
            place=cells.place(doubtful),
        )
    return np.where(filled, 1.0, np.nan), {"(any value)": 1}


def _by_code(
    cells: Cells, codes: list[Code], breaks: Bools, options: ReadOptions, findings: Findings
) -> tuple[Floats, dict[str, int]]:
    column = cells.role("outcome")
    counts: Counter[Code] = Counter()
    for position, count in enumerate(np.bincount(column.codes[~breaks]).tolist()):
        if count:
            counts[codes[position]] += count
    absent = _absent(set(counts), options)
    present = [code for code, _ in counts.most_common() if code not in absent]
    shock = None if options.shock is None else _code(options.shock)
    meanings = _meanings(present, shock)
    if {*present} == {1.0, -1.0, 0.0} and shock in (1, -1) and _RARER * counts[0.0] < counts[-1.0]:
        # Beside wins and losses, a rare 0 is a missed trial. The losses must not be declared so.
        meanings = {code: int(code == shock) for code in (1.0, -1.0)}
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
        fault = f"the outcomes are {found}{stated}."
        row = int(rows_with(unclear).argmax())
        findings.problems.append(cells.problem(row, column, fault, _STATE_SHOCK))
    elif unclear:
        first = column.text(int(rows_with(unclear).argmax()))
        remedies = [recode("outcome"), declare_missing(first, "outcome"), _STATE_SHOCK]
        if (
            len(unclear) > _FEW_CODES
            and {*meanings.values()} == {0, 1}
            and not any(isinstance(code, float) for code in unclear)
        ):
            remedies = [KEEP_TRIALS]
        elif len(unclear) > _FEW_CODES:
            measured = "If any value at all means a shock, as with its intensity, say so"
            remedies = [name_column("outcome"), Remedy(measured, "shock", _FILLED)]
        numbers = [code for code in present if isinstance(code, float)]
        if len(numbers) == len(present) and options.shock is None:
            scale = [min(0, *numbers), max(numbers)]
            graded = Remedy("If they are magnitudes, state their scale", "outcome_scale", scale)
            # Beside 0 and 1, one more number is likelier a slip or a missing code.
            remedies.insert(len(remedies) if len(unclear) == 1 else 0, graded)
        findings.problems += cells.problems(
            rows_with(unclear),
            column,
            lambda row: (
                f"the outcome {quoted(column.text(row))} is unclear. There can be two codes, and "
                f"the column has {found}."
            ),
            *remedies,
        )
    outcomes = np.array([meanings.get(code, np.nan) for code in codes], float)[column.codes]
    if options.shock is not None and shock not in counts:
        findings.warn(f"The shock's code {quoted(options.shock)} never occurs.")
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
