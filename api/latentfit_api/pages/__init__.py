"""The web pages. They are rendered on the server, and work without JavaScript."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from latentfit_api.pages import (
    analyses,
    datasets,
    home,
    jobs,
    new_jobs,
    relations,
    sign_in,
    simulating,
    studies,
    uploads,
)

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def add_static_files(app: FastAPI) -> None:
    # Python takes these from Windows' registry, where other programs may have left `text/plain`.
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=STATIC))


def pages_router() -> APIRouter:
    pages = APIRouter(include_in_schema=False)
    for module in (
        home,
        sign_in,
        uploads,
        datasets,
        analyses,
        relations,
        studies,
        new_jobs,
        simulating,
        jobs,
    ):
        pages.include_router(module.router)
    pages.add_api_route("/favicon.ico", _favicon)
    return pages


def _favicon() -> Response:
    """Browsers ask here when they show a figure or the report, which name no icon."""
    return FileResponse(STATIC / "icon.svg")
