"""What the queue costs a job, how it scales with workers and people, and a worker's memory."""

import time

import psutil

from benchmarks._cluster import add_workers, cluster
from benchmarks._study import reversal_cue
from latentfit_api import Client
from latentfit_infra.database import Database
from latentfit_infra.tables import Job
from tests.support.waiting import until

STUDY = 161


def main() -> None:
    with cluster() as lab:
        lab.serve()
        client, database = lab.client(), lab.database()
        workers = add_workers(lab, 1)
        _warm_up(client)
        alone, working = _default_job(client, database)
        print(f"Default job, 2 people, 1 worker: {alone:.1f} s, {working:.1f} s of it fitting")
        print(f"The queue adds {alone / working - 1:.1%}")

        workers = add_workers(lab, 1)
        _warm_up(client)
        paired, _ = _default_job(client, database)
        print(f"With 2 workers: {paired:.1f} s, {alone / paired:.2f} times as fast")

        for recordings in (STUDY // 10, STUDY):
            seconds, megabytes = _provisional_table(client, recordings, workers)
            print(f"{recordings} recordings: provisional in {seconds:.0f} s, {megabytes:.0f} MB")


def _warm_up(client: Client) -> None:
    """Loads the kernels and PyBADS in each worker."""
    dataset = client.upload(reversal_cue(2))
    client.wait(client.submit(dataset.id, restarts=1, effort=0.1).id, progress=False)
    client.delete_dataset(dataset.id)


def _default_job(client: Client, database: Database) -> tuple[float, float]:
    dataset = client.upload(reversal_cue(2))
    job = client.wait(client.submit(dataset.id).id, progress=False)
    with database.read() as session:
        working = session.get_one(Job, job.id).seconds_spent
    client.delete_dataset(dataset.id)  # Or the next run would reuse its fits.
    return (job.finished_at - job.created_at).total_seconds(), working


def _provisional_table(
    client: Client, recordings: int, workers: list[psutil.Process]
) -> tuple[float, float]:
    table, began, peak = reversal_cue(recordings), time.perf_counter(), 0
    dataset = client.upload(table)
    job = client.submit(dataset.id)

    def complete() -> bool:
        nonlocal peak
        peak = max(peak, *(worker.memory_info().rss for worker in workers))
        return client.job(job.id).counts.pending == 0

    until(complete, seconds=1800, pause=0.5)
    assert client.table(job.id)["bic"].count() == 2 * recordings
    seconds = time.perf_counter() - began
    client.delete_dataset(dataset.id)
    return seconds, peak / 1e6
