"""Files sent from a page, kept for a day so that they can be read again in another way."""

import time

import sqlalchemy as sa
from sqlmodel import col, delete, select, update

from latentfit.data.errors import InputError
from latentfit.data.read_options import ReadOptions
from latentfit.data.trials import Reading
from latentfit.reading import header_of, read_upload
from latentfit_api.files import File
from latentfit_api.service.base import Service
from latentfit_api.service.datasets import Datasets
from latentfit_api.views import DatasetView
from latentfit_infra.database import Database
from latentfit_infra.errors import NotFoundError
from latentfit_infra.tables import Draft

KEPT_SECONDS = 24 * 3600


class Drafts(Service):
    def keep(self, file: File) -> str:
        draft = Draft(owner_id=self.caller.user_id, name=file.shown_name, content=file.content)
        with self.database.write() as session:
            session.add(draft)
        return draft.id

    def file(self, draft_id: str) -> File:
        with self.database.read() as session:
            draft = session.exec(select(Draft).where(Draft.id == draft_id, self._kept())).first()
        if draft is None:
            raise NotFoundError("There is no such upload. Files are kept for a day: send it again.")
        return File(draft.name, draft.content)

    def behind(self, dataset_id: str) -> str | None:
        """The draft from which the caller made this dataset, while it is kept."""
        query = select(Draft.id).where(Draft.dataset_id == dataset_id, self._kept())
        with self.database.read() as session:
            return session.exec(query).first()

    def columns(self, file: File, sheet: str | None) -> list[str]:
        """Empty if not even the header can be read. `preview` then says why."""
        try:
            return header_of(file.content, file.name, self._datasets.limits, sheet)
        except InputError:
            return []

    def preview(self, file: File, options: ReadOptions) -> Reading:
        return read_upload(file.content, file.name, options, self._datasets.limits).reading

    def confirm(self, draft_id: str, options: ReadOptions) -> DatasetView:
        """Confirming the same reading twice gives the same dataset."""
        key = f"draft {draft_id} {options.model_dump_json()}"
        dataset = self._datasets.upload(self.file(draft_id), options, key=key)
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
