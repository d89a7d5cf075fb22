"""Who holds a task. Only the holder of the latest attempt can store its result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import JSON, ColumnElement, Connection, Double, Update, bindparam, exists
from sqlmodel import col, delete, insert, select, update

from latentfit_infra.database import Database, Now, constants
from latentfit_infra.ledger import outcomes, pace
from latentfit_infra.ledger.jobs import LOCK, Attempt, locked, written_back
from latentfit_infra.ledger.versions import CanRun
from latentfit_infra.tables import ACTIVE, Job, JobState, Task, Worker

_ATTEMPT = [getattr(Task, name) for name in Attempt._fields]
# Every task runs these, and building a statement costs more than running it.
_SUITS_WORKER = CanRun(bindparam("offers", type_=JSON), Job.requires)
_TAKE = (
    update(Task)
    .where(
        col(Task.id) == bindparam("task"),
        col(Task.state).in_(constants("waiting", "sent")),
        # As a value, since EXISTS would be planned as a join, which takes longer than the update.
        select(Job.status).where(Job.id == Task.job_id, _SUITS_WORKER).scalar_subquery()
        == "running",
    )
    .values(
        state="running",
        attempt=Task.attempt + 1,
        lease_until=Now() + bindparam("lease", type_=Double),
    )
    .returning(*_ATTEMPT)
)
_HELD = update(Task).where(
    col(Task.id) == bindparam("task"),
    col(Task.attempt) == bindparam("its_attempt"),
    col(Task.state) == "running",
)
_RENEWED = _HELD.values(lease_until=Now() + bindparam("lease", type_=Double))
_RENEWED_IF_WANTED = _RENEWED.where(
    exists().where(col(Job.id) == Task.job_id, col(Job.status).in_(constants(*ACTIVE)))
)
_JOB = LOCK.cte()
# With "=", the planner would also weigh every index that leads to the job's tasks.
_HOLD = _RENEWED.where(
    _JOB.c.id.is_not_distinct_from(Task.job_id), _JOB.c.status.in_(constants(*ACTIVE))
)
_HOLD_AND_READ = _HOLD.returning(*_JOB.c)


class LeaseLost(BaseException):
    """The task was cancelled, deleted or given to another worker.

    Not an Exception, so that it passes through code that catches an objective's errors.
    """


def claim(database: Database, task_id: int, worker: Worker) -> Attempt | None:
    """None if another worker has the task or had it, or if this one cannot run it."""
    holder = {"worker_id": worker.id, "pool": worker.pool, "offers": worker.offers}
    terms = {"task": task_id, "lease": database.settings.lease_seconds, **holder}
    taken = database.run(_TAKE, **terms)
    if not taken and _start_job(database, task_id, worker):
        taken = database.run(_TAKE, **terms)
    return Attempt(*taken[0]) if taken else None


def _start_job(database: Database, task_id: int, worker: Worker) -> bool:
    """Whether the task's job is running now."""
    its_job = select(Job.id).join(Task).where(Task.id == task_id, _SUITS_WORKER)
    if not (found := database.run(its_job, offers=worker.offers)):
        return False
    with locked(database, found[0].id) as (connection, job):
        if job is None:
            return False
        if job.status == "queued":
            job.status, job.started_at = "running", time.time()
        elif job.status != "running":  # It was handed out just as its job was cancelled.
            unsent = update(Task).where(col(Task.id) == task_id, col(Task.state) == "sent")
            connection.execute(unsent.values(state="waiting"))
        return job.status == "running"


def renew(database: Database, worker: Worker, task: Attempt | None) -> bool:
    """Keep a worker, and the task that it runs, alive. False if the task is no longer its own."""
    lease = database.settings.lease_seconds
    with database.transaction() as connection:
        own = update(Worker).where(col(Worker.id) == worker.id)
        alive = own.values(lease_until=Now() + lease, stalled=worker.stalled)
        if not connection.execute(alive).rowcount:
            connection.execute(insert(Worker).values(worker.model_dump()))
            connection.execute(alive)
        return task is None or _change(connection, task, _RENEWED_IF_WANTED, lease=lease)


@contextmanager
def holding(
    database: Database, task: Attempt, state: str = "running"
) -> Iterator[tuple[Connection, JobState]]:
    """A transaction with the job's lock, if this attempt still holds a task of a live job."""
    terms = {"job": task.job_id, "task": task.id, "its_attempt": task.attempt}
    terms |= {"state": state, "lease": database.settings.lease_seconds}
    with database.transaction() as connection:
        if connection.dialect.name == "postgresql":
            row = connection.execute(_HOLD_AND_READ, terms).first()
        else:  # SQLite cannot return a joined table's columns.
            held = connection.execute(_HOLD.returning(col(Task.id)), terms).first()
            row = held and connection.execute(LOCK, {"job": task.job_id}).first()
        if not row:
            raise LeaseLost
        with written_back(connection, row) as job:
            yield connection, job


@contextmanager
def finishing(
    database: Database, task: Attempt, seconds: float
) -> Iterator[tuple[Connection, JobState]]:
    """The transaction that checks the attempt and stores the result, both or neither."""
    with holding(database, task, "done") as (connection, job):
        yield connection, job
        job.cost_left = max(0.0, job.cost_left - task.cost)
        if task.work:
            pace.note(job, task.work, done=task.cost, seconds=seconds)
        if task.cost:
            job.cost_done += task.cost
            job.seconds_spent += seconds


def fail(database: Database, task: Attempt, cause: str) -> None:
    """The task raised an error, which it would raise again."""
    with suppress(LeaseLost), holding(database, task, "failed") as (connection, job):
        outcomes.store_failure(connection, job, task, cause)


def retire(database: Database, worker_id: str, cause: str | None = None) -> None:
    """Strike a worker off, and free its task. With a cause, that counts against the task."""
    held = (col(Task.state) == "running") & (col(Task.worker_id) == worker_id)
    _take_back(database, held, cause)
    with database.transaction() as connection:
        connection.execute(delete(Worker).where(col(Worker.id) == worker_id))


def expire(database: Database) -> None:
    """Take back the tasks of silent workers, and those whose message seems lost."""
    late = col(Task.lease_until) < Now()
    cause = "Its worker died or stopped answering, perhaps for lack of memory"
    _take_back(database, (col(Task.state) == "running") & late, cause)
    with database.transaction() as connection:
        # A message may only be waiting behind long tasks, so sending it again is never a loss.
        unclaimed = select(Task.id).where(Task.state == "sent", late)
        ids = connection.execute(unclaimed.with_for_update(skip_locked=True)).scalars().all()
        if ids:
            connection.execute(update(Task).where(col(Task.id).in_(ids)).values(state="waiting"))
        connection.execute(delete(Worker).where(col(Worker.lease_until) < Now() - 3600))


def _take_back(database: Database, condition: ColumnElement[bool], cause: str | None) -> None:
    tasks = map(Attempt._make, database.run(select(*_ATTEMPT).where(condition)))
    still = _HELD.where(condition)
    for task in tasks:
        losses = task.losses + (cause is not None)
        with locked(database, task.job_id) as (connection, job):
            give_up = losses >= database.settings.max_attempts and job and job.status in ACTIVE
            state = "failed" if give_up else "waiting"
            if job and _change(connection, task, still, state=state, losses=losses) and give_up:
                outcomes.store_failure(connection, job, task, f"{cause} (tried {losses} times).")


def _change(connection: Connection, task: Attempt, held: Update, **values: object) -> bool:
    """Update a task if this attempt still holds it."""
    terms = {"task": task.id, "its_attempt": task.attempt, **values}
    return connection.execute(held, terms).rowcount == 1
