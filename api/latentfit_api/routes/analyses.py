"""Routes for analyses. Each takes a selection and exclusions, and refits nothing."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.data.errors import parsed
from latentfit.data.selection import require_known
from latentfit.jobs.kind import JobKind
from latentfit.jobs.outdated import Outdated
from latentfit.kinds.fit.kind import Fit
from latentfit.kinds.relation.question import RelationOptions, RelationSettings, relate_fitted
from latentfit.result import Result
from latentfit_api.routes.results import Asked, ResultQuery
from latentfit_api.routes.shared import (
    CsvResponse,
    DatasetService,
    ResultService,
    Selected,
    SelectionQuery,
    analysis,
    csv_download,
)
from latentfit_api.service.results import Results
from latentfit_api.text_options import assignments
from latentfit_api.views import Analysis
from latentfit_infra.errors import ConflictError

router = APIRouter(tags=["Analyses"])


class MeasureQuery(MeasureSettings, SelectionQuery):
    pass


class RelationQuery(RelationOptions, SelectionQuery):
    result: str | None = Field(
        None, description=RelationSettings.model_fields["result"].description
    )
    covariate: str | None = Field(None, description="A covariate, a group label or another result.")
    reference: list[str] = Field([], description="A base level, as NAME=LEVEL.")

    @property
    def settings(self) -> RelationSettings:
        stated = self.model_dump(include=set(RelationSettings.model_fields), exclude_none=True)
        return parsed(
            RelationSettings, stated | {"reference": assignments(self.reference, "reference")}
        )


class JobRelationQuery(RelationQuery, ResultQuery):
    def relation(self, results: Results, job_id: str) -> Relation:
        return relate_fitted(self.load(results, job_id), self.settings)


@router.get("/jobs/{job_id}/comparison")
def compare_models(job_id: str, asked: Selected, results: ResultService) -> Analysis:
    """Which model won: per group, with protected exceedance, and per series."""
    result = results.result(job_id, asked.selection, follow_up_ids=[])
    return kind_tables(result, "comparison")


@router.get("/jobs/{job_id}/relation")
def relate_result(
    job_id: str, asked: Annotated[JobRelationQuery, Query()], results: ResultService
) -> Analysis:
    """A result against a covariate: correlations, and a mixed model for repeated measures.

    Nothing is kept. With neither name, this gives the latest job of the kind `relation`.
    """
    if asked.result is None and asked.covariate is None:
        return kind_tables(asked.load(results, job_id), "relation")
    relation = asked.relation(results, job_id)
    return analysis(relation.tables, relation.notes)


@router.get("/datasets/{dataset_id}/measures")
def get_measures(
    dataset_id: str, asked: Annotated[MeasureQuery, Query()], datasets: DatasetService
) -> Analysis:
    """The behavioural measures of a reversal task or a conditioning study."""
    measures = datasets.measures(dataset_id, asked, asked.selection)
    return analysis(measures.tables, measures.notes)


@router.get("/datasets/{dataset_id}/measures/{name}.csv", response_class=CsvResponse)
def download_measures(
    dataset_id: str, name: str, asked: Annotated[MeasureQuery, Query()], datasets: DatasetService
) -> Response:
    """One table of measures, such as `switches`, as CSV."""
    tables = datasets.measures(dataset_id, asked, asked.selection).tables
    require_known([name], tables, "name", "table")
    selection = asked.selection.also_excluding(datasets.get(dataset_id).exclusions)
    return csv_download(selection.stated_in(tables[name]), name)


@router.get("/datasets/{dataset_id}/relation")
def relate_measure(
    dataset_id: str, asked: Annotated[RelationQuery, Query()], datasets: DatasetService
) -> Analysis:
    """A behavioural measure against a covariate. It needs no fit."""
    relation = datasets.relate(dataset_id, asked.settings, asked.selection)
    return analysis(relation.tables, relation.notes)


def kinds_router(installed: Iterable[type[JobKind]]) -> APIRouter:
    """A route for each installed job kind's tables."""
    kinds = APIRouter(tags=["Analyses"])
    for kind in installed:
        if kind is not Fit and not kind.capabilities.reads_variables:  # Theirs take more.
            _add_route(kinds, kind)
    return kinds


def _add_route(kinds: APIRouter, kind: type[JobKind]) -> None:
    @kinds.get(f"/jobs/{{job_id}}/{kind.name}", name=f"get_{kind.name}", description=kind.purpose)
    def get_tables(job_id: str, asked: Asked, results: ResultService) -> Analysis:
        return kind_tables(asked.load(results, job_id), kind.name)


def kind_tables(result: Result, name: str) -> Analysis:
    section = next((part.section for part in result.parts if part.name == name), None)
    if section is None:
        raise ConflictError(
            f"There is no {name} yet. It comes from a job of that kind, or from one "
            "that names this job as its fit_job_id, once it has succeeded."
        )
    if isinstance(section, Outdated):
        return analysis(section.tables, [section.notice])
    notes = result.selection.notes()
    if unfinished := sum(r.status in ("pending", "provisional") for r in result.records):
        notes.append(f"{unfinished} fits are not final yet, so these figures may change.")
    names = (layout.name for layout in section.layouts if layout.name in section.tables)
    return analysis({name: section.tables[name] for name in names}, [*notes, *section.caveats()])
