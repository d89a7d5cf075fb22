"""Bounds how many requests do a thing at once."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import anyio
from anyio.lowlevel import RunVar


class Turns:
    """So many at once, and fewer for one caller. Waiting holds no thread and no connection."""

    def __init__(self, places: int, each: int) -> None:
        self._semaphores: RunVar[
            tuple[anyio.Semaphore, WeakValueDictionary[Hashable, anyio.Semaphore]]
        ] = RunVar("turns")
        self._places, self._each = places, each

    @asynccontextmanager
    async def take(self, who: Hashable) -> AsyncIterator[None]:
        """`who` is forgotten once none of their requests is left, so it may be anything."""
        if self._semaphores.get(None) is None:  # They belong to one event loop.
            self._semaphores.set((anyio.Semaphore(self._places), WeakValueDictionary()))
        everyones, callers = self._semaphores.get()
        own = callers.setdefault(who, anyio.Semaphore(self._each))
        async with own, everyones:
            yield
