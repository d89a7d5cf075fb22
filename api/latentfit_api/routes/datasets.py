"""Routes for tables of trials."""

from typing import Annotated

from fastapi import APIRouter, Body, Form, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from latentfit.jobs.spec import Text
from latentfit_api.bodies import Sharing
from latentfit_api.routes.shared import DatasetService, IdempotencyKey, Limit, Offset, uploaded
from latentfit_api.text_options import read_options
from latentfit_api.views import DatasetSummary, DatasetView

router = APIRouter(prefix="/datasets", tags=["Datasets"])

NOT_ABOUT_READING = {"file", "covariates", "covariates_participant", "shared"}


class Upload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile = Field(description="CSV, TSV, xlsx, JSON records, or a zip of such files.")
    covariates: UploadFile | None = Field(None, description="A table of scores per participant.")
    covariates_participant: Text | None = Field(None, description="That table's column of ids.")
    column: list[Text] = Field([], description="A role's column, such as participant=subject.")
    rating_scale: Text | None = Field(None, description="The lowest and highest rating, as 1,5.")
    missing: list[Text] = Field([], description="A code that means 'no value', such as -99.")
    shock: Text | None = Field(None, description="The outcome code that means the shock.")
    phase_order: list[Text] = Field([], description="The phases in their order, as A,B.")
    file_order: bool = Field(False, description="The rows stand in their true order.")
    sheet: Text | None = Field(None, description="The workbook's sheet that holds the trials.")
    shared: bool = Field(False, description="Whether everyone in the lab can see the dataset.")


@router.post("", status_code=201)
def upload_dataset(
    upload: Annotated[Upload, Form(media_type="multipart/form-data")],
    datasets: DatasetService,
    idempotency_key: IdempotencyKey = None,
) -> DatasetView:
    """Upload a table with one row per trial. Only `file` is needed, unless it is ambiguous."""
    return datasets.upload(
        uploaded(upload.file),
        read_options(**upload.model_dump(exclude=NOT_ABOUT_READING)),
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
def share_dataset(dataset_id: str, sharing: Sharing, datasets: DatasetService) -> DatasetView:
    """Share a dataset with the lab, or withdraw it. That also hides others' jobs on it."""
    return datasets.share(dataset_id, sharing.shared)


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
) -> DatasetView:
    """Join a table of scores by participant. The warnings name the ids that found no match."""
    return datasets.add_covariates(dataset_id, uploaded(file), covariates_participant)
