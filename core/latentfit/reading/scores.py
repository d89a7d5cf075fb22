"""Tables of scores per participant. Each is kept whole, so that it can be taken away again."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from latentfit.data.errors import TableError
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import ScoresFile, Trials
from latentfit.reading.cells import Cells, as_text, first_rows
from latentfit.reading.covariates import KEYS, key_table, per_group
from latentfit.reading.findings import Findings, named, quoted
from latentfit.wording import counted

Scores = tuple[ScoresFile, pd.DataFrame]

_IDS_NAMED = 200
_BIDS_PREFIXES = {"participant": "sub-", "session": "ses-"}
"""BIDS writes these in its tables, and trials that were read from its files' names lack them."""


def add_scores(
    trials: Trials, cells: Cells, options: ReadOptions, findings: Findings, *, ask: bool = True
) -> Trials:
    """Add a table with a row per participant, or per participant and session."""
    name, known = cells.origins[0].name, trials.covariates
    if not (identified := cells.role("participant").where(bool)).all():
        findings.warn("left out scores that have no participant.", place=cells.place(~identified))
    cells = cells.take(identified)
    if not len(cells) or not cells.others:
        raise TableError(f"{name} needs participants, and a column of scores beside them.")
    for role, prefix in _BIDS_PREFIXES.items():
        ids, typed = cells.role(role), set(known[role])
        bare = [
            t if t in typed or t.removeprefix(prefix) not in typed else t.removeprefix(prefix)
            for t in ids.labels
        ]
        cells = cells.with_role(role, ids.relabelled(bare))
    by_session = any(cells.role("session").labels) and any(known["session"])
    keys = KEYS if by_session else ["participant"]
    table = _table(cells, keys, options, findings, ask)
    ours, theirs = _ids(known[keys]), _ids(table[keys])
    if not ours.keys() & theirs.keys():
        raise TableError(
            f"{name} matches no participant. It has {named(theirs.values())}, and the trials have "
            f"{named(ours.values())}. Ids must be typed alike, leading zeros included."
        )
    file = ScoresFile(
        id=_last_id(trials) + 1,
        name=name,
        columns=list(table.columns[len(keys) :]),
        notes=findings.notes,
    )
    # The same file sent again, perhaps mended, takes the place of the first.
    earlier = [each for each in scores_of(trials) if not _is_redone(each, (file, table))]
    return with_scores(trials, [*earlier, (file, table)])


def scores_of(trials: Trials) -> list[Scores]:
    return list(zip(trials.reading.scores, trials.covariate_sources[1:], strict=True))


def with_scores(trials: Trials, scores: Sequence[Scores]) -> Trials:
    """With these tables in place of any that were joined before. A later score wins."""
    own = trials.covariate_sources[0] if trials.covariate_sources else trials.covariates
    covariates, files = own, []
    for file, table in scores:
        findings = Findings()
        covariates = _joined(covariates, table, file.name, findings)
        files.append((file, table, findings))
    for file, table, findings in files:
        _note_unmatched(covariates, table, file, findings)
    reading = trials.reading.model_copy(
        update={
            "covariates": [name for name in covariates if name not in KEYS],
            "notes": trials.reading.own_notes(),
            "warnings": [],
            "last_scores_id": _last_id(trials),
            "scores": [f.model_copy(update={"join_notes": found.notes}) for f, _, found in files],
        }
    )
    reading.warnings = [note.worded() for note in reading.all_notes()]
    sources = (own, *(table for _, table in scores)) if scores else ()
    return replace(trials, covariates=covariates, reading=reading, covariate_sources=sources)


def _last_id(trials: Trials) -> int:
    """No id is given twice, or a page that was opened earlier would remove another table."""
    return max([trials.reading.last_scores_id, *(file.id for file in trials.reading.scores)])


def _is_redone(old: Scores, new: Scores) -> bool:
    keys = _keys(old[1])
    same = old[0].name == new[0].name and set(old[0].columns) <= set(new[0].columns)
    return same and keys == _keys(new[1]) and _ids(old[1][keys]).keys() <= _ids(new[1][keys]).keys()


def _keys(table: pd.DataFrame) -> list[str]:
    return [key for key in KEYS if key in table]


def _joined(
    known: pd.DataFrame, table: pd.DataFrame, name: str, findings: Findings
) -> pd.DataFrame:
    keys = _keys(table)
    aligned = known[KEYS].merge(table, how="left", on=keys).drop(columns=KEYS)
    joined = {}
    for column, new in aligned.items():
        if column in known:
            old = known[column]
            if pd.api.types.is_numeric_dtype(old) != pd.api.types.is_numeric_dtype(new):
                old, new = (v.map(as_text, na_action="ignore").astype("str") for v in (old, new))
                findings.warn(
                    f"{quoted(str(column))} now has words among its numbers, so it is text."
                )
            if (changed := old.notna() & new.notna() & (old != new)).any():
                findings.warn(
                    f"{name} replaces {counted(changed.sum(), 'earlier value')} of "
                    f"{quoted(str(column))}, for {named(known['participant'][changed].unique())}."
                )
            new = new.fillna(old)
        joined[column] = new
    return pd.DataFrame({**dict(known.items()), **joined})


def _note_unmatched(
    covariates: pd.DataFrame, table: pd.DataFrame, file: ScoresFile, findings: Findings
) -> None:
    keys = _keys(table)
    ours, theirs = _ids(covariates[keys]), _ids(table[keys])
    lacking = _ids(covariates.loc[covariates[file.columns].isna().all(axis="columns"), keys])
    if unscored := [label for key, label in lacking.items() if key not in theirs]:
        findings.warn(f"{file.name} has no scores for {named(unscored, _IDS_NAMED)}.")
    if strangers := [label for key, label in theirs.items() if key not in ours]:
        who = named(strangers, _IDS_NAMED)
        findings.warn(f"{file.name} has scores for {who}, who have no trials.")


def _table(
    cells: Cells, keys: list[str], options: ReadOptions, findings: Findings, ask: bool
) -> pd.DataFrame:
    groups = cells.groups(*keys)
    firsts = first_rows(groups)
    scores = {}
    for column in cells.others:
        if (values := per_group(column, groups, options, findings, ask=ask)) is None:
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
    table = key_table(cells, firsts)[keys]
    return pd.concat([table, pd.DataFrame(scores, table.index)], axis="columns")


def _ids(keys: pd.DataFrame) -> dict[tuple[str, ...], str]:
    return {key: ", session ".join(key) for key in keys.itertuples(index=False, name=None)}
