"""Errors as pages for people, and as problem documents for programs."""

import re

from fastapi import Request, Response

from latentfit_api.http import problems
from latentfit_api.http.guards import PROBES
from latentfit_api.pages.rendering import go_to, page, url

FOR_PROGRAMS = ("/api/", "/metrics", "/openapi.json", *PROBES)
ADVICE = {
    400: ("This request was refused", "Check the address, or ask whoever runs this server."),
    403: ("This is not allowed", "Nothing was changed. Go on from latentfit's own pages."),
    404: (
        "There is nothing here",
        "It may have been deleted, or not be shared with you. Check the address, or ask its owner "
        "to share it with the lab.",
    ),
    405: ("This address cannot be opened directly", "Go on from your datasets and jobs."),
    409: ("This cannot be done now", "Go back and reload the page, to see how things stand."),
    413: ("This is too large", "Send less at once, or ask whoever runs this server for more room."),
    422: ("This cannot be used", "Go back, and change what is named above."),
    429: ("Too many requests", "Wait a minute, then reload this page."),
    503: ("The server is not ready", "Your work is kept. Reload this page in a moment."),
    507: ("The server's disk is full", "Show this page to whoever runs this server."),
    500: ("Something went wrong", "Try again. If it stays, tell whoever runs this server."),
}


def answer(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if path.startswith(FOR_PROGRAMS):
        return problems.answer(request, error)
    problem = problems.describe(error)
    if problem.status == 401:
        return go_to(_sign_in_address(request))
    title, advice = ADVICE.get(problem.status, ADVICE[400])
    details = [] if problem.detail == problem.title else problem.detail.splitlines()
    faults = problem.errors or details
    response = page(request, "error", problem.status, title=title, details=faults, advice=advice)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _sign_in_address(request: Request) -> str:
    """It leads on to the wanted page, or back to the one whose form was sent."""
    if request.method != "GET":
        form_page = re.sub("^https?://[^/]*", "", request.headers.get("referer", ""))
        return url("/sign-in", next=form_page or None, unsent="yes")
    query = request.query_params
    wanted = url(request.scope["path"], {name: query.getlist(name) for name in query})
    return url("/sign-in", next=wanted if wanted != "/" else None)
