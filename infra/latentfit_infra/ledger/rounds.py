"""Adding a round's steps to a job.

A large round is written a part at a time, so that no lock is held for long. Until it is
counted, its rows are no part of the job: nobody reads them, and no worker is given them.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from sqlalchemy import Connection
from sqlmodel import col, insert, select

from latentfit.inference.flags import chance_flags
from latentfit.inference.step import FitStep
from latentfit.jobs.fits import Planned
from latentfit_infra.accounts import Caller
from latentfit_infra.ledger import pace
from latentfit_infra.ledger.jobs import add_tasks, advance, count, task_row
from latentfit_infra.tables import Fit, FitDetail, Job, JobState

PART = 1000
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
    costs: dict[str, float]
    """Its first task's comes first."""
    first_task: str
    chance_nll: float | None


def prepare(planned: Planned) -> NewFit:
    step = planned.step
    common = planned.labels(), step.identity, step.packed(), step.obstacle, step.costs
    if isinstance(step, FitStep):
        return NewFit(*common, "search", step.fit.response.chance_nll(step.fit.series))
    return NewFit(*common, "run", None)


class Tally:
    """What has been written of a round."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self.costs: dict[str, float] = defaultdict(float)
        self.cost_with_reused = 0.0


def write_steps(
    connection: Connection, job: JobState, fits: Sequence[NewFit], tally: Tally
) -> None:
    """Queue each step's first task, unless it is to be skipped or its result is already known."""
    if not fits:
        return
    known = _finished(connection, job, [fit.identity for fit in fits])
    rows, details, tasks = [], [], []
    for number, fit in enumerate(fits, sum(job.counts.values()) + tally.statuses.total()):
        key = {"job_id": job.id, "number": number}
        row, detail = dict(_FRESH_ROW), {**_FRESH_DETAIL, "request": fit.request}
        if fit.obstacle:
            row |= {"status": "skipped", "note": fit.obstacle}
        elif earlier := known.get(fit.identity):
            row |= {"status": "final", "restarts_done": len(earlier.restarts)}
            row["estimate"] = _flagged(earlier.estimate, fit.chance_nll)
            detail |= {"restarts": earlier.restarts, "output": earlier.output}
        else:
            tasks.append(task_row(job, number, fit.first_task, *next(iter(fit.costs.items()))))
            for work, cost in fit.costs.items():
                tally.costs[work] += cost
        rows.append({**key, **fit.labels, "identity": fit.identity, **row})
        details.append(key | detail)
        tally.statuses[row["status"]] += 1
        tally.cost_with_reused += sum(fit.costs.values())
    connection.execute(insert(Fit), rows)
    connection.execute(insert(FitDetail), details)
    add_tasks(connection, tasks)


def close_round(
    connection: Connection, job: JobState, last: Sequence[NewFit], earlier: Tally
) -> None:
    """Write a round's last steps, and count them all."""
    tally = deepcopy(earlier)  # The transaction may be tried again.
    write_steps(connection, job, last, tally)
    if job.phase == "plan":
        job.phase, job.fits_observed = "observed", tally.statuses.total()
    else:
        job.phase, job.round_starts = "derived", [*job.round_starts, sum(job.counts.values())]
    for status, number in tally.statuses.items():
        count(job, status, number)
    for work, cost in tally.costs.items():
        pace.note(job, work, cost)
    job.fits_reused += tally.statuses["final"]
    job.cost_left += sum(tally.costs.values())
    job.fits_to_derive = max(0, job.fits_to_derive - tally.statuses.total())
    job.cost_to_derive = max(0, job.cost_to_derive - tally.cost_with_reused)
    if not job.fits_to_derive:
        job.cost_to_derive = 0
    advance(connection, job)


def _flagged(estimate: dict[str, Any] | None, chance_nll: float | None) -> dict[str, Any] | None:
    """Release 0.1.0 did not set its fits against chance."""
    if estimate is None or chance_nll is None:
        return None
    due = (flag.model_dump() for flag in chance_flags(estimate["nll"], chance_nll))
    return estimate | {
        "flags": [*estimate["flags"], *(f for f in due if f not in estimate["flags"])]
    }


def _finished(connection: Connection, job: JobState, identities: list[str]) -> dict[str, Any]:
    # Only from jobs that the owner can open: an instant answer would betray another's data.
    owner = Caller(job.owner_id, name="", admin=False)
    query = (
        select(Fit.identity, Fit.estimate, FitDetail.restarts, FitDetail.output)
        .join(FitDetail)
        .join(Job, col(Job.id) == Fit.job_id)
        .where(col(Fit.identity).in_(identities), Fit.status == "final", owner.sees_jobs())
    )
    return {row.identity: row for row in connection.execute(query)}
