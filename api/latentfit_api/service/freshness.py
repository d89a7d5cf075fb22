"""Tells whether a job's result, or an answer that was built earlier, still holds."""

from collections.abc import Hashable

from sqlmodel import Session, col, select

from latentfit.jobs.outdated import changed_exclusions, changed_scores, score_digests
from latentfit.kinds.registry import all_kinds, get_kind, stored_spec
from latentfit_api.service import unrecorded
from latentfit_api.service.base import Service
from latentfit_infra.records import load_trials
from latentfit_infra.tables import ACTIVE, Dataset, Job

MOST_KNOWN = 10_000
_known_changes: dict[Hashable, list[str]] = {}


def outdated(session: Session, job: Job) -> list[str]:
    """A sentence for each of the job's inputs that its dataset has changed since."""
    kind = all_kinds().get(job.kind)
    if kind is None or not (
        kind.capabilities.fixes_exclusions or job.score_digests or job.uses_covariates
    ):
        return []
    dataset = session.get(Dataset, job.dataset_id) if job.dataset_id else None
    if dataset is None or dataset.revision == job.dataset_revision:
        return []
    lifted = (name for name in job.dataset_exclusions if name not in dataset.exclusions)
    people = changed_exclusions(kind, stored_spec(job.spec), dataset.exclusions, lifted)
    return [*_changed_scores(session, job, dataset), *people]


def _changed_scores(session: Session, job: Job, dataset: Dataset) -> list[str]:
    """Kept, since a job is polled often and its scores are stored with all the trials."""
    key = job.id, job.finished_at, dataset.revision
    if (known := _known_changes.get(key)) is None:
        if len(_known_changes) >= MOST_KNOWN:
            _known_changes.clear()
        known = _known_changes[key] = _compared_scores(session, job)
    return known


def _compared_scores(session: Session, job: Job) -> list[str]:
    if job.score_digests is None and job.spec.get("people_from") == "population":
        source = unrecorded.population_behind(session, job)
        return _compared_scores(session, source) if source else []
    if not (job.score_digests or job.uses_covariates):
        return []
    # A list of jobs loads each dataset once.
    if session.info.get("scores of") != job.dataset_id:
        session.info["trials"] = load_trials(session, job.dataset_id)
        session.info["scores of"] = job.dataset_id
    trials = session.info["trials"]
    if job.score_digests is None:
        return unrecorded.changes(session, job, trials)
    now = score_digests(get_kind(job.kind), stored_spec(job.spec), trials)
    return changed_scores(job.score_digests, now)


class Freshness(Service):
    def of(self, collection: str, its_id: str) -> Hashable:
        """A value that changes with anything that the caller can be told of a dataset or a job.

        None if they cannot see it, or it is still changing.
        """
        with self.database.read() as session:
            if collection == "jobs":
                return self._of_job(session, its_id)
            seen = select(Dataset.revision).where(Dataset.id == its_id, self.caller.sees_datasets())
            return session.exec(seen).first()

    def is_unplanned(self, job_id: str) -> bool:
        with self.database.read() as session:
            return session.exec(select(Job.phase).where(Job.id == job_id)).first() == "plan"

    def _of_job(self, session: Session, job_id: str) -> Hashable:
        job = session.exec(select(Job).where(Job.id == job_id, self.caller.sees_jobs())).first()
        if job is None or job.status in ACTIVE:
            return None
        heads = list(filter(None, (job.id, job.fit_job_id)))
        family = select(Job.id, Job.finished_at, Job.shared).where(
            col(Job.id).in_(heads) | col(Job.fit_job_id).in_(heads), self.caller.sees_jobs()
        )
        revision = select(Dataset.revision).where(Dataset.id == job.dataset_id)
        return session.exec(revision).first(), frozenset(map(tuple, session.exec(family)))
