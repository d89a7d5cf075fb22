"""Any result against a covariate: a first look, and the job that keeps it."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.variables import Variable
from latentfit.data.errors import InputError, SpecError, parsed
from latentfit.jobs.contents import fit_variables
from latentfit.kinds.relation.question import (
    RelationOptions,
    RelationSettings,
    on_offer,
    relate_fitted,
)
from latentfit.kinds.relation.section import described, layouts_of, relation_findings
from latentfit.report.findings import MOST_ROWS
from latentfit.wording import results_in_words
from latentfit_api.bodies import JobRequest
from latentfit_api.pages.forms import Posted, Queried, Typed
from latentfit_api.pages.jobs import series_choices, visible_dataset
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import DatasetService, JobService, ResultService
from latentfit_api.service.jobs import Jobs
from latentfit_api.text_options import assignments

router = APIRouter()

GROUPS = {"fit": "From the fits", "measure": "Behavioural measures", "score": "Scores and groups"}
CHOSEN = ("result", "covariate", "grouping", "transform", "covariate_transform")


@router.api_route("/datasets/{dataset_id}/relation", methods=["GET", "POST"])
def relate_measure(
    request: Request,
    dataset_id: str,
    posted: Posted,
    queried: Queried,
    datasets: DatasetService,
    jobs: JobService,
) -> Response:
    dataset, trials, form = (
        datasets.get(dataset_id),
        datasets.open(dataset_id)[1],
        posted or queried,
    )
    return _relation_page(
        request,
        form,
        on_offer(trials, None, (), _measuring(form), form.selection),
        lambda settings: datasets.relate(dataset_id, settings, form.selection),
        lambda stated: _keep(jobs, form, stated, dataset_id=dataset_id),
        path=f"/datasets/{dataset_id}",
        choices={"cue": dataset.reading.cues, "session": dataset.reading.sessions},
        dataset=dataset,
        job=None,
    )


@router.api_route("/jobs/{job_id}/relation", methods=["GET", "POST"])
@router.api_route("/jobs/{job_id}/follow-up/relation", methods=["GET", "POST"])
def relate_result(
    request: Request,
    job_id: str,
    posted: Posted,
    queried: Queried,
    datasets: DatasetService,
    jobs: JobService,
    results: ResultService,
) -> Response:
    form = posted or queried
    job, result = jobs.get(job_id), results.result(job_id, form.selection)
    if result.trials is None:
        raise SpecError("This job has no table of trials, and so no covariates.")
    return _relation_page(
        request,
        form,
        on_offer(
            result.trials, result.spec, fit_variables(result), _measuring(form), form.selection
        ),
        lambda settings: relate_fitted(result, settings),
        lambda stated: _keep(jobs, form, stated, fit_job_id=job_id),
        path=f"/jobs/{job_id}",
        choices=series_choices(result),
        dataset=visible_dataset(datasets, job),
        job=job,
    )


def _measuring(form: Typed) -> RelationOptions:
    return parsed(RelationOptions, form.filled(MeasureSettings.model_fields))


def _keep(jobs: Jobs, form: Typed, stated: dict[str, Any], **source: str) -> str:
    chosen = form.selection.model_dump(exclude_defaults=True) | form.filled(["name"])
    wanted = parsed(JobRequest, {**stated, **chosen, **source, "kind": "relation"})
    key = form.text("key") or secrets.token_hex(16)
    return jobs.submit(wanted, f"{key} {wanted.model_dump_json()}").id


def _listed(offered: Sequence[Variable]) -> dict[str, dict[str, str]]:
    """By group: each variable's name, in full where it has a namesake, and its title."""
    sources: dict[str, set[str]] = {}
    for variable in offered:
        for name in (variable.name, variable.short):
            sources.setdefault(name, set()).add(variable.source)
    groups: dict[str, dict[str, str]] = {title: {} for title in GROUPS.values()}
    for variable in offered:
        name = variable.name if len(sources[variable.name]) == 1 else variable.full_name
        groups[GROUPS[variable.source]][name] = results_in_words(variable.title or variable.name)
    return groups


def _relation_page(
    request: Request,
    form: Typed,
    offered: Sequence[Variable],
    look: Callable[[RelationSettings], Relation],
    keep: Callable[[dict[str, Any]], str],
    **context: Any,
) -> Response:
    stated = form.filled(MeasureSettings.model_fields)
    stated |= {name: form[name] for name in CHOSEN if form.get(name)}
    bases = list(form.filled(["reference"]).values())
    context |= {
        "form": form,
        "key": form.text("key") or secrets.token_hex(16),
        "variables": _listed(offered),
        "query": form.selected | stated | {"reference": bases},
        "carried": list(MeasureSettings.model_fields),
    }
    try:
        stated["reference"] = assignments(bases, "reference")
        if request.method == "POST":
            return go_to(f"/jobs/{keep(stated)}")
        asked = "result" in stated and "covariate" in stated
        relation = look(parsed(RelationSettings, stated)) if asked else None
    except InputError as error:
        status = 422 if request.method == "POST" else 200
        return page(request, "relation", status, relation=None, problems=error.problems, **context)
    if relation:
        context["subject"] = described(relation.tables)
        context["findings"] = list(relation_findings(relation.tables))
        context["tables"] = [
            layout.written(relation.tables[layout.name], MOST_ROWS)
            for layout in layouts_of()
            if layout.name in relation.tables
        ]
    return page(request, "relation", relation=relation, problems=(), **context)
