"""Submitting jobs, following them and stopping them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, delete, select

from latentfit.data.errors import LimitError, SpecError
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.kinds.registry import follow_up, get_kind, job_for, parse_spec
from latentfit_api.bodies import JobRequest
from latentfit_api.service import guests
from latentfit_api.service.base import Service, moment
from latentfit_api.service.datasets import Datasets
from latentfit_api.service.results import Results
from latentfit_api.views import Counts, DryRun, JobView
from latentfit_infra.errors import ConflictError, NotFoundError
from latentfit_infra.ledger import jobs as ledger
from latentfit_infra.ledger.turns import live_workers
from latentfit_infra.ledger.versions import can_run, installed_versions
from latentfit_infra.tables import ACTIVE, Dataset, Job, Task, Worker

# Until about this much work is done, the cost estimates count for more than the pace so far.
SETTLING_SECONDS = 20


class Plan(NamedTuple):
    spec: JobSpec
    dataset_id: str | None
    observed: list[Planned]
    workload: Workload

    @property
    def requires(self) -> dict[str, int]:
        return installed_versions(self.spec)


class Jobs(Service):
    def dry_run(self, request: JobRequest) -> DryRun:
        plan = self._plan(request)
        with self.database.read() as session:
            workers = len(_able(live_workers(session), plan.requires))
        seconds = plan.workload.cpu_seconds / max(1, workers)
        return DryRun(
            **plan.workload.model_dump(),
            workers=workers,
            seconds=seconds,
            spec=plan.spec.model_dump(mode="json"),
        )

    def submit(self, request: JobRequest, key: str | None = None) -> JobView:
        envelope = request.model_dump(include=set(JobRequest.model_fields), exclude_unset=True)
        stated = parse_spec(request.stated_settings()).model_dump(mode="json", exclude_unset=True)
        submission = self._submission(key, stated | envelope)
        if earlier := self._submitted_before(Job, submission):
            return self.get(earlier.id)
        plan = self._plan(request)
        fits = [ledger.prepare(planned) for planned in plan.observed]
        job = Job(
            **submission,
            shared=request.shared,
            dataset_id=plan.dataset_id,
            fit_job_id=request.fit_job_id,
            kind=plan.spec.kind,
            spec=plan.spec.model_dump(mode="json"),
            uses_covariates=get_kind(plan.spec.kind).uses_covariates,
            requires=plan.requires,
            fits_observed=len(fits),
            fits_to_derive=plan.workload.fits - len(fits),
            cost_to_derive=max(0, plan.workload.cpu_seconds - sum(fit.cost for fit in fits)),
        )
        try:
            with self.database.write() as session:
                session.add(job)
                session.flush()
                ledger.add_fits(session, job, fits)
                ledger.advance(session, job)
        except IntegrityError:
            if earlier := self._submitted_before(Job, submission):
                return self.get(earlier.id)
            raise NotFoundError("The dataset or the fit has just been deleted.") from None
        return self.get(job.id)

    def get(self, job_id: str) -> JobView:
        with self.database.read() as session:
            return self._views(session, [self._job(session, job_id)])[0]

    def recent(
        self,
        offset: int = 0,
        limit: int = 100,
        *,
        dataset_id: str | None = None,
        fit_job_id: str | None = None,
    ) -> list[JobView]:
        query = select(Job).where(self.caller.sees_jobs())
        if dataset_id:
            query = query.where(Job.dataset_id == dataset_id)
        if fit_job_id:
            query = query.where(Job.fit_job_id == fit_job_id)
        newest = query.order_by(col(Job.created_at).desc()).offset(offset).limit(limit)
        with self.database.read() as session:
            return self._views(session, session.exec(newest).all())

    def cancel(self, job_id: str) -> JobView:
        for step in (ledger.cancel, ledger.drop_backlog):
            with self.database.write() as session:
                step(session, self._job(session, job_id, change=True))
        return self.get(job_id)

    def retry(self, job_id: str) -> JobView:
        with self.database.write() as session:
            ledger.retry(session, self._job(session, job_id, change=True))
        return self.get(job_id)

    def share(self, job_id: str, shared: bool) -> JobView:
        with self.database.write() as session:
            self._job(session, job_id, change=True).shared = shared
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        with self.database.write() as session:
            self._job(session, job_id, change=True)
            session.exec(delete(Job).where(col(Job.id) == job_id))

    def _plan(self, request: JobRequest) -> Plan:
        spec, dataset_id = self._stated(request)
        settings = self.database.settings
        if (most := max(map(spec.restarts_of, spec.models))) > settings.max_restarts:
            message = (
                f"{most:,} is past this server's limit of {settings.max_restarts:,} "
                "(LATENTFIT_MAX_RESTARTS)."
            )
            raise LimitError(message, field="restarts")
        trials = None
        if dataset_id is not None:
            dataset, trials = Datasets(self.database, self.caller).open(dataset_id)
            if get_kind(spec.kind).fixes_exclusions:
                spec = spec.model_copy(update={"exclude": dataset.exclusions | spec.exclude})
        kind = job_for(spec, trials)
        observed = kind.observed()
        load = kind.workload(observed)
        if load.fits > settings.max_fits:
            raise LimitError(
                f"This job has {load.fits:,} fits, past this server's limit of "
                f"{settings.max_fits:,} fits per job (LATENTFIT_MAX_FITS). Split it by cue, "
                "session or participants."
            )
        return Plan(kind.spec, dataset_id, observed, load)

    def _stated(self, request: JobRequest) -> tuple[JobSpec, str | None]:
        if request.fit_job_id is None:
            return parse_spec(request.stated_settings()), request.dataset_id
        with self.database.read() as session:
            fit = self._job(session, request.fit_job_id)
        if fit.status != "succeeded":
            raise ConflictError(f"That fit is {fit.status}. Follow it up once it has succeeded.")
        if request.dataset_id not in (None, fit.dataset_id):
            raise SpecError("that fit was made on another dataset.", field="dataset_id")
        stated = request.stated_settings()
        load_fit = partial(
            Results(self.database, self.caller).result, fit.id, follow_up_ids=request.follow_ups
        )
        spec = follow_up(parse_spec(fit.spec), stated.get("kind", "fit"), stated, load_fit)
        return spec, fit.dataset_id

    def _visible_spec(self, session: Session, job: Job) -> dict[str, Any]:
        if job.spec["exclude"] and guests.is_guest(session, self.caller, job):
            return job.spec | {"exclude": guests.exclusions(session, job, job.spec["exclude"])}
        return job.spec

    def _views(self, session: Session, jobs: Sequence[Job]) -> list[JobView]:
        workers: list[Worker] = []
        running: dict[str, int] = {}
        if any(job.status in ACTIVE for job in jobs):
            workers = live_workers(session)
            per_job = select(Task.job_id, sa.func.count()).where(Task.state == "running")
            running = dict(session.exec(per_job.group_by(col(Task.job_id))).all())
        datasets = col(Dataset.id).in_({job.dataset_id for job in jobs})
        hashes = dict(session.exec(select(Dataset.id, Dataset.sha256).where(datasets)).all())
        return [
            JobView(
                **job.model_dump(include=set(JobView.model_fields) - TRANSLATED),
                **_pace(job, workers, running)._asdict(),
                counts=_counts(job),
                spec=ALWAYS_LISTED | _listed(self._visible_spec(session, job)),
                data_sha256=hashes.get(job.dataset_id or ""),
                versions=job.requires,
                mine=self.caller.owns(job),
                created_at=moment(job.created_at),
                started_at=moment(job.started_at) if job.started_at else None,
                finished_at=moment(job.finished_at) if job.finished_at else None,
            )
            for job in jobs
        ]


# Release 0.1.0 listed these settings for jobs of every kind, and clients may read them.
ALWAYS_LISTED: dict[str, Any] = {
    **dict.fromkeys(["simulations", "generators", "noise", "autocorrelation", "task"]),
    **{"ranges": {}, "null_model": None, "rival_model": None, "folds": 5, "block_ratings": 10},
}
TRANSLATED = {"counts", "spec", "created_at", "started_at", "finished_at"}


def _listed(spec: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in spec.items() if name != TAKEN_OVER}


class Pace(NamedTuple):
    progress: float
    seconds_left: float | None
    waiting: str | None


def _able(workers: Sequence[Worker], requires: dict[str, int], job_id: str = "") -> list[Worker]:
    return [w for w in workers if can_run(w.offers, requires) and w.only_job_id in (None, job_id)]


def _counts(job: Job) -> Counts:
    statuses = ("pending", "provisional", "final", "skipped", "failed")
    counts = {status: job.counts.get(status, 0) for status in statuses}
    counts["pending"] += job.fits_to_derive
    done = counts["final"] + counts["skipped"] + counts["failed"]
    return Counts(total=sum(counts.values()), done=done, reused=job.fits_reused, **counts)


def _pace(job: Job, workers: Sequence[Worker], running: dict[str, int]) -> Pace:
    if job.status == "succeeded":
        return Pace(1, 0, None)
    left = job.cost_left + job.cost_to_derive
    progress = job.cost_done / (job.cost_done + left) if job.cost_done else 0.0
    if job.status not in ACTIVE:
        return Pace(progress, 0, None)
    if not workers:
        return Pace(progress, None, "No worker is alive. The job will go on when one starts.")
    if not (able := _able(workers, job.requires, job.id)):
        needed = ", ".join(f"{name} {version}" for name, version in job.requires.items())
        return Pace(progress, None, f"No worker has the versions that this job needs: {needed}.")
    slowdown = (job.seconds_spent + SETTLING_SECONDS) / (job.cost_done + SETTLING_SECONDS)
    share = len(able) / len({*running, job.id})
    if job.id in running:
        waiting = None
    elif sum(running.values()) >= len(able):
        waiting = "Every worker is busy. Users take turns, and this job's will come."
    else:
        waiting = "A worker is about to take it."
    return Pace(progress, left * slowdown / share, waiting)
