"""Decides where each request runs and when, so that no member holds up another.

A request is heavy unless it is listed here as light. So a new route cannot stall the server.
"""

import asyncio
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from latentfit_api.http.answers import Answer, Kept, Spool
from latentfit_api.http.builders import Builders, build
from latentfit_api.http.guards import API_PREFIX as API
from latentfit_api.http.problems import HANDLED
from latentfit_api.http.turns import Turns
from latentfit_api.service.freshness import Freshness
from latentfit_infra.database import Database

_ONE = "(jobs|datasets)/[^/]+"
LIGHT = re.compile(
    "|".join(
        [
            r"GET /(|sign-in|metrics|docs|openapi\.json|favicon\.ico|static.*)",
            f"GET {API}/(models|workers|datasets|jobs|jobs/[^/]+)",
            f"(PATCH|DELETE) {API}/{_ONE}",
            f"POST ({API})?/{_ONE}/(cancel|retry|share|delete)",
            "POST /sign-(in|out)",
        ]
    )
)
LIGHT_ONCE_PLANNED = re.compile(rf"GET {API}/jobs/([^/]+)/fits(/\d+)?")
# Other pages show the time, and lists of jobs.
KEPT = re.compile(f"GET {API}/{_ONE}(/.*)?|GET /{_ONE}/(measures|relation)")
SUBJECT = re.compile("/(jobs|datasets)/([^/]+)")

# A new builder takes seconds to start, so what is nearly done is left to finish.
GRACE_SECONDS = 5


class Traffic:
    """Without `builders`, heavy requests run on this process's threads."""

    def __init__(
        self,
        app: ASGIApp,
        database: Database,
        builders: Builders | None,
        kept: Kept,
        answer: Callable[[Request, Exception], Response],
    ) -> None:
        self.app, self.database, self.answer = app, database, answer
        self.builders, self.kept = builders, kept
        # Changes may wait on a lock. Together these leave threads and connections to spare.
        self.reads, self.changes = Turns(12, each=3), Turns(16, each=2)
        # A member's downloads queue apart from their pages, and both leave a builder for others.
        self.heavy = Turns(database.settings.builders, each=(database.settings.builders - 1) // 2)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            await self.app(scope, receive, send)
            return
        request, caller = Request(scope, receive), scope.get("state", {}).get("caller")
        try:
            if caller is None or await self._is_light(request):
                turns = self.reads if request.method == "GET" else self.changes
                async with turns.take(_queue(request)):
                    await self.app(scope, receive, send)
                return
            built = await self._heavy(request)
            request.state.route, response = built.route, built.response()
        except ClientDisconnect:
            response = Response(status_code=499)
        except HANDLED as error:
            response = self.answer(request, error)
        await response(scope, receive, send)

    async def _is_light(self, request: Request) -> bool:
        if listing := LIGHT_ONCE_PLANNED.fullmatch(_line(request)):
            is_unplanned = partial(self._freshness(request).is_unplanned, listing[1])
            return not await self._look_up(request, is_unplanned)
        return bool(LIGHT.fullmatch(_line(request)))

    async def _heavy(self, request: Request) -> Answer:
        caller, scope, body = request.state.caller, request.scope, Spool()
        async for piece in request.stream():
            body.add(piece)

        def state() -> Hashable:
            subject = KEPT.fullmatch(_line(request)) and SUBJECT.search(scope["path"])
            return self._freshness(request).of(subject[1], subject[2]) if subject else None

        asked = (caller, scope["path"], scope["query_string"])
        if kept := self.kept.get((asked, await self._look_up(request, state))):
            return kept
        is_download = request.method == "GET" and scope["path"].startswith(API)
        async with self.heavy.take((caller, is_download)):
            if request.method == "GET" and await request.is_disconnected():
                raise ClientDisconnect
            before = await run_in_threadpool(state)
            if kept := self.kept.get((asked, before)):
                return kept
            answer = await self._build(request, body)
            if before is not None:
                with suppress(*HANDLED):
                    keep = partial(self.kept.put, (asked, before), answer)
                    await run_in_threadpool(keep, lambda: state() == before)
            return answer

    async def _look_up(self, request: Request, query: Callable[[], Hashable]) -> Hashable:
        async with self.reads.take(_queue(request)):
            return await run_in_threadpool(query)

    async def _build(self, request: Request, body: Spool) -> Answer:
        if self.builders:
            leaving = asyncio.create_task(_until_abandoned(request))
            try:
                return await run_in_threadpool(
                    self.builders.build, request.scope, body, leaving.done
                )
            finally:
                leaving.cancel()
        answer = Answer()
        await build(self.app, request.scope, body.pieces(), answer.take)
        return answer

    def _freshness(self, request: Request) -> Freshness:
        return Freshness(self.database, request.state.caller)


async def _until_abandoned(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    await asyncio.sleep(GRACE_SECONDS)


def _queue(request: Request) -> Hashable:
    """Whose turns a light request or a look-up takes. Probes wait apart from strangers."""
    return request.scope.get("state", {}).get("caller"), request.scope["path"] == "/ready"


def _line(request: Request) -> str:
    return f"{request.method} {request.scope['path']}"
