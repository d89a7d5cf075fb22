"""What every request must pass before its body is read."""

import ipaddress
import math
import time
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from fastapi import Request, Response
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from latentfit_api.http.problems import HANDLED
from latentfit_api.http.turns import Turns
from latentfit_infra import accounts
from latentfit_infra.accounts import LOCAL, Caller
from latentfit_infra.database import Database
from latentfit_infra.errors import ForbiddenError, UnauthenticatedError
from latentfit_infra.settings import MEGABYTE

API_PREFIX = "/api/v1"
SESSION_COOKIE = "latentfit_session"
PROBES = ("/health", "/ready")
MAX_SETTINGS_MB = 2
NEEDS_TOKEN = "Send a valid token as `Authorization: Bearer TOKEN`. An admin can make you one."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def needs_tokens(database: Database) -> bool:
    with database.read() as session:
        return database.settings.require_tokens or accounts.any_users(session)


class Guard:
    """Checks Host and Origin, finds the caller, and holds requests to the limits."""

    def __init__(
        self, app: ASGIApp, database: Database, answer: Callable[[Request, Exception], Response]
    ) -> None:
        self.app, self.database, self.answer = app, database, answer
        self.settings = database.settings
        self.rate = RateLimitItemPerMinute(self.settings.max_requests_per_minute)
        self.limiter = FixedWindowRateLimiter(MemoryStorage())
        self.locked = False
        self.admissions = Turns(8, each=2)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in PROBES:
            request = Request(scope)
            request.state.caller = None
            try:
                # The caller is not known yet, so a burst is told by what it shows.
                shown = tuple(map(request.headers.get, ("authorization", "cookie")))
                async with self.admissions.take(shown):
                    await run_in_threadpool(self._admit, request)
                receive = self._limited(request, receive)
            except HANDLED as error:
                await self.answer(request, error)(scope, receive, send)
                return
        await self.app(scope, receive, send)

    def _admit(self, request: Request) -> None:
        # Users are never deleted, so a server that needs tokens goes on needing them.
        self.locked = self.locked or needs_tokens(self.database)
        self._check_address(request)
        caller = request.state.caller = self._caller(request)
        who = caller.user_id if caller else None
        self._check_rate(who or (request.client.host if request.client else ""))
        if caller is None and request.scope["path"].startswith(API_PREFIX):
            raise UnauthenticatedError(NEEDS_TOKEN)

    def _check_address(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        origin = request.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            foreign = origin is not None and urlsplit(origin.lower()).netloc != host
        except ValueError:
            raise HTTPException(400, "The Host or Origin header is malformed.") from None
        # Without accounts, this is what stops a web page from rebinding its name to this machine.
        allowed = self.settings.allowed_hosts
        if not (is_loopback(name) or name in allowed or (self.locked and not allowed)):
            raise HTTPException(400, "This Host is not allowed (LATENTFIT_ALLOWED_HOSTS).")
        if foreign:
            raise ForbiddenError("Requests from a page of another origin are refused.")
        if "\x00" in request.scope["path"] + unquote(request.scope["query_string"]):
            raise HTTPException(400, "The URL holds a NUL character.")

    def _caller(self, request: Request) -> Caller | None:
        if not self.locked:
            return LOCAL
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        with self.database.read() as session:
            if scheme.lower() == "bearer":
                return accounts.authenticate(session, token.strip())
            return accounts.visitor(session, request.cookies.get(SESSION_COOKIE, ""))

    def _check_rate(self, who: str) -> None:
        if not self.limiter.hit(self.rate, who):
            wait = self.limiter.get_window_stats(self.rate, who).reset_time - time.time()
            raise HTTPException(
                429,
                f"Past the limit of {self.rate.amount:,} requests a minute "
                "(LATENTFIT_MAX_REQUESTS_PER_MINUTE).",
                {"Retry-After": str(max(1, math.ceil(wait)))},
            )

    def _limited(self, request: Request, receive: Receive) -> Receive:
        """Starlette's own limit answers in plain text, without naming itself."""
        uploads = request.headers.get("content-type", "").lower().startswith("multipart/")
        if uploads and request.state.caller:
            megabytes, name = self.settings.max_upload_mb, "an upload (LATENTFIT_MAX_UPLOAD_MB)"
        else:
            megabytes, name = MAX_SETTINGS_MB, "a request that is not an upload"
        too_large = HTTPException(413, f"Past the limit of {megabytes:g} MB for {name}.")
        if uploads and not request.state.caller:  # Signing in again is what helps.
            too_large = HTTPException(401, NEEDS_TOKEN)
        room = megabytes * MEGABYTE
        if int(request.headers.get("content-length", 0)) > room:
            raise too_large

        async def counted() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise too_large
            return message

        return counted
