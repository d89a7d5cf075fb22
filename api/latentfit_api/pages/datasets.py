"""A dataset's page, and what its owner can change."""

import secrets
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Depends, Request, Response, UploadFile

from latentfit.data.errors import InputError, SpecError
from latentfit.data.trials import CueCount, Reading
from latentfit.kinds.registry import all_kinds
from latentfit_api.pages.forms import Posted, Typed, chosen_file, own_address
from latentfit_api.pages.preview import Preview, preview
from latentfit_api.pages.reading_form import fields_of, options_in
from latentfit_api.pages.rendering import go_to, page, url
from latentfit_api.pages.studies import menus
from latentfit_api.pages.tables import Table, paged, shown
from latentfit_api.routes.shared import DatasetService, DraftService, JobService
from latentfit_api.text_options import is_one_line
from latentfit_infra.errors import ForbiddenError, NotFoundError

router = APIRouter(prefix="/datasets/{dataset_id}")

COUNTED = ("trials", "shocks", "probes", "ratings")
LONGEST_REASON = 1000


@dataclass
class DatasetPage:
    request: Request
    dataset_id: str
    datasets: DatasetService
    jobs: JobService
    drafts: DraftService
    counts_page: int | None = None
    person: str | None = None

    def show(self, form: Typed, errors: dict[str, InputError]) -> Response:
        """`errors` are by the section whose form caused them."""
        dataset = self.datasets.get(self.dataset_id)
        counts = paged(dataset.reading.counts, self.counts_page or 1)
        return page(
            self.request,
            "dataset",
            422 if errors else 200,
            dataset=dataset,
            summary=count_summary(dataset.reading),
            counts=counts,
            counts_table=shown(_frame(list(counts.items))),
            counts_open=self.counts_page is not None,
            people=list(dict.fromkeys(count.participant for count in dataset.reading.counts)),
            kinds=[
                kind
                for kind in all_kinds().values()
                if kind.capabilities.starts_from(dataset.reading)
            ],
            menus=menus(dataset.reading),
            key=secrets.token_hex(16),
            jobs=self.jobs.recent(dataset_id=dataset.id),
            dependants=self.datasets.dependants(dataset.id) if dataset.mine else None,
            draft_id=self.drafts.behind(dataset.id),
            as_stated=fields_of(dataset.reading.stated),
            preview=self._preview(),
            form=form,
            problems={section: error.problems for section, error in errors.items()},
        )

    def _preview(self) -> Preview | None:
        """Only on request, since it needs the whole table."""
        if self.person is None:
            return None
        return preview(self.datasets.open(self.dataset_id)[1], self.person, None)

    def change(self, section: str, form: Typed, action: Callable[[], object]) -> Response:
        try:
            action()
        except (NotFoundError, ForbiddenError):
            raise
        except InputError as error:
            return self.show(form, {section: error})
        return go_to(own_address(form.text("next"), f"/datasets/{self.dataset_id}#{section}"))


ThisPage = Annotated[DatasetPage, Depends()]


@router.get("")
def show_dataset(this: ThisPage) -> Response:
    return this.show(Typed(), {})


@router.post("/scores")
def add_scores(this: ThisPage, form: Posted, file: UploadFile | None = None) -> Response:
    def add() -> None:
        column = form.text("participant_column") or None
        missing = options_in(form).covariates_missing
        this.datasets.add_covariates(this.dataset_id, chosen_file(file), column, missing)

    return this.change("scores", form, add)


@router.post("/scores/{scores_id}/remove")
def remove_scores(dataset_id: str, scores_id: int, datasets: DatasetService) -> Response:
    try:
        datasets.remove_covariates(dataset_id, scores_id)
    except NotFoundError:  # If only the table is gone, the page shows which are left.
        datasets.get(dataset_id)
    return go_to(f"/datasets/{dataset_id}#scores")


@router.post("/again")
def upload_again(this: ThisPage, file: UploadFile | None = None) -> Response:
    stated = this.datasets.get(this.dataset_id).reading.stated
    draft_id = this.drafts.keep(chosen_file(file), this.dataset_id)
    return go_to(url(f"/uploads/{draft_id}", fields_of(stated)))


@router.post("/rename")
def rename(this: ThisPage, form: Posted) -> Response:
    name = form.text("name")
    return this.change("name", form, lambda: this.datasets.rename(this.dataset_id, name))


@router.post("/exclude")
def exclude(this: ThisPage, form: Posted) -> Response:
    def add() -> None:
        standing, reason = this.datasets.get(this.dataset_id).exclusions, form.text("reason")
        if not is_one_line(reason, LONGEST_REASON):
            raise SpecError("Give a short reason. It is stated wherever the exclusion applies.")
        this.datasets.exclude(this.dataset_id, standing | {form.get("participant", ""): reason})

    return this.change("exclusions", form, add)


@router.post("/include")
def include(this: ThisPage, form: Posted) -> Response:
    standing = this.datasets.get(this.dataset_id).exclusions
    rest = {name: why for name, why in standing.items() if name != form.get("participant")}
    return this.change("exclusions", form, lambda: this.datasets.exclude(this.dataset_id, rest))


@router.post("/share")
def share_dataset(dataset_id: str, form: Posted, datasets: DatasetService) -> Response:
    datasets.share(dataset_id, form.text("shared") == "yes")
    return go_to(f"/datasets/{dataset_id}#sharing")


@router.get("/delete")
def ask_to_delete(request: Request, dataset_id: str, datasets: DatasetService) -> Response:
    dataset = datasets.get(dataset_id)
    dependants = datasets.dependants(dataset_id) if dataset.mine else None
    return page(request, "delete", dataset=dataset, job=None, dependants=dependants)


@router.post("/delete")
def delete_dataset(dataset_id: str, form: Posted, datasets: DatasetService) -> Response:
    with suppress(NotFoundError) if form.text("seen") else nullcontext():  # A second click.
        datasets.delete(dataset_id)
    return go_to("/")


def count_summary(reading: Reading) -> Table:
    """Per session and cue: how many people there are, and the least and most that one has."""

    def span(values: pd.Series) -> str:
        low, high = values.min(), values.max()
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    counts = _frame(reading.counts)
    spans = {name: (name, span) for name in COUNTED if name != "probes" or counts[name].any()}
    groups = counts.groupby(["session", "cue"], sort=False)
    return shown(groups.agg(participants=("participant", "size"), **spans).reset_index())


def _frame(counts: list[CueCount]) -> pd.DataFrame:
    return pd.DataFrame(map(dict, counts), columns=list(CueCount.model_fields))
