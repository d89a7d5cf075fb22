"""Files sent from a page, kept for a day so that they can be read again in another way."""

import time

import sqlalchemy as sa
from sqlmodel import Session, col, delete, select, update

from latentfit.data.errors import InputError, LimitError
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import Trials
from latentfit.reading import header_of
from latentfit_api.files import File
from latentfit_api.service.base import Service
from latentfit_api.service.datasets import Datasets
from latentfit_api.views import DatasetView
from latentfit_infra.database import Database
from latentfit_infra.errors import NotFoundError
from latentfit_infra.settings import MEGABYTE
from latentfit_infra.tables import Draft, User

KEPT_SECONDS = 24 * 3600
MOST_DRAFTS = 100
GONE = (
    "There is no such upload. Files are kept for a day, or until your newer ones need the room: "
    "send it again."
)


class Drafts(Service):
    def keep(self, file: File, dataset_id: str | None = None) -> str:
        """With `dataset_id`, the file is to be another reading of that dataset's.

        The caller's oldest drafts make room for it.
        """
        most = self.database.settings.max_drafts_mb
        if (room := most * MEGABYTE - len(file.content)) < 0:
            raise LimitError(
                f"Past the limit of {most:g} MB for one person's files that wait to be read "
                "(LATENTFIT_MAX_DRAFTS_MB)."
            )
        draft = Draft(
            owner_id=self.caller.user_id,
            dataset_id=dataset_id,
            name=file.shown_name,
            sha256=file.sha256,
            content=file.content,
        )
        with self.database.write() as session:
            if dataset_id:
                self._dataset(session, dataset_id, change=True)
            self._keep_newest(session, room)
            session.add(draft)
        return draft.id

    def _keep_newest(self, session: Session, room: float) -> None:
        # Or two files sent at once would each count without the other.
        owner = select(User.id).where(User.id == self.caller.user_id)
        session.exec(owner.with_for_update(key_share=True)).all()
        sizes = select(Draft.id, sa.func.length(Draft.content)).where(self._kept())
        newest = session.exec(sizes.order_by(col(Draft.created_at).desc())).all()
        for earlier, (draft_id, size) in enumerate(newest, 1):
            room -= size
            if room < 0 or earlier >= MOST_DRAFTS:
                session.exec(delete(Draft).where(col(Draft.id) == draft_id))

    def mend(self, draft_id: str, file: File) -> str:
        """A new draft in place of this one."""
        earlier = self.earlier(draft_id)
        mended = self.keep(file, earlier.id if earlier else None)
        self.discard(draft_id)
        return mended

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
        """The dataset whose name, scores and exclusions another reading takes over."""
        query = select(Draft.id, Draft.dataset_id).where(Draft.id == draft_id, self._kept())
        with self.database.read() as session:
            found = session.exec(query).first()
        if found is None:
            raise NotFoundError(GONE)
        return self._datasets.get(found[1]) if found[1] else None

    def columns(self, file: File, options: ReadOptions) -> list[str]:
        """Empty if not even the header can be read. `preview` then says why."""
        try:
            return header_of(file.content, file.name, self._datasets.limits, **options.saved())
        except InputError:
            return []

    def preview(self, file: File, options: ReadOptions, earlier: DatasetView | None) -> Trials:
        return self._datasets.read(file, options, earlier)

    def confirm(self, draft_id: str, options: ReadOptions) -> DatasetView:
        """Confirming the same reading twice gives the same dataset."""
        file, earlier = self.file(draft_id), self.earlier(draft_id)
        if earlier and (earlier.sha256, earlier.reading.stated) == (file.sha256, options):
            return earlier
        key = f"draft {draft_id} {earlier and earlier.id} {options.model_dump_json()}"
        dataset = self._datasets.upload(file, options, earlier=earlier, key=key)
        with self.database.write() as session:
            self._dataset(session, dataset.id, change=True)
            own = update(Draft).where(col(Draft.id) == draft_id)
            session.exec(own.values(dataset_id=dataset.id))
        return dataset

    def discard(self, draft_id: str) -> None:
        self.file(draft_id)
        with self.database.write() as session:
            session.exec(delete(Draft).where(col(Draft.id) == draft_id))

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
