"""A job's settings, as a user states them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
)
from pydantic.fields import FieldInfo

from latentfit.data.units import Scope
from latentfit.models.registry import get_model

Task = Literal["reversal", "conditioning"]
# PostgreSQL stores no NUL in text.
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=1000)]
Range = tuple[FiniteFloat, FiniteFloat]
Restarts = Annotated[int, Field(ge=0, le=100_000)]
StatedPrior = Annotated[dict[Text, list[FiniteFloat]], Field(min_length=1, max_length=1)]

DEFAULT_RESTARTS = 45
TAKEN_OVER = "taken_over"
"""The field for numbers that a kind's `suggest` takes from the job it follows. It is not listed."""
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
    """What to fit, and how. A job kind adds its own settings in a subclass.

    Stored with each job, so a new field needs a default.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Text = "fit"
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
        None, description="Runs of BADS per fit: 45 in a fit. 0 is the quick mode."
    )
    search: bool = Field(True, description="False is the paper's plain protocol: BADS alone.")
    effort: float = Field(1.0, ge=0.01, le=100, description="Multiplies the search's budget.")
    seed: int = Field(0, ge=0, lt=2**63)

    quick: ClassVar[bool] = False
    """Whether its fits run no restarts unless they are asked for."""
    usual_response: ClassVar[str | None] = None
    """In place of the models' own."""

    @classmethod
    def own_fields(cls) -> dict[str, FieldInfo]:
        """The settings that a kind adds."""
        return {k: v for k, v in cls.model_fields.items() if k not in JobSpec.model_fields}

    @property
    def needs_data(self) -> bool:
        return True

    def to_repeat(self) -> Self:
        """The settings that a report prints, for a run from the file."""
        return self

    def restarts_of(self, entry: ModelSpec) -> int:
        stated = self.restarts if entry.restarts is None else entry.restarts
        if stated is not None:
            return stated
        return 0 if self.quick and self.search else DEFAULT_RESTARTS
