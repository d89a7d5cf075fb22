"""The state of the service as a whole."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlmodel import col, select

from latentfit_api.service.base import moment
from latentfit_api.views import WorkerView
from latentfit_infra.database import Database
from latentfit_infra.ledger.jobs import OPEN
from latentfit_infra.ledger.turns import live_workers
from latentfit_infra.tables import ACTIVE, Job, Task

JOB_STATUSES = ("queued", "running", "succeeded", "failed", "cancelled")


def list_workers(database: Database) -> list[WorkerView]:
    with database.read() as session:
        busy = set(session.exec(select(Task.worker_id).where(Task.state == "running")))
        return [
            WorkerView(
                **worker.model_dump(include={"id", "host", "pid", "pool", "stalled"}),
                busy=worker.id in busy,
                versions=worker.offers,
                started_at=moment(worker.started_at),
            )
            for worker in live_workers(session)
        ]


class LedgerMetrics(Collector):
    """Read from the database at each scrape, so that every API process reports the same."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def collect(self) -> Iterator[Metric]:
        active = select(Job.id).where(col(Job.status).in_(ACTIVE))
        due = col(Task.job_id).in_(active) | (col(Task.state) == "failed")
        yield self._counted("jobs", col(Job.status), JOB_STATUSES)
        yield self._counted("tasks", col(Task.state), (*OPEN, "failed"), due)
        stalled = [worker.stalled for worker in list_workers(self.database)]
        yield GaugeMetricFamily("latentfit_workers", "Live worker processes.", value=len(stalled))
        yield GaugeMetricFamily(
            "latentfit_stalled_workers", "Those idle while their queue waits.", value=sum(stalled)
        )

    def _counted(
        self, noun: str, column: sa.orm.Mapped[str], values: tuple[str, ...], *only: Any
    ) -> Metric:
        query = select(column, sa.func.count()).where(column.in_(values), *only).group_by(column)
        with self.database.read() as session:
            counts = dict(session.exec(query).all())
        gauge = GaugeMetricFamily(f"latentfit_{noun}", f"The number of {noun}.", labels=["state"])
        for value in values:
            gauge.add_metric([value], counts.get(value, 0))
        return gauge
