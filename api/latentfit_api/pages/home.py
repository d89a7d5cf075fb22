"""The first page: datasets, jobs, and the way to add a file."""

from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Depends, Query, Request, Response

from latentfit.jobs.export import to_csv
from latentfit.jobs.spec import JobSpec
from latentfit.kinds.registry import all_kinds
from latentfit.simulation.people import simulate
from latentfit_api.files import File
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import (
    DatasetService,
    DraftService,
    JobService,
    caller_of,
    csv_download,
)

router = APIRouter()

LISTED = 20
EXAMPLE_PEOPLE_PER_MODEL = 6
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


@router.get("/")
def show_home(
    request: Request,
    datasets: DatasetService,
    jobs: JobService,
    drafts: DraftService,
    datasets_page: PageNumber = 1,
    jobs_page: PageNumber = 1,
) -> Response:
    # One more than is listed tells whether there is a next page.
    recent = jobs.recent((jobs_page - 1) * LISTED, LISTED + 1)
    return page(
        request,
        "home",
        datasets=datasets.recent((datasets_page - 1) * LISTED, LISTED + 1),
        unconfirmed=drafts.unconfirmed(),
        jobs=recent,
        withdrawn=jobs.recent(0, LISTED, withdrawn=True),
        names=datasets.names(job.dataset_id for job in recent if job.dataset_id),
        pages={"datasets_page": datasets_page, "jobs_page": jobs_page},
        listed=LISTED,
        without_data=[
            kind for kind in all_kinds().values() if kind.capabilities.starts_from_nothing
        ],
    )


@router.post("/example")
def try_example(drafts: DraftService) -> Response:
    return go_to(f"/uploads/{drafts.keep(File('simulated-example.csv', to_csv(_example())))}")


@router.get("/example.csv", dependencies=[Depends(caller_of)])
def download_example() -> Response:
    return csv_download(_example(), "simulated-example")


def _example() -> pd.DataFrame:
    """People of each default model on the reversal cue, with that model as a covariate."""
    groups = []
    for seed, entry in enumerate(JobSpec().models):
        people = simulate("reversal", entry.name, participants=EXAMPLE_PEOPLE_PER_MODEL, seed=seed)
        trials = people.loc[people["cue"] == "reversal", ~people.columns.str.startswith("true_")]
        groups.append(
            trials.assign(
                participant=f"{entry.name}-" + trials["participant"],
                trial=trials.groupby("participant").cumcount() + 1,
                simulated_by=entry.name,
            )
        )
    return pd.concat(groups, ignore_index=True)
