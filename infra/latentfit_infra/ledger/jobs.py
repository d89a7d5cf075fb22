"""A job's way through the ledger: its fits, their tasks, and its end."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlmodel import Session, col, delete, insert, select, update

from latentfit.inference.cost import search_seconds
from latentfit.inference.flags import chance_flags
from latentfit.inference.step import FitStep
from latentfit.jobs.fits import Planned
from latentfit.kinds.registry import all_kinds
from latentfit_infra.accounts import Caller
from latentfit_infra.errors import ConflictError
from latentfit_infra.tables import ACTIVE, Fit, FitDetail, Job, ResultTable, Task

WHOLE_JOB = -1
"""The fit number of a task that belongs to no one fit."""
# Lowest first: every search before any restart, and scoring as soon as it is due.
RANKS = {"derive": 0, "search": 0, "score": 1, "run": 2, "restarts": 2}
OPEN = ("waiting", "sent", "running")
UNSETTLED = ("pending", "provisional")
CHUNK = 500
_FRESH_ROW: dict[str, Any] = {
    "status": "pending",
    "estimate": None,
    "restarts_done": 0,
    "note": None,
}
_FRESH_DETAIL: dict[str, Any] = {"searched": None, "restarts": [], "output": None}


class NewFit(NamedTuple):
    """A planned step, digested before any lock is taken."""

    labels: dict[str, Any]
    identity: str
    request: bytes
    obstacle: str | None
    cost: float
    first_task: str
    first_cost: float
    chance_nll: float | None


def prepare(planned: Planned) -> NewFit:
    step = planned.step
    common = planned.labels(), step.identity, step.packed(), step.obstacle, step.seconds
    if isinstance(step, FitStep):
        chance = step.fit.response.chance_nll(step.fit.series)
        return NewFit(*common, "search", search_seconds(step.fit), chance)
    return NewFit(*common, "run", step.seconds, None)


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
    """Queue each step's first task, unless it is to be skipped or its result is already known."""
    first = sum(job.counts.values())
    for start in range(0, len(fits), CHUNK):
        chunk = fits[start : start + CHUNK]
        known = _finished(session, job, [fit.identity for fit in chunk])
        rows, details, tasks = [], [], []
        for number, fit in enumerate(chunk, first + start):
            key = {"job_id": job.id, "number": number}
            row, detail = dict(_FRESH_ROW), {**_FRESH_DETAIL, "request": fit.request}
            if fit.obstacle:
                row |= {"status": "skipped", "note": fit.obstacle}
            elif earlier := known.get(fit.identity):
                row |= {"status": "final", "restarts_done": len(earlier.restarts)}
                row["estimate"] = _flagged(earlier.estimate, fit.chance_nll)
                detail |= {"restarts": earlier.restarts, "output": earlier.output}
                job.fits_reused += 1
            else:
                tasks.append(task_row(job, number, fit.first_task, fit.first_cost))
                job.cost_left += fit.cost
            rows.append({**key, **fit.labels, "identity": fit.identity, **row})
            details.append(key | detail)
            _count(job, str(row["status"]), +1)
        session.connection().execute(insert(Fit), rows)
        session.connection().execute(insert(FitDetail), details)
        add_tasks(session, tasks)


def _flagged(estimate: dict[str, Any] | None, chance_nll: float | None) -> dict[str, Any] | None:
    """Release 0.1.0 did not set its fits against chance."""
    if estimate is None or chance_nll is None:
        return None
    due = (flag.model_dump() for flag in chance_flags(estimate["nll"], chance_nll))
    return estimate | {
        "flags": [*estimate["flags"], *(f for f in due if f not in estimate["flags"])]
    }


def _finished(session: Session, job: Job, identities: list[str]) -> dict[str, Any]:
    # Only from jobs that the owner can open: an instant answer would betray another's data.
    owner = Caller(job.owner_id, name="", admin=False)
    query = (
        select(Fit.identity, Fit.estimate, FitDetail.restarts, FitDetail.output)
        .join(FitDetail)
        .join(Job, col(Job.id) == Fit.job_id)
        .where(col(Fit.identity).in_(identities), Fit.status == "final", owner.sees_jobs())
    )
    return {row.identity: row for row in session.connection().execute(query)}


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
    elif job.kind in all_kinds() and not all_kinds()[job.kind].goes_on():
        end(job, "succeeded")
    else:
        job.phase, after = "derive", len(job.round_starts)
        add_tasks(session, [task_row(job, WHOLE_JOB, "derive", cost=0, first_restart=after)])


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
        # The summary, and the later rounds, rest on what is now redone.
        session.exec(delete(ResultTable).where(col(ResultTable.job_id) == job.id))
        session.exec(delete(Task).where(own, col(Task.fit_number) == WHOLE_JOB))
        kept = bisect_right(job.round_starts, failed[0].number)
        if kept < len(job.round_starts):
            _drop_steps(session, job, job.round_starts[kept])
        job.phase, job.round_starts = "derived" if kept else "observed", job.round_starts[:kept]
    stopped = update(Task).where(own, col(Task.state).in_(("failed", "cancelled")))
    session.exec(stopped.values(state="waiting", losses=0))
    job.status, job.error, job.finished_at = "running" if job.started_at else "queued", None, None


def _drop_steps(session: Session, job: Job, first: int) -> None:
    session.exec(delete(Task).where(col(Task.job_id) == job.id, col(Task.fit_number) >= first))
    derived = delete(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) >= first)
    for status in session.exec(derived.returning(col(Fit.status))).scalars().all():
        _count(job, status, -1)
        job.fits_to_derive += 1
