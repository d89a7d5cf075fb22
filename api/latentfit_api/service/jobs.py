"""Submitting jobs, following them and stopping them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, delete, select

from latentfit.data.errors import LimitError, SpecError
from latentfit.jobs.fits import Workload
from latentfit.jobs.kind import JobKind
from latentfit.jobs.outdated import score_digests
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.kinds.registry import as_run, follow_up, get_kind, job_for, parse_spec, stored_spec
from latentfit_api.bodies import JobRequest
from latentfit_api.service import guests
from latentfit_api.service.base import Service, moment
from latentfit_api.service.datasets import Datasets
from latentfit_api.service.freshness import outdated
from latentfit_api.service.results import Results
from latentfit_api.views import Counts, DryRun, JobView
from latentfit_infra.errors import ConflictError, NotFoundError
from latentfit_infra.ledger import jobs as ledger
from latentfit_infra.ledger.pace import Pace, seconds_left, usable
from latentfit_infra.ledger.rounds import Tally, close_round, prepare
from latentfit_infra.ledger.turns import live_workers
from latentfit_infra.ledger.versions import can_run, installed_versions
from latentfit_infra.tables import ACTIVE, Dataset, Job, Task, Worker

# A job up to this size is planned as it is submitted, in about a second. A worker plans the rest.
SMALL_JOB_FITS, SMALL_JOB_ROWS = 1000, 500_000


class CheckedJob(NamedTuple):
    kind: JobKind
    dataset_id: str | None
    first: Workload
    later: Workload
    inputs: dict[str, Any]
    """The job's columns that say what it rests on."""

    @property
    def spec(self) -> JobSpec:
        return self.kind.spec

    @property
    def is_small(self) -> bool:
        rows = len(self.kind.trials.table) * len(self.spec.models) if self.kind.trials else 0
        return self.first.fits <= SMALL_JOB_FITS and (rows <= SMALL_JOB_ROWS or not self.first.fits)

    @property
    def requires(self) -> dict[str, int]:
        return installed_versions(self.spec)


class Jobs(Service):
    def dry_run(self, request: JobRequest) -> DryRun:
        plan = self._plan(request)
        with self.database.read() as session:
            workers = len(_able(live_workers(session), plan.requires))
            pace = Pace.learn(session, plan.spec.kind, plan.requires)
        load = plan.first + plan.later
        seconds, compiling = pace.seconds(load), sum(pace.compiling(load.costs).values())
        return DryRun(
            fits=load.fits,
            cpu_seconds=seconds,
            compile_seconds=compiling,
            workers=workers,
            seconds=compiling + seconds / usable(workers, load.fits, seconds),
            spec=plan.spec.model_dump(mode="json"),
        )

    def submit(self, request: JobRequest, key: str | None = None) -> JobView:
        envelope = request.model_dump(include=set(JobRequest.model_fields), exclude_unset=True)
        stated = parse_spec(request.stated_settings()).model_dump(mode="json", exclude_unset=True)
        submission = self._submission(key, stated | envelope)
        if earlier := self._submitted_before(Job, submission):
            return self.get(earlier.id)
        plan = self._plan(request)
        fits = list(map(prepare, plan.kind.first_round())) if plan.is_small else None
        load = plan.first + plan.later
        with self.database.read() as session:
            pace = Pace.learn(session, plan.spec.kind, plan.requires)
        job = Job(
            **submission,
            shared=request.shared,
            dataset_id=plan.dataset_id,
            fit_job_id=request.fit_job_id,
            kind=plan.spec.kind,
            spec=plan.spec.model_dump(mode="json"),
            uses_covariates=plan.kind.capabilities.uses_covariates or plan.spec.stands_apart,
            **plan.inputs,
            requires=plan.requires,
            phase="plan",
            fits_to_derive=load.fits,
            cost_to_derive=load.cpu_seconds,
            expected_pace=pace.expected(load, load if fits is None else plan.later),
        )
        try:
            with self.database.write() as session:
                self._hold_dataset(session, plan.dataset_id)
                session.add(job)
                session.flush()
                if plan.dataset_id:
                    self._dataset(session, plan.dataset_id)
                if fits is None:
                    ledger.add_tasks(
                        session.connection(), [ledger.task_row(job, ledger.WHOLE_JOB, "plan")]
                    )
                else:
                    close_round(session.connection(), job, fits, Tally())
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
        withdrawn: bool = False,
    ) -> list[JobView]:
        query = select(Job).where(self._withdrawn() if withdrawn else self.caller.sees_jobs())
        if dataset_id:
            query = query.where(Job.dataset_id == dataset_id)
        if fit_job_id:
            query = query.where(Job.fit_job_id == fit_job_id)
        newest = query.order_by(col(Job.created_at).desc()).offset(offset).limit(limit)
        with self.database.read() as session:
            return self._views(session, session.exec(newest).all())

    def cancel(self, job_id: str) -> JobView:
        with self.database.write() as session:
            ledger.cancel(session.connection(), job := self._own(session, job_id))
            return self._views(session, [job])[0]

    def retry(self, job_id: str) -> JobView:
        with self.database.write() as session:
            self._hold_dataset(session, self._job(session, job_id).dataset_id)
            ledger.retry(session.connection(), self._job(session, job_id, change=True))
        return self.get(job_id)

    def again(self, job_id: str) -> JobView:
        """A job with the same settings, on the scores and exclusions of now.

        If it takes numbers from a job that is out of date too, that one is started first.
        """
        with self.database.read() as session:
            job = self._job(session, job_id)
            if not outdated(session, job):
                raise ConflictError("This job is up to date, so it would give the same again.")
            revision = self._dataset(session, str(job.dataset_id)).revision
            followed = select(Job).where(Job.id == job.fit_job_id, self.caller.sees_jobs())
            source = session.exec(followed).first()
            source_id, is_stale = source and source.id, source and outdated(session, source)
        if source and is_stale and job.spec.get(TAKEN_OVER):
            if (renewed := self.again(source.id)).status != "succeeded":
                return renewed
            source_id = renewed.id
        request = JobRequest(
            dataset_id=job.dataset_id,
            fit_job_id=source_id,
            shared=job.shared and self.caller.owns(job),
            **_listed(_as_stated(job).model_dump(mode="json")),
        )
        return self.submit(request, f"again {job.id} {source_id} {revision}")

    def share(self, job_id: str, shared: bool) -> JobView:
        with self.database.write() as session:
            self._job(session, job_id, change=True).shared = shared
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        with self.database.write() as session:
            self._own(session, job_id)
            session.exec(delete(Job).where(col(Job.id) == job_id))

    def _own(self, session: Session, job_id: str) -> Job:
        """Locked. Its owner can stop or delete even a job that is hidden from them."""
        own = select(Job).where(Job.id == job_id, self.caller.owned(Job))
        found = session.exec(own.with_for_update(key_share=True)).first()
        return found or self._job(session, job_id, change=True)

    def _hold_dataset(self, session: Session, dataset_id: str | None) -> None:
        """So that no job starts on it while it is being withdrawn."""
        held = select(Dataset.id).where(Dataset.id == dataset_id).with_for_update(read=True)
        session.exec(held).all()

    def _plan(self, request: JobRequest) -> CheckedJob:
        spec, dataset_id = self._stated(request)
        settings = self.database.settings
        if (
            most := max(map(spec.restarts_of, spec.models), default=spec.restarts or 0)
        ) > settings.max_restarts:
            message = (
                f"{most:,} is past this server's limit of {settings.max_restarts:,} "
                "(LATENTFIT_MAX_RESTARTS)."
            )
            raise LimitError(message, field="restarts")
        trials = None
        inputs: dict[str, Any] = {}
        if dataset_id is not None:
            dataset, trials = Datasets(self.database, self.caller).open(dataset_id)
            inputs["dataset_revision"] = dataset.revision
            if get_kind(spec.kind).capabilities.fixes_exclusions:
                inputs["dataset_exclusions"] = sorted(dataset.exclusions.keys() - spec.exclude)
                spec = spec.model_copy(update={"exclude": dataset.exclusions | spec.exclude})
        kind = job_for(spec, trials)
        self._limit_fits(kind.fewest_steps(), "at least " if kind.spec.stores_tables else "")
        first, later = kind.workloads()
        self._limit_fits(first.fits + later.fits)
        inputs["score_digests"] = score_digests(type(kind), kind.spec, trials)
        return CheckedJob(kind, dataset_id, first, later, inputs)

    def _limit_fits(self, fits: int, qualifier: str = "") -> None:
        if fits > (most := self.database.settings.max_fits):
            raise LimitError(
                f"This job has {qualifier}{fits:,} fits, past this server's limit of {most:,} "
                "fits per job (LATENTFIT_MAX_FITS). Split it by cue, session or participants."
            )

    def _stated(self, request: JobRequest) -> tuple[JobSpec, str | None]:
        if request.fit_job_id is None:
            return parse_spec(request.stated_settings()), request.dataset_id
        with self.database.read() as session:
            fit = self._job(session, request.fit_job_id)
            if fit.dataset_id:  # Before any refusal, which a guest could learn from.
                self._dataset(session, fit.dataset_id)
        if fit.status != "succeeded":
            raise ConflictError(f"That fit is {fit.status}. Follow it up once it has succeeded.")
        if request.dataset_id not in (None, fit.dataset_id):
            raise SpecError("that fit was made on another dataset.", field="dataset_id")
        stated = request.stated_settings()
        load_fit = partial(
            Results(self.database, self.caller).result, fit.id, follow_up_ids=request.follow_ups
        )
        spec = follow_up(_as_stated(fit), stated.get("kind", "fit"), stated, load_fit)
        return spec, fit.dataset_id

    def _views(self, session: Session, jobs: Sequence[Job]) -> list[JobView]:
        workers: list[Worker] = []
        running: dict[str, int] = {}
        if any(job.status in ACTIVE for job in jobs):
            workers = live_workers(session)
            per_job = select(Task.job_id, sa.func.count()).where(Task.state == "running")
            running = dict(session.exec(per_job.group_by(col(Task.job_id))).all())
        datasets = col(Dataset.id).in_({job.dataset_id for job in jobs})
        seen = select(Dataset).where(datasets, self.caller.sees_datasets())
        known = {dataset.id: dataset for dataset in session.exec(seen)}
        views = []
        for job in jobs:
            facts = {
                **job.model_dump(include=set(JobView.model_fields)),
                **_outlook(job, workers, running)._asdict(),
                "counts": _counts(job),
                "data_sha256": known[job.dataset_id].sha256 if job.dataset_id in known else None,
                "versions": job.requires,
                "outdated": outdated(session, job),
                "mine": self.caller.owns(job),
                "owner": self._owner(session, job),
                **{name: (time := getattr(job, name)) and moment(time) for name in TIMES},
            }
            if job.dataset_id not in known and guests.is_guest(session, self.caller, job):
                facts = guests.Guest(session, [job]).view(job, facts)
            views.append(JobView(**facts | {"spec": _listed(facts["spec"])}))
        return views


TIMES = ("created_at", "started_at", "finished_at")


def _as_stated(job: Job) -> JobSpec:
    """Without the exclusions that its dataset had then."""
    spec = stored_spec(job.spec)
    own = {name: why for name, why in spec.exclude.items() if name not in job.dataset_exclusions}
    return spec.model_copy(update={"exclude": own})


def _listed(spec: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in as_run(spec).items() if name != TAKEN_OVER}


class Outlook(NamedTuple):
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
    total, later = sum(counts.values()), job.fits_to_derive
    return Counts(total=total, done=done, reused=job.fits_reused, later=later, **counts)


def _outlook(job: Job, workers: Sequence[Worker], running: dict[str, int]) -> Outlook:
    if job.status == "succeeded":
        return Outlook(1, 0, None)
    left = job.cost_left + job.cost_to_derive
    progress = min(0.99, job.cost_done / (job.cost_done + left)) if job.cost_done else 0.0
    if job.status not in ACTIVE:
        return Outlook(progress, 0, None)
    if not workers:
        return Outlook(progress, None, "No worker is alive. The job will go on when one starts.")
    if not (able := _able(workers, job.requires, job.id)):
        needed = ", ".join(f"{name} {version}" for name, version in job.requires.items())
        return Outlook(progress, None, f"No worker has the versions that this job needs: {needed}.")
    if not (able := [worker for worker in able if not worker.stalled]):
        return Outlook(progress, None, "No task reaches the workers. They are trying to reconnect.")
    (shared, compiling), counts = seconds_left(job), _counts(job)
    share = min(
        len(able) / len({*running, job.id}), usable(len(able), counts.total - counts.done, shared)
    )
    if job.id in running:
        waiting = None
    elif sum(running.values()) >= len(able):
        waiting = "Every worker is busy. Users take turns, and this job's will come."
    else:
        waiting = "A worker is about to take it."
    return Outlook(progress, compiling + shared / share, waiting)
