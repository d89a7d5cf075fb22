"""A job's page: its progress, its results and its participants."""

import math
from contextlib import nullcontext, suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from latentfit.data.units import ALL_CUES
from latentfit.jobs.contents import selected_records
from latentfit.kinds.registry import all_kinds, stored_spec
from latentfit.report.catalogue import available
from latentfit.report.findings import summary
from latentfit.result import Result
from latentfit_api.pages.forms import Posted, Queried, Typed
from latentfit_api.pages.participants import (
    parameter_table,
    restart_tables,
    series_rows,
    series_tests,
    tables_of,
)
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.pages.tables import PAGE_SIZE, paged
from latentfit_api.pages.wording import series_name
from latentfit_api.routes.shared import DatasetService, JobService, ResultService
from latentfit_api.service.datasets import Datasets
from latentfit_api.service.results import Results
from latentfit_api.views import DatasetView, JobView
from latentfit_infra.errors import NotFoundError

router = APIRouter(prefix="/jobs/{job_id}")


@router.get("")
def show_job(
    request: Request,
    job_id: str,
    form: Queried,
    datasets: DatasetService,
    jobs: JobService,
    results: ResultService,
    number: int = 1,
) -> Response:
    # The statuses first: results that are read later are at least as complete as those say.
    job, follow_ups = jobs.get(job_id), jobs.recent(fit_job_id=job_id)
    included = results.follow_up_ids(job_id)
    found, spec = None, stored_spec(job.spec)
    if job.counts.done or job.counts.provisional or job.status == "succeeded":
        found = _found(results.result(job_id, form.selection), job, form, number)
    return page(
        request,
        "job",
        job=job,
        spec=spec,
        further=[
            kind
            for kind in all_kinds().values()
            if job.kind in kind.capabilities.follows
            and len(spec.models) >= kind.capabilities.fewest_models
        ],
        uses_covariates=all_kinds()[job.kind].capabilities.for_guests is None,
        included=included,
        part_of_fit=_is_part_of_its_fit(results, job),
        dataset=visible_dataset(datasets, job),
        follow_ups=follow_ups,
        form=form,
        found=found,
    )


@router.get("/participant")
def show_participant(
    request: Request,
    job_id: str,
    id: str,
    form: Queried,
    datasets: DatasetService,
    jobs: JobService,
    results: ResultService,
) -> Response:
    job, result = jobs.get(job_id), results.result(job_id, form.selection)
    people = _people(result)
    if id not in people:
        raise NotFoundError("This job has no such participant.")
    at, restarts = people.index(id), restart_tables(result, id)
    fits = [
        {
            "record": record,
            "series": series_name(record.session, record.cue),
            "parameters": record.estimate and parameter_table(result, record),
            "restarts": restarts.get(record.key),
        }
        for record in selected_records(result, id)
    ]
    return page(
        request,
        "participant",
        job=job,
        dataset=visible_dataset(datasets, job),
        form=form,
        participant=id,
        excluded=result.selection.exclude.get(id),
        previous=people[at - 1] if at else None,
        following=people[at + 1] if at + 1 < len(people) else None,
        figures=available(result, id),
        fits=fits if result.parts[0] in result.reported_parts else [],
        tables=tables_of(result, id),
    )


@router.post("/cancel")
def cancel_job(job_id: str, jobs: JobService) -> Response:
    return go_to(f"/jobs/{jobs.cancel(job_id).id}")


@router.post("/retry")
def retry_job(job_id: str, jobs: JobService) -> Response:
    if not jobs.get(job_id).active:  # A second click finds it running again.
        jobs.retry(job_id)
    return go_to(f"/jobs/{job_id}")


@router.post("/again")
def run_job_again(job_id: str, jobs: JobService) -> Response:
    return go_to(f"/jobs/{jobs.again(job_id).id}")


@router.post("/share")
def share_job(job_id: str, form: Posted, jobs: JobService) -> Response:
    jobs.share(job_id, form.text("shared") == "yes")
    return go_to(f"/jobs/{job_id}#sharing")


@router.get("/delete")
def ask_to_delete(
    request: Request, job_id: str, datasets: DatasetService, jobs: JobService
) -> Response:
    job = jobs.get(job_id)
    return page(request, "delete", job=job, dataset=visible_dataset(datasets, job))


@router.post("/delete")
def delete_job(job_id: str, form: Posted, jobs: JobService) -> Response:
    with suppress(NotFoundError) if form.text("seen") else nullcontext():  # A second click.
        jobs.delete(job_id)
    return go_to("/")


def visible_dataset(datasets: Datasets, job: JobView) -> DatasetView | None:
    """A job can be shared while its dataset is not."""
    try:
        return datasets.get(job.dataset_id) if job.dataset_id else None
    except NotFoundError:
        return None


def series_choices(result: Result) -> dict[str, list[str]]:
    """A model of all cues has one likelihood for them all, which leaves no cue to choose."""
    cues = list(dict.fromkeys(record.cue for record in result.records))
    sessions = list(dict.fromkeys(record.session for record in result.records))
    return {"cue": [] if ALL_CUES in cues else cues, "session": sessions}


def _is_part_of_its_fit(results: Results, job: JobView) -> bool:
    try:
        return job.fit_job_id is not None and job.id in results.follow_up_ids(job.fit_job_id)
    except NotFoundError:
        return False


def _people(result: Result) -> list[str]:
    return list(dict.fromkeys(record.participant for record in result.records))


def _found(result: Result, job: JobView, form: Typed, number: int) -> dict[str, Any]:
    everyone, search = _people(result), form.text("search").casefold()
    matching = [person for person in everyone if search in person.casefold()]
    series = {(record.session, record.cue) for record in selected_records(result)}
    people = paged(matching, number, math.ceil(PAGE_SIZE / max(1, len(series))))
    return {
        "summary": summary(result),
        # Drawing them anew at each update would take the time that the fits need.
        "figures": [] if job.active else available(result),
        "choices": series_choices(result),
        "is_outdated": result.is_outdated,
        "stale": [
            part.section.job.id for part in result.reported_parts if part.section.job.outdated
        ],
        "has_people": bool(everyone) and not result.is_outdated,
        "people": people,
        "compares": result.parts[0] in result.reported_parts,
        "tests": series_tests(result),
        "rows": series_rows(result, people.items),
        "table_names": result.table_names,
        "file_names": list(result.other_files),
    }
