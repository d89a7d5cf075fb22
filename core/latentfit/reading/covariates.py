"""Covariates: the columns that hold one value for a participant's session."""

import re

import numpy as np
import pandas as pd

from latentfit.data.arrays import Ints
from latentfit.data.errors import Note, Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.series import LEVELS_COLUMN
from latentfit.reading.cells import Cells, TextColumn, first_rows
from latentfit.reading.findings import Findings, declare_missing, named, proposal, quoted
from latentfit.reading.labels import spellings_of_one
from latentfit.reading.numbers import USUAL_MISSING, code_of, maybe_thousands, missing_codes

KEYS = ["participant", "session"]
_OPTION = "covariates_missing"
_CODE = re.compile(r"-9|-?(9+[789]|88+|77+|66+)")
_FAR = 3
_ALL_REAL = Remedy("If every value is a score, say so", _OPTION, ["none"], exact=True)


def constant_columns(
    cells: Cells, options: ReadOptions, findings: Findings
) -> tuple[pd.DataFrame, list[str]]:
    """The covariates of each participant's session, and the names of the columns that vary."""
    # Numbered in the trial table's order, which keeps a participant's sessions together.
    keys = cells.role("participant").codes.astype(np.int64) * len(cells) + cells.groups(*KEYS)
    groups = pd.factorize(keys, sort=True)[0]
    table = key_table(cells, first_rows(groups))
    spare = len(USUAL_MISSING) + len(options.missing) + len(options.covariates_missing)
    covariates, varying = {}, []
    for column in (other for other in cells.others if other.name != LEVELS_COLUMN):
        # Far more texts than sessions, as with reaction times, need not be parsed to tell.
        too_many = len(column.labels) > 2 * len(table) + spare
        noted = Findings()
        values = None if too_many else per_group(column, groups, options, noted, ask=False)
        if values is None or column.name in KEYS:
            varying.append(column.name)
        elif values.notna().any():
            covariates[column.name] = values
            findings.include(noted)
    return pd.concat([table, pd.DataFrame(covariates, table.index)], axis="columns"), varying


def key_table(cells: Cells, rows: Ints) -> pd.DataFrame:
    columns = {role: cells.role(role) for role in KEYS}
    return pd.DataFrame(
        {role: np.array(c.labels, object)[c.codes[rows]] for role, c in columns.items()},
        dtype="str",
    )


def per_group(
    column: TextColumn, groups: Ints, options: ReadOptions, findings: Findings, *, ask: bool
) -> pd.Series | None:
    """Each group's one value, ignoring empty cells. None if any group has two.

    With `ask`, a value that looks like a missing code is a problem. Without, it is taken as
    missing, with a warning: a column beside the trials must not keep them from being read.
    """
    codes, values = pd.factorize(_values(column, options, findings, ask))
    codes = codes[column.codes]
    chosen = np.full(groups.max() + 1, -1)
    chosen[groups[codes >= 0]] = codes[codes >= 0]
    if ((codes >= 0) & (codes != chosen[groups])).any():
        return None
    return pd.Series(values).reindex(chosen).reset_index(drop=True)


def _values(column: TextColumn, options: ReadOptions, findings: Findings, ask: bool) -> pd.Series:
    """Each label as a number if all are numbers, or else as text."""
    place = f"Covariate {quoted(column.name)}"
    codes = {label: code_of(label) for label in column.labels}
    absent = _absent(codes, options)
    if declared := [t for t, code in codes.items() if code in absent and code not in USUAL_MISSING]:
        findings.warn(f"took {named(declared)} as missing, as declared.", place=place)
    present = {label: code for label, code in codes.items() if code not in absent}
    words = [label for label, code in present.items() if isinstance(code, str)]
    # Where some numbers have a decimal comma, a point is as doubtful as a comma.
    marks = ".," if any("," in label for label in present) else ","
    if not words and (doubtful := maybe_thousands(present, marks)):
        findings.warn(
            f"it was kept as text, since {named(sorted(doubtful), 3)} may have decimals or a "
            "thousands separator. Write all its numbers with a decimal point alone.",
            place=place,
        )
    elif not words:
        if any(map(str.isdigit, present)) and (points := maybe_thousands(present, ".")):
            findings.warn(
                f"the point in {named(sorted(points), 3)} was read as a decimal point. If it "
                "separates thousands, remove it.",
                place=place,
            )
        outliers = _like_codes(present)
        if likely := [label for label, code in present.items() if code in outliers]:
            fault = (
                f"{named(likely)} lies far from the other values, and looks like a missing code."
            )
            declare = proposal("If it means 'no score', declare it", _OPTION, likely)
            if options.covariates_missing:
                findings.warn(f"{fault} It was kept as a score.", declare, place=place)
            elif ask:
                note = Note(fault, place, (declare, _ALL_REAL))
                findings.problems.append(note.as_problem(column=column.name))
            else:
                findings.warn(f"{fault} It was taken as one.", declare, _ALL_REAL, place=place)
                present = {label: code for label, code in present.items() if label not in likely}
        return pd.Series([present.get(label) for label in column.labels], dtype=float)
    elif len(words) < len(present):
        findings.warn(
            f"it was kept as text, since it has {named(words, 3)} among its numbers.",
            declare_missing(words[0], "score", _OPTION),
            place=place,
        )
    for spellings in spellings_of_one(words):
        findings.warn(f"{named(spellings)} look alike, but are different groups.", place=place)
    # Among words, "none" is an answer.
    kept = [t if t in present or codes[t] == "none" else None for t in column.labels]
    return pd.Series(kept, dtype="str")


def _absent(codes: dict[str, str | float], options: ReadOptions) -> set[str | float]:
    """A code of the ratings counts only where it cannot be a score: 99 may well be one."""
    own = missing_codes(options.covariates_missing)
    of_ratings = set(map(code_of, options.missing))
    numbers = {code for code in codes.values() if isinstance(code, float) and code not in own}
    scores = numbers - of_ratings
    return own | {
        code
        for code in of_ratings
        if isinstance(code, str) or (not 0 <= code < 100 and _is_far(code, scores))
    }


def _like_codes(present: dict[str, str | float]) -> set[float]:
    numbers = {code for code in present.values() if isinstance(code, float)}
    likely = {n for n in numbers if n.is_integer() and _CODE.fullmatch(str(int(n)))}
    scores = numbers - likely
    # Among a handful of values, 77 or 99 is as likely to be real.
    return {n for n in likely if _is_far(n, scores) and (len(scores) >= 4 or not 0 < n < 100)}


def _is_far(code: float, scores: set[float]) -> bool:
    below_zero_alone = code < 0 and min(scores, default=0) >= 0
    return below_zero_alone or abs(code) > _FAR * max(map(abs, scores), default=0)
