"""All that a guest may see: someone who can see a shared job, but not its dataset.

That is the ratings that the job fitted, its fits to them, the settings that its owner typed, and
what its kind lists in `for_guests`. A guest's job, tables and trials are cut down to that here, as
they are loaded, so no page, report or error that is made from them can tell more.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import pandas as pd
from sqlmodel import Session, col, select

from latentfit.data.read_options import ReadOptions
from latentfit.data.series import NO_SCALE
from latentfit.data.stimuli import Stimuli
from latentfit.data.trials import Reading, Trials
from latentfit.data.units import WITHHELD_AMPLITUDE
from latentfit.jobs.kind import LATER_ROUNDS
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.kinds.registry import get_kind, stored_spec
from latentfit.result import Result
from latentfit_infra.accounts import Caller
from latentfit_infra.tables import Dataset, Fit, Job

TRIAL_COLUMNS = [
    "participant", "session", "phase", "cue", "state", "trial", "outcome", "rating", "row",
    "context", "position",
]  # fmt: skip
READING_FACTS = {
    "rating_scale", "scale_stated", "levels", "outcome_codes", "order", "cue_order_known",
    "answers",
}  # fmt: skip
VIEW_FIELDS = {
    "id", "kind", "status", "counts", "progress", "seconds_left", "waiting", "dataset_id",
    "fit_job_id", "versions", "shared", "mine", "owner", "created_at", "started_at", "finished_at",
}  # fmt: skip
WITHHELD = "the reason is not shared"
STOPPED = "The job has stopped. Only its owner is told why."
CHANGED = "A score or an exclusion has changed since the job ran."
NOTICE = (
    "This job is shared without its dataset. Only the ratings that it fitted are shown, and the "
    "checksum is theirs. Its owner has the file's own warnings, and the options that read it."
)


def is_guest(session: Session, caller: Caller, job: Job) -> bool:
    if job.dataset_id is None:  # It may still carry numbers from a study.
        return bool(job.spec.get(TAKEN_OVER)) and not caller.owns(job)
    seen = select(Dataset.id).where(Dataset.id == job.dataset_id, caller.sees_datasets())
    return session.exec(seen).first() is None


def may_see_later_rounds(job: Job) -> bool:
    return LATER_ROUNDS in _allowed(job.kind)


def _allowed(kind: str) -> Collection[str]:
    return get_kind(kind).capabilities.for_guests or ()


@dataclass
class Guest:
    """For one session, and the jobs that are shown together."""

    session: Session
    jobs: Sequence[Job]

    @cached_property
    def people(self) -> set[str]:
        """Those whose own ratings were fitted. Nobody else is named."""
        fitted = select(Fit.participant).distinct()
        return {
            name
            for job in self.jobs
            for name in self.session.exec(
                fitted.where(Fit.job_id == job.id, col(Fit.number) < job.fits_observed)
            )
        }

    def exclusions(self, excluded: Iterable[str]) -> dict[str, str]:
        """Who is left out, since the numbers depend on it. Never why."""
        return {name: WITHHELD for name in excluded if name in self.people}

    def settings(self, job: Job) -> dict[str, Any]:
        stored, allowed = job.spec, _allowed(job.kind)
        named = [name for name in stored["participants"] or () if name in self.people]
        shown = stored | {
            "exclude": self.exclusions(stored["exclude"]),
            "participants": named or None,
        }
        if taken := shown.pop(TAKEN_OVER, None):
            parts = taken.items() if isinstance(taken, Mapping) else ()
            if kept := {name: part for name, part in parts if f"{TAKEN_OVER}.{name}" in allowed}:
                shown[TAKEN_OVER] = kept
        return shown

    def view(self, job: Job, whole: Mapping[str, Any]) -> dict[str, Any]:
        return {name: whole[name] for name in VIEW_FIELDS} | {
            "spec": self.settings(job),
            "error": whole["error"] and STOPPED,
            "outdated": [CHANGED] * bool(whole["outdated"]),
            "data_sha256": None,
        }

    def result(self, job: Job, whole: Result) -> Result:
        spec, allowed = stored_spec(self.settings(job)), _allowed(job.kind)
        fitted = {record.participant for record in whole.records}

        def trials() -> Trials | None:
            return _trials(whole.trials, spec, fitted) if fitted and whole.trials else None

        shown = Result(
            spec=spec,
            records=whole.records,
            # A table that is not allowed has no rows, and so is not offered.
            stored={
                name: self._nameless(table) if name in allowed else table[:0]
                for name, table in whole.stored.items()
            },
            load_trials=cache(trials),
            load_restarts=whole.load_restarts,
            load_rounds=whole.load_rounds if LATER_ROUNDS in allowed else lambda: [whole.records],
            id=job.id,
            outdated=[CHANGED] * bool(whole.outdated),
        )
        excluded = self.exclusions(whole.selection.exclude)
        return replace(shown, selection=shown.selection.also_excluding(excluded))

    def _nameless(self, table: pd.DataFrame) -> pd.DataFrame:
        if "participant" not in table:
            return table
        names = table["participant"]
        return table.assign(participant=names.where(names.isin(self.people), ""))


def _trials(whole: Trials, spec: JobSpec, fitted: Collection[str]) -> Trials:
    by = {name: whole.label_columns[name] for e in spec.models for name in e.by.values()}
    table = whole.table[[name for name in whole.table if name in (*TRIAL_COLUMNS, *by.values())]]
    kept: Mapping[str, Collection[str] | None] = {
        "participant": fitted,
        "session": spec.join_sessions or spec.sessions,
    }
    for column, names in kept.items():
        table = table if names is None else table[table[column].isin(names)]
    table = table.reset_index(drop=True)
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()
    if spec.cues is not None:  # A model of all cues learns from the others' outcomes.
        chosen = table["cue"].isin(spec.cues)
        if whole.levels == NO_SCALE:
            table[WITHHELD_AMPLITUDE] = table["rating"].mask(chosen)
        table["rating"] = table["rating"].where(chosen)
    has, cues = whole.reading.stimuli, set(table["cue"].unique())
    stimuli = Stimuli(
        elements={cue: own for cue, own in has.elements.items() if cue in cues},
        contexts=list(table["context"].unique()) if has.contexts else [],
        positions=has.positions,
        magnitudes=has.magnitudes,
        conditions=[name for name in has.conditions if name in by],
    )
    reading = Reading(
        rows=len(table),
        participants=table["participant"].nunique(),
        warnings=[NOTICE],
        stimuli=stimuli,
        columns={role: name for name, role in by.items() if role in TRIAL_COLUMNS},
        stated=ReadOptions(outcome_scale=whole.reading.stated.outcome_scale),
        **{f"{name}s": list(table[name].unique()) for name in ("cue", "session", "phase")},
        **whole.reading.model_dump(include=READING_FACTS),
    )
    keys = table[["participant", "session"]].drop_duplicates().astype(str).reset_index(drop=True)
    return Trials(table, keys, whole.levels, whole.cue_order_known, reading)
