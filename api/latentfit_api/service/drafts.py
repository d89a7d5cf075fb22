"""Files sent from a page, kept for a day so that they can be read again in another way."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, delete, select, update

from latentfit.data.errors import InputError, LimitError
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import Trials
from latentfit.reading import header_of
from latentfit_api.files import File
from latentfit_api.service.base import Service, moment
from latentfit_api.service.datasets import Datasets
from latentfit_api.views import DatasetView
from latentfit_infra.database import Database
from latentfit_infra.errors import ConflictError, NotFoundError
from latentfit_infra.settings import MEGABYTE
from latentfit_infra.tables import Dataset, Draft, User, new_id

KEPT_SECONDS = 24 * 3600
MOST_DRAFTS = 100
GONE = (
    "There is no such upload. Files are kept for a day, or until your newer ones need the room: "
    "send it again."
)


class Unconfirmed(NamedTuple):
    id: str
    name: str
    created_at: datetime


class Drafts(Service):
    def keep(self, file: File, dataset_id: str | None = None) -> str:
        """With `dataset_id`, the file is to be another reading of that dataset's.

        The same file sent twice is one draft.
        """
        same = select(Draft.id).where(
            self._kept(),
            col(Draft.dataset_id).is_not_distinct_from(dataset_id),
            Draft.sha256 == file.sha256,
            Draft.name == file.shown_name,
        )
        with self._writing() as session:
            if dataset_id:
                self._dataset(session, dataset_id, change=True)
            draft_id = session.exec(same).first() or new_id()
            self._store(session, draft_id, file, dataset_id)
        return draft_id

    def mend(self, draft_id: str, file: File) -> None:
        """The draft keeps its address, which a second click or the Back button still leads to."""
        with self._writing() as session:
            self._store(session, draft_id, file, self._dataset_id(session, draft_id))

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        """In turn, or two files sent at once would each count without the other."""
        with self.database.write() as session:
            owner = select(User.id).where(User.id == self.caller.user_id)
            session.exec(owner.with_for_update(key_share=True)).all()
            yield session

    def _store(self, session: Session, draft_id: str, file: File, dataset_id: str | None) -> None:
        """The caller's oldest drafts make room for it."""
        most = self.database.settings.max_drafts_mb
        if (room := most * MEGABYTE - len(file.content)) < 0:
            raise LimitError(
                f"Past the limit of {most:g} MB for one person's files that wait to be read "
                "(LATENTFIT_MAX_DRAFTS_MB)."
            )
        sizes = select(Draft.id, sa.func.length(Draft.content)).where(self._kept())
        newest = sizes.where(Draft.id != draft_id).order_by(col(Draft.created_at).desc())
        for earlier, (other_id, size) in enumerate(session.exec(newest).all(), 1):
            room -= size
            if room < 0 or earlier >= MOST_DRAFTS:
                session.exec(delete(Draft).where(col(Draft.id) == other_id))
        draft = Draft(
            id=draft_id,
            owner_id=self.caller.user_id,
            dataset_id=dataset_id,
            name=file.shown_name,
            sha256=file.sha256,
            content=file.content,
        )
        session.merge(draft)

    def unconfirmed(self) -> list[Unconfirmed]:
        """The caller's files that no dataset has been made of, the newest first."""
        query = (
            select(Draft.id, Draft.name, Draft.created_at).outerjoin(Dataset).where(self._kept())
        )
        unread = query.where(col(Dataset.sha256).is_distinct_from(col(Draft.sha256)))
        with self.database.read() as session:
            found = session.exec(unread.order_by(col(Draft.created_at).desc()))
            return [Unconfirmed(draft_id, name, moment(sent)) for draft_id, name, sent in found]

    def file(self, draft_id: str) -> File:
        with self.database.read() as session:
            draft = session.exec(select(Draft).where(Draft.id == draft_id, self._kept())).first()
        if draft is None:
            raise NotFoundError(GONE)
        return File(draft.name, draft.content)

    def behind(self, dataset_id: str) -> str | None:
        """The caller's latest draft of this dataset, while it is kept."""
        query = select(Draft.id).where(Draft.dataset_id == dataset_id, self._kept())
        with self.database.read() as session:
            return session.exec(query.order_by(col(Draft.created_at).desc())).first()

    def earlier(self, draft_id: str) -> DatasetView | None:
        """The dataset whose name, scores, exclusions and sharing another reading takes over."""
        with self.database.read() as session:
            dataset_id = self._dataset_id(session, draft_id)
        return self._datasets.get(dataset_id) if dataset_id else None

    def _dataset_id(self, session: Session, draft_id: str) -> str | None:
        query = select(Draft.id, Draft.dataset_id).where(Draft.id == draft_id, self._kept())
        if (found := session.exec(query).first()) is None:
            raise NotFoundError(GONE)
        return found[1]

    def columns(self, file: File, options: ReadOptions) -> list[str]:
        """Empty if not even the header can be read. `preview` then says why."""
        try:
            return header_of(file.content, file.name, self._datasets.limits, **options.saved())
        except InputError:
            return []

    def preview(self, file: File, options: ReadOptions, earlier: DatasetView | None) -> Trials:
        return self._datasets.read(file, options, earlier)

    def confirm(self, draft_id: str, options: ReadOptions, seen: str | None) -> DatasetView:
        """Confirming the same reading twice gives the same dataset. `seen` is the file's hash."""
        file, earlier = self.file(draft_id), self.earlier(draft_id)
        if seen not in (None, file.sha256):
            raise ConflictError("A mended file has taken the place of the one on that page.")
        if earlier and (earlier.sha256, earlier.reading.stated) == (file.sha256, options):
            return earlier
        key = f"draft {draft_id} {file.sha256} {earlier and earlier.id} {options.model_dump_json()}"
        dataset = self._datasets.upload(file, options, earlier=earlier, key=key)
        with self.database.write() as session:
            self._dataset(session, dataset.id, change=True)
            own = update(Draft).where(col(Draft.id) == draft_id)
            session.exec(own.values(dataset_id=dataset.id))
        return dataset

    def discard(self, draft_id: str) -> None:
        with self.database.write() as session:
            session.exec(delete(Draft).where(col(Draft.id) == draft_id, self._kept()))

    @property
    def _datasets(self) -> Datasets:
        return Datasets(self.database, self.caller)

    def _kept(self) -> sa.ColumnElement[bool]:
        return col(Draft.owner_id).is_not_distinct_from(self.caller.user_id) & ~_expired()


def purge_drafts(database: Database) -> None:
    with database.write() as session:
        session.exec(delete(Draft).where(_expired()))


def _expired() -> sa.ColumnElement[bool]:
    return col(Draft.created_at) < time.time() - KEPT_SECONDS
