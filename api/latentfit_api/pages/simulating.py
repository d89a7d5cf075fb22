"""A table of simulated people, to download or to keep as a dataset."""

from fastapi import APIRouter, Request, Response

from latentfit.data.errors import InputError, Problem, parsed
from latentfit.jobs.export import to_csv
from latentfit.jobs.offer import offer_for
from latentfit.simulation.cohort import Effects
from latentfit.simulation.designs import CONTINGENCY, TASKS, TRIALS
from latentfit_api.bodies import SimulationRequest
from latentfit_api.files import File
from latentfit_api.pages.forms import Posted, Typed
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import DatasetService, DraftService, csv_download
from latentfit_api.service.simulations import simulated
from latentfit_api.text_options import assignments, parameter_values

router = APIRouter()
PLAIN = ("task", "model", "response", "rescale", "participants", "trials", "contingency", "seed")


@router.api_route("/simulate", methods=["GET", "POST"])
def simulate(
    request: Request,
    form: Posted,
    datasets: DatasetService,
    drafts: DraftService,
    dataset_id: str | None = None,
) -> Response:
    dataset = datasets.get(dataset_id) if dataset_id else None
    problems: tuple[Problem, ...] = ()
    if request.method == "POST":
        try:
            table = simulated(datasets, _request(form, dataset_id))
            if form.text("keep"):
                return go_to(f"/uploads/{drafts.keep(File('simulated.csv', to_csv(table)))}")
            return csv_download(table, "simulated")
        except InputError as error:
            problems = error.problems
    return page(
        request,
        "simulate",
        422 if problems else 200,
        form=form,
        dataset=dataset,
        offer=offer_for(None),
        tasks=TASKS,
        hints={"trials": TRIALS, "contingency": CONTINGENCY},
        problems=problems,
    )


def _request(form: Typed, dataset_id: str | None) -> SimulationRequest:
    def lines(name: str) -> list[str]:
        return form.text(name).splitlines()

    stated = form.filled(PLAIN) | {
        "parameters": parameter_values(lines("parameters"), "parameters")
    }
    stated |= {name: assignments(lines(name), name) for name in Effects.model_fields}
    return parsed(SimulationRequest, {**stated, "dataset_id": dataset_id})
