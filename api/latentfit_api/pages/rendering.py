"""Turns templates into answers."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from latentfit.wording import counted, joined, results_in_words
from latentfit_api.http.guards import API_PREFIX
from latentfit_api.pages import advice, wording
from latentfit_api.progress import duration

POLICY = (
    "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def url(path: str, query: Mapping[str, Any] | None = None, /, **more: Any) -> str:
    """Users' text goes in the query: in a path, an id such as `..` would lead elsewhere."""
    stated = {name: value for name, value in {**(query or {}), **more}.items() if value is not None}
    encoded = urlencode(stated, doseq=True)
    return f"{path}?{encoded}" if encoded else path


_templates = Environment(
    loader=PackageLoader("latentfit_api.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(url=url, API=API_PREFIX, STATUSES=wording.STATUSES)
_templates.globals.update(FIELD_LABELS=advice.FIELD_LABELS)
_templates.filters.update(
    ago=wording.ago,
    counted=counted,
    duration=duration,
    for_pages=advice.for_pages,
    in_words=results_in_words,
    joined=joined,
    kind_title=wording.kind_title,
    label=wording.label,
    particulars=wording.particulars,
    thousands="{:,}".format,
)


def page(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    html = _templates.get_template(f"{template}.html").render(
        caller=request.state.caller, **context
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": POLICY})


def go_to(address: str) -> Response:
    return RedirectResponse(address, 303)
