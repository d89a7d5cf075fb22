"""The work behind each kind of task. It runs outside any transaction."""

from collections.abc import Callable

from sqlmodel import Session

from latentfit.data.packing import pack
from latentfit.inference import procedure
from latentfit.inference.outcome import Restart
from latentfit.inference.request import Checkpoint
from latentfit.inference.step import FitStep, unpack_step
from latentfit.kinds.registry import all_steps, get_kind, parse_spec
from latentfit_infra.database import Database
from latentfit_infra.ledger import leases, outcomes
from latentfit_infra.ledger.jobs import WHOLE_JOB, drop_uncounted
from latentfit_infra.ledger.leases import LeaseLost
from latentfit_infra.ledger.rounds import PART, NewFit, Tally, close_round, prepare, write_steps
from latentfit_infra.records import load_rounds, load_trials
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
    step = unpack_step(detail.request, all_steps())
    if not isinstance(step, FitStep):
        output = pack(step.run(checkpoint))
        return lambda session, job: outcomes.store_output(session, job, task, output)

    request = step.fit
    if task.step == "search":
        found = procedure.search(request, checkpoint)
        return lambda session, job: outcomes.store_search(session, job, task, request, found)

    searched = procedure.Searched.model_validate(detail.searched)
    if task.step == "restarts":
        numbers = range(task.first_restart, task.first_restart + task.restarts)
        runs = [procedure.restart(request, searched, number, checkpoint) for number in numbers]
        return lambda session, job: outcomes.store_restarts(
            session, job, task, runs, request.restarts
        )

    restarts = [Restart.model_validate(run) for run in detail.restarts]
    estimate = procedure.score(request, searched, restarts, checkpoint)
    return lambda session, job: outcomes.store_score(session, job, task, estimate)


def _job_step(database: Database, task: Task, checkpoint: Checkpoint) -> Store:
    with leases.holding(database, task) as (session, stored):
        drop_uncounted(session, stored)
    with database.read() as session:
        trials = load_trials(session, stored.dataset_id)
    kind = get_kind(stored.kind)(parse_spec(stored.spec), trials)
    is_first, rounds = task.step == "plan", load_rounds(database, stored)
    steps: list[NewFit] = []
    tally = Tally()
    for planned in kind.observed() if is_first else kind.next_round(rounds):
        checkpoint()
        if len(steps) == PART:
            with leases.holding(database, task) as (session, job):
                write_steps(session, job, steps, tally)
            steps.clear()
        steps.append(prepare(planned))
    if steps or is_first:
        return lambda session, job: close_round(session, job, steps, tally)
    tables = kind.conclude(rounds)
    return lambda session, job: outcomes.store_conclusion(session, job, tables)
