"""Converts between rows of the database and the core's objects."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sqlmodel import Session, col, delete, select
from sqlmodel.sql.expression import SelectOfScalar

from latentfit.data.trials import Trials
from latentfit.inference.outcome import Estimate, Restart
from latentfit.inference.request import FitRequest
from latentfit.jobs.fits import FitRecord
from latentfit.jobs.kind import Tables
from latentfit_infra.database import Database
from latentfit_infra.tables import DatasetContent, Fit, FitDetail, Job, ResultTable


def pack_request(request: FitRequest) -> bytes:
    return zlib.compress(json.dumps(request.to_json()).encode(), level=1)


def unpack_request(packed: bytes) -> FitRequest:
    return FitRequest.from_json(json.loads(zlib.decompress(packed)))


def load_trials(session: Session, dataset_id: str | None) -> Trials | None:
    stored = select(DatasetContent.trials).where(DatasetContent.dataset_id == dataset_id)
    content = session.exec(stored).first()
    return None if content is None else Trials.from_bytes(content)


def load_records(database: Database, job: Job, *, derived: bool = False) -> list[FitRecord]:
    number = col(Fit.number)
    part = number >= job.fits_observed if derived else number < job.fits_observed
    query = select(Fit).where(Fit.job_id == job.id, part).order_by(number)
    with database.read() as session:
        rows = plain_fits(session, query)
    return [to_record(row) for row in rows]


def plain_fits(session: Session, query: SelectOfScalar[Fit]) -> Sequence[Fit]:
    """Read-only rows with a fit's attributes, which load several times faster than objects."""
    rows: Sequence[Any] = session.connection().execute(query).all()
    return rows


def estimate_of(fit: Fit) -> Estimate | None:
    """A failed fit keeps its provisional estimate for a retry, but that is no result."""
    return (
        Estimate.model_validate(fit.estimate) if fit.estimate and fit.status != "failed" else None
    )


def to_record(fit: Fit) -> FitRecord:
    return FitRecord(
        id=fit.number,
        participant=fit.participant,
        session=fit.session,
        cue=fit.cue,
        model=fit.model,
        tag=fit.tag,
        status=fit.status,
        estimate=estimate_of(fit),
        restarts_done=fit.restarts_done,
        note=fit.note,
    )


def load_restarts(session: Session, job_id: str, number: int) -> list[Restart]:
    query = select(FitDetail.restarts).where(FitDetail.job_id == job_id, FitDetail.number == number)
    return [Restart.model_validate(restart) for restart in session.exec(query).first() or []]


def store_tables(session: Session, job_id: str, tables: Mapping[str, pd.DataFrame]) -> None:
    session.exec(delete(ResultTable).where(col(ResultTable.job_id) == job_id))
    for position, (name, table) in enumerate(tables.items()):
        columns = [
            {
                "name": label,
                "dtype": str(values.dtype),
                "values": values.astype(object).where(values.notna(), None).tolist(),
            }
            for label, values in table.items()
        ]
        session.add(ResultTable(job_id=job_id, position=position, name=name, columns=columns))


def load_tables(session: Session, job_id: str) -> Tables:
    query = select(ResultTable).where(ResultTable.job_id == job_id)
    return {
        table.name: pd.DataFrame(
            {c["name"]: pd.Series(c["values"], dtype=c["dtype"]) for c in table.columns}
        )
        for table in session.exec(query.order_by(col(ResultTable.position)))
    }
