"""What the services share: the caller's rights, and harmless repeats of a submission."""

from datetime import UTC, datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

from latentfit.inference.request import digest
from latentfit_infra.accounts import Caller
from latentfit_infra.database import Database
from latentfit_infra.errors import ConflictError, ForbiddenError, NotFoundError
from latentfit_infra.tables import Dataset, Job, Owned, User

Thing = TypeVar("Thing", bound=Owned)
WITHDRAWN = (
    "The owner of this job's dataset has stopped sharing it. That cancels the job if it was "
    "unfinished, and hides it until the dataset is shared again."
)


class Service:
    def __init__(self, database: Database, caller: Caller) -> None:
        self.database = database
        self.caller = caller

    def _dataset(self, session: Session, dataset_id: str, *, change: bool = False) -> Dataset:
        query = select(Dataset).where(Dataset.id == dataset_id, self.caller.sees_datasets())
        return self._allowed(session, query, "dataset", change)

    def _job(self, session: Session, job_id: str, *, change: bool = False) -> Job:
        """With `change`, the job is locked as the ledger requires."""
        query = select(Job).where(Job.id == job_id, self.caller.sees_jobs())
        try:
            return self._allowed(session, query, "job", change)
        except NotFoundError:
            if session.exec(select(Job.id).where(Job.id == job_id, self._withdrawn())).first():
                raise NotFoundError(WITHDRAWN) from None
            raise

    def _withdrawn(self) -> sa.ColumnElement[bool]:
        """The caller's own jobs on a dataset that is no longer shared with them."""
        return self.caller.owned(Job) & ~self.caller.sees_jobs()

    def _allowed(
        self, session: Session, query: SelectOfScalar[Thing], noun: str, change: bool
    ) -> Thing:
        locks = change and session.info.get("writes")
        found = session.exec(query.with_for_update(key_share=True) if locks else query).first()
        if found is None:
            raise NotFoundError(f"There is no such {noun}.")
        if change and not self.caller.owns(found):
            raise ForbiddenError(f"Only its owner can change this {noun}.")
        if locks and isinstance(found, Dataset):
            found.revision += 1
        return found

    def _owner(self, session: Session, thing: Owned) -> str | None:
        if thing.owner_id in (None, self.caller.user_id):
            return thing.owner_id and self.caller.name
        return session.exec(select(User.name).where(User.id == thing.owner_id)).first()

    def _submission(self, key: str | None, content: Any) -> dict[str, Any]:
        """The columns that mark a new row as the caller's, and as made under this key."""
        return {
            "owner_id": self.caller.user_id,
            "submission_key": digest([self.caller.user_id, key]) if key else None,
            "submission_digest": digest(content) if key else None,
        }

    def _submitted_before(self, table: type[Thing], submission: dict[str, Any]) -> Thing | None:
        if submission["submission_key"] is None:
            return None
        with self.database.read() as session:
            query = select(table).where(table.submission_key == submission["submission_key"])
            earlier = session.exec(query).first()
        if earlier and earlier.submission_digest != submission["submission_digest"]:
            raise ConflictError("This Idempotency-Key was already used for a different request.")
        return earlier


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
