"""What a guest gets: someone who can see a shared job, but not its dataset.

Everything here is built from a list of what is allowed, so that a new field starts out hidden.
"""

from collections.abc import Collection, Mapping

from sqlmodel import Session, col, select

from latentfit.data.series import NO_SCALE
from latentfit.data.trials import Reading, Trials
from latentfit.data.units import WITHHELD_AMPLITUDE
from latentfit.jobs.spec import JobSpec
from latentfit_infra.accounts import Caller
from latentfit_infra.tables import Dataset, Fit, Job

TRIAL_COLUMNS = [
    "participant", "session", "phase", "cue", "state", "trial", "outcome", "rating", "row",
]  # fmt: skip
READING_FACTS = {
    "rating_scale", "scale_stated", "levels", "outcome_codes", "order", "cue_order_known",
    "answers",
}  # fmt: skip
WITHHELD = "the reason is not shared"
NOTICE = (
    "This job is shared without its dataset. Only the ratings that it fitted are shown, and the "
    "checksum is theirs. Its owner has the file's own warnings, and the options that read it."
)


def is_guest(session: Session, caller: Caller, job: Job) -> bool:
    if job.dataset_id is None:
        return False
    seen = select(Dataset.id).where(Dataset.id == job.dataset_id, caller.sees_datasets())
    return session.exec(seen).first() is None


def exclusions(session: Session, job: Job, excluded: Collection[str]) -> dict[str, str]:
    """Who of the job's own people is left out, since the numbers depend on it. Never why."""
    own = select(Fit.participant).where(Fit.job_id == job.id, col(Fit.participant).in_(excluded))
    fitted = set(session.exec(own.distinct())) if excluded else set()
    return {name: WITHHELD for name in excluded if name in fitted}


def trials(whole: Trials, spec: JobSpec) -> Trials:
    table = whole.table[TRIAL_COLUMNS]
    kept: Mapping[str, list[str] | None] = {
        "participant": spec.participants,
        "session": spec.join_sessions or spec.sessions,
    }
    for column, names in kept.items():
        table = table if names is None else table[table[column].isin(names)]
    table = table.reset_index(drop=True)
    table["participant"] = table["participant"].cat.remove_unused_categories()
    if spec.cues is not None:  # A model of all cues learns from the others' outcomes.
        chosen = table["cue"].isin(spec.cues)
        if whole.levels == NO_SCALE:
            table[WITHHELD_AMPLITUDE] = table["rating"].mask(chosen)
        table["rating"] = table["rating"].where(chosen)
    reading = Reading(
        rows=len(table),
        participants=table["participant"].nunique(),
        warnings=[NOTICE],
        **{f"{name}s": list(table[name].unique()) for name in ("cue", "session", "phase")},
        **whole.reading.model_dump(include=READING_FACTS),
    )
    keys = table[["participant", "session"]].drop_duplicates().astype(str).reset_index(drop=True)
    return Trials(table, keys, whole.levels, whole.cue_order_known, reading)
