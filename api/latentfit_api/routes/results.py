"""Routes for a job's fits, tables and report. All answer while the job runs."""

import time
import zipfile
from collections.abc import Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from latentfit.data.selection import require_known
from latentfit.jobs.export import csv_pieces, to_xlsx
from latentfit.jobs.table_layout import Summary
from latentfit.report.findings import summary
from latentfit.result import Result
from latentfit_api.http.answers import PIECE_BYTES
from latentfit_api.routes.shared import (
    LARGEST_INTEGER,
    CsvResponse,
    ResultService,
    SelectionQuery,
    csv_download,
    download,
    json_rows,
)
from latentfit_api.service.results import Results
from latentfit_api.views import FitPage, FitWithRestarts, Rows
from latentfit_infra.errors import ConflictError

router = APIRouter(prefix="/jobs/{job_id}", tags=["Results"])

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# They can outgrow a sheet's million rows.
NOT_IN_WORKBOOK = ("trajectories", "restarts")


class ResultQuery(SelectionQuery):
    follow_up: list[str] | None = Field(
        None,
        description="A job that follows this fit up, whose tables to include. By default all "
        "that are about its models and series; an empty value includes none.",
    )

    def load(self, results: Results, job_id: str) -> Result:
        ids = None if self.follow_up is None else list(filter(None, self.follow_up))
        return results.result(job_id, self.selection, ids)


Asked = Annotated[ResultQuery, Query()]


class FitFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    participant: str | None = None
    session: str | None = None
    cue: str | None = None
    model: str | None = None
    status: Literal["pending", "provisional", "final", "skipped", "failed"] | None = None


class FitPageQuery(FitFilter):
    offset: int = Field(0, ge=0, le=LARGEST_INTEGER)
    limit: int = Field(100, ge=1, le=1000)


@router.get("/fits")
def list_fits(
    job_id: str, asked: Annotated[FitPageQuery, Query()], results: ResultService
) -> FitPage:
    """A page of fits. A fit is `provisional` after its search and `final` after its restarts."""
    filters = asked.model_dump(include=set(FitFilter.model_fields))
    return results.fits(job_id, filters, asked.offset, asked.limit)


@router.get("/fits.csv", response_class=CsvResponse)
def download_fits(
    job_id: str, asked: Annotated[FitFilter, Query()], results: ResultService
) -> Response:
    """Every fit, with its parameters at full precision."""
    fits = results.result(job_id, follow_up_ids=[]).for_download("fits")
    for column, wanted in asked.model_dump(exclude_none=True).items():
        fits = fits[fits[column] == wanted]
    return csv_download(fits, "fits")


@router.get("/fits/{number}")
def get_fit(
    job_id: str, number: Annotated[int, Path(ge=0, le=LARGEST_INTEGER)], results: ResultService
) -> FitWithRestarts:
    """One fit with each of its restarts."""
    return results.fit(job_id, number)


@router.get("/summary")
def get_summary(job_id: str, asked: Asked, results: ResultService) -> Summary:
    """The findings, the reasons to doubt them, and the main tables rounded for reading."""
    return summary(asked.load(results, job_id))


@router.get("/files/{name:path}", response_class=Response)
def download_file(job_id: str, name: str, asked: Asked, results: ResultService) -> Response:
    """A result that is no table."""
    result = asked.load(results, job_id)
    files = result.other_files
    if name not in files and (stale := [p.section for p in result.reported_parts if p.is_outdated]):
        raise ConflictError(" ".join(line for section in stale for line in section.findings()))
    require_known([name], files, "name", "file")
    return download(files[name](), name.rpartition("/")[2], "application/octet-stream")


@router.get("/tables")
def list_tables(job_id: str, asked: Asked, results: ResultService) -> list[str]:
    """The names of the tables that have rows so far."""
    return asked.load(results, job_id).table_names


@router.get("/tables/{name:path}.csv", response_class=CsvResponse)
def download_table(job_id: str, name: str, asked: Asked, results: ResultService) -> Response:
    """One table as CSV."""
    pieces = asked.load(results, job_id).download_pieces(name)
    return download(csv_pieces(pieces), name.rpartition("/")[2] + ".csv", CsvResponse.media_type)


@router.get("/tables/{name:path}", response_model=Rows)
def get_table(job_id: str, name: str, asked: Asked, results: ResultService) -> Response:
    """One table as a list of rows."""
    return json_rows(asked.load(results, job_id).pieces(name))


@router.get("/results.xlsx", response_class=Response)
def download_workbook(job_id: str, asked: Asked, results: ResultService) -> Response:
    """A sheet per table, but for trajectories and restarts. Ids such as 007 stay text."""
    result = asked.load(results, job_id)
    names = (name for name in result.table_names if name not in NOT_IN_WORKBOOK)
    sheets = {name: result.for_download(name) for name in names}
    if not sheets:
        raise ConflictError("This job has no tables yet.")
    return download(to_xlsx(sheets), "results.xlsx", XLSX)


@router.get("/results.zip", response_class=Response)
def download_everything(job_id: str, asked: Asked, results: ResultService) -> Response:
    """Every table as CSV, and the report: the folder that `latentfit fit` writes."""
    return download(_zipped(asked.load(results, job_id)), "results.zip", "application/zip")


@router.get("/report", response_class=HTMLResponse)
def get_report(job_id: str, asked: Asked, results: ResultService) -> Response:
    """The job's report, as one self-contained page."""
    headers = {
        "Content-Security-Policy": REPORT_POLICY,
        "Content-Disposition": 'inline; filename="report.html"',
    }
    return HTMLResponse(asked.load(results, job_id).report(), headers=headers)


def _zipped(result: Result) -> Iterator[bytes]:
    with SpooledTemporaryFile(PIECE_BYTES) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = "\n".join(
                ["Left out, as they have no rows:", *result.empty_tables]
            ).encode()
            for name, pieces in result.files_in_pieces():
                entry = zipfile.ZipInfo(name, time.localtime()[:6])
                entry.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(entry, "w", force_zip64=True) as member:
                    member.writelines(pieces)
        file.seek(0)
        yield from iter(partial(file.read, PIECE_BYTES), b"")
