"""Hands out, claims and stores empty tasks, as a dispatcher and a worker would between them.

It runs under the release too. It prints a line when ready, waits for one, and prints its CPU time.
"""

import os
import sys
import time

from latentfit_infra.database import Database
from latentfit_infra.ledger import leases, outcomes
from latentfit_infra.ledger.outcomes import Estimate  # The release has it in another module.
from latentfit_infra.ledger.turns import Turns
from latentfit_infra.ledger.versions import installed_versions
from latentfit_infra.settings import Settings
from latentfit_infra.tables import Worker


def move(database: Database, estimate: Estimate, count: int, batch: int) -> None:
    pool = str(os.getpid())
    turns, worker = Turns(database), Worker(host="", pid=0, pool=pool, offers=installed_versions())
    while count:
        # Fewer come when a small job's share outruns its tasks.
        task_ids = turns.hand_out(pool, worker.offers, capacity=min(batch, count))
        assert task_ids
        count -= len(task_ids)
        for task_id in task_ids:
            task = leases.claim(database, task_id, worker)
            with leases.finishing(database, task, 0) as held:
                outcomes.store_score(*held, task, estimate)


if __name__ == "__main__":
    database, estimate = Database(Settings()), Estimate.model_validate_json(sys.argv[1])
    move(database, estimate, 5, 5)
    print(flush=True)
    for line in sys.stdin:
        began = time.process_time()
        move(database, estimate, *map(int, line.split()))
        print(time.process_time() - began, flush=True)
