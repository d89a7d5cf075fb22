"""Answers that were built apart from their request, and the recent ones that are kept."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from weakref import finalize

from starlette.responses import Response, StreamingResponse
from starlette.types import Message

from latentfit_infra.errors import DiskFullError
from latentfit_infra.settings import MEGABYTE

PIECE_BYTES = MEGABYTE // 2
MOST_KEPT, MOST_KEPT_BYTES = 128, 2048 * MEGABYTE
KEPT_SECONDS = 24 * 3600


class Spool:
    """Bytes in memory, or once they are many in a file with no name, which no crash leaves."""

    def __init__(self) -> None:
        self.size = 0
        self._file = SpooledTemporaryFile(PIECE_BYTES, buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        finalize(self, self._file.close)

    def add(self, content: bytes) -> None:
        self.size += len(content)
        try:
            while content:
                content = content[self._file.write(content) :]
            whole = self._file.tell() == self.size
        except OSError:
            whole = False
        if not whole:
            raise DiskFullError("The server cannot write to its temporary folder. Is it full?")

    def pieces(self) -> Iterator[bytes]:
        for start in range(0, self.size, PIECE_BYTES):
            with self._lock:
                self._file.seek(start)
                piece = self._file.read(PIECE_BYTES)
            yield piece


@dataclass
class Answer:
    status: int = 500
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    body: Spool = field(default_factory=Spool)
    route: str | None = None
    made_at: float = field(default_factory=time.monotonic)

    def take(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], list(message["headers"])
            self.route = message["route"]
        else:
            self.body.add(message.get("body", b""))

    def response(self) -> Response:
        response = StreamingResponse(self.body.pieces(), self.status)
        response.raw_headers = list(self.headers)
        if self.body.size:
            response.headers["Content-Length"] = str(self.body.size)
        return response


class Kept:
    """The answers used last. A key holds all that its answer depends on."""

    def __init__(self) -> None:
        self._answers: OrderedDict[Hashable, tuple[Answer, Callable[[], bool]]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Answer | None:
        with self._lock:
            if key not in self._answers:
                return None
            self._answers.move_to_end(key)
            return self._answers[key][0]

    def put(self, key: Hashable, answer: Answer, is_current: Callable[[], bool]) -> None:
        """Unless what it rests on has changed while it was built."""
        if answer.status != 200 or not is_current():
            return
        with self._lock:
            self._answers[key] = answer, is_current
            while len(self._answers) > MOST_KEPT or self._bytes() > MOST_KEPT_BYTES:
                self._answers.popitem(last=False)

    def purge(self) -> None:
        """An outdated answer is never sent, but may hold ratings that have been deleted."""
        with self._lock:
            entries = list(self._answers.items())
        for key, (answer, is_current) in entries:
            if time.monotonic() > answer.made_at + KEPT_SECONDS or not is_current():
                with self._lock:
                    self._answers.pop(key, None)

    def _bytes(self) -> int:
        return sum(answer.body.size for answer, _ in self._answers.values())
