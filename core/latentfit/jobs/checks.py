"""Checks a job's settings against the registry, and settles what they leave open."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from latentfit.data.advice import Note, Remedy
from latentfit.data.errors import Problem, SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.data.series import Answers
from latentfit.inference.priors import prior_of, require_offered
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response, responses_taking

Spec = TypeVar("Spec", bound=JobSpec)


def checked(spec: Spec, has_data: bool = True) -> Spec:
    titles = [entry.title for entry in spec.models]
    if repeated := [title for title in titles if titles.count(title) > 1]:
        message = f"{repeated[0]!r} is given twice. Give each variant its own label."
        raise SpecError(message, field="models")
    if spec.join_sessions and spec.sessions:
        raise SpecError("join_sessions already says which sessions to use.", field="sessions")
    if spec.join_sessions and len(set(spec.join_sessions)) < len(spec.join_sessions):
        raise SpecError("a session is given twice.", field="join_sessions")
    if not has_data and spec.needs_data:
        message = "this job needs a table of trials."
        raise SpecError(message, field="dataset_id")
    for name in ("participants", "sessions", "cues", "join_sessions"):
        if not has_data and getattr(spec, name):
            raise SpecError("this chooses among a table's trials, and there is none.", field=name)

    spec = spec.model_copy(update={"response": _response(spec), "models": _sharing(spec)})
    spec = spec.model_copy(update={"models": [_with_held(spec, entry) for entry in spec.models]})
    if problems := [p for entry in spec.models for p in _model_problems(spec, entry)]:
        raise SpecError(problems)
    return spec


def suited(spec: Spec, answers: Answers) -> Spec:
    """With the response that is made for such answers, unless it is named or the models' serves."""
    if spec.response is not None or answers == "graded":
        return spec
    own = {get_model(entry.name).responses[0] for entry in spec.models}
    if not spec.usual_response and len(own) == 1 and answers in get_response(own.pop()).takes:
        return spec
    return spec.model_copy(update={"response": responses_taking(answers)[0].name})


def _response(spec: JobSpec) -> str:
    own = {spec.usual_response or get_model(entry.name).responses[0] for entry in spec.models}
    if spec.response is None and len(own) > 1:
        fault = (
            "These models have different responses of their own, whose likelihoods cannot be "
            "compared. One response for all changes the beta models' BICs."
        )
        remedy = Remedy("Name it", "response", "gaussian", exact=True)
        raise SpecError([Note(fault, remedies=(remedy,)).as_problem()])
    return spec.response or own.pop()


def _sharing(spec: JobSpec) -> list[ModelSpec]:
    """A model that paid for its parameters once per cue would lose to one that pays once."""
    per_cue = [get_model(entry.name).scope == "cue" for entry in spec.models]
    shares = spec.share == "cues" if spec.share else not all(per_cue)
    return [
        entry.model_copy(update={"share": "cues"}) if shares and applies else entry
        for entry, applies in zip(spec.models, per_cue, strict=True)
    ]


def _with_held(spec: JobSpec, entry: ModelSpec) -> ModelSpec:
    """What the response makes idle is fixed in the open, so that every summary knows of it."""
    held = get_model(entry.name).held_under(spec.response_of(entry))
    for name in held.keys() & {*entry.bounds, *entry.tie, *entry.priors}:
        message = f"under the {spec.response} response, {entry.name} has it fixed."
        raise SpecError(message, field=f"models.{entry.title}.{name}")
    return entry.model_copy(update={"fixed": {**held, **entry.fixed}})


def without_held(spec: JobSpec, entry: ModelSpec) -> ModelSpec:
    """The entry as it was before its job's response was settled."""
    held = get_model(entry.name).held_under(spec.response_of(entry)).items()
    return entry.model_copy(update={"fixed": dict(x for x in entry.fixed.items() if x not in held)})


def check_ranges(spec: JobSpec, ranges: Mapping[str, Mapping[str, tuple[float, float]]]) -> None:
    """Ranges per model and parameter, from which people are to be drawn."""
    require_known(ranges, (entry.title for entry in spec.models), "ranges", "model")
    stated = ((entry, ranges.get(entry.title, {})) for entry in spec.models)
    problems = [
        problem
        for entry, own in stated
        for problem in _value_problems(spec, entry, f"ranges.{entry.title}", own, may_be_equal=True)
    ]
    if problems:
        raise SpecError(problems)


def _parameters(spec: JobSpec, entry: ModelSpec) -> dict[str, Parameter]:
    declared = get_model(entry.name).parameters + spec.response_of(entry).parameters
    return {parameter.name: parameter for parameter in declared}


def _value_problems(
    spec: JobSpec,
    entry: ModelSpec,
    group: str,
    values: Mapping[str, tuple[float, ...]],
    may_be_equal: bool = False,
) -> Iterator[Problem]:
    parameters = _parameters(spec, entry)
    for name, numbers in values.items():
        if name not in parameters:
            fault = f"{entry.name} has no such parameter. It has {', '.join(parameters)}."
        elif len(numbers) == 2 and name in entry.fixed:
            fault = "it is also fixed. Give one or the other."
        else:
            fault = _fault(parameters[name], numbers, may_be_equal)
        if fault:
            yield _problem(f"{group}.{name}", fault)


def _model_problems(spec: JobSpec, entry: ModelSpec) -> Iterator[Problem]:
    parameters = _parameters(spec, entry)
    fixed = {name: (value,) for name, value in entry.fixed.items()}
    yield from _value_problems(spec, entry, f"models.{entry.title}.fixed", fixed)
    yield from _value_problems(spec, entry, f"models.{entry.title}.bounds", entry.bounds)
    yield from _tie_problems(entry, parameters)
    yield from _prior_problems(entry, parameters)
    if not spec.search and spec.restarts_of(entry) == 0 and set(parameters) - entry.held:
        message = f"restarts: with no search and no restarts, nothing would fit {entry.title}."
        yield Problem(message, field="restarts")


def _tie_problems(entry: ModelSpec, parameters: Mapping[str, Parameter]) -> Iterator[Problem]:
    bounds = {name: tuple(entry.bounds.get(name, p.bounds)) for name, p in parameters.items()}
    for name, leader in entry.tie.items():
        if unknown := [each for each in (name, leader) if each not in parameters]:
            fault = f"{entry.name} has no {unknown[0]!r}. It has {', '.join(parameters)}."
        elif name in entry.fixed:
            fault = "it is also fixed. Give one or the other."
        elif leader in entry.tie:
            fault = f"{leader} is itself tied. Name a parameter that is not."
        elif bounds[name] != bounds[leader]:
            spans = " and ".join("{:g} to {:g}".format(*bounds[each]) for each in (name, leader))
            fault = f"it and {leader} need the same bounds, but have {spans}."
        else:
            continue
        yield _problem(f"models.{entry.title}.tie.{name}", fault)


def _prior_problems(entry: ModelSpec, parameters: Mapping[str, Parameter]) -> Iterator[Problem]:
    for name, stated in entry.priors.items():
        field = f"models.{entry.title}.priors.{name}"
        if name not in parameters:
            known = ", ".join(parameters)
            yield _problem(field, f"{entry.name} has no such parameter. It has {known}.")
        elif name in entry.held:
            yield _problem(field, "it is fixed or tied, and so has no prior of its own.")
        else:
            try:
                require_offered(stated)
                prior_of(parameters[name], entry.bounds.get(name, parameters[name].bounds), stated)
            except SpecError as error:
                yield _problem(field, str(error).removeprefix(f"{name}: "))


def _problem(field: str, fault: str) -> Problem:
    return Problem(f"{field}: {fault}", field=field)


def _fault(parameter: Parameter, numbers: tuple[float, ...], may_be_equal: bool) -> str:
    if not all(parameter.allows(number) for number in numbers):
        return f"{parameter.describe_limits()}."
    if len(numbers) == 2 and numbers[0] > numbers[1]:
        return "the lower bound must come first."
    if len(numbers) == 2 and numbers[0] == numbers[1] and not may_be_equal:
        return "the bounds are equal. To hold a parameter at one value, fix it."
    return ""
