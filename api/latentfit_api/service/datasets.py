"""Uploading, sharing and deleting tables, and the analyses that need no fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, delete, select, update

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import Measures, measures
from latentfit.data.errors import Note, SpecError
from latentfit.data.read_options import ReadLimits, ReadOptions
from latentfit.data.selection import Selection, listed, require_known
from latentfit.data.trials import Reading, Trials
from latentfit.kinds.relation.question import RelationSettings, relate_measured
from latentfit.reading import add_covariates, read_upload
from latentfit.reading.scores import scores_of, with_scores
from latentfit_api.files import MAX_NAME_LENGTH, File
from latentfit_api.service.base import Service, moment
from latentfit_api.text_options import is_one_line
from latentfit_api.views import DatasetSummary, DatasetView
from latentfit_infra.accounts import Caller
from latentfit_infra.errors import NotFoundError
from latentfit_infra.ledger import jobs as ledger
from latentfit_infra.records import load_trials
from latentfit_infra.tables import ACTIVE, Dataset, DatasetContent, Draft, Job, User

UNSHARED = "The owner of its dataset stopped sharing it."
NOBODY = "(a member who owns nothing)"


class Dependants(NamedTuple):
    """The jobs on a dataset."""

    jobs: int
    colleagues: dict[str, int]
    """How many of them each other member has."""
    shared_jobs: int
    """Those that show its ratings to the lab."""


class Datasets(Service):
    @property
    def limits(self) -> ReadLimits:
        settings = self.database.settings
        return ReadLimits(settings.max_rows, settings.max_unpacked_bytes, settings.max_cells)

    def read(self, file: File, options: ReadOptions, earlier: DatasetView | None = None) -> Trials:
        """With the scores of an `earlier` reading of the same study."""
        trials = read_upload(file.content, file.shown_name, options, self.limits)
        if earlier is None:
            return trials
        if lost := earlier.exclusions.keys() - set(trials.covariates["participant"]):
            fault = (
                f"{listed(sorted(lost))} had been excluded, but no participant has that id now. "
                "Exclude them again if they are there under another."
            )
            trials.reading.notes.append(Note(fault))
        return with_scores(trials, scores_of(self.open(earlier.id)[1]))

    def upload(
        self,
        file: File,
        options: ReadOptions,
        *,
        covariates: File | None = None,
        covariates_participant: str | None = None,
        earlier: DatasetView | None = None,
        shared: bool = False,
        key: str | None = None,
    ) -> DatasetView:
        scores = [covariates.sha256, covariates_participant] if covariates else None
        asked = [file.sha256, options.model_dump(), scores, shared]
        submission = self._submission(key, asked)
        if same := self._submitted_before(Dataset, submission):
            return self.get(same.id)
        trials = self.read(file, options, earlier)
        if covariates:
            trials = add_covariates(
                trials,
                covariates.content,
                covariates.shown_name,
                self.limits,
                covariates_participant,
            )
        dataset = Dataset(
            **submission,
            shared=shared,
            name=file.shown_name,
            sha256=file.sha256,
            rows=trials.reading.rows,
            participants=trials.reading.participants,
        )
        if earlier:
            people = set(trials.covariates["participant"])
            dataset.name = earlier.name
            dataset.exclusions = {p: why for p, why in earlier.exclusions.items() if p in people}
        content = _content(dataset.id, trials)
        try:
            with self.database.write() as session:
                if earlier:
                    former = self._dataset(session, earlier.id, change=True)
                    former.read_again_as, dataset.shared = dataset.id, former.shared
                session.add(dataset)
                session.flush()
                session.add(content)
        except IntegrityError:
            if same := self._submitted_before(Dataset, submission):
                return self.get(same.id)
            raise
        with self.database.read() as session:
            return self._view(session, dataset, trials.reading)

    def recent(self, offset: int = 0, limit: int = 100) -> list[DatasetSummary]:
        query = select(Dataset).where(self.caller.sees_datasets())
        newest = query.order_by(col(Dataset.created_at).desc()).offset(offset).limit(limit)
        with self.database.read() as session:
            return [self._summary(session, dataset) for dataset in session.exec(newest)]

    def names(self, dataset_ids: Iterable[str]) -> dict[str, str]:
        """Of those that the caller can see."""
        query = select(Dataset.id, Dataset.name).where(self.caller.sees_datasets())
        with self.database.read() as session:
            return dict(session.exec(query.where(col(Dataset.id).in_(set(dataset_ids)))).all())

    def get(self, dataset_id: str) -> DatasetView:
        reading = select(DatasetContent.reading).where(DatasetContent.dataset_id == dataset_id)
        with self.database.read() as session:
            dataset = self._dataset(session, dataset_id)
            return self._view(session, dataset, Reading.model_validate(session.exec(reading).one()))

    def open(self, dataset_id: str, *, change: bool = False) -> tuple[Dataset, Trials]:
        with self.database.read() as session:
            dataset = self._dataset(session, dataset_id, change=change)
            trials = load_trials(session, dataset_id)
        assert trials is not None
        return dataset, trials

    def share(self, dataset_id: str, shared: bool) -> DatasetView:
        with self.database.write() as session:
            dataset = self._dataset(session, dataset_id, change=True)
            withdraws, dataset.shared = dataset.shared and not shared, shared
            if withdraws:
                theirs = select(Job).where(Job.dataset_id == dataset_id, self._colleagues())
                active = theirs.where(col(Job.status).in_(ACTIVE)).order_by(col(Job.id))
                for job in session.exec(active.with_for_update(key_share=True)).all():
                    ledger.cancel(session.connection(), job, UNSHARED)
        return self.get(dataset_id)

    def dependants(self, dataset_id: str) -> Dependants:
        """For its owner, who is told of colleagues' private jobs by their number alone."""
        on_it = Job.dataset_id == dataset_id
        count = select(sa.func.count()).select_from(Job).where(on_it)
        by_name = select(User.name, sa.func.count()).select_from(Job).outerjoin(User)
        theirs = by_name.where(on_it, self._colleagues()).group_by(col(User.name))
        showing = count.where(col(Job.shared), Caller(NOBODY, "", admin=False).sees_jobs())
        with self.database.read() as session:
            self._dataset(session, dataset_id, change=True)
            return Dependants(
                jobs=session.exec(count).one(),
                colleagues=dict(session.exec(theirs.order_by(col(User.name))).all()),
                shared_jobs=session.exec(showing).one(),
            )

    def _colleagues(self) -> sa.ColumnElement[bool]:
        return self.caller.owned(Job).is_not(True)

    def rename(self, dataset_id: str, name: str) -> DatasetView:
        if not is_one_line(name := name.strip(), MAX_NAME_LENGTH):
            raise SpecError(f"give one line of 1 to {MAX_NAME_LENGTH} characters.", field="name")
        with self.database.write() as session:
            self._dataset(session, dataset_id, change=True).name = name
        return self.get(dataset_id)

    def exclude(self, dataset_id: str, exclusions: Mapping[str, str]) -> DatasetView:
        """Replace the exclusions that every analysis of this dataset carries."""
        _, trials = self.open(dataset_id, change=True)
        require_known(exclusions, trials.table["participant"].unique(), "exclusions", "participant")
        with self.database.write() as session:
            self._dataset(session, dataset_id, change=True).exclusions = dict(exclusions)
        return self.get(dataset_id)

    def add_covariates(
        self,
        dataset_id: str,
        file: File,
        participant_column: str | None = None,
        missing: Sequence[str] = (),
    ) -> DatasetView:
        def add(trials: Trials) -> Trials:
            name, limits = file.shown_name, self.limits
            return add_covariates(trials, file.content, name, limits, participant_column, missing)

        return self._change_scores(dataset_id, add)

    def remove_covariates(self, dataset_id: str, scores_id: int) -> DatasetView:
        def remove(trials: Trials) -> Trials:
            rest = [each for each in scores_of(trials) if each[0].id != scores_id]
            if len(rest) == len(trials.reading.scores):
                raise NotFoundError("This dataset has no such table of scores.")
            return with_scores(trials, rest)

        return self._change_scores(dataset_id, remove)

    def _change_scores(self, dataset_id: str, change: Callable[[Trials], Trials]) -> DatasetView:
        # Under the dataset's lock, so that two tables sent at once are both kept.
        with self.database.write() as session:
            self._dataset(session, dataset_id, change=True)
            stored = session.get_one(DatasetContent, dataset_id)
            trials = replace(
                Trials.from_bytes(stored.trials), reading=Reading.model_validate(stored.reading)
            )
            session.merge(_content(dataset_id, change(trials)))
        return self.get(dataset_id)

    def delete(self, dataset_id: str) -> None:
        """With every job, fit and table that came from it, whoever made them."""
        with self.database.write() as session:
            dataset = self._dataset(session, dataset_id, change=True)
            former = update(Dataset).where(col(Dataset.read_again_as) == dataset_id)
            session.exec(
                former.values(read_again_as=dataset.read_again_as, revision=Dataset.revision + 1)
            )
            # Its own draft goes with it. These are copies that were sent and never confirmed.
            copies = delete(Draft).where(
                col(Draft.owner_id).is_not_distinct_from(dataset.owner_id),
                col(Draft.sha256) == dataset.sha256,
                col(Draft.dataset_id).is_(None),
            )
            session.exec(copies)
            # Jobs first: a worker that holds one would deadlock with the dataset's deletion.
            jobs = select(Job.id).where(Job.dataset_id == dataset_id).order_by(col(Job.id))
            session.exec(jobs.with_for_update()).all()
            session.exec(delete(Dataset).where(col(Dataset.id) == dataset_id))

    def measures(
        self, dataset_id: str, settings: MeasureSettings, selection: Selection
    ) -> Measures:
        dataset, trials = self.open(dataset_id)
        return measures(trials, settings, selection.also_excluding(dataset.exclusions))

    def relate(self, dataset_id: str, settings: RelationSettings, selection: Selection) -> Relation:
        dataset, trials = self.open(dataset_id)
        return relate_measured(trials, settings, selection.also_excluding(dataset.exclusions))

    def _summary(self, session: Session, dataset: Dataset) -> DatasetSummary:
        return DatasetSummary(
            **dataset.model_dump(exclude={"created_at"}),
            mine=self.caller.owns(dataset),
            owner=self._owner(session, dataset),
            created_at=moment(dataset.created_at),
        )

    def _view(self, session: Session, dataset: Dataset, reading: Reading) -> DatasetView:
        summary = self._summary(session, dataset).model_dump()
        return DatasetView(**summary, warnings=reading.warnings, reading=reading)


def _content(dataset_id: str, trials: Trials) -> DatasetContent:
    reading = trials.reading.model_dump(mode="json")
    # No job needs the counts, which would be most of the time to load a large study.
    lean = replace(trials, reading=trials.reading.model_copy(update={"counts": []}))
    return DatasetContent(dataset_id=dataset_id, reading=reading, trials=lean.to_bytes())
