"""What a plan asks, as a flat list."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from latentfit.data.errors import SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.models.registry import all_models

USUAL_CORRELATION = 0.3
MOST_QUESTIONS = 24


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
