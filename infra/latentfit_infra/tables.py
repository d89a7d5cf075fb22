"""The database's tables. Any change here needs a migration.

Times are seconds since 1970. Leases use the database's clock alone.
"""

import time
import uuid
from typing import Any

from sqlalchemy import JSON, BigInteger, Double, ForeignKeyConstraint, Index, Integer
from sqlalchemy import UniqueConstraint as Unique
from sqlmodel import Field, SQLModel

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}

ACTIVE = ("queued", "running")
"""The statuses of a job that has not ended."""
PLANNING = ("plan", "derive")
"""The phases in which a round is being written."""
# SQLite numbers rows by itself only in a column declared as INTEGER.
SERIAL: Any = BigInteger().with_variant(Integer, "sqlite")


def new_id() -> str:
    return uuid.uuid4().hex


def _now() -> Any:
    return Field(default_factory=time.time, sa_type=Double)


def _json(**options: Any) -> Any:
    return Field(sa_type=JSON, **options)


def _part_of(column: str, **options: Any) -> Any:
    return Field(foreign_key=column, ondelete="CASCADE", **options)


class User(SQLModel, table=True):
    __tablename__ = "account"

    id: str = Field(default_factory=new_id, primary_key=True)
    name: str = Field(unique=True)
    admin: bool = False
    created_at: float = _now()


class Token(SQLModel, table=True):
    id: str = Field(default_factory=new_id, primary_key=True)
    user_id: str = _part_of("account.id", index=True)
    sha256: str = Field(unique=True)
    created_at: float = _now()


class Visit(SQLModel, table=True):
    """A browser's session. It ends with its token, too."""

    sha256: str = Field(primary_key=True)
    token_id: str = _part_of("token.id", index=True)
    expires_at: float = Field(sa_type=Double)


class Owned(SQLModel):
    id: str = Field(default_factory=new_id, primary_key=True)
    owner_id: str | None = Field(foreign_key="account.id", index=True)
    """None for what was made without accounts. Admins own that."""
    shared: bool = False
    created_at: float = _now()
    submission_key: str | None = Field(default=None, unique=True)
    """A hash of the owner and their Idempotency-Key."""
    submission_digest: str | None = None


class Dataset(Owned, table=True):
    name: str
    sha256: str
    """Of the file as it was uploaded."""
    rows: int
    participants: int
    exclusions: dict[str, str] = _json(default_factory=dict)
    revision: int = 0
    """Raised by every change, so that no answer is kept past it."""
    read_again_as: str | None = None
    """The dataset that a later reading of its file made."""


class DatasetContent(SQLModel, table=True):
    __tablename__ = "dataset_content"

    dataset_id: str = _part_of("dataset.id", primary_key=True)
    reading: dict[str, Any] = _json()
    trials: bytes


class Draft(SQLModel, table=True):
    """A file sent from a page, kept for a day so that it can be read again in another way."""

    id: str = Field(default_factory=new_id, primary_key=True)
    owner_id: str | None = Field(foreign_key="account.id")
    dataset_id: str | None = _part_of("dataset.id", default=None, index=True)
    created_at: float = _now()
    name: str
    sha256: str = ""
    content: bytes


class JobState(SQLModel):
    """The part of a job's row that the ledger works on."""

    id: str
    owner_id: str | None
    kind: str
    status: str = Field(default="queued", index=True)
    phase: str = "observed"
    """plan, and observed once the first round runs. Then derive and derived for each later one."""
    round_starts: list[int] = _json(default_factory=list)
    """The number of the first step of each round after the first."""
    error: str | None = None
    started_at: float | None = Field(default=None, sa_type=Double)
    finished_at: float | None = Field(default=None, sa_type=Double)

    # Running totals, so that polling a job reads one row.
    counts: dict[str, int] = _json(default_factory=dict)
    """Fits by status."""
    timings: dict[str, list[float]] = _json(default_factory=dict)
    """For each kind of work: its cost in all, the cost of what is done, and what that took."""
    fits_observed: int = 0
    fits_reused: int = 0
    fits_to_derive: int = 0
    cost_to_derive: float = Field(default=0, sa_type=Double)
    cost_left: float = Field(default=0, sa_type=Double)
    cost_done: float = Field(default=0, sa_type=Double)
    """Costs are estimated seconds. `seconds_spent` is what `cost_done` really took."""
    seconds_spent: float = Field(default=0, sa_type=Double)


class Job(Owned, JobState, table=True):
    dataset_id: str | None = _part_of("dataset.id", index=True)
    fit_job_id: str | None = Field(
        default=None, foreign_key="job.id", ondelete="SET NULL", index=True
    )
    spec: dict[str, Any] = _json()
    uses_covariates: bool = False
    """Its results then tell of them, so only those who can see its dataset see it."""
    score_digests: dict[str, str] | None = _json(default=None)
    """Of each score that it uses, as it was at the start. None in a job from before 0.3."""
    dataset_exclusions: list[str] = _json(default_factory=list)
    """Who of its `exclude` came from the dataset, and not from its own settings."""
    dataset_revision: int | None = None
    """At its start."""
    requires: dict[str, int] = _json()
    """The versions of its kind, models, response and procedure that a worker must have."""
    expected_pace: dict[str, float] = _json(default_factory=dict)
    """What a second of each kind of cost took in the jobs before this one."""


class Fit(SQLModel, table=True):
    """A fit, or any other step of a job."""

    __table_args__ = (
        # Only the key starts with the job. PostgreSQL takes a new job for one row, so it would
        # find a fit through any index that does, and read the whole job each time.
        Index(None, "participant", "job_id"),
        Index(None, "status", "job_id", "number"),
        Index(None, "model", "job_id", "number"),
    )

    job_id: str = _part_of("job.id", primary_key=True)
    number: int = Field(primary_key=True)
    """From 0: the job's observed fits, then its derived ones."""
    identity: str = Field(index=True)
    participant: str
    session: str
    cue: str
    model: str
    status: str
    restarts_done: int = 0
    note: str | None = None
    tag: dict[str, Any] = _json()
    estimate: dict[str, Any] | None = _json(default=None)


class FitDetail(SQLModel, table=True):
    """The bulky part of a fit, apart so that listing fits stays quick."""

    __tablename__ = "fit_detail"
    __table_args__ = (
        ForeignKeyConstraint(
            ["job_id", "number"], ["fit.job_id", "fit.number"], ondelete="CASCADE"
        ),
    )

    job_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    request: bytes
    """Deflated JSON: a large job holds all its requests in memory before it stores them."""
    searched: dict[str, Any] | None = _json(default=None)
    restarts: list[dict[str, Any]] = _json(default_factory=list)
    output: bytes | None = None
    """The packed result of a step that is no fit."""


class ResultTable(SQLModel, table=True):
    """One table of a job's summary, such as a recovery matrix."""

    __tablename__ = "result_table"

    job_id: str = _part_of("job.id", primary_key=True)
    position: int = Field(primary_key=True)
    name: str
    columns: list[dict[str, Any]] = _json()
    """Each has a `name`, a `dtype` and its `values`."""


class Task(SQLModel, table=True):
    __table_args__ = (
        Unique("job_id", "fit_number", "step", "first_restart"),
        Index(None, "state", "job_id", "rank", "id"),
        Index(None, "state", "lease_until"),
        # A reused id would let a late worker store its result under another task.
        {"sqlite_autoincrement": True},
    )

    id: int = Field(default=None, primary_key=True, sa_type=SERIAL)
    job_id: str = _part_of("job.id")
    fit_number: int
    step: str
    first_restart: int = 0
    """For a task of the whole job: how many later rounds came before it."""
    restarts: int = 0
    rank: int
    work: str = ""
    """The name under which its time is noted."""
    cost: float = Field(sa_type=Double)
    state: str = "waiting"
    """waiting, sent, running, and then done, failed or cancelled."""
    attempt: int = 0
    losses: int = 0
    """How often a worker died or fell silent while running it."""
    pool: str | None = None
    worker_id: str | None = None
    lease_until: float | None = Field(default=None, sa_type=Double)


class Worker(SQLModel, table=True):
    """One process that runs one task at a time."""

    id: str = Field(default_factory=new_id, primary_key=True)
    host: str
    pid: int
    pool: str
    """Its Celery queue, or "embedded"."""
    offers: dict[str, int] = _json()
    only_job_id: str | None = None
    stalled: bool = False
    started_at: float = _now()
    lease_until: float = Field(default=0, sa_type=Double)
