"""The work behind each kind of task. It runs outside any transaction."""

from collections.abc import Callable

from sqlalchemy import Connection
from sqlmodel import col, update

from latentfit.inference import procedure
from latentfit.inference.packing import pack
from latentfit.inference.records import Restart
from latentfit.inference.request import Checkpoint
from latentfit.inference.step import FitStep, unpack_step
from latentfit.jobs.kind import JobKind
from latentfit.jobs.outdated import score_digests
from latentfit.kinds.registry import all_steps, get_kind, stored_spec
from latentfit_infra.database import Database
from latentfit_infra.ledger import leases, outcomes
from latentfit_infra.ledger.jobs import WHOLE_JOB, Attempt, drop_uncounted
from latentfit_infra.ledger.leases import LeaseLost
from latentfit_infra.ledger.rounds import PART, NewFit, Tally, close_round, prepare, write_steps
from latentfit_infra.records import load_rounds, load_trials
from latentfit_infra.tables import FitDetail, Job, JobState

Store = Callable[[Connection, JobState], None]
"""Writes a task's result, in the transaction that checks its attempt."""


def perform(database: Database, task: Attempt, checkpoint: Checkpoint) -> Store:
    step = _job_step if task.fit_number == WHOLE_JOB else _fit_step
    return step(database, task, checkpoint)


def _fit_step(database: Database, task: Attempt, checkpoint: Checkpoint) -> Store:
    with database.read() as session:
        detail = session.get(FitDetail, (task.job_id, task.fit_number))
    if detail is None:
        raise LeaseLost
    step = unpack_step(detail.request, all_steps())
    if not isinstance(step, FitStep):
        output = pack(step.run(checkpoint))
        return lambda connection, job: outcomes.store_output(connection, job, task, output)

    request = step.fit
    if task.step == "search":
        found = procedure.search(request, checkpoint)
        return lambda connection, job: outcomes.store_search(connection, job, task, request, found)

    searched = procedure.Searched.model_validate(detail.searched)
    if task.step == "restarts":
        numbers = range(task.first_restart, task.first_restart + task.restarts)
        runs = [procedure.restart(request, searched, number, checkpoint) for number in numbers]
        return lambda connection, job: outcomes.store_restarts(
            connection, job, task, runs, request.restarts
        )

    restarts = [Restart.model_validate(run) for run in detail.restarts]
    estimate = procedure.score(request, searched, restarts, checkpoint)
    return lambda connection, job: outcomes.store_score(connection, job, task, estimate)


def _job_step(database: Database, task: Attempt, checkpoint: Checkpoint) -> Store:
    with leases.holding(database, task) as (connection, job):
        drop_uncounted(connection, job)
    with database.read() as session:
        if (stored := session.get(Job, task.job_id)) is None:
            raise LeaseLost
        trials = load_trials(session, stored.dataset_id)
    kind = get_kind(stored.kind)(stored_spec(stored.spec), trials)
    _note_changed_scores(database, stored, kind)
    is_first, rounds = task.step == "plan", load_rounds(database, stored)
    steps: list[NewFit] = []
    tally = Tally()
    for planned in kind.first_round() if is_first else kind.next_round(rounds):
        checkpoint()
        if len(steps) == PART:
            with leases.holding(database, task) as (connection, job):
                write_steps(connection, job, steps, tally)
            steps.clear()
        steps.append(prepare(planned))
    if steps or is_first:
        return lambda connection, job: close_round(connection, job, steps, tally)
    tables = kind.conclude(rounds)
    return lambda connection, job: outcomes.store_conclusion(connection, job, tables)


def _note_changed_scores(database: Database, job: Job, kind: JobKind) -> None:
    """Rounds on different scores are a mixture, which stays outdated even if they change back."""
    if then := job.score_digests:
        now = score_digests(type(kind), kind.spec, kind.trials)
        if mixed := {name: "" for name in then if now.get(name) != then[name]}:
            database.run(
                update(Job)
                .where(col(Job.id) == job.id)
                .values(score_digests=then | mixed)
                .returning(col(Job.id))
            )
