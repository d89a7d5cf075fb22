"""Sends task ids to Celery. Several dispatchers may run at once."""

import time
from collections import defaultdict

from latentfit_infra.database import Database
from latentfit_infra.ledger.turns import Turns, live_workers
from latentfit_infra.tables import Worker
from latentfit_worker.celery_app import RUN_TASK, celery_app
from latentfit_worker.embedded import EMBEDDED
from latentfit_worker.loop import LedgerLoop

SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.3
CENSUS_SECONDS = 1.0


class Dispatcher(LedgerLoop):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._celery = celery_app(database.settings)
        self._turns = Turns(database)
        self._pause = SHORTEST_PAUSE
        self._pools: dict[str, list[Worker]] = {}
        self._next_census = 0.0

    def step(self) -> float:
        if time.monotonic() > self._next_census:
            self._count_workers()
        sent = False
        for queue, workers in self._pools.items():
            # Whatever waits in Redis is ahead of the next user's job, so the backlog is short.
            capacity = len(workers) + 1 + len(workers) // 2
            for task_id in self._turns.hand_out(queue, workers[0].offers, capacity=capacity):
                self._celery.send_task(RUN_TASK, [task_id], queue=queue, retry=False)
                sent = True
        self._pause = SHORTEST_PAUSE if sent else min(LONGEST_PAUSE, 1.5 * self._pause)
        return self._pause

    def close(self) -> None:
        self._celery.close()

    def _count_workers(self) -> None:
        pools = defaultdict(list)
        with self.database.read() as session:
            for worker in live_workers(session):
                if worker.pool != EMBEDDED:
                    pools[worker.pool].append(worker)
        self._pools, self._next_census = pools, time.monotonic() + CENSUS_SECONDS
