"""Routes for tables of trials."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Form, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field, create_model

from latentfit.data.read_options import ReadOptions
from latentfit.jobs.spec import Text
from latentfit.report.option_text import FORMS
from latentfit_api.routes.shared import (
    DatasetService,
    IdempotencyKey,
    Limit,
    Offset,
    download,
    uploaded,
)
from latentfit_api.text_options import as_saved, read_options
from latentfit_api.views import DatasetSummary, DatasetView

router = APIRouter(prefix="/datasets", tags=["Datasets"])

_OPTION_FIELDS: dict[str, Any] = {
    form.field: (list[Text], Field([], description=f"{form.help} Write {form.shape}, or JSON."))
    if form.repeats
    else (Text | None, Field(None, description=form.help))
    if form.shape
    else (bool, Field(False, description=form.help))
    for form in FORMS.values()
}
_Options: Any = create_model("Options", **_OPTION_FIELDS)


class Upload(_Options):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile = Field(description="A table in any format that is read, or a zip of them.")
    covariates: UploadFile | None = Field(None, description="A table of scores per participant.")
    covariates_participant: Text | None = Field(None, description="That table's column of ids.")
    columns: list[Text] = Field([], description="The same as `column`.")
    reading: UploadFile | Text | None = Field(
        None, description="Options saved as JSON. The other fields win over them."
    )
    shared: bool = Field(False, description="Whether everyone in the lab can see the dataset.")

    def options(self) -> ReadOptions:
        fields = self.model_dump(include=set(_OPTION_FIELDS))
        fields["column"] += self.columns
        saved = self.reading if isinstance(self.reading, str | None) else self.reading.file.read()
        return read_options(saved, **fields)


class Change(BaseModel):
    model_config = ConfigDict(extra="forbid")

    shared: bool | None = Field(None, description="Whether everyone in the lab can see it.")
    name: Text | None = None


@router.post("", status_code=201)
def upload_dataset(
    upload: Annotated[Upload, Form(media_type="multipart/form-data")],
    datasets: DatasetService,
    idempotency_key: IdempotencyKey = None,
) -> DatasetView:
    """Upload a table with one row per trial. Only `file` is needed, unless it is ambiguous."""
    return datasets.upload(
        uploaded(upload.file),
        upload.options(),
        covariates=uploaded(upload.covariates) if upload.covariates else None,
        covariates_participant=upload.covariates_participant,
        shared=upload.shared,
        key=idempotency_key,
    )


@router.get("")
def list_datasets(
    datasets: DatasetService, offset: Offset = 0, limit: Limit = 100
) -> list[DatasetSummary]:
    """Your datasets and the lab's shared ones, newest first."""
    return datasets.recent(offset, limit)


@router.get("/{dataset_id}")
def get_dataset(dataset_id: str, datasets: DatasetService) -> DatasetView:
    """A dataset, and how its file was read."""
    return datasets.get(dataset_id)


@router.patch("/{dataset_id}")
def share_dataset(dataset_id: str, change: Change, datasets: DatasetService) -> DatasetView:
    """Rename a dataset, share it with the lab, or withdraw it. That hides others' jobs on it."""
    if change.name is not None:
        datasets.rename(dataset_id, change.name)
    if change.shared is not None:
        datasets.share(dataset_id, change.shared)
    return datasets.get(dataset_id)


@router.get("/{dataset_id}/reading.json", response_model=ReadOptions)
def download_reading(dataset_id: str, datasets: DatasetService) -> Response:
    """What was stated about the file, to be given as `reading` with the next study's."""
    saved = as_saved(datasets.get(dataset_id).reading.stated)
    return download(saved, "reading.json", "application/json")


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, datasets: DatasetService) -> None:
    """Delete a dataset with every job and result that came from it. This cannot be undone."""
    datasets.delete(dataset_id)


@router.put("/{dataset_id}/exclusions")
def set_exclusions(
    dataset_id: str,
    exclusions: Annotated[dict[Text, Text], Body(examples=[{"p07": "fell asleep"}])],
    datasets: DatasetService,
) -> DatasetView:
    """Replace the participants, with reasons, whom every analysis leaves out."""
    return datasets.exclude(dataset_id, exclusions)


@router.post("/{dataset_id}/covariates")
def add_covariates(
    dataset_id: str,
    file: UploadFile,
    datasets: DatasetService,
    covariates_participant: Annotated[Text | None, Form()] = None,
    covariates_missing: Annotated[list[Text] | None, Form()] = None,
) -> DatasetView:
    """Join a table of scores by participant. The warnings name the ids that found no match."""
    missing = read_options(covariates_missing=covariates_missing).covariates_missing
    return datasets.add_covariates(dataset_id, uploaded(file), covariates_participant, missing)


@router.delete("/{dataset_id}/covariates/{scores_id}")
def remove_covariates(dataset_id: str, scores_id: int, datasets: DatasetService) -> DatasetView:
    """Take away one of `reading.scores`, with its warnings. What it had replaced comes back."""
    return datasets.remove_covariates(dataset_id, scores_id)
