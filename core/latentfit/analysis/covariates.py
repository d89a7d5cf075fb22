"""Any result per participant against any covariate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.analysis.mixed_model import mixed_model
from latentfit.analysis.permutation_tests import correlations, group_differences
from latentfit.data.errors import SpecError, TableError
from latentfit.data.selection import listed, require_known

FACTORS = ("session", "cue", "state")
PERSON = ["participant", "session"]
LABELS = ["participant", *FACTORS]
VALUES = ["covariate_value", "result_value"]
MOST_GROUPS = 12


@dataclass(frozen=True, eq=False)
class Relation:
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    """Caveats, and what could not be computed and why."""


def relate(
    table: pd.DataFrame,
    result: str,
    covariate: str,
    *,
    factors: Sequence[str] | None = None,
    grouping: str | None = None,
    permutations: int = 9999,
    seed: int = 0,
) -> Relation:
    """Relate two columns of a table with `participant` and any of `session`, `cue` and `state`.

    A covariate that is not numeric is a group label. `factors` (by default those that vary) and
    `grouping` (a column with a second random intercept) shape the mixed model.
    """
    _check_settings(table, result, covariate, factors, grouping)
    if permutations < 1:
        raise SpecError("must be at least 1.", field="permutations")
    if seed < 0:
        raise SpecError("must not be negative.", field="seed")

    rows, notes = _complete_rows(table.reset_index(drop=True), result, covariate, grouping)
    points = _points(rows, covariate)
    numeric = pd.api.types.is_numeric_dtype(points["covariate_value"])
    if not numeric:
        groups = listed(sorted(points["covariate_value"].unique()))
        notes.append(f"{covariate!r} is not numeric, so it is taken as a group label: {groups}.")
    tests, test_notes = (correlations if numeric else group_differences)(points, permutations, seed)
    mixed = _mixed(rows, covariate, factors, grouping)
    return Relation(
        {"points": points, **tests, **mixed.tables},
        notes + _averaging_notes(rows) + test_notes + mixed.notes,
    )


def _check_settings(
    table: pd.DataFrame,
    result: str,
    covariate: str,
    factors: Sequence[str] | None,
    grouping: str | None,
) -> None:
    if "participant" not in table:
        raise TableError("The table needs a `participant` column.")
    if table.columns.has_duplicates:
        repeated = listed(table.columns[table.columns.duplicated()])
        raise TableError(f"The table has more than one column named {repeated}.")
    values = [name for name in table.columns if name not in LABELS]
    require_known([result], values, "result", "result")
    require_known([covariate], values, "covariate", "covariate")
    if result == covariate:
        raise SpecError("must differ from the result.", field="covariate")
    require_known(factors or [], [name for name in FACTORS if name in table], "factors", "factor")
    if grouping is not None:
        others = [name for name in table.columns if name not in ("participant", result)]
        require_known([grouping], others, "grouping", "grouping")


def _complete_rows(
    table: pd.DataFrame, result: str, covariate: str, grouping: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have both values, under fixed column names and in a fixed order."""
    rows = pd.DataFrame({name: _text(table[name]) if name in table else "" for name in LABELS})
    if (rows["participant"] == "").any():
        raise TableError("Some rows have no participant.")
    rows["covariate_value"] = _values(table[covariate])
    rows["result_value"] = _values(table[result])
    if grouping is not None:
        rows["grouping"] = _text(table[grouping])

    complete = rows[VALUES].notna().all(axis=1)
    if not complete.any():
        raise TableError(f"No row has both {result!r} and {covariate!r}.")
    if not pd.api.types.is_numeric_dtype(rows["result_value"]):
        found = listed(rows["result_value"].dropna().unique())
        raise SpecError(f"{result!r} must be numeric, but holds {found}.", field="result")
    notes = []
    if not complete.all():
        notes.append(
            f"{(~complete).sum()} of {len(rows)} rows lack a finite {result!r} or {covariate!r} "
            "and are left out."
        )
        if lost := sorted(set(rows["participant"]) - set(rows["participant"][complete])):
            notes.append(f"That leaves out these participants altogether: {listed(lost)}.")
    return rows[complete].sort_values([*LABELS, *VALUES], ignore_index=True), notes


def _text(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("")


def _values(column: pd.Series) -> pd.Series:
    """Finite floats if the column holds numbers, and otherwise text. NaN where there is none."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        numbers = pd.Series(column.to_numpy(np.float64, na_value=np.nan))
        return numbers.where(np.isfinite(numbers))
    text = _text(column)
    return text.where(text != "")


def _points(rows: pd.DataFrame, covariate: str) -> pd.DataFrame:
    people = rows.groupby(PERSON)
    points = people[VALUES].first()
    varies = people[VALUES].nunique() > 1
    for name in VALUES:
        if pd.api.types.is_numeric_dtype(rows[name]):
            # The mean of equal values can be off in its last digit, which would break rank ties.
            points[name] = points[name].mask(varies[name], people[name].mean())
        else:
            _check_groups(rows[name], varies.index[varies[name]].unique("participant"), covariate)
    return points.reset_index()


def _check_groups(labels: pd.Series, in_several: pd.Index, covariate: str) -> None:
    names = pd.Series(labels.unique())
    if len(names) > MOST_GROUPS:
        words = names[pd.to_numeric(names, errors="coerce").isna()]
        raise TableError(
            f"{covariate!r} is text with {len(names)} different values, and at most {MOST_GROUPS} "
            "groups can be compared. If it is a score, give it as numbers"
            + (f", without {listed(words)}." if len(words) else ".")
        )
    if len(in_several):
        raise TableError(f"{covariate!r} changes within a session of {listed(in_several)}.")


def _averaging_notes(rows: pd.DataFrame) -> list[str]:
    notes = []
    if (most := rows.groupby(PERSON).size().max()) > 1:
        notes.append(f"Each point is the mean of a participant's rows in a session, up to {most}.")
    cells = rows[LABELS].drop_duplicates()
    cells["cell"] = cells.groupby(list(FACTORS)).ngroup()
    possible = cells.groupby("session")["cell"].transform("nunique")
    partial = cells["participant"][cells.groupby(PERSON)["cell"].transform("size") < possible]
    if len(partial):
        notes.append(
            f"The points of {listed(partial.unique())} lack a cue or state that others have, which "
            "biases them if the result differs between cues or states."
        )
    return notes


def _mixed(
    rows: pd.DataFrame, covariate: str, factors: Sequence[str] | None, grouping: str | None
) -> Relation:
    notes = []
    if grouping is not None and (ungrouped := rows["grouping"] == "").any():
        people = listed(rows["participant"][ungrouped].unique())
        notes.append(f"The mixed model leaves out the rows without {grouping!r}, of {people}.")
        rows = rows[~ungrouped]
    if not rows["participant"].duplicated().any():
        return Relation({}, [*notes, "No mixed model: no participant has repeated measures."])
    wanted = [name for name in FACTORS if factors is None or name in factors]
    varying = [name for name in wanted if rows[name].nunique() > 1]
    if factors is not None and (fixed := [name for name in wanted if name not in varying]):
        notes.append(f"The mixed model leaves out {listed(fixed)}, which has only one level.")
    tables, model_notes = mixed_model(rows, covariate, varying, grouping)
    return Relation(tables, notes + model_notes)
