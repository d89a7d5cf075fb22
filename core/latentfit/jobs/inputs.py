"""What a job rests on besides its trials, and whether that has changed since it ran."""

from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.inference.request import digest
from latentfit.jobs.kind import JobKind
from latentfit.jobs.spec import JobSpec

KEYS = ["participant", "session"]


def score_digests(kind: type[JobKind], spec: JobSpec, trials: Trials | None) -> dict[str, str]:
    """Of each covariate that the job uses, over the people and sessions that it covers."""
    if trials is None:
        return {}
    named = spec.named_scores
    if named is None:
        named = trials.covariates.columns if kind.capabilities.uses_covariates else ()
    covered = Selection(
        sessions=spec.join_sessions or spec.sessions,
        exclude=spec.exclude if kind.capabilities.fixes_exclusions else {},
    )
    table = covered.apply_to_part(trials.covariates)
    if spec.participants:
        table = table[table["participant"].isin(spec.participants)]
    return {name: _digest(table[name]) for name in table.columns.drop(KEYS) if name in named}


def _digest(column: pd.Series) -> str:
    known = column.dropna()
    values = known.astype(float) if pd.api.types.is_numeric_dtype(column) else known
    return digest([f"{row} {value}" for row, value in values.items()])


def changed_scores(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"The score {name} has {'changed' if name in now else 'been removed'} since the job ran."
        for name in then
        if now.get(name) != then[name]
    ]


def changed_exclusions(
    kind: type[JobKind], spec: JobSpec, excluded: Collection[str], lifted: Iterable[str] = ()
) -> list[str]:
    """`excluded` is who is left out now, and `lifted` who was then and no longer is."""
    if not (kind.capabilities.fixes_exclusions and spec.uses_people):
        return []
    changes = {name: "excluded" for name in excluded if name not in spec.exclude}
    changes |= dict.fromkeys(lifted, "included again")
    return [
        f"Participant {name} has been {change} since the job ran."
        for name, change in changes.items()
        if spec.participants is None or name in spec.participants
    ]
