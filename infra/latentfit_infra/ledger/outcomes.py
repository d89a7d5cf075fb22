"""What each step's result does to its fit and job. The caller holds the job's lock."""

from collections.abc import Mapping, Sequence

import pandas as pd
from sqlalchemy import Connection, Update, bindparam
from sqlmodel import col, select, update

from latentfit.inference.procedure import Searched, restarts_needed
from latentfit.inference.records import Estimate, Restart
from latentfit.inference.request import FitRequest
from latentfit.inference.step import restart_seconds, restarts_name
from latentfit_infra.ledger.jobs import (
    UNSETTLED,
    WHOLE_JOB,
    Attempt,
    add_tasks,
    advance,
    count,
    end,
    task_row,
)
from latentfit_infra.ledger.pace import TASK_SECONDS
from latentfit_infra.records import store_tables
from latentfit_infra.tables import Fit, FitDetail, JobState, Task

# Built once, as other workers wait for the job's lock while these run.
_FIT = update(Fit).where(col(Fit.job_id) == bindparam("job"), col(Fit.number) == bindparam("fit"))
_FIT_THAT_WAS = _FIT.where(col(Fit.status) == bindparam("was"))
_OF_FIT = (col(FitDetail.job_id) == bindparam("job")) & (col(FitDetail.number) == bindparam("fit"))
_DETAIL, _RESTARTS = update(FitDetail).where(_OF_FIT), select(FitDetail.restarts).where(_OF_FIT)


def store_search(
    connection: Connection, job: JobState, task: Attempt, request: FitRequest, searched: Searched
) -> None:
    total = restarts_needed(request)
    if not total:
        assert searched.estimate is not None
        store_score(connection, job, task, searched.estimate)
        return
    _write(connection, _DETAIL, task, searched=searched.model_dump())
    if searched.estimate:
        _move(connection, job, task, "provisional", estimate=searched.estimate.model_dump())
    work, each = restarts_name(request), restart_seconds(request)
    size = max(1, round(TASK_SECONDS / each))
    batches = [(first, min(size, total - first)) for first in range(0, total, size)]
    rows = [
        task_row(
            job, task.fit_number, "restarts", work, runs * each, first_restart=first, restarts=runs
        )
        for first, runs in batches
    ]
    add_tasks(connection, rows)


def store_restarts(
    connection: Connection, job: JobState, task: Attempt, restarts: Sequence[Restart], total: int
) -> None:
    earlier = connection.execute(_RESTARTS, _key(task)).scalar_one()
    runs = [*earlier, *(restart.model_dump() for restart in restarts)]
    _write(connection, _DETAIL, task, restarts=sorted(runs, key=lambda run: run["number"]))
    _write(connection, _FIT, task, restarts_done=len(runs))
    if len(runs) == total:
        add_tasks(connection, [task_row(job, task.fit_number, "score", task.work)])


def store_score(connection: Connection, job: JobState, task: Attempt, estimate: Estimate) -> None:
    _move(connection, job, task, "final", estimate=estimate.model_dump())
    advance(connection, job)


def store_output(connection: Connection, job: JobState, task: Attempt, packed: bytes) -> None:
    _write(connection, _DETAIL, task, output=packed)
    _move(connection, job, task, "final")
    advance(connection, job)


def store_conclusion(
    connection: Connection, job: JobState, tables: Mapping[str, pd.DataFrame]
) -> None:
    store_tables(connection, job.id, tables)
    job.fits_to_derive, job.cost_to_derive = 0, 0
    end(job, "succeeded")


def store_failure(connection: Connection, job: JobState, task: Attempt, cause: str) -> None:
    """A fit fails whole rather than lose a batch of restarts: its numbers must not hang on luck.

    An error within one restart never gets here. It is kept as that restart's result.
    """
    if task.fit_number == WHOLE_JOB:
        end(job, "failed", cause)
        return
    siblings = update(Task).where(
        col(Task.job_id) == job.id,
        col(Task.fit_number) == task.fit_number,
        col(Task.state) != "done",
    )
    connection.execute(siblings.values(state="failed"))
    _move(connection, job, task, "failed", note=cause)
    advance(connection, job)


def _move(
    connection: Connection, job: JobState, task: Attempt, status: str, **values: object
) -> None:
    """Give a fit that is under way a new status, and keep its job's counts."""
    # A scoring follows a search, which nearly always left a provisional estimate.
    for was in reversed(UNSETTLED) if task.step == "score" else UNSETTLED:
        if _write(connection, _FIT_THAT_WAS, task, was=was, status=status, **values):
            count(job, was, -1)
            count(job, status, +1)
            return


def _write(connection: Connection, statement: Update, task: Attempt, **terms: object) -> bool:
    return connection.execute(statement, _key(task) | terms).rowcount == 1


def _key(task: Attempt) -> dict[str, object]:
    return {"job": task.job_id, "fit": task.fit_number}
