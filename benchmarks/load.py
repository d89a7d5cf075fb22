"""The service under load: many stored fits, many waiting tasks, and another user's small job."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil

from benchmarks._cluster import add_workers, cluster
from benchmarks._study import reversal_cue, tiny_study
from benchmarks.heavy import estimate
from latentfit_api import Client
from latentfit_infra.database import Database
from latentfit_infra.tables import Fit
from latentfit_worker.planning import await_plan
from tests.support.lab import Lab
from tests.support.waiting import until

STORED, REQUESTS = 100_000, 200


def main() -> None:
    with cluster() as lab:
        tokens = [lab.add_user(name) for name in ("ann", "bob")]
        lab.serve()
        ann, bob = map(lab.client, tokens)
        dataset = ann.upload(tiny_study(STORED // 2))
        # At this effort a search of 8 trials is as long as an ordinary task.
        huge = ann.submit(dataset.id, restarts=0, effort=10).id
        await_plan(lab.database(), huge)
        _finish_all(lab.database())
        _latencies(lab.url, tokens[0], huge)
        _fair_share_and_cancel(lab, huge, ann, bob)


def _finish_all(database: Database) -> None:
    """Gives every fit a result, so that pages have their full size."""
    with database.write() as session:
        final = {"status": "final", "estimate": estimate().model_dump()}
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
