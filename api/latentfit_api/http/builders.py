"""Processes that build heavy answers, each by running the request through its own application.

Threads would not do: NumPy and pandas hold the interpreter, and every other request with it.
"""

import asyncio
import multiprocessing
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, Self

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Scope
from threadpoolctl import threadpool_limits

from latentfit.data.errors import LatentfitError, LimitError
from latentfit_api.http.answers import PIECE_BYTES, Answer, Spool
from latentfit_api.http.problems import FAULT, FaultError
from latentfit_infra.database import Database
from latentfit_infra.logs import configure_logs
from latentfit_infra.settings import Settings

log = structlog.get_logger("latentfit.http")

PASSED_ON = (
    "type", "http_version", "method", "scheme", "path", "raw_path", "root_path", "query_string",
    "headers", "client", "server",
)  # fmt: skip
DIED = "The process that was building this answer died, perhaps for lack of memory."
LOOK_SECONDS = 0.25
MakeApp = Callable[[Database], ASGIApp]


async def build(
    app: ASGIApp, scope: Scope, body: Iterator[bytes], emit: Callable[[Message], None]
) -> None:
    """Run a request whose client is out of reach, and so never disconnects."""
    scope = {**scope, "asgi": {"version": "3.0", "spec_version": "2.4"}}

    async def receive() -> Message:
        piece = next(body, b"")
        return {"type": "http.request", "body": piece, "more_body": bool(piece)}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            emit({**message, "route": getattr(scope.get("route"), "path", None)})
        content = message.get("body", b"")
        for start in range(0, len(content), PIECE_BYTES):
            emit({"type": message["type"], "body": content[start : start + PIECE_BYTES]})

    try:
        await app(scope, receive, send)
    except RuntimeError as error:  # Starlette's wrapping of an error in mid-stream.
        raise error.__cause__ if isinstance(error.__cause__, LatentfitError) else error from None


class _Builder(NamedTuple):
    process: BaseProcess
    pipe: Connection

    def answers(self) -> bool:
        """Asked, since a killed process counts as alive until its last thread has ended."""
        try:
            self.pipe.send_bytes(b"")
            self.pipe.recv_bytes()
        except (EOFError, OSError):
            return False
        return True

    def end(self) -> None:
        self.process.kill()
        self.process.join()


class Builders:
    """Enter it before any thread is started. At most `settings.builders` may build at once."""

    def __init__(self, database: Database, make_app: MakeApp) -> None:
        self._database, self._make_app = database, make_app
        self._started: list[_Builder] = []
        self._idle: list[_Builder] = []

    def __enter__(self) -> Self:
        # A fork has every library loaded, and shares their memory. Only Linux makes it safe.
        forks = sys.platform == "linux"
        self._database.close()
        for _ in range(self._database.settings.builders if forks else 1):
            self._idle.append(self._start("fork" if forks else "spawn"))
        return self

    def __exit__(self, *_: object) -> None:
        for builder in list(self._started):
            builder.end()

    def build(self, scope: Scope, body: Spool, is_abandoned: Callable[[], bool]) -> Answer:
        """Its process is ended at the deadline, or once nobody waits for the answer."""
        request = {name: scope[name] for name in PASSED_ON if name in scope}
        request["state"] = {"caller": scope["state"]["caller"]}
        answer, builder = Answer(), self._take()
        seconds = self._database.settings.max_build_seconds
        deadline = time.monotonic() + seconds

        def next_message() -> Any:
            while time.monotonic() < deadline:
                if is_abandoned():
                    raise ClientDisconnect
                if builder.pipe.poll(LOOK_SECONDS):
                    return builder.pipe.recv()
            raise LimitError(
                f"Past the limit of {seconds:g} s for building one answer "
                "(LATENTFIT_MAX_BUILD_SECONDS). Ask for less at once."
            )

        try:
            builder.pipe.send(request)
            for piece in body.pieces():
                builder.pipe.send_bytes(piece)
            builder.pipe.send_bytes(b"")
            while isinstance(message := next_message(), dict):
                answer.take(message)
        except BaseException as error:
            self._drop(builder)
            if isinstance(error, EOFError | OSError):
                raise FaultError(DIED) from error
            raise
        self._idle.append(builder)
        if message is not None:
            raise message
        return answer

    def _take(self) -> _Builder:
        """The one used last, whose kernels and fonts are loaded."""
        with suppress(IndexError):
            while not (builder := self._idle.pop()).answers():
                self._drop(builder)
            return builder
        if not (builder := self._start("spawn")).answers():
            self._drop(builder)
            raise FaultError(DIED)
        return builder

    def _drop(self, builder: _Builder) -> None:
        builder.end()
        builder.pipe.close()
        self._started.remove(builder)

    def _start(self, method: str) -> _Builder:
        context: Any = multiprocessing.get_context(method)
        ours, theirs = context.Pipe()
        inherited = [ours, *(each.pipe for each in self._started)] if method == "fork" else []
        arguments = (self._database.settings, self._make_app, theirs, inherited)
        process = context.Process(target=_serve, args=arguments)
        process.start()
        theirs.close()
        self._started.append(builder := _Builder(process, ours))
        return builder


def _serve(
    settings: Settings, make_app: MakeApp, pipe: Connection, inherited: Sequence[Connection]
) -> None:
    """Until the pipe closes, which it also does if the server is killed."""
    for other in inherited:
        other.close()
    # These may reach the whole process group. The server first finishes its requests.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    configure_logs(service=True)
    threadpool_limits(1)
    app = make_app(Database(settings))
    with asyncio.Runner() as loop, suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(pipe.recv_bytes())
            scope, body = pipe.recv(), deque(iter(pipe.recv_bytes, b""))
            failure: Exception | None = None
            try:
                loop.run(build(app, scope, _emptying(body), pipe.send))
            except LatentfitError as error:
                failure = error
            except Exception:
                log.exception("A request failed.")
                failure = FaultError(FAULT)
            pipe.send(failure)


def _emptying(pieces: deque[bytes]) -> Iterator[bytes]:
    while pieces:
        yield pieces.popleft()
