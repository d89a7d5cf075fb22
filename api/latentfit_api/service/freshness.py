"""Tells whether an answer that was built earlier still holds."""

from collections.abc import Hashable

from sqlmodel import Session, col, select

from latentfit_api.service.base import Service
from latentfit_infra.tables import ACTIVE, Dataset, Job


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
