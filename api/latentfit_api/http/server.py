"""Runs the web application, and beside it whatever keeps the work moving."""

import gc
import pkgutil
import signal
import socket
import sys
from contextlib import nullcontext
from importlib import import_module

import structlog
import uvicorn

import latentfit
from latentfit.data.errors import SpecError
from latentfit_api.http.app import create_app, unguarded_app
from latentfit_api.http.builders import Builders
from latentfit_api.http.guards import is_loopback, needs_tokens
from latentfit_infra.database import Database
from latentfit_worker.launch import core_count, keep_work_moving

log = structlog.get_logger("latentfit.http")


def run_server(
    database: Database, host: str, port: int, workers: int | None, *, dispatch: bool
) -> None:
    if not (is_loopback(host) or needs_tokens(database)):
        raise SpecError(
            "without accounts anyone who reaches the server could read all its data, so it "
            "listens on loopback only. Add a user first: latentfit user add NAME --admin",
            field="host",
        )
    builders = Builders(database, unguarded_app)
    app = create_app(database, builders)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=10)
    _load_ahead()
    gc.freeze()  # Or loading a large job makes the collector walk every imported library.
    size = core_count() if workers is None else workers
    # Uvicorn raises the signal again once it has stopped. Exiting lets the workers be put away.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with (
        builders,
        socket.create_server((host, port), family=family) as listener,
        keep_work_moving(database, size) if dispatch else nullcontext(),
    ):
        # Inherited by each connection. Without it, small answers wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = f"[{host}]" if ":" in host else host
        log.info(f"Serving on http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _load_ahead() -> None:
    """Two requests that first import a package at once can leave it broken for good."""
    own = [module.name for module in pkgutil.walk_packages(latentfit.__path__, "latentfit.")]
    for name in (
        *own,
        "scipy.optimize.elementwise",
        "scipy.stats",
        "mixedlm",
        "latentfit_worker.celery_app",
    ):
        import_module(name)
