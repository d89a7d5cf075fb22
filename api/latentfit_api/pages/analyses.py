"""Behavioural measures, and any result against a covariate."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from fastapi import APIRouter, Request, Response

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.data.errors import SpecError, TableError, parsed
from latentfit.data.trials import Trials
from latentfit.report.variables import (
    RelationSettings,
    covariate_variables,
    fit_variables,
    measure_variables,
    relate_fitted,
)
from latentfit.result import Result
from latentfit_api.pages.forms import Queried, Typed
from latentfit_api.pages.jobs import series_choices, visible_dataset
from latentfit_api.pages.rendering import page
from latentfit_api.pages.tables import paged, shown
from latentfit_api.routes.shared import DatasetService, JobService, ResultService

router = APIRouter()

PER_PERSON = {"measures": "Reversal measures", "conditioning": "Conditioning measures"}
RELATION_TABLES = {
    "correlations": "Correlations, with permutation tests",
    "group_means": "Group means",
    "group_tests": "Differences between the groups, with permutation tests",
    "mixed_tests": "Mixed model: tests of each term",
    "mixed_slopes": "Mixed model: the covariate's effect in each level",
    "mixed_coefficients": "Mixed model: coefficients",
    "mixed_variances": "Mixed model: variances",
}


@router.get("/datasets/{dataset_id}/measures")
def show_measures(
    request: Request, dataset_id: str, form: Queried, datasets: DatasetService, number: int = 1
) -> Response:
    dataset, stated = datasets.get(dataset_id), form.filled(MeasureSettings.model_fields)
    context: dict[str, Any] = {"dataset": dataset, "form": form, "query": form.selected | stated}
    context["usual"] = MeasureSettings()
    try:
        measures = datasets.measures(dataset_id, parsed(MeasureSettings, stated), form.selection)
    except (SpecError, TableError) as error:
        return page(request, "measures", measures=None, problems=error.problems, **context)
    tables = {PER_PERSON[name]: t for name, t in measures.tables.items() if name in PER_PERSON}
    rows = paged(range(max(map(len, tables.values()), default=0)), number)
    curves = measures.tables.get("reversal_curves")
    return page(
        request,
        "measures",
        measures=measures,
        problems=(),
        has_curves=curves is not None and curves["n"].any(),
        rows=rows,
        tables={title: shown(_rows_at(table, list(rows.items))) for title, table in tables.items()},
        **context,
    )


@router.get("/datasets/{dataset_id}/relation")
def relate_measure(
    request: Request, dataset_id: str, form: Queried, datasets: DatasetService
) -> Response:
    dataset, trials = datasets.get(dataset_id), datasets.open(dataset_id)[1]
    return _relation_page(
        request,
        form,
        _variables(trials, None, form),
        lambda settings: datasets.relate(dataset_id, settings, form.selection),
        path=f"/datasets/{dataset_id}",
        choices={"cue": dataset.reading.cues, "session": dataset.reading.sessions},
        dataset=dataset,
        job=None,
    )


@router.get("/jobs/{job_id}/relation")
def relate_result(
    request: Request,
    job_id: str,
    form: Queried,
    datasets: DatasetService,
    jobs: JobService,
    results: ResultService,
) -> Response:
    job, result = jobs.get(job_id), results.result(job_id, form.selection)
    if result.trials is None:
        raise SpecError("This job has no table of trials, and so no covariates.")
    return _relation_page(
        request,
        form,
        _variables(result.trials, result, form),
        lambda settings: relate_fitted(result, settings),
        path=f"/jobs/{job_id}",
        choices=series_choices(result),
        dataset=visible_dataset(datasets, job),
        job=job,
    )


def _rows_at(table: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    return table.iloc[[position for position in positions if position < len(table)]]


def _variables(trials: Trials, result: Result | None, form: Typed) -> dict[str, list[str]]:
    settings = parsed(MeasureSettings, form.filled(MeasureSettings.model_fields))
    found = {
        "From the fits": fit_variables(result) if result else (),
        "Behavioural measures": measure_variables(trials, settings, form.selection),
        "Scores and groups": covariate_variables(trials),
    }
    return {group: [name for name, _ in variables] for group, variables in found.items()}


def _relation_page(
    request: Request,
    form: Typed,
    variables: dict[str, list[str]],
    relate: Callable[[RelationSettings], Relation],
    **context: Any,
) -> Response:
    stated = form.filled(MeasureSettings.model_fields)
    stated |= {name: form[name] for name in ("result", "covariate", "grouping") if form.get(name)}
    context |= {"form": form, "variables": variables, "query": form.selected | stated}
    context |= {"carried": list(MeasureSettings.model_fields), "relation": None, "problems": ()}
    if "result" in stated and "covariate" in stated:
        try:
            relation = relate(parsed(RelationSettings, stated))
        except (SpecError, TableError) as error:
            context["problems"] = error.problems
        else:
            tables = {
                title: shown(relation.tables[name])
                for name, title in RELATION_TABLES.items()
                if name in relation.tables
            }
            context |= {"relation": relation, "tables": tables}
    return page(request, "relation", **context)
