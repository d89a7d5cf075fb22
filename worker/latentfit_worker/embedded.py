"""Workers without a broker: spawned processes that take their tasks from the ledger."""

import multiprocessing
import signal
import socket
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import psutil

from latentfit_infra.database import Database
from latentfit_infra.ledger import leases
from latentfit_infra.ledger.turns import Turns, live_workers
from latentfit_infra.logs import configure_logs
from latentfit_infra.settings import Settings
from latentfit_infra.tables import new_id
from latentfit_worker.loop import LedgerLoop
from latentfit_worker.runner import Runner, through_outages

EMBEDDED = "embedded"
IDLE_SECONDS = 0.15
STOP_SECONDS = 5


class EmbeddedPool(LedgerLoop):
    """Keeps `size` workers running. With `only_job_id` they serve one command, and log little."""

    def __init__(self, database: Database, size: int, only_job_id: str | None = None) -> None:
        super().__init__(database)
        self._size, self._only_job_id = size, only_job_id
        self._context = multiprocessing.get_context("spawn")
        # Workers stop when this pipe closes, which it also does if this process is killed.
        self._watched, self._held = self._context.Pipe(duplex=False)
        self._processes: dict[str, BaseProcess] = {}
        self._retire_predecessors()

    def step(self) -> float:
        for worker_id, process in list(self._processes.items()):
            if (code := process.exitcode) is not None:
                how = f"signal {-code}" if code < 0 else f"exit code {code}"
                leases.retire(self.database, worker_id, f"Its worker died with {how}")
                del self._processes[worker_id]
        while len(self._processes) < self._size:
            worker_id = new_id()
            arguments = (self.database.settings, worker_id, self._only_job_id, self._watched)
            process = self._context.Process(target=_work, args=arguments, daemon=True)
            process.start()
            self._processes[worker_id] = process
        return 0.5

    def close(self) -> None:
        self._held.close()
        deadline = time.monotonic() + STOP_SECONDS
        for worker_id, process in self._processes.items():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()
            leases.retire(self.database, worker_id)
        self._watched.close()

    def _retire_predecessors(self) -> None:
        """Frees the tasks of a killed run now, rather than when their leases expire."""
        with self.database.read() as session:
            workers = live_workers(session)
        for worker in workers:
            here = worker.pool == EMBEDDED and worker.host == socket.gethostname()
            if here and not _is_running(worker.pid):
                leases.retire(self.database, worker.id)


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _work(settings: Settings, worker_id: str, only_job_id: str | None, parent: Connection) -> None:
    # Ctrl-C reaches the whole process group. The parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logs(service=only_job_id is None)
    database = Database(settings)
    runner = Runner(database, EMBEDDED, worker_id=worker_id, only_job_id=only_job_id)
    draining = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: draining.set())

    def stop_with_parent() -> None:
        with suppress(OSError):  # Windows raises if the pipe is closed already.
            parent.poll(None)
        runner.stopping = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    hand_out = through_outages(Turns(database).hand_out)
    while not (runner.stopping or draining.is_set()):
        if task_ids := hand_out(EMBEDDED, runner.worker.offers, only_job_id=only_job_id):
            runner.run(task_ids[0])
        else:
            time.sleep(IDLE_SECONDS)
    runner.close()
