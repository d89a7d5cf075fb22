"""Choosing a job's settings, with its likely time, and starting it."""

import secrets
from collections.abc import Callable
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from latentfit.data.errors import LimitError, SpecError, TableError
from latentfit.jobs.resolve import resolve
from latentfit.jobs.spec import DEFAULT_RESTARTS, DEFAULT_SIMULATIONS, JobSpec
from latentfit.models.registry import all_models
from latentfit_api.bodies import JobRequest
from latentfit_api.pages import job_forms
from latentfit_api.pages.forms import Posted
from latentfit_api.pages.jobs import visible_dataset
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import DatasetService, JobService
from latentfit_api.service.jobs import Jobs

router = APIRouter()

FollowUp = Literal["recovery", "calibration", "cross-validation"]


@router.api_route("/datasets/{dataset_id}/fit", methods=["GET", "POST"])
def new_fit(
    request: Request, dataset_id: str, form: Posted, datasets: DatasetService, jobs: JobService
) -> Response:
    dataset = datasets.get(dataset_id)
    if request.method == "GET":
        form = job_forms.default_fit(dataset.reading)
    return _start_or_estimate(
        request,
        "new_fit",
        jobs,
        lambda: job_forms.fit_request(dataset, form),
        form=form,
        dataset=dataset,
        models=[(model, job_forms.adjustable(model)) for model in all_models().values()],
        series=job_forms.offered_series(dataset.reading),
        restarts=DEFAULT_RESTARTS,
    )


@router.api_route("/jobs/{job_id}/follow-up/{kind}", methods=["GET", "POST"])
def new_follow_up(
    request: Request,
    job_id: str,
    kind: FollowUp,
    form: Posted,
    datasets: DatasetService,
    jobs: JobService,
) -> Response:
    fit = jobs.get(job_id)
    spec = JobSpec.model_validate(fit.spec)
    return _start_or_estimate(
        request,
        "new_follow_up",
        jobs,
        lambda: job_forms.follow_up_request(job_id, kind, form),
        form=form,
        job=fit,
        dataset=visible_dataset(datasets, fit),
        kind=kind,
        titles=[entry.title for entry in spec.models],
        pair=_usual_pair(spec) if kind == "calibration" else None,
        may_be_quicker=spec.search and any(map(spec.restarts_of, spec.models)),
        simulations=DEFAULT_SIMULATIONS.get(kind),
    )


def _usual_pair(fit: JobSpec) -> JobSpec:
    """Its null and rival are those that a calibration would choose by itself."""
    return resolve(fit.follow_up("calibration", {}))


def _start_or_estimate(
    request: Request, template: str, jobs: Jobs, stated: Callable[[], JobRequest], **context: Any
) -> Response:
    form = context["form"]
    starting = request.method == "POST" and "start" in form
    key = form.text("key") or secrets.token_hex(16)
    context |= {"key": key, "defaults": JobSpec()}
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
    return page(request, template, estimate=estimate, problems=(), **context)
