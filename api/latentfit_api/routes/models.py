"""Routes for the models on offer."""

from fastapi import APIRouter, Response

from latentfit.data.parameters import Parameter
from latentfit.models.registry import all_models
from latentfit.responses.registry import all_responses
from latentfit_api.bodies import SimulationRequest
from latentfit_api.routes.shared import CsvResponse, DatasetService, csv_download
from latentfit_api.service.simulations import simulated
from latentfit_api.views import ModelView, ParameterView, ResponseView

router = APIRouter(tags=["Models"])


@router.get("/models")
def list_models() -> list[ModelView]:
    """Each model's parameters, bounds and description."""
    return [
        ModelView(
            name=model.name,
            description=model.description,
            version=model.version,
            all_cues=model.all_cues,
            responses=list(model.responses),
            parameters=[_viewed(parameter) for parameter in model.parameters],
            signals=model.all_signals,
            uses=list(model.uses),
        )
        for model in all_models().values()
    ]


@router.get("/responses")
def list_responses() -> list[ResponseView]:
    """Each way of scoring ratings, with the parameters that it adds to a model's."""
    return [
        ResponseView(
            name=response.name,
            description=response.description,
            version=response.version,
            takes=list(response.takes),
            models=[name for name, model in all_models().items() if model.offers(response)],
            parameters=[_viewed(parameter) for parameter in response.parameters],
            options=response.options.model_dump(mode="json"),
        )
        for response in all_responses().values()
    ]


def _viewed(p: Parameter) -> ParameterView:
    return ParameterView(
        name=p.name,
        description=p.description,
        bounds=p.bounds,
        limits=p.allowed,
        scale=p.scale.name,
        weak=p.weak,
        by_condition=p.by_condition,
    )


@router.post("/simulations", response_class=CsvResponse)
def simulate_people(request: SimulationRequest, datasets: DatasetService) -> Response:
    """A table of simulated people on a task or a dataset's schedules, ready to be uploaded."""
    return csv_download(simulated(datasets, request), "simulated")
