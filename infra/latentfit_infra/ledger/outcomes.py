"""What each step's result does to its fit and job. The caller holds the job's lock."""

from collections.abc import Mapping, Sequence

import pandas as pd
from sqlmodel import Session, col, update

from latentfit.inference.cost import restart_seconds, restarts_name
from latentfit.inference.outcome import Estimate, Restart
from latentfit.inference.procedure import Searched, restarts_needed
from latentfit.inference.request import FitRequest
from latentfit_infra.ledger.jobs import (
    WHOLE_JOB,
    add_tasks,
    advance,
    end,
    set_status,
    task_row,
)
from latentfit_infra.ledger.pace import TASK_SECONDS
from latentfit_infra.records import store_tables
from latentfit_infra.tables import Fit, FitDetail, Job, Task


def store_search(
    session: Session, job: Job, task: Task, request: FitRequest, searched: Searched
) -> None:
    total = restarts_needed(request)
    if not total:
        assert searched.estimate is not None
        store_score(session, job, task, searched.estimate)
        return
    fit, detail = _fit(session, task), _detail(session, task)
    detail.searched = searched.model_dump()
    if searched.estimate:
        fit.estimate = searched.estimate.model_dump()
        set_status(job, fit, "provisional")
    work, each = restarts_name(request), restart_seconds(request)
    size = max(1, round(TASK_SECONDS / each))
    batches = [(first, min(size, total - first)) for first in range(0, total, size)]
    rows = [
        task_row(
            job, fit.number, "restarts", work, count * each, first_restart=first, restarts=count
        )
        for first, count in batches
    ]
    add_tasks(session, rows)


def store_restarts(
    session: Session, job: Job, task: Task, restarts: Sequence[Restart], total: int
) -> None:
    fit, detail = _fit(session, task), _detail(session, task)
    runs = [*detail.restarts, *(restart.model_dump() for restart in restarts)]
    detail.restarts = sorted(runs, key=lambda run: run["number"])
    fit.restarts_done = len(runs)
    if len(runs) == total:
        add_tasks(session, [task_row(job, fit.number, "score", task.work)])


def store_score(session: Session, job: Job, task: Task, estimate: Estimate) -> None:
    fit = _fit(session, task)
    fit.estimate = estimate.model_dump()
    set_status(job, fit, "final")
    advance(session, job)


def store_output(session: Session, job: Job, task: Task, packed: bytes) -> None:
    _detail(session, task).output = packed
    set_status(job, _fit(session, task), "final")
    advance(session, job)


def store_conclusion(session: Session, job: Job, tables: Mapping[str, pd.DataFrame]) -> None:
    store_tables(session, job.id, tables)
    job.fits_to_derive, job.cost_to_derive = 0, 0
    end(job, "succeeded")


def store_failure(session: Session, job: Job, task: Task, cause: str) -> None:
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
    session.exec(siblings.values(state="failed"))
    fit = _fit(session, task)
    fit.note = cause
    set_status(job, fit, "failed")
    advance(session, job)


def _fit(session: Session, task: Task) -> Fit:
    return session.get_one(Fit, (task.job_id, task.fit_number))


def _detail(session: Session, task: Task) -> FitDetail:
    return session.get_one(FitDetail, (task.job_id, task.fit_number))
