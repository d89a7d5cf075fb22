"""A background thread that repeats one step until it is told to stop."""

import threading
import time
from abc import ABC, abstractmethod
from typing import Self

import structlog

from latentfit_infra.database import Database
from latentfit_infra.ledger import leases

log = structlog.get_logger("latentfit.queue")

EXPIRY_SECONDS = 1.0


class LedgerLoop(ABC):
    """Runs inside a `with` block. Besides its own step, it takes back expired leases."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    @abstractmethod
    def step(self) -> float:
        """Returns how many seconds to wait before the next step."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self.close()

    def _repeat(self) -> None:
        pause, next_expiry = 0.0, 0.0
        while not self._stop.wait(pause):
            try:
                if time.monotonic() > next_expiry:
                    leases.expire(self.database)
                    next_expiry = time.monotonic() + EXPIRY_SECONDS
                pause = self.step()
            except Exception as error:  # The database or the broker is away. It may come back.
                log.warning(f"The queue is held up: {error}")
                pause = 1.0
