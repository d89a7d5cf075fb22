"""Whether a job of short tasks survives ten kills of Redis, with no worker started again."""

import tempfile
import time

import latentfit
from benchmarks._cluster import add_workers
from latentfit_api.service.operations import list_workers
from tests.support.lab import Lab
from tests.support.outages import SHORT_TASKS, run_through_outages
from tests.support.servers import postgres_server, redis_server
from tests.support.studies import assert_same, reversal_study

KILLS, PEOPLE = 10, 60


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server() as postgres,
        redis_server() as broker,
        Lab(folder, database_url=postgres.new_database(), broker_url=broker.url) as lab,
    ):
        lab.serve()
        client, database, table = lab.client(), lab.database(), reversal_study(PEOPLE)
        workers, began = add_workers(lab, 2), time.perf_counter()
        job_id = run_through_outages(client, database, broker, table, KILLS)
        seconds, fits = time.perf_counter() - began, client.table(job_id)
        assert [each.pid for each in list_workers(database)] == [each.pid for each in workers]
        assert_same(fits, latentfit.fit(table, **SHORT_TASKS).table("fits"))
        stalls = lab.log.read_text().count("idle while its queue waits")
    print(f"{len(fits)} fits through {KILLS} kills in {seconds:.0f} s, with {stalls} stalls.")
    print("The workers are the same processes, and the fits equal the library's to the last bit.")
