"""Chooses between Celery and embedded workers."""

from latentfit_infra.database import Database
from latentfit_worker.embedded import EmbeddedPool
from latentfit_worker.loop import LedgerLoop


def keep_work_moving(
    database: Database, workers: int, only_job_id: str | None = None
) -> LedgerLoop:
    """A dispatcher if a broker is set, and otherwise this many embedded workers."""
    if database.settings.broker_url is None:
        return EmbeddedPool(database, workers, only_job_id)
    from latentfit_worker.dispatcher import Dispatcher

    return Dispatcher(database)
