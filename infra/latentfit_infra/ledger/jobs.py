"""A job's way through the ledger: its fits, their tasks, and its end."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, bindparam
from sqlmodel import col, delete, insert, select, update

from latentfit.kinds.registry import all_kinds, stored_spec
from latentfit_infra.database import Database
from latentfit_infra.errors import ConflictError
from latentfit_infra.tables import ACTIVE, Fit, Job, JobState, ResultTable, Task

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

_THE_JOB = col(Job.id) == bindparam("job")
_STATE = sa.select(*(getattr(Job, name) for name in JobState.model_fields)).where(_THE_JOB)
_WRITE = update(Job).where(_THE_JOB)
LOCK = _STATE.with_for_update(key_share=True)


class Attempt(NamedTuple):
    """A task's row, as a worker claimed it."""

    id: int
    job_id: str
    fit_number: int
    step: str
    first_restart: int
    restarts: int
    work: str
    cost: float
    attempt: int
    losses: int


@contextmanager
def locked(database: Database, job_id: str) -> Iterator[tuple[Connection, JobState | None]]:
    """A transaction that holds a job's lock."""
    with database.transaction() as connection:
        row = connection.execute(LOCK, {"job": job_id}).first()
        with written_back(connection, row) if row else nullcontext() as job:
            yield connection, job


@contextmanager
def written_back(connection: Connection, row: sa.Row[Any]) -> Iterator[JobState]:
    """A row of `LOCK`, whose changed fields are written at the end.

    Every other worker of the job may be waiting, so the ledger goes without the ORM.
    """
    before = row._asdict()
    yield (job := JobState.model_construct(**before))
    if changes := {name: now for name, now in vars(job).items() if now is not before[name]}:
        connection.execute(_WRITE, {"job": job.id, **changes})


def task_row(
    job: JobState, fit_number: int, step: str, work: str = "", cost: float = 0, **more: int
) -> dict[str, Any]:
    identity = {"job_id": job.id, "fit_number": fit_number, "step": step}
    fresh = {"state": "waiting", "attempt": 0, "losses": 0, "first_restart": 0, "restarts": 0}
    return {**identity, **fresh, "rank": RANKS[step], "work": work, "cost": cost, **more}


def add_tasks(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(insert(Task), rows)


def count(job: JobState, status: str, change: int) -> None:
    job.counts = {**job.counts, status: job.counts.get(status, 0) + change}


def advance(connection: Connection, job: JobState) -> None:
    """Move on to the job's next phase if no fit is still under way."""
    if job.phase not in ("observed", "derived") or any(job.counts.get(s) for s in UNSETTLED):
        return
    if job.counts.get("failed") and not job.counts.get("final"):
        cause = select(Fit.note).where(Fit.job_id == job.id, Fit.status == "failed").limit(1)
        end(job, "failed", f"Every fit failed. The first: {connection.execute(cause).scalar_one()}")
    elif job.kind in all_kinds() and not _stores_tables(connection, job):
        end(job, "succeeded")
    else:
        job.phase, after = "derive", len(job.round_starts)
        add_tasks(connection, [task_row(job, WHOLE_JOB, "derive", first_restart=after)])


def _stores_tables(connection: Connection, job: JobState) -> bool:
    stored = connection.execute(select(Job.spec).where(Job.id == job.id)).scalar_one()
    return stored_spec(stored).stores_tables


def end(job: JobState, status: str, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, time.time()


def cancel(connection: Connection, job: JobState, reason: str | None = None) -> None:
    """Running tasks notice at their next heartbeat. What is finished stays readable.

    Waiting tasks, which may be many, stay as they are: those of an ended job are never run.
    """
    if job.status in ACTIVE:
        under_way = (col(Task.job_id) == job.id) & col(Task.state).in_(("sent", "running"))
        connection.execute(update(Task).where(under_way).values(state="cancelled"))
        end(job, "cancelled", reason)


def retry(connection: Connection, job: JobState) -> None:
    """Run again whatever failed or was cancelled."""
    its_failed = (col(Fit.job_id) == job.id) & (col(Fit.status) == "failed")
    query = select(Fit.number, Fit.estimate).where(its_failed).order_by(col(Fit.number))
    failed = connection.execute(query).all()
    if not failed and job.status not in ("failed", "cancelled"):
        raise ConflictError("Nothing in this job has failed or was cancelled.")
    again = [{"fit": n, "status": "provisional" if found else "pending"} for n, found in failed]
    for fit in again:
        count(job, "failed", -1)
        count(job, fit["status"], +1)
    if again:
        one = update(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) == bindparam("fit"))
        connection.execute(one.values(note=None), again)
    own = col(Task.job_id) == job.id
    if failed and job.phase != "observed":
        # The summary, and the later rounds, rest on what is now redone.
        connection.execute(delete(ResultTable).where(col(ResultTable.job_id) == job.id))
        connection.execute(delete(Task).where(own, col(Task.fit_number) == WHOLE_JOB))
        drop_uncounted(connection, job)
        kept = bisect_right(job.round_starts, failed[0].number)
        if kept < len(job.round_starts):
            _drop_steps(connection, job, job.round_starts[kept])
        job.phase, job.round_starts = "derived" if kept else "observed", job.round_starts[:kept]
    stopped = update(Task).where(own, col(Task.state).in_(("failed", "cancelled")))
    connection.execute(stopped.values(state="waiting", losses=0))
    job.status, job.error, job.finished_at = "running" if job.started_at else "queued", None, None


def drop_uncounted(connection: Connection, job: JobState) -> None:
    """What an earlier attempt wrote of a round that it did not close."""
    _delete_from(connection, job, sum(job.counts.values()))


def _drop_steps(connection: Connection, job: JobState, first: int) -> None:
    for status in _delete_from(connection, job, first):
        count(job, status, -1)
        job.fits_to_derive += 1


def _delete_from(connection: Connection, job: JobState, first: int) -> Sequence[str]:
    """Delete the steps from this number on, with their tasks. Gives their statuses."""
    tasks = delete(Task).where(col(Task.job_id) == job.id, col(Task.fit_number) >= first)
    connection.execute(tasks)
    steps = delete(Fit).where(col(Fit.job_id) == job.id, col(Fit.number) >= first)
    return connection.execute(steps.returning(col(Fit.status))).scalars().all()
