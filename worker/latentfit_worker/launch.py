"""Chooses between Celery and embedded workers."""

from joblib import cpu_count

from latentfit_infra.database import Database
from latentfit_worker.embedded import EmbeddedPool
from latentfit_worker.loop import LedgerLoop


def core_count() -> int:
    """The cores that this process may use: in a container or under SLURM, not all there are."""
    return int(cpu_count())


def keep_work_moving(
    database: Database, workers: int, only_job_id: str | None = None
) -> LedgerLoop:
    """A dispatcher if a broker is set, and otherwise this many embedded workers."""
    if database.settings.broker_url is None:
        return EmbeddedPool(database, workers, only_job_id)
    from latentfit_worker.dispatcher import Dispatcher

    return Dispatcher(database)
