"""What the API answers with. Clients rely on these names: add fields, and never change one."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from latentfit.data.trials import Reading
from latentfit.inference.records import Flag, Restart

Rows = list[dict[str, Any]]


class DatasetSummary(BaseModel):
    id: str
    name: str
    sha256: str = Field(description="Of the file as it was uploaded.")
    rows: int
    participants: int
    shared: bool = Field(description="Whether everyone in the lab can see it.")
    mine: bool = Field(description="Whether the caller can change and delete it.")
    owner: str | None = Field(None, description="Null for what was made without accounts.")
    exclusions: dict[str, str] = Field(description="Participants left out of analyses, and why.")
    read_again_as: str | None = Field(None, description="The dataset of a newer reading of it.")
    created_at: datetime


class DatasetView(DatasetSummary):
    warnings: list[str]
    reading: Reading


class Counts(BaseModel):
    """Fits, simulated ones included."""

    total: int
    done: int = Field(description="Final, skipped or failed.")
    pending: int
    provisional: int
    final: int
    skipped: int
    failed: int
    reused: int = Field(description="Final fits that an earlier job had already computed.")
    later: int = Field(0, description="Pending fits that wait for an earlier round to end.")


class JobView(BaseModel):
    id: str
    kind: str
    status: str = Field(description="queued, running, succeeded, failed or cancelled.")
    counts: Counts
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    seconds_left: float | None = Field(description="An estimate. Null if no worker can run it.")
    waiting: str | None = Field(description="Why none of its tasks is running.")
    error: str | None
    dataset_id: str | None
    data_sha256: str | None
    fit_job_id: str | None = Field(description="The fit that this job follows up.")
    spec: dict[str, Any] = Field(description="The job's settings, defaults included.")
    versions: dict[str, int] = Field(description="Of its models, response, kind and procedure.")
    shared: bool
    mine: bool
    owner: str | None = Field(None, description="Null for what was made without accounts.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    outdated: list[str] = Field(
        [], description="A sentence for each score or exclusion that has changed since it ran."
    )

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


class DryRun(BaseModel):
    fits: int = Field(description="How many fits the job would run, simulated ones included.")
    cpu_seconds: float = Field(description="Learnt from finished jobs. No fit counts as reused.")
    compile_seconds: float = Field(0, description="For models that have not run here yet.")
    workers: int = Field(description="How many workers could run it now.")
    seconds: float = Field(description="The likely time, with those workers all to itself.")
    spec: dict[str, Any] = Field({}, description="Its settings, with what was left open filled in.")


class FitView(BaseModel):
    number: int
    participant: str
    session: str
    cue: str
    model: str
    response: str
    status: str = Field(description="pending, provisional, final, skipped or failed.")
    note: str | None = Field(description="Why it was skipped, or failed.")
    n_ratings: int | None = None
    n_parameters: int | None = None
    nll: float | None = None
    nll_se: float | None = Field(None, description="The Monte Carlo error of a noisy likelihood.")
    bic: float | None = None
    aic: float | None = None
    restarts_done: int
    restarts_at_best: int | None = None
    parameters: dict[str, float] = {}
    flags: list[Flag] = []
    identity: str = Field(description="A hash of the series, the model, the settings and the seed.")
    versions: dict[str, str] = {}


class FitWithRestarts(FitView):
    restarts: list[Restart]


class FitPage(BaseModel):
    items: list[FitView]
    total: int = Field(description="How many fits match the filters.")
    offset: int
    limit: int


class Analysis(BaseModel):
    tables: dict[str, Rows] = Field(description="Each table as a list of rows.")
    notes: list[str] = Field(description="Caveats, selections and exclusions.")


class ParameterView(BaseModel):
    name: str
    description: str
    bounds: tuple[float, float]
    limits: tuple[float, float] = Field(description="How far bounds and fixed values may go.")
    scale: str
    weak: bool = Field(description="Whether it is known to be poorly recoverable.")
    by_condition: bool = Field(False, description="Whether it may differ by condition.")


class ModelView(BaseModel):
    name: str
    description: str
    version: int
    all_cues: bool = Field(description="Whether it is fitted to all of a session's cues at once.")
    responses: list[str] = Field(description="Its own first. `gaussian` adds the parameter sigma.")
    parameters: list[ParameterView]
    signals: dict[str, str] = Field({}, description="What it gives per trial, with the meanings.")
    uses: list[str] = Field([], description="Of elements, contexts, positions and magnitudes.")


class ResponseView(BaseModel):
    name: str
    description: str
    version: int
    takes: list[str] = Field(description="Of `graded`, `binary` and `amplitude` ratings.")
    models: list[str] = Field(description="Those that it can score.")
    parameters: list[ParameterView]
    options: dict[str, Any] = Field(description="Its settings in a job, with their defaults.")


class WorkerView(BaseModel):
    id: str
    host: str
    pid: int
    pool: str
    busy: bool
    stalled: bool = Field(False, description="Whether it stays idle while its queue waits.")
    versions: dict[str, int]
    started_at: datetime


class Health(BaseModel):
    status: str
    version: str
