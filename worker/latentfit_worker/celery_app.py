"""Celery delivers task ids. It promises nothing more: the ledger does the rest."""

from typing import Any

from celery import Celery, bootsteps, shared_task, signals
from celery.worker import state
from kombu import Connection
from kombu.exceptions import OperationalError

from latentfit.inference.request import digest
from latentfit_infra.database import Database
from latentfit_infra.ledger.versions import installed_versions
from latentfit_infra.logs import configure_logs
from latentfit_infra.settings import Settings
from latentfit_worker.runner import Runner

RUN_TASK = "latentfit.run"
# An emulated acknowledgement that fails while Redis is down keeps its worker's slot for good.
TRANSPORT = {"socket_connect_timeout": 5, "socket_timeout": 5, "ack_emulation": False}
LOOKS_PER_LEASE = 3

_runner: Runner | None = None


def celery_app(settings: Settings) -> Celery:
    app = Celery("latentfit", broker=settings.broker_url)
    app.conf.update(
        # A spawned child starts afresh, and learns of the task and the signals by this import.
        imports=[__name__],
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # Together: a worker holds no message that it is not running.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=120,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options=TRANSPORT,
    )
    return app


def broker_answers(settings: Settings) -> bool:
    try:
        with Connection(settings.broker_url, transport_options=TRANSPORT) as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError:
        return False
    return True


def own_queue() -> str:
    """Workers with the same models and versions share a queue, and get only what they can run."""
    return f"latentfit.{digest(installed_versions())[:12]}"


def run_worker(settings: Settings, concurrency: int) -> int:
    """Serve until SIGTERM, then finish the running tasks. Returns the exit code."""
    signals.setup_logging.connect(_set_up_logs)
    app = celery_app(settings)
    app.steps["consumer"].add(_Watchdog)
    worker = app.Worker(
        concurrency=concurrency,
        queues=[own_queue()],
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


class _Watchdog(bootsteps.StartStopStep):  # type: ignore[misc]
    """Reconnects a worker that has room and takes nothing, although messages wait for it."""

    def register_with_event_loop(self, consumer: Any, hub: Any) -> None:
        settings, taken_before = Settings.load(), None

        def look() -> None:
            nonlocal taken_before
            has_room = len(state.reserved_requests) < consumer.pool.num_processes
            should_take = has_room and state.should_stop is None and _messages_wait(settings)
            taken = state.all_total_count[0] if should_take else None
            if taken is not None and taken == taken_before:
                # Celery logs this as a lost connection, and makes a new one.
                raise ConnectionError("The worker is idle while its queue waits.")
            taken_before = taken

        hub.call_repeatedly(settings.lease_seconds / LOOKS_PER_LEASE, look)


def _messages_wait(settings: Settings) -> bool:
    """Asked over a new connection, since the worker's own is in doubt."""
    with Connection(settings.broker_url, transport_options=TRANSPORT) as connection:
        try:
            connection.ensure_connection(max_retries=0)
        except OperationalError:
            return False
        return bool(connection.default_channel.queue_declare(own_queue()).message_count)


@shared_task(name=RUN_TASK)  # type: ignore[untyped-decorator]
def _run(task_id: int) -> None:
    assert _runner is not None
    _runner.run(task_id)


def _set_up_logs(**_: Any) -> None:
    configure_logs(service=True)


def _start_runner(**_: Any) -> None:
    global _runner
    _set_up_logs()  # A spawned child inherits none.
    _runner = Runner(Database(Settings.load()), own_queue())


def _close_runner(**_: Any) -> None:
    if _runner:
        _runner.close()


signals.worker_process_init.connect(_start_runner)
signals.worker_process_shutdown.connect(_close_runner)
