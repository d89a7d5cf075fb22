"""Reading what a job has found, also while it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select

from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.inference.records import Record, Restart
from latentfit.kinds.registry import all_kinds, stored_spec
from latentfit.result import Result
from latentfit_api.service import guests
from latentfit_api.service.base import Service
from latentfit_api.service.freshness import outdated
from latentfit_api.views import FitPage, FitView, FitWithRestarts
from latentfit_infra.errors import ConflictError, NotFoundError
from latentfit_infra.records import (
    estimate_of,
    load_records,
    load_restarts,
    load_rounds,
    load_tables,
    load_trials,
    plain_fits,
)
from latentfit_infra.tables import Dataset, Fit, Job
from latentfit_worker.planning import await_plan

LABELS = Fit.model_fields.keys() & FitView.model_fields.keys()


class Results(Service):
    def result(
        self,
        job_id: str,
        selection: Selection | None = None,
        follow_up_ids: Sequence[str] | None = None,
    ) -> Result:
        """With these follow-ups' tables, or by default those of all that belong with it."""
        self._await_plan(job_id)
        with self.database.read() as session:
            job = self._job(session, job_id)
            dataset = session.get(Dataset, job.dataset_id) if job.dataset_id else None
            follow_ups = self._follow_ups(session, job, follow_up_ids)
            family = [job, *follow_ups, *self._siblings(session, job)]
        loaded = [self._result(each, dataset.exclusions if dataset else {}) for each in family]
        with self.database.read() as session:
            guest = guests.Guest(session, family)
            own, *others = (
                guest.result(each, whole) if guests.is_guest(session, self.caller, each) else whole
                for each, whole in zip(family, loaded, strict=True)
            )
        result = replace(
            own, follow_ups=others[: len(follow_ups)], siblings=others[len(follow_ups) :]
        )
        return result.select(**selection.model_dump()) if selection else result

    def fits(
        self, job_id: str, filters: Mapping[str, str | None], offset: int, limit: int
    ) -> FitPage:
        self._await_plan(job_id)
        wanted = [getattr(Fit, name) == text for name, text in filters.items() if text is not None]
        with self.database.read() as session:
            job = self._job(session, job_id)
            matching = [Fit.job_id == job.id, Fit.number < job.fits_observed, *wanted]
            if wanted:
                page, total = _page_and_total(session, matching, offset, limit)
            else:  # Numbers have no gaps, so a late page costs no more than the first.
                total = job.fits_observed
                page = list(range(offset, min(offset + limit, total)))
            fits = select(Fit).where(Fit.job_id == job.id, col(Fit.number).in_(page))
            rows = plain_fits(session, fits.order_by(col(Fit.number)))
        items = [_view(job, fit) for fit in rows]
        return FitPage(items=items, total=total, offset=offset, limit=limit)

    def fit(self, job_id: str, number: int) -> FitWithRestarts:
        self._await_plan(job_id)
        with self.database.read() as session:
            job = self._job(session, job_id)
            fit = session.get(Fit, (job.id, number))
            hides = guests.is_guest(session, self.caller, job) and not guests.may_see_later_rounds(
                job
            )
            if fit is None or number >= (job.fits_observed if hides else sum(job.counts.values())):
                raise NotFoundError("This job has no such fit.")
            restarts = load_restarts(session, job.id, number)
        return FitWithRestarts(**_view(job, fit).model_dump(), restarts=restarts)

    def follow_up_ids(self, job_id: str) -> list[str]:
        """Those that are part of its result by default."""
        with self.database.read() as session:
            return [job.id for job in self._follow_ups(session, self._job(session, job_id))]

    def _await_plan(self, job_id: str) -> None:
        with self.database.read() as session:
            phase = self._job(session, job_id).phase
        if phase == "plan":
            await_plan(self.database, job_id)

    def _follow_ups(
        self, session: Session, job: Job, ids: Sequence[str] | None = None
    ) -> list[Job]:
        jobs = self._finished_after(session, job.id)
        if ids is None:
            mine = (job.owner_id, self.caller.user_id)
            return [other for other in jobs if other.owner_id in mine and _belongs(other, job)]
        jobs = sorted((other for other in jobs if other.id in ids), key=lambda j: ids.index(j.id))
        if len(jobs) < len(set(ids)):
            raise ConflictError("Each follow_up must be a finished job that follows this fit.")
        return [other for other in jobs if other.kind != "fit"]

    def _siblings(self, session: Session, job: Job) -> list[Job]:
        seen = select(Job).where(Job.id == job.fit_job_id, self.caller.sees_jobs())
        fit = session.exec(seen).first() if job.fit_job_id else None
        if fit is None or not _belongs(job, fit):
            return []
        return [other for other in self._follow_ups(session, fit) if other.id != job.id]

    def _finished_after(self, session: Session, job_id: str) -> Sequence[Job]:
        finished = select(Job).where(
            Job.fit_job_id == job_id, Job.status == "succeeded", self.caller.sees_jobs()
        )
        return session.exec(finished.order_by(col(Job.created_at))).all()

    def _result(self, job: Job, excluded: dict[str, str]) -> Result:
        def trials() -> Trials | None:
            with self.database.read() as session:
                return load_trials(session, job.dataset_id)

        def restarts(record: Record) -> list[Restart]:
            with self.database.read() as session:
                return load_restarts(session, job.id, record.id)

        with self.database.read() as session:
            stored, changes = load_tables(session, job.id), outdated(session, job)
        spec = stored_spec(job.spec)
        return Result(
            spec=spec,
            records=load_records(self.database, job),
            stored=stored,
            load_trials=cache(trials),
            load_restarts=restarts,
            selection=Selection(exclude=excluded | spec.exclude),
            load_rounds=cache(partial(load_rounds, self.database, job)),
            id=job.id,
            outdated=changes,
        )


def _belongs(follow_up: Job, fit: Job) -> bool:
    kind = all_kinds().get(follow_up.kind)
    if kind is None or not kind.capabilities.follows:
        return False
    return kind.capabilities.belongs_with(stored_spec(follow_up.spec), stored_spec(fit.spec))


def _page_and_total(
    session: Session, matching: Sequence[Any], offset: int, limit: int
) -> tuple[list[int], int]:
    """The numbers of a page's fits, and how many match in all, in one pass over an index."""
    numbers = select(Fit.number).where(*matching).order_by(col(Fit.number))
    page = list(session.exec(numbers.offset(offset).limit(limit)))
    count = select(sa.func.count()).select_from(Fit).where(*matching)
    if not page:
        return page, session.exec(count).one()
    return page, offset + len(page) + session.exec(count.where(Fit.number > page[-1])).one()


def _view(job: Job, fit: Fit) -> FitView:
    figures: dict[str, Any] = {"n_ratings": 0} if fit.status == "skipped" else {}
    if estimate := estimate_of(fit):
        figures = {**dict(estimate), "bic": estimate.bic, "aic": estimate.aic}
    labels = {name: getattr(fit, name) for name in LABELS}
    return FitView.model_validate({**labels, "response": job.spec["response"] or "", **figures})
