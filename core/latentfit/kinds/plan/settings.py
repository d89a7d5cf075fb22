"""A plan's settings, and the questions that they ask."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from latentfit.analysis.hypotheses import Hypothesis, read_hypothesis
from latentfit.data.errors import SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.jobs.pilot import PilotFile
from latentfit.jobs.spec import DRIFT_RESPONSE, JobSpec, ModelEntry, ModelSpec, Range, Text
from latentfit.models.registry import all_models
from latentfit.simulation.designs import Task

Source = Literal["ranges", "fit", "posterior", "population"]
SMALLEST_POOL, USUAL_POOL, MOST_MODELS = 10, 400, 8
QUESTIONS = ("tests", "correlation", "difference", "true_models", "mixture")

USUAL_CORRELATION = 0.3
MOST_QUESTIONS = 24


def _listed(given: Any) -> Any:
    """One value stands for a list of one, and text for the values in it."""
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        given = ",".join(given)
    if isinstance(given, str):
        return re.findall(r"[^\s,]+", given)
    return given if given is None or hasattr(given, "__len__") else [given]


def _ordered(values: list[Any]) -> list[Any]:
    return sorted(set(values))


Several, InOrder = BeforeValidator(_listed), AfterValidator(_ordered)
Correlations = Annotated[
    list[Annotated[float, Field(gt=-1, lt=1)]], Field(min_length=1), Several, InOrder
]
# Past 2 SDs, a handful of the pool would make up the second group.
Differences = Annotated[
    list[Annotated[float, Field(ge=-2, le=2)]], Field(min_length=1), Several, InOrder
]


class Pilot(BaseModel):
    """The people of a finished job, as they stood when the plan was asked for."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    people: dict[Text, dict[Text, list[FiniteFloat]]] = Field(
        {}, description="By model and parameter: a value for each person."
    )
    participants: int = Field(ge=1, description="How many real people they rest on.")
    cues: list[Text] = []
    doubts: list[Text] = []
    scores: list[Text] = Field([], description="The covariates that they were drawn with.")
    file: PilotFile | None = Field(None, description="For hypotheses, in place of `people`.")


def _for_hypotheses(wanted: bool) -> dict[str, Any]:
    return {"for_hypotheses": wanted}


class PlanSpec(JobSpec):
    quick = True
    usual_response = DRIFT_RESPONSE

    models: list[ModelEntry] = Field(
        ["rescorla-wagner"], min_length=1, max_length=50, validate_default=True
    )
    tests: list[Text] = Field(
        [],
        max_length=8,
        title="Hypotheses",
        description="Such as `rate_noshock ~ arm:session`. By default those of the pilot.",
        json_schema_extra=_for_hypotheses(True),
    )
    effect: FiniteFloat | None = Field(
        None,
        title="Smallest effect of interest",
        description="With its sign, in the units of the pilot's result, such as `-0.03`.",
        json_schema_extra=_for_hypotheses(True),
    )
    contrast: Text | None = Field(
        None, description="Which of a hypothesis's contrasts decides. By default their mean."
    )
    visits: Annotated[
        list[Annotated[int, Field(ge=1, le=20)]], Field(max_length=8), Several, InOrder
    ] = Field(
        [],
        title="Numbers of sessions",
        description="Such as `2, 3`: a design for each. By default as in the pilot.",
        json_schema_extra=_for_hypotheses(True),
    )
    correlation: dict[Text, Correlations] = Field(
        {},
        title="A parameter correlates with a score",
        description="Such as `rate_shock=0.3`, or `rate_shock=0.2, 0.3` for two sizes of effect.",
        json_schema_extra=_for_hypotheses(False),
    )
    difference: dict[Text, Differences] = Field(
        {},
        title="Two groups differ in a parameter",
        description="By so many SDs, such as `rate_shock=0.5`. Each group is half of the people.",
        json_schema_extra=_for_hypotheses(False),
    )
    true_models: Annotated[list[Text], Several] = Field(
        [],
        title="Everyone follows one model",
        description="Is that model named as the group's? With two models or more and no other "
        "question, this is asked of each.",
        json_schema_extra=_for_hypotheses(False),
    )
    mixture: dict[Text, Annotated[float, Field(ge=0, le=1)]] = Field(
        {},
        title="People follow a mixture of models",
        description="Such as `n-state=0.7, one-state=0.3`. Is the most common one named?",
        json_schema_extra=_for_hypotheses(False),
    )
    sizes: Annotated[
        list[Annotated[int, Field(ge=6, le=5000)]],
        Field(min_length=1, max_length=16),
        Several,
        InOrder,
    ] = Field(
        [20, 40, 80, 120, 160, 240, 320],
        title="Numbers of participants",
        description="In all, over the groups.",
    )
    task: Task | None = Field(
        None,
        title="Task",
        description="By default the table's own schedules, or else reversal.",
        json_schema_extra=_for_hypotheses(False),
    )
    trials: Annotated[list[int], Field(max_length=8), Several, InOrder] = Field(
        [], title="Numbers of trials", description="Such as `60, 120`: a design for each."
    )
    contingency: Annotated[list[int], Field(max_length=3), Several, InOrder] = Field(
        [],
        title="Contingencies",
        description="Of the reversal task, such as `75, 90`.",
        json_schema_extra=_for_hypotheses(False),
    )
    estimator: Literal["posterior", "likelihood"] = Field(
        "posterior",
        title="Each person is estimated by",
        description="Choose what the study will use.",
        json_schema_extra={
            **_for_hypotheses(False),
            "labels": {
                "posterior": "Posterior means and evidence",
                "likelihood": "Maximum likelihood and BIC",
            },
        },
    )
    people_from: Source | None = Field(
        None,
        description="By default the population fit, posteriors or fits of the job that it "
        "follows up, in that order, and otherwise the parameters' typical ranges.",
    )
    ranges: dict[Text, dict[Text, Range]] = Field(
        {}, description="Per model and parameter, in place of a typical range or a pilot's values."
    )
    pool: int = Field(
        USUAL_POOL,
        ge=SMALLEST_POOL,
        le=10_000,
        title="Simulated people",
        description="Per design and model. More cost more fits, and narrow the intervals.",
        json_schema_extra=_for_hypotheses(False),
    )
    cohorts: int = Field(2000, ge=100, le=10_000, description="Simulated studies for each size.")
    taken_over: Pilot | None = Field(
        None, description="Filled in from the job that is followed up."
    )

    @model_validator(mode="before")
    @classmethod
    def _numbers_of_participants(cls, stated: Any) -> Any:
        """Ids are text, so numbers can only be sizes."""
        if not isinstance(stated, Mapping) or stated.get("participants") is None:
            return stated
        given = _listed(stated["participants"])
        if any(isinstance(each, str) for each in given):
            return stated
        return {**stated, "participants": None, "sizes": given}

    @model_validator(mode="before")
    @classmethod
    def _one_test(cls, stated: Any) -> Any:
        """As on the command line, `test` may name one."""
        if not isinstance(stated, Mapping):
            return stated
        stated = {"tests" if name == "test" else name: value for name, value in stated.items()}
        return stated | ({"tests": [text]} if isinstance(text := stated.get("tests"), str) else {})

    @property
    def hypotheses(self) -> list[Hypothesis]:
        return list(dict.fromkeys(map(read_hypothesis, self.tests)))

    @property
    def stands_apart(self) -> bool:
        return bool(self.tests)

    def to_repeat(self) -> Self:
        """A hypothesis's pilot is in its folder."""
        return self.model_copy(update={"taken_over": None}) if self.tests else self

    @property
    def needs_data(self) -> bool:
        return False

    @property
    def named_scores(self) -> list[str]:
        return self.taken_over.scores if self.taken_over else []

    @property
    def uses_people(self) -> bool:
        return self.taken_over is not None or self.task is None

    @property
    def asks_something(self) -> bool:
        return any(getattr(self, name) for name in QUESTIONS)


@dataclass(frozen=True)
class Asked:
    name: str
    test: Literal["correlation", "difference", "model"]
    model: str
    parameter: str = ""
    effect: float = 1.0
    """A correlation, a difference in SDs, or the share of people who follow `model`."""
    shares: list[float] = field(default_factory=list)
    """In the order of the job's models."""


def questions(spec: PlanSpec) -> list[Asked]:
    every = [*_of_parameters(spec, "correlation"), *_of_parameters(spec, "difference")]
    found = list({each.name: each for each in (*every, *_of_models(spec))}.values())
    if not found:
        raise SpecError("its parameters are all fixed, so there is nothing to ask.", field="models")
    if len(found) > MOST_QUESTIONS:
        raise SpecError(f"A plan takes {MOST_QUESTIONS} questions, and this has {len(found)}.")
    return found


def usual_questions(spec: PlanSpec) -> dict[str, object]:
    """For a plan that states none."""
    if len(spec.models) > 1:
        return {"true_models": [entry.title for entry in spec.models]}
    (entry,) = spec.models
    own = (p for p in entry.model.parameters if p.name not in entry.held)
    return {"correlation": {p.name: [USUAL_CORRELATION] for p in own}}


def free_parameters(spec: PlanSpec, entry: ModelSpec) -> dict[str, Parameter]:
    declared = entry.model.parameters + spec.response_of(entry).parameters
    return {p.name: p for p in declared if p.name not in entry.held}


def _of_parameters(spec: PlanSpec, test: Literal["correlation", "difference"]) -> Iterator[Asked]:
    """A parameter's plain name asks it of every model that has one so called."""
    offered: dict[str, list[tuple[str, str]]] = {}
    for entry in spec.models:
        for name in free_parameters(spec, entry):
            offered.setdefault(name, []).append((entry.title, name))
            offered[f"{entry.title}.{name}"] = [(entry.title, name)]
    for stated, effects in getattr(spec, test).items():
        if stated not in offered:
            raise SpecError(_unknown(spec, stated), field=test)
        for model, name in offered[stated]:
            shown = f"{model}.{name}" if len(spec.models) > 1 else name
            yield from (Asked(f"{test} {shown}={e:g}", test, model, name, e) for e in effects)


def _unknown(spec: PlanSpec, name: str) -> str:
    free = "; ".join(f"{e.title} has {', '.join(free_parameters(spec, e))}" for e in spec.models)
    planned = {entry.name for entry in spec.models}
    others = [
        model.name
        for model in all_models().values()
        if model.name not in planned and any(p.name == name for p in model.parameters)
    ]
    elsewhere = f" It belongs to {', '.join(others)}: name that model." if others else ""
    return f"there is no free parameter {name!r} ({free}).{elsewhere}"


def _of_models(spec: PlanSpec) -> Iterator[Asked]:
    titles = [entry.title for entry in spec.models]
    for setting in ("true_models", "mixture"):
        if getattr(spec, setting) and len(titles) < 2:
            raise SpecError("it takes two models to ask which one people follow.", field=setting)
        require_known(getattr(spec, setting), titles, setting, "model")
    for title in spec.true_models:
        yield Asked(f"model {title}", "model", title, shares=[float(t == title) for t in titles])
    if spec.mixture:
        if not 0.98 <= (total := sum(spec.mixture.values())) <= 1.02:
            raise SpecError(f"the shares must add up to 1, not {total:g}.", field="mixture")
        shares = [spec.mixture.get(title, 0) / total for title in titles]
        if shares.count(max(shares)) > 1:
            raise SpecError("one model must have the largest share.", field="mixture")
        name = "mixture " + " ".join(f"{t}={share:g}" for t, share in spec.mixture.items())
        yield Asked(name, "model", titles[shares.index(max(shares))], "", max(shares), shares)
