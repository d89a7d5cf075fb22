"""Logs and counts each request, and adds the headers that every answer carries."""

import time

import structlog
from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from latentfit_api.http.guards import PROBES

log = structlog.get_logger("latentfit.http")

HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


class Observer:
    def __init__(self, app: ASGIApp, metrics: CollectorRegistry) -> None:
        self.app = app
        self.durations = Histogram(
            "latentfit_request_seconds",
            "The time taken to answer HTTP requests.",
            ["method", "route", "status"],
            registry=metrics,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            await self.app(scope, receive, send)
            return
        began, status = time.perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                caller = scope.get("state", {}).get("caller")
                if caller and caller.user_id and not scope["path"].startswith("/static/"):
                    # Or Back would show it after signing out.
                    headers.setdefault("Cache-Control", "no-store")
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self.app(scope, receive, watched)
        finally:
            seconds = time.perf_counter() - began
            # The route's pattern and not the URL, which may hold participants' ids.
            built_by = scope.get("state", {}).get("route")
            route = built_by or getattr(scope.get("route"), "path", "(none)")
            method = scope["method"] if scope["method"] in METHODS else "(other)"
            self.durations.labels(method, route, status).observe(seconds)
            caller = scope.get("state", {}).get("caller")
            facts = {"method": method, "route": route, "status": status}
            log.info("request", **facts, user=caller and caller.name, seconds=round(seconds, 4))
