"""Errors as RFC 9457 problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from latentfit.data.errors import (
    InputError,
    LatentfitError,
    LimitError,
    Note,
    Problem,
    StoreError,
    note_of,
    validation_problems,
)
from latentfit_infra.errors import (
    ConflictError,
    DiskFullError,
    ForbiddenError,
    NotFoundError,
    OutageError,
    UnauthenticatedError,
)


class FaultError(LatentfitError):
    """The server is at fault, not the request."""


FAULT = "This is a fault in latentfit. The server's log has the details."
MEDIA_TYPE = "application/problem+json"
HANDLED = (LatentfitError, RequestValidationError, HTTPException)
STATUSES = {
    UnauthenticatedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    OutageError: 503,
    DiskFullError: 507,
    StoreError: 500,
    FaultError: 500,
    LatentfitError: 422,
}


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="Everything that is wrong, a line for each problem.")
    errors: list[Problem] = Field([], description="The same, each with its line, column or field.")
    notes: list[Note] = Field([], description="Each error's facts, with the options that help.")

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        challenge = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        return Response(
            self.model_dump_json(), self.status, {**challenge, **(headers or {})}, MEDIA_TYPE
        )


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ProblemDocument, "description": "A problem document (RFC 9457)."}
}


def describe(error: Exception) -> ProblemDocument:
    if isinstance(error, RequestValidationError):
        # The first step of each location only says "body" or "query".
        details = ({**d, "loc": d["loc"][1:] or d["loc"]} for d in error.errors())
        return describe(InputError(validation_problems(details)))
    if isinstance(error, HTTPException):
        return _document(error.status_code, str(error.detail))
    if isinstance(error, LatentfitError):
        status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        return _document(
            status, str(error), error.problems if isinstance(error, InputError) else ()
        )
    return _document(500, FAULT)


def answer(request: Request, error: Exception) -> Response:
    return describe(error).response(getattr(error, "headers", None))


def _document(status: int, detail: str, problems: Sequence[Problem] = ()) -> ProblemDocument:
    return ProblemDocument(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        errors=list(problems),
        notes=list(map(note_of, problems)),
    )
