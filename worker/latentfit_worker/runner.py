"""One worker process: claim, run, store. Celery and the embedded pool both use it."""

import os
import socket
import threading
import time

import structlog
import tenacity
from numba.core import event
from threadpoolctl import threadpool_limits

from latentfit.data.errors import StoreError, describe_failure
from latentfit_infra.database import Database
from latentfit_infra.errors import DiskFullError, UnavailableError
from latentfit_infra.ledger import leases
from latentfit_infra.ledger.jobs import Attempt
from latentfit_infra.ledger.leases import LeaseLost
from latentfit_infra.ledger.turns import queue_waits
from latentfit_infra.ledger.versions import installed_versions
from latentfit_infra.tables import Worker, new_id
from latentfit_worker.steps import Store, perform

log = structlog.get_logger("latentfit.worker")

# This is how soon a cancelled task stops.
HEARTBEAT_SECONDS = 2.0
OUTAGE_SECONDS = 120
# More than one, since a lost message is only sent again after a lease.
STALLED_LEASES = 1.5


def _given_up(state: tenacity.RetryCallState) -> bool:
    """Never on a full disk: the task could not be handed back, and would count as lost."""
    full = state.outcome is not None and isinstance(state.outcome.exception(), DiskFullError)
    return not full and (state.seconds_since_start or 0) > OUTAGE_SECONDS


through_outages = tenacity.retry(
    retry=tenacity.retry_if_exception_type(UnavailableError),
    wait=tenacity.wait_exponential(multiplier=0.1, max=2),
    stop=_given_up,
    reraise=True,
)


class Runner:
    def __init__(
        self,
        database: Database,
        pool: str,
        *,
        worker_id: str | None = None,
        only_job_id: str | None = None,
    ) -> None:
        self.database = database
        self.worker = Worker(
            id=worker_id or new_id(),
            host=socket.gethostname(),
            pid=os.getpid(),
            pool=pool,
            offers=installed_versions(),
            only_job_id=only_job_id,
        )
        self.stopping = False
        """Set it to drop the running task at its next checkpoint."""
        self._task: Attempt | None = None
        self._lost: Attempt | None = None
        self._kept_up_at = time.monotonic()
        self._closed = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        threadpool_limits(1)
        self._heart.start()

    def run(self, task_id: int) -> None:
        self._kept_up_at = time.monotonic()
        task = self._task = through_outages(leases.claim)(self.database, task_id, self.worker)
        if task is None:
            return
        context = log.bind(job=task.job_id, task=task.id, step=task.step, attempt=task.attempt)
        began = time.perf_counter()
        try:
            # Compiling is done once, and says nothing of how long the next task will take.
            compiling: list[float] = []
            with event.install_timer("numba:compiler_lock", compiling.append):
                store = through_outages(perform)(self.database, task, self._checkpoint)
            seconds = time.perf_counter() - began
            self._store(task, store, seconds - sum(compiling))
            context.info("task done", seconds=round(seconds, 3))
        except LeaseLost:
            context.info("task dropped")
        except UnavailableError as error:
            context.exception(f"{error} The task will be run again.")
        except Exception as error:
            context.info("task failed", exc_info=True)
            through_outages(leases.fail)(self.database, task, describe_failure(error))
        finally:
            self._task = None

    def close(self) -> None:
        self._closed.set()
        self._heart.join()
        leases.retire(self.database, self.worker.id)
        self.database.close()

    @through_outages
    def _store(self, task: Attempt, store: Store, seconds: float) -> None:
        with leases.finishing(self.database, task, seconds) as (connection, job):
            store(connection, job)

    def _checkpoint(self) -> None:
        if self.stopping or self._lost is self._task:
            raise LeaseLost

    def _beat(self) -> None:
        pause = min(HEARTBEAT_SECONDS, self.database.settings.lease_seconds / 4)
        while True:
            task = self._task
            try:
                self.worker.stalled = self._is_stalled()
                if not leases.renew(self.database, self.worker, task):
                    self._lost = task
            except StoreError as error:
                self._kept_up_at = time.monotonic()
                log.warning(str(error), cause=str(error.__cause__))
            if self._closed.wait(pause):
                return

    def _is_stalled(self) -> bool:
        """Whether it has long been idle, with tasks waiting in its queue all the while."""
        if self._task or not queue_waits(self.database, self.worker.pool):
            self._kept_up_at = time.monotonic()
        patience = STALLED_LEASES * self.database.settings.lease_seconds
        return time.monotonic() - self._kept_up_at > patience
