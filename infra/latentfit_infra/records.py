"""Converts between rows of the database and the core's objects."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import pandas as pd
from sqlalchemy import Connection
from sqlmodel import Session, col, delete, insert, select
from sqlmodel.sql.expression import SelectOfScalar

from latentfit.data.trials import Trials
from latentfit.inference.packing import from_columns, to_columns, unpack
from latentfit.inference.records import Estimate, Output, Record, Restart, Rounds
from latentfit.jobs.table_layout import Tables
from latentfit_infra.database import Database
from latentfit_infra.errors import NotFoundError
from latentfit_infra.tables import DatasetContent, Fit, FitDetail, Job, ResultTable


def load_trials(session: Session, dataset_id: str | None) -> Trials | None:
    if dataset_id is None:
        return None
    stored = select(DatasetContent.trials).where(DatasetContent.dataset_id == dataset_id)
    if (content := session.exec(stored).first()) is None:
        raise NotFoundError("This dataset has just been deleted.")
    return Trials.from_bytes(content)


def _require_job(session: Session, job_id: str) -> None:
    """A result is loaded piece by piece, and a deleted job must not pass for an empty one."""
    if session.exec(select(Job.id).where(Job.id == job_id)).first() is None:
        raise NotFoundError("This job has just been deleted.")


def load_records(database: Database, job: Job) -> list[Record]:
    """Those of the first round."""
    return _records(database, job, col(Fit.number) < job.fits_observed)


def load_rounds(database: Database, job: Job) -> Rounds:
    records = _records(database, job, col(Fit.number) < sum(job.counts.values()))
    return [records[start:end] for start, end in pairwise([0, *job.round_starts, len(records)])]


def _records(database: Database, job: Job, *conditions: Any) -> list[Record]:
    query = select(Fit).where(Fit.job_id == job.id, *conditions).order_by(col(Fit.number))
    with database.read() as session:
        _require_job(session, job.id)
        rows = plain_fits(session, query)
    return [_record(database, row) for row in rows]


def plain_fits(session: Session, query: SelectOfScalar[Fit]) -> Sequence[Fit]:
    """Read-only rows with a fit's attributes, which load several times faster than objects."""
    rows: Sequence[Any] = session.connection().execute(query).all()
    return rows


def estimate_of(fit: Fit) -> Estimate | None:
    """A failed fit keeps its provisional estimate for a retry, but that is no result."""
    return (
        Estimate.model_validate(fit.estimate) if fit.estimate and fit.status != "failed" else None
    )


def _record(database: Database, fit: Fit) -> Record:
    return Record(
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
        identity=fit.identity,
        load_output=partial(_output, database, fit.job_id, fit.number),
    )


def _output(database: Database, job_id: str, number: int) -> Output:
    query = select(FitDetail.output).where(FitDetail.job_id == job_id, FitDetail.number == number)
    with database.read() as session:
        if (packed := session.exec(query).first()) is None:
            _require_job(session, job_id)
    return unpack(packed) if packed else {}


def load_restarts(session: Session, job_id: str, number: int) -> list[Restart]:
    query = select(FitDetail.restarts).where(FitDetail.job_id == job_id, FitDetail.number == number)
    if (restarts := session.exec(query).first()) is None:
        _require_job(session, job_id)
    return [Restart.model_validate(restart) for restart in restarts or []]


def store_tables(connection: Connection, job_id: str, tables: Mapping[str, pd.DataFrame]) -> None:
    connection.execute(delete(ResultTable).where(col(ResultTable.job_id) == job_id))
    for position, (name, table) in enumerate(tables.items()):
        columns = to_columns(table)
        row = {"job_id": job_id, "position": position, "name": name, "columns": columns}
        connection.execute(insert(ResultTable), row)


def load_tables(session: Session, job_id: str) -> Tables:
    query = select(ResultTable).where(ResultTable.job_id == job_id)
    return {
        table.name: from_columns(table.columns)
        for table in session.exec(query.order_by(col(ResultTable.position)))
    }
