"""Dependencies and answers that several routes use."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import pandas as pd
from fastapi import Depends, Header, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from latentfit.data.selection import Selection
from latentfit.jobs.export import to_csv
from latentfit_api.files import File
from latentfit_api.http.guards import NEEDS_TOKEN
from latentfit_api.service.base import Service
from latentfit_api.service.datasets import Datasets
from latentfit_api.service.drafts import Drafts
from latentfit_api.service.jobs import Jobs
from latentfit_api.service.results import Results
from latentfit_api.text_options import exclusions
from latentfit_api.views import Analysis, Rows
from latentfit_infra.accounts import Caller
from latentfit_infra.errors import UnauthenticatedError

AnyService = TypeVar("AnyService", bound=Service)
LARGEST_INTEGER = 2**31 - 1
_ROWS = TypeAdapter(Rows)


def caller_of(request: Request) -> Caller:
    caller: Caller | None = request.state.caller
    if caller is None:
        raise UnauthenticatedError(NEEDS_TOKEN)
    return caller


def _provider(kind: type[AnyService]) -> Callable[[Request], Any]:
    async def provide(request: Request) -> AnyService:
        return kind(request.app.state.database, caller_of(request))

    return provide


DatasetService = Annotated[Datasets, Depends(_provider(Datasets))]
DraftService = Annotated[Drafts, Depends(_provider(Drafts))]
JobService = Annotated[Jobs, Depends(_provider(Jobs))]
ResultService = Annotated[Results, Depends(_provider(Results))]
IdempotencyKey = Annotated[
    str | None, Header(description="Repeating a request with the same key makes nothing new.")
]
Offset = Annotated[int, Query(ge=0, le=LARGEST_INTEGER)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class SelectionQuery(BaseModel):
    """Unknown parameters are refused: a misspelt `exclude` must not pass unnoticed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cue: list[str] = Field([], description="Keep only this cue. Repeat it for several.")
    session: list[str] = Field([], description="Keep only this session. Repeat it for several.")
    exclude: list[str] = Field([], description="A participant to leave out, as ID=REASON.")

    @property
    def selection(self) -> Selection:
        return Selection(
            cues=self.cue or None, sessions=self.session or None, exclude=exclusions(self.exclude)
        )


Selected = Annotated[SelectionQuery, Query()]


def uploaded(file: UploadFile) -> File:
    return File(file.filename or "table", file.file.read())


def rows(table: pd.DataFrame) -> Rows:
    present = table.astype(object).where(table.notna(), None)
    return [dict(zip(table.columns, row, strict=True)) for row in present.to_numpy().tolist()]


def json_rows(pieces: Iterable[pd.DataFrame]) -> Response:
    """A table as a list of rows, of which only a piece is in memory at a time."""

    def written() -> Iterator[bytes]:
        yield b"["
        for number, piece in enumerate(piece for piece in pieces if len(piece)):
            yield b"," * bool(number) + _ROWS.dump_json(rows(piece))[1:-1]
        yield b"]"

    return StreamingResponse(written(), media_type="application/json")


def analysis(tables: Mapping[str, pd.DataFrame], notes: list[str]) -> Analysis:
    return Analysis(tables={name: rows(table) for name, table in tables.items()}, notes=notes)


def download(content: bytes | Iterable[bytes], name: str, media_type: str) -> Response:
    """`name` is always ours, never a user's text."""
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    pieces = [content] if isinstance(content, bytes) else content
    return StreamingResponse(pieces, media_type=media_type, headers=disposition)


class CsvResponse(Response):
    media_type = "text/csv"


def csv_download(table: pd.DataFrame, name: str) -> Response:
    return download(to_csv(table), f"{name}.csv", CsvResponse.media_type)
