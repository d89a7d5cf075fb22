"""Any result per participant against any covariate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.analysis.mixed_model import mixed_model
from latentfit.analysis.permutation_tests import correlations, group_differences
from latentfit.analysis.variables import FACTORS, LABELS
from latentfit.data.errors import SpecError, TableError
from latentfit.data.selection import listed, require_known
from latentfit.inference.design_matrix import as_text
from latentfit.wording import counted, flags_in_words

PERSON = ["participant", "session"]
VALUES = ["covariate_value", "result_value"]
MOST_GROUPS = 12
REPEATED_UNFLAGGED = ("correlations", "group_tests", "mixed_tests", "mixed_slopes")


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
    reference: Mapping[str, str] | None = None,
    flags: Sequence[str] | None = None,
    permutations: int = 9999,
    seed: int = 0,
) -> Relation:
    """Relate two columns of a table with `participant` and any of `session`, `cue` and `state`.

    A covariate that is not numeric, or has a base level in `reference`, is a group label.
    `factors` (by default those that vary) and `grouping` (a column with a second random intercept)
    shape the mixed model. `flags` has, per row, the codes of the doubts about its fits.
    """
    if permutations < 1:
        raise SpecError("must be at least 1.", field="permutations")
    if seed < 0:
        raise SpecError("must not be negative.", field="seed")
    rows, notes = usable_rows(table, result, covariate, factors, grouping, reference or {}, flags)
    bases = {"covariate_value" if k == covariate else k: v for k, v in (reference or {}).items()}

    def tested(part: pd.DataFrame) -> Relation:
        points = _points(part, covariate)
        test = correlations if _is_score(part) else group_differences
        tests, test_notes = test(points, permutations, seed)
        mixed = _mixed(part, covariate, factors, grouping, bases)
        return Relation({"points": points, **tests, **mixed.tables}, test_notes + mixed.notes)

    if not _is_score(rows):
        groups = listed(sorted(rows["covariate_value"].unique()))
        why = "has a base level" if covariate in (reference or {}) else "is not numeric"
        notes.append(f"{covariate!r} {why}, so it is taken as a group label: {groups}.")
    whole = tested(rows)
    tables, notes = whole.tables, notes + _averaging_notes(rows) + whole.notes
    if flags is not None:
        codes = rows.groupby(PERSON)["flags"].agg(" ".join).str.split().map(set)
        tables["points"]["flags"] = [" ".join(sorted(own)) for own in codes]
        unflagged, flag_notes = _unflagged(rows, codes)
        notes = flag_notes + notes
        if 0 < len(unflagged) < len(rows):
            rest = tested(unflagged)
            tables |= {
                f"{k}_unflagged": t for k, t in rest.tables.items() if k in REPEATED_UNFLAGGED
            }
            news = (note for note in rest.notes if note not in notes)
            notes += [f"Without the flagged fits: {note[0].lower()}{note[1:]}" for note in news]
    return Relation(tables, notes)


def usable_rows(
    table: pd.DataFrame,
    result: str,
    covariate: str,
    factors: Sequence[str] | None,
    grouping: str | None,
    reference: Mapping[str, str],
    flags: Sequence[str] | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have both values, under fixed column names. Whatever is refused, is here."""
    _check_settings(table, result, covariate, factors, grouping)
    table = table.reset_index(drop=True)
    rows = pd.DataFrame({name: _text(table[name]) if name in table else "" for name in LABELS})
    if (rows["participant"] == "").any():
        raise TableError("Some rows have no participant.")
    values = _values(table[covariate])
    rows["covariate_value"] = (
        as_text(values).where(values.notna()) if covariate in reference else values
    )
    rows["result_value"] = _values(table[result])
    rows["flags"] = "" if flags is None else list(flags)
    if grouping is not None:
        rows["grouping"] = _text(table[grouping])
    rows, notes = _complete(rows, result, covariate)

    require_known(reference, [covariate, *FACTORS], "reference", "covariate or factor")
    for name, level in reference.items():
        levels = rows["covariate_value" if name == covariate else name]
        require_known([level], sorted(levels.unique()), "reference", f"{name} level")
    _points(rows, covariate)
    return rows, notes


def _is_score(rows: pd.DataFrame) -> bool:
    return pd.api.types.is_numeric_dtype(rows["covariate_value"])


def _unflagged(rows: pd.DataFrame, codes: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Whole points go, since a mean over fewer cues would not compare with the others."""
    notes = []
    if everyones := set.intersection(*codes):
        notes.append(
            f"Every point rests on a flagged fit ({flags_in_words(' '.join(sorted(everyones)))}), "
            "so there is no result without such fits."
        )
    flagged = codes[[own != everyones for own in codes]]
    if len(flagged):
        found = flags_in_words(" ".join(sorted(set.union(*flagged) - everyones)))
        rest = "The tests are also given without them."
        notes.append(
            f"Flagged fits ({found}) lie behind {len(flagged):,} of "
            f"{counted(len(codes), 'point')}, of {listed(flagged.index.unique('participant'))}. "
            + (rest if len(flagged) < len(codes) else "That leaves no result without them.")
        )
    return rows[~pd.MultiIndex.from_frame(rows[PERSON]).isin(flagged.index)], notes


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


def _complete(rows: pd.DataFrame, result: str, covariate: str) -> tuple[pd.DataFrame, list[str]]:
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
        gaps = rows[~complete.groupby([rows[name] for name in PERSON]).transform("any")]
        for session, people in gaps[~gaps["participant"].isin(lost)].groupby("session"):
            notes.append(
                f"Session {session!r} leaves out {listed(people['participant'].unique())}. A value "
                "is never filled in from another session."
            )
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
    rows: pd.DataFrame,
    covariate: str,
    factors: Sequence[str] | None,
    grouping: str | None,
    bases: Mapping[str, str],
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
    tables, model_notes = mixed_model(rows, covariate, varying, grouping, bases)
    return Relation(tables, notes + model_notes)
