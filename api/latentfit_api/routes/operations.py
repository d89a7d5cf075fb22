"""Routes for whoever runs the service."""

from importlib.metadata import version

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from latentfit.data.errors import StoreError
from latentfit_api.http.guards import API_PREFIX, needs_tokens
from latentfit_api.routes.shared import caller_of
from latentfit_api.service.operations import list_workers
from latentfit_api.views import Health, WorkerView
from latentfit_infra.errors import ForbiddenError

ALIVE = Health(status="ok", version=version("latentfit"))


def _require_admin(request: Request) -> None:
    if not caller_of(request).admin:
        raise ForbiddenError("This is for admins.")


probes = APIRouter(tags=["Operations"])
for_admins = APIRouter(tags=["Operations"], dependencies=[Depends(_require_admin)])


@probes.get("/health")
async def health() -> Health:
    """Whether the server answers."""
    return ALIVE


@probes.get("/ready")
def ready(request: Request) -> Health:
    """503 if the database or the broker is away, the disk is full or every worker is stalled."""
    database = request.app.state.database
    try:
        needs_tokens(database)
        database.require_room()
        workers = list_workers(database)
    except StoreError as error:
        raise HTTPException(503, str(error)) from error
    if database.settings.broker_url:
        from latentfit_worker.celery_app import broker_answers

        if not broker_answers(database.settings):
            raise HTTPException(503, "The broker does not answer.")
    if workers and all(worker.stalled for worker in workers):
        raise HTTPException(503, "Every worker is stalled: it stays idle while its queue waits.")
    return ALIVE


@for_admins.get(f"{API_PREFIX}/workers")
def get_workers(request: Request) -> list[WorkerView]:
    """The live worker processes. For admins."""
    return list_workers(request.app.state.database)


@for_admins.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Metrics for Prometheus. For admins."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)
