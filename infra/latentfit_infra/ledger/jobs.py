"""A job's way through the ledger: its fits, their tasks, and its end."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlmodel import Session, col, delete, insert, select, update

from latentfit.jobs.cost import fit_seconds, search_seconds
from latentfit.jobs.fits import NO_RATINGS, PlannedFit
from latentfit.jobs.kinds import KINDS
from latentfit_infra.accounts import Caller
from latentfit_infra.errors import ConflictError
from latentfit_infra.records import pack_request
from latentfit_infra.tables import ACTIVE, Fit, FitDetail, Job, ResultTable, Task

WHOLE_JOB = -1
"""The fit number of a task that belongs to no one fit."""
# Lowest first: every search before any restart, and scoring as soon as it is due.
RANKS = {"derive": 0, "conclude": 0, "search": 0, "score": 1, "restarts": 2}
OPEN = ("waiting", "sent", "running")
UNSETTLED = ("pending", "provisional")
CHUNK = 500


class NewFit(NamedTuple):
    """A planned fit, digested before any lock is taken."""

    labels: dict[str, Any]
    identity: str
    request: bytes
    rated: bool
    search_cost: float
    cost: float


def prepare(planned: PlannedFit) -> NewFit:
    request = planned.request
    return NewFit(
        labels=planned.labels(),
        identity=request.identity,
        request=pack_request(request),
        rated=request.series.n_ratings > 0,
        search_cost=search_seconds(request),
        cost=fit_seconds(request),
    )


def lock_job(session: Session, job_id: str) -> Job | None:
    return session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)


def task_row(job: Job, fit_number: int, step: str, cost: float, **more: int) -> dict[str, Any]:
    identity = {"job_id": job.id, "fit_number": fit_number, "step": step}
    fresh = {"state": "waiting", "attempt": 0, "losses": 0, "first_restart": 0, "restarts": 0}
    return {**identity, **fresh, "rank": RANKS[step], "cost": cost, **more}


def add_tasks(session: Session, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(insert(Task), rows)


def add_fits(session: Session, job: Job, fits: Sequence[NewFit]) -> None:
    """Queue each fit's search, unless it has no rating or its result is already known."""
    first = sum(job.counts.values())
    for start in range(0, len(fits), CHUNK):
        chunk = fits[start : start + CHUNK]
        known = _finished(session, job, [fit.identity for fit in chunk])
        rows, details, tasks = [], [], []
        for number, fit in enumerate(chunk, first + start):
            key = {"job_id": job.id, "number": number}
            row = {"status": "pending", "estimate": None, "restarts_done": 0, "note": None}
            restarts: list[Any] = []
            if not fit.rated:
                row |= {"status": "skipped", "note": NO_RATINGS}
            elif fit.identity in known:
                estimate, restarts = known[fit.identity]
                row |= {"status": "final", "estimate": estimate, "restarts_done": len(restarts)}
                job.fits_reused += 1
            else:
                tasks.append(task_row(job, number, "search", fit.search_cost))
                job.cost_left += fit.cost
            rows.append({**key, **fit.labels, "identity": fit.identity, **row})
            details.append({**key, "request": fit.request, "searched": None, "restarts": restarts})
            _count(job, str(row["status"]), +1)
        session.connection().execute(insert(Fit), rows)
        session.connection().execute(insert(FitDetail), details)
        add_tasks(session, tasks)


def _finished(session: Session, job: Job, identities: list[str]) -> dict[str, tuple[Any, Any]]:
    # Only from jobs that the owner can open: an instant answer would betray another's data.
    owner = Caller(job.owner_id, name="", admin=False)
    query = (
        select(Fit.identity, Fit.estimate, FitDetail.restarts)
        .join(FitDetail)
        .join(Job, col(Job.id) == Fit.job_id)
        .where(col(Fit.identity).in_(identities), Fit.status == "final", owner.sees_jobs())
    )
    return {identity: (estimate, restarts) for identity, estimate, restarts in session.exec(query)}


def set_status(job: Job, fit: Fit, status: str) -> None:
    _count(job, fit.status, -1)
    _count(job, status, +1)
    fit.status = status


def _count(job: Job, status: str, change: int) -> None:
    job.counts = {**job.counts, status: job.counts.get(status, 0) + change}


def advance(session: Session, job: Job) -> None:
    """Move on to the job's next phase if no fit is still under way."""
    if job.phase not in ("observed", "derived") or any(job.counts.get(s) for s in UNSETTLED):
        return
    if job.counts.get("failed") and not job.counts.get("final"):
        cause = select(Fit.note).where(Fit.job_id == job.id, Fit.status == "failed").limit(1)
        end(job, "failed", f"Every fit failed. The first: {session.exec(cause).one()}")
    elif not KINDS[job.kind].derives:
        end(job, "succeeded")
    else:
        job.phase = "derive" if job.phase == "observed" else "conclude"
        add_tasks(session, [task_row(job, WHOLE_JOB, job.phase, cost=0)])


def end(job: Job, status: str, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, time.time()


def cancel(session: Session, job: Job) -> None:
    """Running tasks notice at their next heartbeat. What is finished stays readable."""
    if job.status in ACTIVE:
        _cancel_tasks(session, job, ("sent", "running"))
        end(job, "cancelled")


def drop_backlog(session: Session, job: Job) -> None:
    """Follows `cancel` in its own transaction: it can take seconds, and workers should not wait."""
    if job.status == "cancelled":
        _cancel_tasks(session, job, OPEN)


def _cancel_tasks(session: Session, job: Job, states: Sequence[str]) -> None:
    tasks = update(Task).where(col(Task.job_id) == job.id, col(Task.state).in_(states))
    session.connection().execute(tasks.values(state="cancelled"))


def retry(session: Session, job: Job) -> None:
    """Run again whatever failed or was cancelled."""
    query = select(Fit).where(Fit.job_id == job.id, Fit.status == "failed")
    failed = session.exec(query.order_by(col(Fit.number))).all()
    if not failed and job.status not in ("failed", "cancelled"):
        raise ConflictError("Nothing in this job has failed or was cancelled.")
    for fit in failed:
        set_status(job, fit, "provisional" if fit.estimate else "pending")
        fit.note = None
    own = col(Task.job_id) == job.id
    if failed and job.phase != "observed":
        # The summary, and the fits derived from the observed ones, rest on what is now redone.
        session.exec(delete(ResultTable).where(col(ResultTable.job_id) == job.id))
        session.exec(delete(Task).where(own, col(Task.fit_number) == WHOLE_JOB))
        job.phase = "observed" if failed[0].number < job.fits_observed else "derived"
        if job.phase == "observed":
            _drop_derived(session, job)
    stopped = update(Task).where(own, col(Task.state).in_(("failed", "cancelled")))
    session.exec(stopped.values(state="waiting", losses=0))
    job.status, job.error, job.finished_at = "running" if job.started_at else "queued", None, None


def _drop_derived(session: Session, job: Job) -> None:
    first = job.fits_observed
    session.exec(delete(Task).where(col(Task.job_id) == job.id, col(Task.fit_number) >= first))
    derived = delete(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) >= first)
    for status in session.exec(derived.returning(col(Fit.status))).scalars().all():
        _count(job, status, -1)
        job.fits_to_derive += 1
