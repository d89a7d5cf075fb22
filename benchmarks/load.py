"""The service under load: many stored fits, many waiting tasks, and another user's small job."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks._cluster import add_workers, cluster
from benchmarks._study import reversal_cue
from latentfit.data.series import Series
from latentfit.inference import procedure
from latentfit.inference.request import FitRequest
from latentfit_api import Client
from latentfit_infra.database import Database
from latentfit_infra.ledger import leases, outcomes
from latentfit_infra.ledger.turns import Turns
from latentfit_infra.ledger.versions import installed_versions
from latentfit_infra.settings import Settings
from latentfit_infra.tables import Fit, Worker
from tests.support.lab import Lab
from tests.support.waiting import until

STORED, MOVED, REQUESTS = 100_000, 2_000, 200
BATCHES = {"one at a time, as embedded workers do": 1, "20 at a time, as for many workers": 20}


def main() -> None:
    with cluster() as lab:
        tokens = [lab.add_user(name) for name in ("ann", "bob")]
        lab.serve()
        ann, bob = map(lab.client, tokens)
        dataset, began = ann.upload(_tiny_study(STORED // 2)), time.perf_counter()
        # At this effort a search of 8 trials is as long as an ordinary task.
        huge = ann.submit(dataset.id, restarts=0, effort=10).id
        print(f"A job of {STORED:,} fits is accepted in {time.perf_counter() - began:.0f} s")
        _ledger_speed(lab)
        _finish_all(lab.database())
        _latencies(lab.url, tokens[0], huge)
        _fair_share_and_cancel(lab, huge, ann, bob)


def _tiny_study(people: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = {"outcome": rng.integers(2, size=8 * people), "rating": rng.random(8 * people)}
    return pd.DataFrame({"participant": np.repeat(np.arange(people), 8), **rows})


def _estimate():
    series = Series.of_one_cue([1, 0, 1], [0.4, 0.6, 0.5])
    return procedure.search(FitRequest(series, "n-state", "beta", effort=0.01)).estimate


def _move_empty_tasks(settings: Settings, estimate, count: int, batch: int) -> tuple[float, float]:
    """Hand out, claim and store, as a dispatcher and a worker would between them."""
    database, pool = Database(settings), str(os.getpid())
    turns, worker = Turns(database), Worker(host="", pid=0, pool=pool, offers=installed_versions())
    began = time.time()
    for _ in range(count // batch):
        task_ids = turns.hand_out(pool, worker.offers, capacity=batch)
        assert len(task_ids) == batch
        for task_id in task_ids:
            task = leases.claim(database, task_id, worker)
            with leases.finishing(database, task, 0) as (session, job):
                outcomes.store_score(session, job, task, estimate)
    return began, time.time()


def _ledger_speed(lab: Lab) -> None:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for name, batch in BATCHES.items():
            arguments = [(Settings(**lab.settings), _estimate(), MOVED // 2, batch)] * 2
            spans = np.array(pool.starmap(_move_empty_tasks, arguments))
            print(f"Handed out {name}: {MOVED / np.ptp(spans):.0f} empty tasks a second")


def _finish_all(database: Database) -> None:
    """Gives every fit a result, so that pages have their full size."""
    with database.write() as session:
        final = {"status": "final", "estimate": _estimate().model_dump()}
        session.connection().execute(Fit.__table__.update().values(final))
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")  # As autovacuum would, while a real job ran.


def _latencies(url: str, token: str, job_id: str) -> None:
    rng = np.random.default_rng(0)
    queries: dict[str, Callable[[], str]] = {
        "Polling the job": lambda: "",
        "A page of 100 fits": lambda: f"/fits?offset={rng.integers(STORED)}",
        "A page of one model's fits": lambda: f"/fits?model=n-state&offset={rng.integers(49_000)}",
        "One participant's fits": lambda: f"/fits?participant={rng.integers(STORED // 2)}",
    }
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}) as http:
        for name, query in queries.items():
            answers = [http.get(f"{url}/api/v1/jobs/{job_id}{query()}") for _ in range(REQUESTS)]
            seconds = [answer.raise_for_status().elapsed.total_seconds() for answer in answers]
            print(f"{name}: {1000 * np.percentile(seconds, 95):.0f} ms at the 95th percentile")


def _fair_share_and_cancel(lab: Lab, huge: str, ann: Client, bob: Client) -> None:
    workers = add_workers(lab, 2)
    until(lambda: not _idle(workers))
    time.sleep(30)  # Until the backlog is full, and the workers are out of step.

    small = bob.submit(bob.upload(reversal_cue(1)).id, restarts=0)
    small = bob.wait(small.id, progress=False)
    started, ended = (
        (moment - small.created_at).total_seconds()
        for moment in (small.started_at, small.finished_at)
    )
    total = ann.job(huge).counts.pending
    print(f"Behind {total:,} tasks, a small job starts in {started:.1f} s, ends in {ended:.1f} s")

    began = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        answered = pool.submit(lambda: ann.cancel(huge) and time.perf_counter() - began)
        until(lambda: _idle(workers), pause=0)
        print(f"A cancelled job's workers are idle within {time.perf_counter() - began:.1f} s")
        print(f"The request to cancel it is answered in {answered.result():.1f} s")


def _idle(workers: list[psutil.Process]) -> bool:
    for worker in workers:
        worker.cpu_percent()
    time.sleep(0.25)
    return sum(worker.cpu_percent() for worker in workers) < 10
