"""Puts the web application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from starlette.routing import BaseRoute

from latentfit.data.errors import StoreError
from latentfit.jobs.kind import JobKind
from latentfit.kinds.registry import all_kinds
from latentfit_api.http.answers import Kept
from latentfit_api.http.builders import Builders
from latentfit_api.http.guards import API_PREFIX, Guard
from latentfit_api.http.observe import Observer
from latentfit_api.http.problems import DOCUMENTED, HANDLED
from latentfit_api.http.traffic import Traffic
from latentfit_api.pages import add_static_files, pages_router
from latentfit_api.pages.errors import answer
from latentfit_api.routes import analyses, datasets, figures, jobs, models, operations, results
from latentfit_api.service.drafts import purge_drafts
from latentfit_api.service.operations import LedgerMetrics
from latentfit_infra.database import Database

PURGE_SECONDS = 600
DESCRIPTION = """
Fits learning models to trial-by-trial expectancy ratings.

1. `POST /api/v1/datasets` with your table. The answer says how it was read, and gives its `id`.
2. `POST /api/v1/jobs` with `{"dataset_id": "..."}`. Add `"restarts": 0` for the quick mode.
3. `GET /api/v1/jobs/{job_id}` until `status` is `succeeded`.
4. `GET /api/v1/jobs/{job_id}/fits.csv`, `/comparison` or `/report`.

If the server has accounts, press **Authorize** and paste your token.
"""


def create_app(database: Database, builders: Builders | None = None) -> FastAPI:
    app = unguarded_app(database)
    app.add_middleware(
        Traffic, database=database, builders=builders, kept=app.state.kept, answer=answer
    )
    app.add_middleware(Guard, database=database, answer=answer)
    app.add_middleware(Observer, metrics=app.state.metrics)
    return app


def unguarded_app(database: Database) -> FastAPI:
    """The routes alone, for requests that have been admitted."""
    app = FastAPIOffline(
        title="latentfit",
        version=version("latentfit"),
        description=DESCRIPTION,
        redoc_url=None,
        lifespan=_purging,
    )
    app.state.database = database
    app.state.kept = Kept()
    app.state.metrics = CollectorRegistry()
    app.state.metrics.register(LedgerMetrics(database))

    kinds: list[type] = [*all_kinds().values()]  # mypy doubts that a kind can be hashed.
    app.router.routes += _routes(*kinds)
    add_static_files(app)
    for kind in (*HANDLED, Exception):
        app.add_exception_handler(kind, answer)
    return app


@cache
def _routes(*kinds: type[JobKind]) -> list[BaseRoute]:
    """They take half a second to prepare, which each forked builder would otherwise repeat."""
    app = FastAPI(openapi_url=None)
    # The guard checks the token. This only tells the OpenAPI page about it.
    bearer = Depends(HTTPBearer(auto_error=False))
    api = APIRouter(prefix=API_PREFIX, dependencies=[bearer], responses=DOCUMENTED)
    for module in (datasets, models, jobs, results, analyses, figures):
        api.include_router(module.router)
    api.include_router(analyses.kinds_router(kinds))
    app.include_router(api)
    app.include_router(operations.for_admins, dependencies=[bearer], responses=DOCUMENTED)
    app.include_router(operations.probes)
    app.include_router(pages_router())
    return app.routes


@asynccontextmanager
async def _purging(app: FastAPI) -> AsyncIterator[None]:
    """Old uploads and answers hold participants' data, so they go even if nobody visits."""

    def purge() -> None:
        with suppress(StoreError):
            app.state.kept.purge()
            purge_drafts(app.state.database)

    async def repeat() -> None:
        while True:
            await asyncio.sleep(PURGE_SECONDS)
            await asyncio.to_thread(purge)

    await asyncio.to_thread(purge)
    purging = asyncio.create_task(repeat())
    yield
    purging.cancel()
