"""Sending a file, and settling how it is read."""

from fastapi import APIRouter, Request, Response, UploadFile

from latentfit.data.errors import InputError, Problem, SpecError
from latentfit.data.read_options import ROLES, ReadOptions
from latentfit_api.pages.datasets import count_summary
from latentfit_api.pages.forms import Posted, Queried, Typed, chosen_file
from latentfit_api.pages.rendering import go_to, page
from latentfit_api.routes.shared import DraftService
from latentfit_api.text_options import names, read_options

router = APIRouter(prefix="/uploads")


@router.post("")
def send_file(drafts: DraftService, file: UploadFile | None = None) -> Response:
    return go_to(f"/uploads/{drafts.keep(chosen_file(file))}")


@router.get("/{draft_id}")
def show_reading(request: Request, draft_id: str, form: Queried, drafts: DraftService) -> Response:
    file = drafts.file(draft_id)
    problems: tuple[Problem, ...] = ()
    try:
        reading = drafts.preview(file, _options(form))
    except InputError as error:
        reading, problems = None, error.problems
    return page(
        request,
        "upload",
        draft_id=draft_id,
        name=file.name,
        form=form,
        reading=reading,
        summary=reading and count_summary(reading),
        problems=problems,
        roles=ROLES,
        columns=list(dict.fromkeys(filter(None, drafts.columns(file, form.text("sheet") or None)))),
    )


@router.post("/{draft_id}")
def confirm_reading(draft_id: str, form: Posted, drafts: DraftService) -> Response:
    return go_to(f"/datasets/{drafts.confirm(draft_id, _options(form)).id}")


@router.post("/{draft_id}/discard")
def discard_file(draft_id: str, drafts: DraftService) -> Response:
    drafts.discard(draft_id)
    return go_to("/")


def _options(form: Typed) -> ReadOptions:
    scale = form.filled(["lowest", "highest"])
    if len(scale) == 1:
        raise SpecError("give both the lowest and the highest rating.", field="rating_scale")
    return read_options(
        column=form.getlist("column"),
        rating_scale=",".join(scale.values()),
        missing=names([form.text("missing")]) or (),
        shock=form.text("shock"),
        phase_order=[form.text("phase_order")],
        file_order="file_order" in form,
        sheet=form.text("sheet"),
    )
