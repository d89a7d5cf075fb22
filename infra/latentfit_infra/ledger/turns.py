"""Whose task goes next. Users take turns, and so do one user's jobs."""

import itertools
from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa
from sqlmodel import Session, col, select, update

from latentfit_infra.database import Database, Now, constants
from latentfit_infra.ledger.jobs import PLANNING_RANK, RANKS
from latentfit_infra.ledger.versions import can_run
from latentfit_infra.tables import ACTIVE, PLANNING, Job, Task, Worker

# While a round is being written, its tasks wait.
_LAST_RANK = sa.case(
    (col(Job.phase).in_(constants(*PLANNING)), PLANNING_RANK), else_=max(RANKS.values())
)
_UNDER_WAY = (
    select(Task.job_id, Job.owner_id, Task.pool, sa.func.count())
    .join(Job)
    .where(col(Task.state).in_(constants("sent", "running")))
    .group_by(col(Task.job_id), col(Job.owner_id), col(Task.pool))
)
_WAITING = select(Task.id).where(Task.state == "waiting").order_by(col(Task.rank), col(Task.id))
_NEXT = _WAITING.where(Task.job_id == Job.id, Task.rank <= _LAST_RANK).limit(1).scalar_subquery()
_JOBS_WITH_WORK = (
    select(Job.id, Job.owner_id, Job.requires)
    .where(col(Job.status).in_(constants(*ACTIVE)), _NEXT.is_not(None))
    .order_by(col(Job.created_at))
)
# As a CTE, since PostgreSQL may run a plain subquery again, and so pass its limit.
_FIRST = (
    _WAITING.where(
        Task.job_id == sa.bindparam("job"),
        Task.rank <= select(_LAST_RANK).where(Job.id == sa.bindparam("job")).scalar_subquery(),
    )
    .limit(sa.bindparam("count", type_=sa.Integer))
    .with_for_update(skip_locked=True)
    .cte()
)
_SEND = (
    update(Task)
    .where(col(Task.id).in_(select(_FIRST.c.id)))
    .values(state="sent", lease_until=Now() + sa.bindparam("lease", type_=sa.Double))
    .returning(col(Task.rank), col(Task.id))
)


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
        under_way = self.database.run(_UNDER_WAY)
        in_pool = sum(count for _, _, its_pool, count in under_way if its_pool == pool)
        room = 1 if capacity is None else capacity - in_pool
        if room <= 0:
            return []
        owners = {
            job_id: owner_id
            for job_id, owner_id, requires in self.database.run(_JOBS_WITH_WORK)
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
        return [task for job, count in shares.items() for task in self._send(job, count, pool)]

    def _send(self, job_id: str, count: int, pool: str) -> list[int]:
        lease = self.database.settings.lease_seconds
        sent = self.database.run(_SEND, job=job_id, count=count, pool=pool, lease=lease)
        return [task_id for _, task_id in sorted(map(tuple, sent))]


def queue_waits(database: Database, pool: str) -> bool:
    """Whether a task has been sent to this pool that no worker has taken."""
    sent = select(Task.id).where(Task.state == "sent", Task.pool == pool)
    return bool(database.run(sent.limit(1)))


def live_workers(session: Session) -> list[Worker]:
    alive = select(Worker).where(col(Worker.lease_until) > Now())
    return list(session.exec(alive.order_by(col(Worker.started_at))))
