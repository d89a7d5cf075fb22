"""Routes for figures, as SVG or PDF. Each takes the same selection as its analysis."""

from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from pydantic import Field

from latentfit import figures
from latentfit.drawing.rendering import MEDIA_TYPES, render
from latentfit.report.catalogue import FigureInfo, available, draw
from latentfit_api.routes.analyses import JobRelationQuery, MeasureQuery, RelationQuery
from latentfit_api.routes.results import ResultQuery
from latentfit_api.routes.shared import DatasetService, ResultService

if TYPE_CHECKING:
    from matplotlib.figure import Figure

router = APIRouter(tags=["Figures"])

Format = Literal["svg", "pdf"]
# An SVG that is opened by itself is a document of this origin, and holds users' text.
SVG_POLICY = "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'"
AS_FIGURE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {MEDIA_TYPES["svg"]: {}, MEDIA_TYPES["pdf"]: {}}}},
}


class FigureQuery(ResultQuery):
    participant: str | None = Field(None, description="For the figures of one person.")


class DrawingQuery(FigureQuery):
    pair: list[str] | None = Field(
        None, min_length=2, max_length=2, description="For `bic_differences`: the two models."
    )


Asked = Annotated[FigureQuery, Query()]
Related = Annotated[RelationQuery, Query()]


@router.get("/jobs/{job_id}/figures")
def list_figures(job_id: str, asked: Asked, results: ResultService) -> list[FigureInfo]:
    """The figures that have something to show: the study's, or else one participant's."""
    return available(asked.load(results, job_id), asked.participant)


@router.get("/jobs/{job_id}/figures/relation.{format}", **AS_FIGURE)
def draw_result_relation(
    job_id: str, format: Format, asked: Annotated[JobRelationQuery, Query()], results: ResultService
) -> Response:
    """A result against a covariate."""
    relation = asked.relation(results, job_id)
    return _answer(figures.relation(relation), "relation", format)


@router.get("/jobs/{job_id}/figures/{name}.{format}", **AS_FIGURE)
def draw_figure(
    job_id: str,
    name: str,
    format: Format,
    asked: Annotated[DrawingQuery, Query()],
    results: ResultService,
) -> Response:
    """One of the job's figures, such as `bic_differences` or `participant`."""
    options = asked.model_dump(include={"pair"}, exclude_none=True)
    figure = draw(asked.load(results, job_id), name, asked.participant, **options)
    whose = "" if asked.participant is None else f"_{asked.participant[:100]}"
    return _answer(figure, name + whose, format)


@router.get("/datasets/{dataset_id}/figures/relation.{format}", **AS_FIGURE)
def draw_measure_relation(
    dataset_id: str, format: Format, asked: Related, datasets: DatasetService
) -> Response:
    """A behavioural measure against a covariate."""
    relation = datasets.relate(dataset_id, asked.settings, asked.selection)
    return _answer(figures.relation(relation), "relation", format)


@router.get("/datasets/{dataset_id}/figures/{name}.{format}", **AS_FIGURE)
def draw_measure(
    dataset_id: str,
    name: Literal["learning_curves", "reversal_curves", "gradient", "renewal"],
    format: Format,
    asked: Annotated[MeasureQuery, Query()],
    datasets: DatasetService,
) -> Response:
    """Mean ratings: over the trials, around reversals, along a gradient, or by context."""
    measures = datasets.measures(dataset_id, asked, asked.selection)
    return _answer(getattr(figures, name)(measures), name, format)


def _answer(figure: "Figure", name: str, format: Format) -> Response:
    headers = {"Content-Disposition": f"inline; filename*=UTF-8''{quote(name, safe='')}.{format}"}
    if format == "svg":
        headers["Content-Security-Policy"] = SVG_POLICY
    return Response(render(figure, format), media_type=MEDIA_TYPES[format], headers=headers)
