"""A job's settings, as a user states them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    model_validator,
)

from latentfit.data.errors import parsed
from latentfit.data.units import Scope
from latentfit.models.registry import get_model

Kind = Literal["fit", "recovery", "calibration", "cross-validation"]
Task = Literal["reversal", "conditioning"]
# PostgreSQL stores no NUL in text.
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=1000)]
Range = tuple[FiniteFloat, FiniteFloat]
Restarts = Annotated[int, Field(ge=0, le=100_000)]
StatedPrior = Annotated[dict[Text, list[FiniteFloat]], Field(min_length=1, max_length=1)]

DEFAULT_RESTARTS = 45
DEFAULT_SIMULATIONS = {"recovery": 100, "calibration": 99}
KIND_SETTINGS = {
    "fit": set(),
    "recovery": {"simulations", "generators", "ranges", "noise", "autocorrelation", "task"},
    "calibration": {"simulations", "null_model", "rival_model"},
    "cross-validation": {"folds", "block_ratings"},
}
ANALYSIS_SETTINGS = set[str]().union(*KIND_SETTINGS.values())
SCOPE = {"response", "participants", "sessions", "cues", "join_sessions", "session_breaks"}


class ModelSpec(BaseModel):
    """A model, with any changes to its parameters."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Text
    label: Text | None = Field(
        None, description="Its name in the results, to tell two variants of one model apart."
    )
    fixed: dict[Text, FiniteFloat] = Field({}, description="Parameters held at a value.")
    bounds: dict[Text, Range] = Field({}, description="Other bounds, as [low, high].")
    restarts: Restarts | None = Field(None, description="Overrides the job's restarts.")
    share: Literal["cues"] | None = Field(
        None, description="One parameter vector, and one fit, for all of a session's cues."
    )
    tie: dict[Text, Text] = Field({}, description="Each key always equals the parameter it names.")
    priors: dict[Text, StatedPrior] = Field(
        {}, description='By SciPy\'s names, such as {"rate_shock": {"beta": [2, 5]}}.'
    )

    @property
    def scope(self) -> Scope:
        own = get_model(self.name).scope
        return "shared" if self.share and own == "cue" else own

    @property
    def held(self) -> set[str]:
        """The parameters that are not estimated."""
        return {*self.fixed, *self.tie}

    @property
    def title(self) -> str:
        return self.label or self.name


def _named(entry: Any) -> Any:
    return {"name": entry} if isinstance(entry, str) else entry


ModelEntry = Annotated[ModelSpec, BeforeValidator(_named, json_schema_input_type=str | ModelSpec)]


class JobSpec(BaseModel):
    """What to fit, and how. Stored with each job, so a new field needs a default."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Kind = "fit"
    models: list[ModelEntry] = Field(
        ["one-state", "n-state"], min_length=1, max_length=50, validate_default=True
    )
    response: Text | None = Field(
        None, description="How ratings scatter around a prediction. By default the models' own."
    )
    participants: list[Text] | None = Field(None, min_length=1, description="Null fits all.")
    sessions: list[Text] | None = Field(None, min_length=1, description="Null fits all.")
    cues: list[Text] | None = Field(
        None,
        min_length=1,
        description="Null fits all. A model of all cues learns from every cue, and scores these.",
    )
    exclude: dict[Text, Text] = Field(
        {}, description="Participants, with reasons, who are fitted but left out of analyses."
    )
    join_sessions: list[Text] | None = Field(
        None, min_length=2, description="Sessions to join, in this order, into one sequence."
    )
    session_breaks: int = Field(
        34, ge=0, le=1000, description="Break trials between two joined sessions."
    )
    restarts: Restarts | None = Field(
        None, description="Runs of BADS per fit: 45, or for calibration 0. 0 is the quick mode."
    )
    search: bool = Field(True, description="False is the paper's plain protocol: BADS alone.")
    effort: float = Field(1.0, ge=0.01, le=100, description="Multiplies the search's budget.")
    seed: int = Field(0, ge=0, lt=2**63)

    simulations: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Recovery: per model (100). Calibration: per series (99).",
    )
    generators: Literal["normal", "resample", "ranges"] | None = Field(
        None,
        description="Recovery: draw parameters from a normal with the fitted mean and SD (the "
        "default), from the fitted vectors, or from ranges (the default with `ranges` or no data).",
    )
    ranges: dict[str, dict[str, Range]] = Field(
        {}, description="Recovery: per model and parameter. Others keep their typical range."
    )
    noise: Literal["independent", "correlated"] | None = Field(
        None, description="Recovery: independent, unless an autocorrelation is stated."
    )
    autocorrelation: float | None = Field(
        None, gt=-1, lt=1, description="Recovery: of correlated noise. By default each person's."
    )
    task: Task | None = Field(
        None, description="Recovery: simulate on this task, not on the data's own schedules."
    )
    null_model: Text | None = Field(None, description="Calibration: one-state, or the first model.")
    rival_model: Text | None = Field(None, description="Calibration: n-state, or the next model.")
    folds: int = Field(5, ge=2, le=100, description="Cross-validation: the number of folds.")
    block_ratings: int = Field(
        10, ge=1, le=100_000, description="Cross-validation: the length of a hidden block."
    )

    @model_validator(mode="after")
    def _settings_suit_the_kind(self) -> Self:
        for name in sorted(ANALYSIS_SETTINGS - KIND_SETTINGS[self.kind]):
            if getattr(self, name) != JobSpec.model_fields[name].default:
                raise ValueError(f"{name} is not a setting of a {self.kind} job")
        return self

    def restarts_of(self, entry: ModelSpec) -> int:
        stated = self.restarts if entry.restarts is None else entry.restarts
        if stated is not None:
            return stated
        # A hundred simulations per series are affordable only with the search alone.
        return 0 if self.kind == "calibration" and self.search else DEFAULT_RESTARTS

    @property
    def n_simulations(self) -> int:
        return self.simulations or DEFAULT_SIMULATIONS[self.kind]

    def follow_up(self, kind: Kind, settings: dict[str, Any]) -> "JobSpec":
        """Another kind of job on the same fits. `settings` win, but exclusions add up."""
        inherited = self.model_dump(exclude=ANALYSIS_SETTINGS)
        if "restarts" in settings or (kind == "calibration" and self.search):
            inherited["restarts"] = None
            inherited["models"] = [{**entry, "restarts": None} for entry in inherited["models"]]
        spec = parsed(JobSpec, {**inherited, **settings, "kind": kind})
        return spec.model_copy(update={"exclude": self.exclude | spec.exclude})

    def speaks_for(self, fit: "JobSpec") -> bool:
        """Whether this follow-up is about that fit's models and series, and so belongs with it."""

        def models(spec: JobSpec) -> list[dict[str, Any]]:
            return [entry.model_dump(exclude={"restarts"}) for entry in spec.models]

        return (
            self.model_dump(include=SCOPE) == fit.model_dump(include=SCOPE)
            and all(model in models(fit) for model in models(self))
            and self.exclude.keys() <= fit.exclude.keys()
        )
