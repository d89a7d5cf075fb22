"""A job's way through the ledger: its fits, their tasks, and its end."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, col, delete, insert, select, update

from latentfit.kinds.registry import all_kinds
from latentfit_infra.errors import ConflictError
from latentfit_infra.tables import ACTIVE, Fit, Job, ResultTable, Task

WHOLE_JOB = -1
"""The fit number of a task that belongs to no one fit."""
PLANNING_RANK = -1
# Lowest first: every search before any restart, and scoring as soon as it is due.
RANKS = {
    "plan": PLANNING_RANK,
    "derive": PLANNING_RANK,
    "search": 0,
    "score": 1,
    "run": 2,
    "restarts": 2,
}
OPEN = ("waiting", "sent", "running")
UNSETTLED = ("pending", "provisional")


def lock_job(session: Session, job_id: str) -> Job | None:
    return session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)


def task_row(
    job: Job, fit_number: int, step: str, work: str = "", cost: float = 0, **more: int
) -> dict[str, Any]:
    identity = {"job_id": job.id, "fit_number": fit_number, "step": step}
    fresh = {"state": "waiting", "attempt": 0, "losses": 0, "first_restart": 0, "restarts": 0}
    return {**identity, **fresh, "rank": RANKS[step], "work": work, "cost": cost, **more}


def add_tasks(session: Session, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(insert(Task), rows)


def set_status(job: Job, fit: Fit, status: str) -> None:
    count(job, fit.status, -1)
    count(job, status, +1)
    fit.status = status


def count(job: Job, status: str, change: int) -> None:
    job.counts = {**job.counts, status: job.counts.get(status, 0) + change}


def advance(session: Session, job: Job) -> None:
    """Move on to the job's next phase if no fit is still under way."""
    if job.phase not in ("observed", "derived") or any(job.counts.get(s) for s in UNSETTLED):
        return
    if job.counts.get("failed") and not job.counts.get("final"):
        cause = select(Fit.note).where(Fit.job_id == job.id, Fit.status == "failed").limit(1)
        end(job, "failed", f"Every fit failed. The first: {session.exec(cause).one()}")
    elif job.kind in all_kinds() and not all_kinds()[job.kind].goes_on():
        end(job, "succeeded")
    else:
        job.phase, after = "derive", len(job.round_starts)
        add_tasks(session, [task_row(job, WHOLE_JOB, "derive", first_restart=after)])


def end(job: Job, status: str, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, time.time()


def cancel(session: Session, job: Job, reason: str | None = None) -> None:
    """Running tasks notice at their next heartbeat. What is finished stays readable.

    Waiting tasks, which may be many, stay as they are: those of an ended job are never run.
    """
    if job.status in ACTIVE:
        under_way = (col(Task.job_id) == job.id) & col(Task.state).in_(("sent", "running"))
        session.connection().execute(update(Task).where(under_way).values(state="cancelled"))
        end(job, "cancelled", reason)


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
        # The summary, and the later rounds, rest on what is now redone.
        session.exec(delete(ResultTable).where(col(ResultTable.job_id) == job.id))
        session.exec(delete(Task).where(own, col(Task.fit_number) == WHOLE_JOB))
        drop_uncounted(session, job)
        kept = bisect_right(job.round_starts, failed[0].number)
        if kept < len(job.round_starts):
            _drop_steps(session, job, job.round_starts[kept])
        job.phase, job.round_starts = "derived" if kept else "observed", job.round_starts[:kept]
    stopped = update(Task).where(own, col(Task.state).in_(("failed", "cancelled")))
    session.exec(stopped.values(state="waiting", losses=0))
    job.status, job.error, job.finished_at = "running" if job.started_at else "queued", None, None


def drop_uncounted(session: Session, job: Job) -> None:
    """What an earlier attempt wrote of a round that it did not close."""
    first = sum(job.counts.values())
    session.exec(delete(Task).where(col(Task.job_id) == job.id, col(Task.fit_number) >= first))
    session.exec(delete(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) >= first))


def _drop_steps(session: Session, job: Job, first: int) -> None:
    session.exec(delete(Task).where(col(Task.job_id) == job.id, col(Task.fit_number) >= first))
    derived = delete(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) >= first)
    for status in session.exec(derived.returning(col(Fit.status))).scalars().all():
        count(job, status, -1)
        job.fits_to_derive += 1
