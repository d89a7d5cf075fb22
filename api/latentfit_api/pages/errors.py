"""Errors as pages for people, and as problem documents for programs."""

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
        wanted = url(path, {n: request.query_params.getlist(n) for n in request.query_params})
        returns = request.method == "GET" and wanted != "/"
        return go_to(url("/sign-in", next=wanted if returns else None))
    title, advice = ADVICE.get(problem.status, ADVICE[400])
    details = [] if problem.detail == problem.title else problem.detail.splitlines()
    faults = problem.errors or details
    response = page(request, "error", problem.status, title=title, details=faults, advice=advice)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
