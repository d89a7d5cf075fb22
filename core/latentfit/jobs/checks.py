"""Checks a job's settings against the registry, and settles what they leave open."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from latentfit.data.errors import Note, Problem, Remedy, SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.data.series import Answers
from latentfit.data.trials import Trials
from latentfit.inference.priors import prior_of, require_offered
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.models.registry import get_model
from latentfit.models.suitability import conditions_of, require_serving, uninformed, unused_parts
from latentfit.responses.registry import get_response, responses_taking
from latentfit.simulation.designs import TaskDesign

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


def with_response_for(spec: Spec, answers: Answers) -> Spec:
    """With the response that is made for such answers, unless it is named or the models' serves."""
    if spec.response is not None or answers == "graded":
        return spec
    own = {get_model(entry.name).responses[0] for entry in spec.models}
    if not spec.usual_response and len(own) == 1 and answers in get_response(own.pop()).takes:
        return spec
    return spec.model_copy(update={"response": responses_taking(answers)[0].name})


def for_design(spec: Spec, trials: Trials | None) -> Spec:
    """Refuse what cannot learn from the table, name the conditions, and hold what is uninformed.

    The design is the job's built-in task if it has one. Entries may come settled for another.
    """
    models = [get_model(entry.name) for entry in spec.models]
    if trials:
        for model in models:
            require_serving(model, trials.reading)
        unused = ({"unused": unused_parts(model, trials.reading)} for model in models)
        marked = [e.model_copy(update=own) for e, own in zip(spec.models, unused, strict=True)]
        spec = spec.model_copy(update={"models": marked})
    needy = any(parameter.needs for model in models for parameter in model.parameters)
    if not (needy or any(entry.by or entry.conditions for entry in spec.models)):
        return spec
    sessions = spec.join_sessions or spec.sessions
    if (task := getattr(spec, "task", None)) or not trials:
        trials, sessions = TaskDesign(task=task or "reversal").schedules(1, seed=0), None
    cues = None if any(model.all_cues for model in models) else spec.cues
    entries = []
    for entry, model in zip(spec.models, models, strict=True):
        by = entry.by | {k: entry.by[lead] for k, lead in entry.tie.items() if lead in entry.by}
        conditions = conditions_of(model, by, trials, sessions, cues)
        entry = _by_label(entry.model_copy(update={"by": by, "conditions": conditions}))
        idle = uninformed(entry.model, trials, sessions, joined=bool(spec.join_sessions))
        entries.append(_holding(entry, idle))
    return spec.model_copy(update={"models": entries})


def _by_label(entry: ModelSpec) -> ModelSpec:
    """What is stated of a parameter holds for each of its labels, unless that has its own."""
    names_of = entry.model.names_of
    changes = {
        field: {own: x for name, x in stated.items() for own in names_of(name)}
        | {name: x for name, x in stated.items() if name not in entry.by}
        for field in ("fixed", "bounds", "priors")
        if (stated := getattr(entry, field))
    }
    tie = {
        own: leaders[label % len(leaders)]
        for name, leaders in zip(entry.tie, map(names_of, entry.tie.values()), strict=True)
        for label, own in enumerate(names_of(name))
    }
    return entry.model_copy(update={**changes, "tie": tie})


def _holding(entry: ModelSpec, idle: Mapping[str, float]) -> ModelSpec:
    """In the open, so that every summary knows of it. A tie may inform what the design does not."""
    fixed = {name: x for name, x in entry.fixed.items() if name not in entry.uninformed}
    led = {leader for name, leader in entry.tie.items() if name not in idle}
    held = {name: x for name, x in idle.items() if name not in {*fixed, *entry.tie, *led}}
    changes = {
        field: {name: x for name, x in getattr(entry, field).items() if name not in held}
        for field in ("bounds", "priors")
    }
    return entry.model_copy(update={**changes, "fixed": fixed | held, "uninformed": [*held]})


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
    declared = entry.model.parameters + spec.response_of(entry).parameters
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
