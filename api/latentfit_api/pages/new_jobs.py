"""Choosing a job's settings, with its likely time, and starting it."""

import secrets
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from latentfit.data.errors import LimitError, SpecError, TableError
from latentfit.jobs.kind import JobKind
from latentfit.jobs.offer import offer_for
from latentfit.jobs.spec import DEFAULT_RESTARTS
from latentfit.kinds.registry import all_kinds, stored_spec
from latentfit_api.bodies import JobRequest
from latentfit_api.pages import job_forms
from latentfit_api.pages.forms import Posted, Typed
from latentfit_api.pages.jobs import visible_dataset
from latentfit_api.pages.kind_fields import kind_fields
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import DatasetService, JobService
from latentfit_api.service.jobs import Jobs
from latentfit_api.views import DatasetView
from latentfit_infra.errors import NotFoundError

router = APIRouter()


@router.api_route("/datasets/{dataset_id}/fit", methods=["GET", "POST"])
@router.api_route("/datasets/{dataset_id}/new/{name}", methods=["GET", "POST"])
def new_job(
    request: Request,
    dataset_id: str,
    form: Posted,
    datasets: DatasetService,
    jobs: JobService,
    name: str = "fit",
) -> Response:
    dataset = datasets.get(dataset_id)
    kind = _offered(name, lambda kind: kind.capabilities.starts_from(dataset.reading))
    return _new_job(request, kind, dataset, form, jobs)


@router.api_route("/new/{name}", methods=["GET", "POST"])
def new_job_without_data(request: Request, name: str, form: Posted, jobs: JobService) -> Response:
    kind = _offered(name, lambda kind: kind.capabilities.starts_from_nothing)
    return _new_job(request, kind, None, form, jobs)


def _new_job(
    request: Request, kind: type[JobKind], dataset: DatasetView | None, form: Typed, jobs: Jobs
) -> Response:
    reading = dataset.reading if dataset else None
    if request.method == "GET":
        form = job_forms.default_form(kind, reading)
    offer = offer_for(reading)
    names = [model.name for model in offer.models]
    own = kind_fields(kind, {"models": names, **job_forms.offered_columns(reading)})
    return start_or_estimate(
        request,
        "new_job",
        jobs,
        lambda: job_forms.job_request(kind, own, dataset, form),
        form=form,
        dataset=dataset,
        kind=kind,
        own=own,
        offer=offer,
        response_fields=job_forms.response_fields(offer),
        series=job_forms.offered_series(reading),
        restarts=DEFAULT_RESTARTS,
    )


@router.api_route("/jobs/{job_id}/follow-up/{name}", methods=["GET", "POST"])
def new_follow_up(
    request: Request,
    job_id: str,
    name: str,
    form: Posted,
    datasets: DatasetService,
    jobs: JobService,
) -> Response:
    fit, kind = jobs.get(job_id), _offered(name, lambda kind: kind.capabilities.follows)
    spec, dataset = stored_spec(fit.spec), visible_dataset(datasets, fit)
    columns = job_forms.offered_columns(dataset.reading if dataset else None)
    own = kind_fields(kind, {"models": [e.title for e in spec.models], **columns}, spec)
    restarted = spec.search and any(map(spec.restarts_of, spec.models))
    return start_or_estimate(
        request,
        "new_follow_up",
        jobs,
        lambda: job_forms.follow_up_request(kind, own, job_id, form),
        form=form,
        job=fit,
        dataset=dataset,
        kind=kind,
        own=own,
        may_be_quicker=restarted and not kind.settings.quick,
    )


def _offered(name: str, here: Callable[[type[JobKind]], object]) -> type[JobKind]:
    kind = all_kinds().get(name)
    if kind is None or not here(kind):
        raise NotFoundError("There is no such page.")
    return kind


def start_or_estimate(
    request: Request, template: str, jobs: Jobs, stated: Callable[[], JobRequest], **context: Any
) -> Response:
    form = context["form"]
    starting = request.method == "POST" and "start" in form
    key = form.text("key") or secrets.token_hex(16)
    usual = {
        name: f.default
        for name, f in context["kind"].settings.model_fields.items()
        if not f.is_required()
    }
    context |= {"key": key, "address": request.url.path, "usual": usual}
    try:
        wanted = stated()
        if starting:
            # With the settings in the key, going back and changing them starts another job.
            job = jobs.submit(wanted, f"{key} {wanted.model_dump_json()}")
            return go_to(f"/jobs/{job.id}")
        estimate = jobs.dry_run(wanted)
    except (SpecError, TableError, LimitError) as error:
        status = 422 if starting else 200
        return page(request, template, status, estimate=None, problems=error.problems, **context)
    context["usual"] = usual | {k: v for k, v in estimate.spec.items() if not form.get(k)}
    return page(request, template, estimate=estimate, problems=(), **context)
