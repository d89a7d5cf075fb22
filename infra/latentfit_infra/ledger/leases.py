"""Who holds a task. Only the holder of the latest attempt can store its result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, Double, bindparam, exists
from sqlmodel import Session, col, delete, select, update

from latentfit_infra.database import Database, Now
from latentfit_infra.ledger import outcomes, pace
from latentfit_infra.ledger.jobs import lock_job
from latentfit_infra.ledger.versions import can_run
from latentfit_infra.tables import ACTIVE, Job, Task, Worker

# Every task runs these, and building a statement costs more than running it.
_JOB_OF_TASK = (
    select(Job.id, Job.status, Job.requires).join(Task).where(Task.id == bindparam("task"))
)
_TAKE = (
    update(Task)
    .where(col(Task.id) == bindparam("task"), col(Task.state).in_(("waiting", "sent")))
    .values(
        state="running",
        attempt=Task.attempt + 1,
        lease_until=Now() + bindparam("lease", type_=Double),
    )
    .returning(Task)
)
_JOB_GOES_ON = exists().where(col(Job.id) == Task.job_id, col(Job.status).in_(ACTIVE))


class LeaseLost(BaseException):
    """The task was cancelled, deleted or given to another worker.

    Not an Exception, so that it passes through code that catches an objective's errors.
    """


def claim(database: Database, task_id: int, worker: Worker) -> Task | None:
    """None if another worker has the task or had it, or if this one cannot run it."""
    with database.write() as session:
        found = session.connection().execute(_JOB_OF_TASK, {"task": task_id}).first()
        if not found or not can_run(worker.offers, found.requires):
            return None
        if found.status not in ACTIVE:  # It was handed out just as its job was cancelled.
            unsent = update(Task).where(col(Task.id) == task_id, col(Task.state) == "sent")
            session.exec(unsent.values(state="waiting"))
            return None
        job = lock_job(session, found.id) if found.status == "queued" else None
        if job and job.status == "queued":
            job.status, job.started_at = "running", time.time()
        holder = {"worker_id": worker.id, "pool": worker.pool}
        terms = {"task": task_id, "lease": database.settings.lease_seconds, **holder}
        taken = session.connection().execute(_TAKE, terms).mappings().first()
        return Task(**taken) if taken else None


def renew(database: Database, worker: Worker, task: Task | None) -> bool:
    """Keep a worker, and the task that it runs, alive. False if the task is no longer its own."""
    until = Now() + database.settings.lease_seconds
    with database.write() as session:
        alive = update(Worker).where(col(Worker.id) == worker.id).values(lease_until=until)
        if not session.exec(alive).rowcount:
            session.add(Worker(**worker.model_dump()))
            session.exec(alive)
        return task is None or _change(session, task, _JOB_GOES_ON, lease_until=until)


@contextmanager
def holding(database: Database, task: Task) -> Iterator[tuple[Session, Job]]:
    """A transaction for a part of a task's result, if this attempt still holds the task."""
    until = Now() + database.settings.lease_seconds
    with database.write() as session:
        job = lock_job(session, task.job_id)
        if not (job and job.status in ACTIVE and _change(session, task, lease_until=until)):
            raise LeaseLost
        yield session, job


@contextmanager
def finishing(database: Database, task: Task, seconds: float) -> Iterator[tuple[Session, Job]]:
    """The transaction that checks the attempt and stores the result, both or neither."""
    with database.write() as session:
        job = lock_job(session, task.job_id)
        if not (job and job.status in ACTIVE and _change(session, task, state="done")):
            raise LeaseLost
        yield session, job
        # Last, so that the job's row is written once.
        job.cost_left = max(0.0, job.cost_left - task.cost)
        if task.work:
            pace.note(job, task.work, done=task.cost, seconds=seconds)
        if task.cost:
            job.cost_done += task.cost
            job.seconds_spent += seconds


def fail(database: Database, task: Task, cause: str) -> None:
    """The task raised an error, which it would raise again."""
    with database.write() as session:
        job = lock_job(session, task.job_id)
        if job and job.status in ACTIVE and _change(session, task, state="failed"):
            outcomes.store_failure(session, job, task, cause)


def retire(database: Database, worker_id: str, cause: str | None = None) -> None:
    """Strike a worker off, and free its task. With a cause, that counts against the task."""
    held = (col(Task.state) == "running") & (col(Task.worker_id) == worker_id)
    _take_back(database, held, cause)
    with database.write() as session:
        session.exec(delete(Worker).where(col(Worker.id) == worker_id))


def expire(database: Database) -> None:
    """Take back the tasks of silent workers, and those whose message seems lost."""
    late = col(Task.lease_until) < Now()
    cause = "Its worker died or stopped answering, perhaps for lack of memory"
    _take_back(database, (col(Task.state) == "running") & late, cause)
    with database.write() as session:
        # A message may only be waiting behind long tasks, so sending it again is never a loss.
        unclaimed = select(Task.id).where(Task.state == "sent", late)
        ids = session.exec(unclaimed.with_for_update(skip_locked=True)).all()
        if ids:
            session.exec(update(Task).where(col(Task.id).in_(ids)).values(state="waiting"))
        session.exec(delete(Worker).where(col(Worker.lease_until) < Now() - 3600))


def _take_back(database: Database, condition: ColumnElement[bool], cause: str | None) -> None:
    with database.read() as session:
        tasks = session.exec(select(Task).where(condition)).all()
    for task in tasks:
        losses = task.losses + (cause is not None)
        with database.write() as session:
            job = lock_job(session, task.job_id)
            give_up = losses >= database.settings.max_attempts and job and job.status in ACTIVE
            state = "failed" if give_up else "waiting"
            if job and _change(session, task, condition, state=state, losses=losses) and give_up:
                outcomes.store_failure(session, job, task, f"{cause} (tried {losses} times).")


def _change(session: Session, task: Task, *also: ColumnElement[bool], **values: object) -> bool:
    """Update a task if this attempt still holds it."""
    held = update(Task).where(
        col(Task.id) == task.id, col(Task.attempt) == task.attempt, col(Task.state) == "running"
    )
    return session.connection().execute(held.where(*also).values(**values)).rowcount == 1
