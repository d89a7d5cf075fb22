"""Routes for the models on offer."""

from fastapi import APIRouter, Response

from latentfit.models.registry import all_models
from latentfit.simulation.people import simulate
from latentfit_api.bodies import SimulationRequest
from latentfit_api.routes.shared import CsvResponse, csv_download
from latentfit_api.views import ModelView, ParameterView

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
            parameters=[
                ParameterView(
                    name=p.name,
                    description=p.description,
                    bounds=p.bounds,
                    limits=p.allowed,
                    scale=p.scale.name,
                    weak=p.weak,
                )
                for p in model.parameters
            ],
        )
        for model in all_models().values()
    ]


@router.post("/simulations", response_class=CsvResponse)
def simulate_people(request: SimulationRequest) -> Response:
    """A table of simulated people on a built-in task, ready to be uploaded."""
    return csv_download(simulate(**request.model_dump()), "simulated")
