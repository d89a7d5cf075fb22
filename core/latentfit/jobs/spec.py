"""A job's settings, as a user states them."""

from collections.abc import Collection, Mapping
from functools import cache
from operator import not_
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    StringConstraints,
    model_validator,
)
from pydantic.fields import FieldInfo

from latentfit.data.units import Scope
from latentfit.models.base import Model
from latentfit.models.registry import get_model, response_for
from latentfit.responses.base import Response
from latentfit.responses.registry import all_responses, get_response, option_owners, switched_on
from latentfit.wording import joined

# PostgreSQL stores no NUL in text.
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=1000)]
Range = tuple[FiniteFloat, FiniteFloat]
Restarts = Annotated[int, Field(ge=0, le=100_000)]
StatedPrior = Annotated[dict[Text, list[FiniteFloat]], Field(min_length=1, max_length=1)]

DEFAULT_RESTARTS = 45
DRIFT_RESPONSE = "anchored"
"""The response for graded ratings wherever a job draws conclusions from them."""
TAKEN_OVER = "taken_over"
"""The field for numbers that a kind takes from the job that it follows. It is not listed."""
SCOPE = {
    "response", "response_options", "participants", "sessions", "cues", "join_sessions",
    "session_breaks",
}  # fmt: skip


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
    signal: Text | None = Field(
        None, description="Overrides the job's signal, under a response that follows one."
    )
    by: dict[Text, Text] = Field(
        {},
        description="Each key becomes one parameter for each label of the column that it names.",
        exclude_if=not_,
    )
    conditions: dict[Text, list[Text]] = Field(
        {}, description="Filled in from the table: the labels of those columns.", exclude_if=not_
    )
    uninformed: list[Text] = Field(
        [],
        description="Filled in from the design: those of `fixed` that it cannot inform.",
        exclude_if=not_,
    )
    unused: list[Text] = Field(
        [], description="Filled in from the table: its parts that are not read.", exclude_if=not_
    )

    @property
    def model(self) -> Model:
        """With a parameter for each condition."""
        return get_model(self.name).by_condition(self.by, self.conditions)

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
    response_options: dict[Text, StrictBool | int | FiniteFloat | Text] = Field(
        {}, description="The response's own settings. Each may also be stated as one of the job's."
    )
    share: Literal["cues", "no"] | None = Field(
        None,
        description="Whether every per-cue model has one set of parameters for all cues. By "
        "default it has where it meets a model of all cues. `no` leaves it to each entry.",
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
    formerly: ClassVar[Mapping[str, Any]] = {"share": "no"}
    """What a job ran with if it was stored before a setting existed, where that is no default."""

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, stated: Any) -> Any:
        if not isinstance(stated, dict):
            return stated
        loose = stated.keys() & option_owners().keys() - cls.model_fields.keys()
        if not loose or not isinstance(gathered := stated.get("response_options", {}), dict):
            return stated
        options = switched_on(gathered | {name: stated[name] for name in sorted(loose)})
        return {k: v for k, v in stated.items() if k not in loose} | {"response_options": options}

    @classmethod
    @cache
    def own_fields(cls) -> Mapping[str, FieldInfo]:
        """The settings that a kind adds."""
        return {k: v for k, v in cls.model_fields.items() if k not in JobSpec.model_fields}

    @property
    def needs_data(self) -> bool:
        return True

    @property
    def stores_tables(self) -> bool:
        """False if the job is its fits alone, and ends with the last of them."""
        return True

    def stated_priors(self) -> list[str]:
        """In words, those that are not the defaults."""
        of_models = [
            f"a {family}({', '.join(f'{x:g}' for x in numbers)}) prior on {name} of {entry.title}"
            for entry in self.models
            for name, prior in entry.priors.items()
            for family, numbers in prior.items()
        ]
        return of_models + [
            f"{name.replace('_', ' ')} {getattr(self, name)}"
            for name, field in self.own_fields().items()
            if name.endswith("_prior") and getattr(self, name) != field.default
        ]

    def unused_notes(self) -> list[str]:
        """To be shown before any fit, once the settings are settled."""
        blind: dict[str, list[str]] = {}
        for entry in (entry for entry in self.models if entry.unused):
            blind.setdefault(joined(entry.unused), []).append(entry.title)
        return [f"The table's {k} are not used by {joined(titles)}." for k, titles in blind.items()]

    @property
    def named_scores(self) -> Collection[str] | None:
        """The covariates that it rests on. None means all, if its kind uses any."""
        return None

    @property
    def uses_people(self) -> bool:
        """Whether anything of the study's own people enters it."""
        return True

    @property
    def stands_apart(self) -> bool:
        """Whether it is reported alone, though it follows a job, and is hidden from guests."""
        return False

    def to_repeat(self) -> Self:
        """The settings that a report prints, for a run from the file."""
        return self

    @property
    def installed_response(self) -> Response | None:
        """With its options. None if its package has been removed since the job."""
        name = str(self.response)
        return get_response(name, self.response_options) if name in all_responses() else None

    @property
    def rescaling(self) -> dict[str, Any]:
        """The one option that carries over from one response to another."""
        return {name: value for name, value in self.response_options.items() if name == "rescale"}

    @property
    def response_names(self) -> list[str]:
        """All that the job may use."""
        return [str(self.response)]

    def options_of(self, entry: ModelSpec) -> dict[str, Any]:
        return self.response_options | ({"signal": entry.signal} if entry.signal else {})

    def response_of(self, entry: ModelSpec) -> Response:
        return response_for(get_model(entry.name), self.response, self.options_of(entry))

    def restarts_of(self, entry: ModelSpec) -> int:
        stated = self.restarts if entry.restarts is None else entry.restarts
        if stated is not None:
            return stated
        return 0 if self.quick and self.search else DEFAULT_RESTARTS
