"""A lab's set-up for the benchmarks: PostgreSQL, Redis, the API and Celery workers."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from latentfit_api.service.operations import list_workers
from tests.support.lab import Lab
from tests.support.servers import postgres_server, redis_server
from tests.support.waiting import until


@contextmanager
def cluster(**settings: object) -> Iterator[Lab]:
    """Nothing of latentfit's runs yet."""
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server() as postgres,
        redis_server() as broker,
        Lab(folder, database_url=postgres.new_database(), broker_url=broker.url, **settings) as lab,
    ):
        yield lab


def add_workers(lab: Lab, count: int) -> list[psutil.Process]:
    """Returns every process that runs tasks, earlier ones too."""
    database = lab.database()
    wanted = len(list_workers(database)) + count
    for _ in range(count):
        lab.start("worker", "--concurrency", 1)
    until(lambda: len(list_workers(database)) == wanted)
    return [psutil.Process(worker.pid) for worker in list_workers(database)]
