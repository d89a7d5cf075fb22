"""Covariates: from a trial table's other columns, or from a second table of scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from latentfit.data.arrays import Ints
from latentfit.data.errors import TableError
from latentfit.data.trials import Trials
from latentfit.reading.cells import Cells, Column, first_rows
from latentfit.reading.findings import Findings, declare_missing, named, quoted
from latentfit.reading.numbers import USUAL_MISSING, code_of, maybe_thousands, missing_codes

KEYS = ["participant", "session"]
_LIKELY_CODES = (-9999, -999, -99, -88, -77, 999, 9999)
_IDS_NAMED = 200


def constant_columns(
    cells: Cells, missing: Sequence[str], findings: Findings
) -> tuple[pd.DataFrame, list[str]]:
    """The covariates of each participant's session, and the names of the columns that vary."""
    # Numbered in the trial table's order, which keeps a participant's sessions together.
    keys = cells.role("participant").codes.astype(np.int64) * len(cells) + cells.groups(*KEYS)
    groups = pd.factorize(keys, sort=True)[0]
    table = _keys(cells, first_rows(groups))
    covariates, varying = {}, []
    for column in cells.others:
        # Far more texts than sessions, as with reaction times, need not be parsed to tell.
        too_many = len(column.labels) > 2 * len(table) + len(USUAL_MISSING) + len(missing)
        noted = Findings()
        values = None if too_many else _per_group(column, groups, missing, noted)
        if values is None or column.name in KEYS:
            varying.append(column.name)
        elif values.notna().any():
            covariates[column.name] = values
            for warning in noted.warnings:
                findings.warn(warning)
    return pd.concat([table, pd.DataFrame(covariates, table.index)], axis="columns"), varying


def _keys(cells: Cells, rows: Ints) -> pd.DataFrame:
    columns = {role: cells.role(role) for role in KEYS}
    return pd.DataFrame(
        {role: np.array(c.labels, object)[c.codes[rows]] for role, c in columns.items()},
        dtype="str",
    )


def _per_group(
    column: Column, groups: Ints, missing: Sequence[str], findings: Findings
) -> pd.Series | None:
    """Each group's one value, ignoring empty cells. None if any group has two."""
    codes, values = pd.factorize(_values(column, missing, findings))
    codes = codes[column.codes]
    chosen = np.full(groups.max() + 1, -1)
    chosen[groups[codes >= 0]] = codes[codes >= 0]
    if ((codes >= 0) & (codes != chosen[groups])).any():
        return None
    return pd.Series(values).reindex(chosen).reset_index(drop=True)


def _values(column: Column, missing: Sequence[str], findings: Findings) -> pd.Series:
    """Each label as a number if all are numbers, or else as text."""
    name = quoted(column.name)
    # 0 and 1 are ordinary values of a covariate, whatever they mean among the ratings.
    absent = missing_codes(missing) - {0.0, 1.0}
    codes = {label: code_of(label) for label in column.labels}
    if declared := [t for t, code in codes.items() if code in absent - USUAL_MISSING]:
        findings.warn(f"Covariate {name}: took {named(declared)} as missing, as declared.")
    present = {label: code for label, code in codes.items() if code not in absent}
    words = [label for label, code in present.items() if isinstance(code, str)]
    # Where some numbers have a decimal comma, a point is as doubtful as a comma.
    marks = ".," if any("," in label for label in present) else ","
    if not words and (doubtful := maybe_thousands(present, marks)):
        findings.warn(
            f"Covariate {name} was kept as text: {named(sorted(doubtful), 3)} may have decimals "
            "or a thousands separator. Write all its numbers with a decimal point alone."
        )
    elif not words:
        if any(map(str.isdigit, present)) and (points := maybe_thousands(present, ".")):
            findings.warn(
                f"Covariate {name}: the point in {named(sorted(points), 3)} was read as a decimal "
                "point. If it separates thousands, remove it."
            )
        if likely := [label for label, code in present.items() if code in _LIKELY_CODES]:
            findings.warn(
                f"Covariate {name} has the value {named(likely)}. If that is no score, "
                f"{declare_missing(likely[0])}."
            )
        return pd.Series([present.get(label) for label in column.labels], dtype=float)
    elif len(words) < len(present):
        findings.warn(
            f"Covariate {name} was kept as text, since it has {named(words, 3)} among its "
            f"numbers. If that is no score, {declare_missing(words[0])}."
        )
    # Among words, "none" is an answer.
    kept = [t if t in present or codes[t] == "none" else None for t in column.labels]
    return pd.Series(kept, dtype="str")


def join_scores(trials: Trials, cells: Cells, findings: Findings) -> Trials:
    """Add a table with a row per participant, or per participant and session."""
    name, known = cells.origins[0].name, trials.covariates
    participant = cells.role("participant")
    if not (identified := participant.where(bool)).all():
        findings.warn(f"{cells.place(~identified)}: left out scores that have no participant.")
    cells = cells.take(identified)
    if not len(cells) or not cells.others:
        raise TableError(f"{name} needs participants, and a column of scores beside them.")
    by_session = any(cells.role("session").labels) and any(known["session"])
    keys = KEYS if by_session else ["participant"]
    scores = _scores(cells, keys, trials.reading.stated.missing, findings)

    ours, theirs = _ids(known[keys]), _ids(scores[keys])
    if not ours.keys() & theirs.keys():
        raise TableError(
            f"{name} matches no participant. It has {named(theirs.values())}, and the trials have "
            f"{named(ours.values())}. Ids must be typed alike, leading zeros included."
        )
    if unscored := [label for key, label in ours.items() if key not in theirs]:
        findings.warn(f"{name} has no scores for {named(unscored, _IDS_NAMED)}.")
    if strangers := [label for key, label in theirs.items() if key not in ours]:
        findings.warn(f"{name} has scores for {named(strangers, _IDS_NAMED)}, who have no trials.")
    if replaced := [column for column in scores if column in known and column not in KEYS]:
        findings.warn(f"{name} replaces the covariates {named(map(str, replaced))}.")
    covariates = known.drop(columns=replaced).merge(scores, how="left", on=keys)
    reading = trials.reading.model_copy(
        update={
            "covariates": [column for column in covariates if column not in KEYS],
            "warnings": list(dict.fromkeys([*trials.reading.warnings, *findings.warnings])),
        }
    )
    return replace(trials, covariates=covariates, reading=reading)


def _scores(
    cells: Cells, keys: list[str], missing: Sequence[str], findings: Findings
) -> pd.DataFrame:
    groups = cells.groups(*keys)
    firsts = first_rows(groups)
    scores = {}
    for column in cells.others:
        if (values := _per_group(column, groups, missing, findings)) is None:
            row = int((column.codes != column.codes[firsts[groups]]).argmax())
            fault = (
                f"participant {quoted(cells.role('participant').text(row))} has two different "
                f"scores ({cells.place([int(firsts[groups[row]]), row])}). Keep one row, or give "
                "both tables a session column."
            )
            findings.problems.append(cells.problem(row, column, fault))
        elif values.notna().any() and column.name not in KEYS:
            scores[column.name] = values
    findings.raise_problems()
    table = _keys(cells, firsts)[keys]
    return pd.concat([table, pd.DataFrame(scores, table.index)], axis="columns")


def _ids(keys: pd.DataFrame) -> dict[tuple[str, ...], str]:
    return {key: ", session ".join(key) for key in keys.itertuples(index=False, name=None)}
