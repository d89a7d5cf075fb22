"""Whose task goes next. Users take turns, and so do one user's jobs."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, select, update

from latentfit_infra.database import Database, Now
from latentfit_infra.ledger.jobs import PLANNING_RANK, RANKS
from latentfit_infra.ledger.versions import can_run
from latentfit_infra.tables import ACTIVE, PLANNING, Job, Task, Worker

# While a round is being written, its tasks wait.
_LAST_RANK = sa.case((col(Job.phase).in_(PLANNING), PLANNING_RANK), else_=max(RANKS.values()))


class Turns:
    """The user with the fewest tasks under way goes first, so shares are of workers' time."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._clock = itertools.count(1)
        self._last_turn: dict[str | None, int] = {}

    def hand_out(
        self,
        pool: str,
        offers: Mapping[str, int],
        *,
        capacity: int | None = None,
        only_job_id: str | None = None,
    ) -> list[int]:
        """Mark tasks as sent: one, or as many as bring the pool up to `capacity`."""
        with self.database.read() as session:
            under_way = session.exec(
                select(Task.job_id, Job.owner_id, Task.pool, sa.func.count())
                .join(Job)
                .where(col(Task.state).in_(("sent", "running")))
                .group_by(col(Task.job_id), col(Job.owner_id), col(Task.pool))
            ).all()
            in_pool = sum(count for _, _, its_pool, count in under_way if its_pool == pool)
            room = 1 if capacity is None else capacity - in_pool
            if room <= 0:
                return []
            owners = {
                job_id: owner_id
                for job_id, owner_id, requires in _jobs_with_work(session)
                if can_run(offers, requires) and only_job_id in (None, job_id)
            }
        if not owners:
            return []

        # Jobs' and users' ids never collide, so they share these two tallies.
        busy: Counter[str | None] = Counter()
        for job_id, owner_id, _, count in under_way:
            busy.update({job_id: count, owner_id: count})
        waiting = {*owners, *owners.values()}
        self._last_turn = {key: turn for key, turn in self._last_turn.items() if key in waiting}

        def standing(key: str | None) -> tuple[int, int]:
            return busy[key], self._last_turn.get(key, 0)

        shares: Counter[str] = Counter()
        for _ in range(room):
            chosen = min(owners, key=lambda job: (standing(owners[job]), standing(job)))
            shares[chosen] += 1
            for key in (chosen, owners[chosen]):
                busy[key] += 1
                self._last_turn[key] = next(self._clock)
        with self.database.write() as session:
            return [task for job, n in shares.items() for task in self._send(session, job, n, pool)]

    def _send(self, session: Session, job_id: str, count: int, pool: str) -> list[int]:
        last_rank = select(_LAST_RANK).where(Job.id == job_id).scalar_subquery()
        first = (
            select(Task.id)
            .where(Task.job_id == job_id, Task.state == "waiting", Task.rank <= last_rank)
            .order_by(col(Task.rank), col(Task.id))
            .limit(count)
        )
        ids = list(session.exec(first.with_for_update(skip_locked=True)))
        until = Now() + self.database.settings.lease_seconds
        sent = update(Task).where(col(Task.id).in_(ids))
        session.connection().execute(sent.values(state="sent", pool=pool, lease_until=until))
        return ids


def live_workers(session: Session) -> list[Worker]:
    alive = select(Worker).where(col(Worker.lease_until) > Now())
    return list(session.exec(alive.order_by(col(Worker.started_at))))


def _jobs_with_work(session: Session) -> list[Any]:
    next_task = (
        select(Task.id)
        .where(Task.job_id == Job.id, Task.state == "waiting", Task.rank <= _LAST_RANK)
        .order_by(col(Task.rank), col(Task.id))
        .limit(1)
        .scalar_subquery()
    )
    jobs = select(Job.id, Job.owner_id, Job.requires).where(col(Job.status).in_(ACTIVE))
    return list(session.exec(jobs.where(next_task.is_not(None)).order_by(col(Job.created_at))))
