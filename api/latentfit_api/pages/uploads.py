"""Sending a file, and settling how it is read."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response, UploadFile

from latentfit.data.errors import InputError, Note, Problem, note_of
from latentfit.data.read_options import ROLES, ReadOptions
from latentfit.report.option_text import FORMS
from latentfit_api.pages.datasets import count_summary
from latentfit_api.pages.forms import Posted, Queried, Typed, chosen_file
from latentfit_api.pages.preview import preview
from latentfit_api.pages.reading_form import answer_to, fields_of, options_in
from latentfit_api.pages.rendering import go_to, page, url
from latentfit_api.routes.shared import DraftService
from latentfit_api.service.drafts import Drafts
from latentfit_api.text_options import read_options

router = APIRouter(prefix="/uploads")


@router.post("")
def send_file(drafts: DraftService, file: UploadFile | None = None) -> Response:
    return go_to(f"/uploads/{drafts.keep(chosen_file(file))}")


@router.get("/{draft_id}")
def show_reading(request: Request, draft_id: str, form: Queried, drafts: DraftService) -> Response:
    return _show(request, draft_id, form, drafts)


@router.post("/{draft_id}/again")
def read_again(
    request: Request,
    draft_id: str,
    form: Posted,
    drafts: DraftService,
    file: UploadFile | None = None,
    reading: UploadFile | None = None,
) -> Response:
    """With other answers, a mended file, or both."""
    if file and file.filename:
        drafts.mend(draft_id, chosen_file(file))
    fields = {name: list(filter(None, form.getlist(name))) for name in form}
    if reading and reading.filename:
        try:
            fields = fields_of(read_options(reading.file.read()))
        except InputError as error:
            return _show(request, draft_id, form, drafts, error.problems)
    return go_to(url(f"/uploads/{draft_id}", fields))


@router.post("/{draft_id}")
def confirm_reading(
    draft_id: str, form: Posted, drafts: DraftService, seen: str | None = None
) -> Response:
    return go_to(f"/datasets/{drafts.confirm(draft_id, options_in(form), seen).id}")


@router.post("/{draft_id}/discard")
def discard_file(draft_id: str, drafts: DraftService) -> Response:
    drafts.discard(draft_id)
    return go_to("/")


def _show(
    request: Request, draft_id: str, form: Typed, drafts: Drafts, problems: Sequence[Problem] = ()
) -> Response:
    file, earlier = drafts.file(draft_id), drafts.earlier(draft_id)
    options = ReadOptions()
    understood: dict[str, Any] = {"reading": None}
    faults: Sequence[Problem | Note] = problems
    try:
        options = options_in(form)
        if not problems:
            trials = drafts.preview(file, options, earlier)
            faults = trials.reading.all_notes()
            understood = {
                "reading": trials.reading,
                "summary": count_summary(trials.reading),
                "preview": preview(trials, form.get("person"), form.get("session")),
            }
    except InputError as error:
        faults = [*problems, *error.problems]
    # A stated column that the file lacks, such as a survey's question, must stay chosen.
    stated = (text.partition("=")[2] for text in form.getlist("column"))
    columns = drafts.columns(file, options)
    return page(
        request,
        "upload",
        422 if problems else 200,
        draft_id=draft_id,
        name=file.name,
        seen=file.sha256,
        earlier=earlier,
        form=form,
        faults=[(fault, _answers(fault, form)) for fault in faults],
        roles=ROLES,
        options=list(FORMS.values()),
        columns=columns and list(dict.fromkeys(filter(None, [*columns, *stated]))),
        **understood,
    )


def _answers(fault: Problem | Note, form: Typed) -> list[Any]:
    remedies = (fault if isinstance(fault, Note) else note_of(fault)).remedies
    return list(filter(None, (answer_to(remedy, form) for remedy in remedies)))
