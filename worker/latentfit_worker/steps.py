"""The work behind each kind of task. It runs outside any transaction."""

from collections.abc import Callable

from sqlmodel import Session

from latentfit.inference import procedure
from latentfit.inference.outcome import Restart
from latentfit.inference.request import Checkpoint
from latentfit.jobs.kinds import KINDS
from latentfit.jobs.spec import JobSpec
from latentfit_infra.database import Database
from latentfit_infra.ledger import outcomes
from latentfit_infra.ledger.jobs import WHOLE_JOB, prepare
from latentfit_infra.ledger.leases import LeaseLost
from latentfit_infra.records import load_records, load_trials, unpack_request
from latentfit_infra.tables import FitDetail, Job, Task

Store = Callable[[Session, Job], None]
"""Writes a task's result, in the transaction that checks its attempt."""


def perform(database: Database, task: Task, checkpoint: Checkpoint) -> Store:
    step = _job_step if task.fit_number == WHOLE_JOB else _fit_step
    return step(database, task, checkpoint)


def _fit_step(database: Database, task: Task, checkpoint: Checkpoint) -> Store:
    with database.read() as session:
        detail = session.get(FitDetail, (task.job_id, task.fit_number))
    if detail is None:
        raise LeaseLost
    request = unpack_request(detail.request)
    if task.step == "search":
        found = procedure.search(request, checkpoint)
        return lambda session, job: outcomes.store_search(session, job, task, request, found)

    searched = procedure.Searched.model_validate(detail.searched)
    if task.step == "restarts":
        numbers = range(task.first_restart, task.first_restart + task.restarts)
        runs = [procedure.restart(request, searched, number, checkpoint) for number in numbers]
        return lambda session, job: outcomes.store_restarts(session, job, task, runs)

    restarts = [Restart.model_validate(run) for run in detail.restarts]
    estimate = procedure.score(request, searched, restarts, checkpoint)
    return lambda session, job: outcomes.store_score(session, job, task, estimate)


def _job_step(database: Database, task: Task, checkpoint: Checkpoint) -> Store:
    with database.read() as session:
        stored = session.get(Job, task.job_id)
        trials = load_trials(session, stored.dataset_id if stored else None)
    if stored is None:
        raise LeaseLost
    kind = KINDS[stored.kind](JobSpec.model_validate(stored.spec), trials)
    observed = load_records(database, stored)
    if task.step == "derive":
        fits = []
        for planned in kind.derived(observed):
            checkpoint()
            fits.append(prepare(planned))
        return lambda session, job: outcomes.store_derived(session, job, fits)

    tables = kind.conclude(observed, load_records(database, stored, derived=True))
    return lambda session, job: outcomes.store_conclusion(session, job, tables)
