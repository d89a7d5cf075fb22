"""Every job kind on offer, and the way from a user's settings to a job."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic.fields import FieldInfo

from latentfit.data.errors import SpecError, parsed
from latentfit.data.selection import Selection, require_known
from latentfit.data.trials import Trials
from latentfit.inference.step import FitStep, Step
from latentfit.jobs.checks import without_held
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import JobKind
from latentfit.jobs.outdated import changed_exclusions
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.kinds.calibration.kind import Calibration
from latentfit.kinds.cross_validation import CrossValidation
from latentfit.kinds.fit.kind import Fit
from latentfit.kinds.membership.kind import Membership
from latentfit.kinds.plan.kind import Plan
from latentfit.kinds.population.kind import Population
from latentfit.kinds.posterior.kind import Posteriors
from latentfit.kinds.recovery.kind import Recovery
from latentfit.kinds.relation.kind import KeptRelation
from latentfit.kinds.study.kind import Study
from latentfit.plugins import gather
from latentfit.responses.registry import option_owners
from latentfit.wording import joined

BUILT_IN: tuple[type[JobKind], ...] = (
    Fit,
    Study,
    Posteriors,
    Population,
    Membership,
    Calibration,
    CrossValidation,
    Recovery,
    KeptRelation,
    Plan,
)


@cache
def all_kinds() -> Mapping[str, type[JobKind]]:
    return gather(BUILT_IN, "latentfit.kinds", "job kind", lambda kind: kind)


def get_kind(name: str) -> type[JobKind]:
    require_known([str(name)], all_kinds(), "kind", "job kind")
    return all_kinds()[name]


def all_steps() -> Mapping[str, type[Step]]:
    planned = {step.name: step for kind in all_kinds().values() for step in kind.steps}
    return {FitStep.name: FitStep, **planned}


def kind_settings() -> dict[str, list[FieldInfo]]:
    """Each setting that some kind adds, with its declarations."""
    found: dict[str, list[FieldInfo]] = {}
    for kind in all_kinds().values():
        for name, field in kind.settings.own_fields().items():
            found.setdefault(name, []).append(field)
    return found


def parse_spec(stated: Mapping[str, Any]) -> JobSpec:
    kind = get_kind(stated.get("kind", Fit.name))
    if foreign := _of_other_kinds(stated, kind):
        raise SpecError(f"{min(foreign)} is not a setting of a {kind.name} job")
    return parsed(kind.settings, dict(stated))


def as_run(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored job's settings, which keep their meaning when a default changes."""
    if not (kind := all_kinds().get(stored.get("kind", Fit.name))):
        return dict(stored)
    foreign = _of_other_kinds(stored, kind)  # Release 0.1.0 stored every kind's with each job.
    own = {name: value for name, value in stored.items() if name not in foreign}
    return {**JobSpec.formerly, **kind.settings.formerly, **own}


def stored_spec(stored: Mapping[str, Any]) -> JobSpec:
    return parse_spec(as_run(stored))


def _of_other_kinds(settings: Mapping[str, Any], kind: type[JobKind]) -> set[str]:
    return settings.keys() & kind_settings().keys() - kind.settings.model_fields.keys()


def follow_up(
    earlier: JobSpec,
    name: str,
    settings: Mapping[str, Any],
    load_fit: Callable[[], JobResult] | None = None,
) -> JobSpec:
    """Another kind of job on the same fits. `settings` win, but exclusions add up."""
    kind = get_kind(name)
    inherited = earlier.model_dump(
        include=JobSpec.model_fields.keys() - kind.capabilities.chooses_anew
    )
    restated = settings.keys() & {"response_options", *option_owners()}
    if restated or settings.get("response", inherited.get("response")) != earlier.response:
        inherited["models"] = [without_held(earlier, each).model_dump() for each in earlier.models]
    if "restarts" in settings or (kind.settings.quick and earlier.search):
        inherited["restarts"] = None
        inherited["models"] = [{**entry, "restarts": None} for entry in inherited["models"]]
    spec = parse_spec({**inherited, **settings, "kind": name})
    suggested = _suggested(kind, spec, cache(load_fit)) if load_fit else {}
    return spec.model_copy(update={**suggested, "exclude": earlier.exclude | spec.exclude})


def changes_since(job: JobResult, selection: Selection) -> list[str]:
    """Why a job is out of date beside this selection. Empty if it is current."""
    late = changed_exclusions(get_kind(job.spec.kind), job.spec, selection.exclude)
    return list(dict.fromkeys([*job.outdated, *late]))


def _suggested(
    kind: type[JobKind], spec: JobSpec, load_fit: Callable[[], JobResult]
) -> dict[str, Any]:
    """No number is taken over from a job that is out of date."""
    stale: list[JobResult] = []

    def current() -> JobResult:
        fit = load_fit()
        stale[:] = (job for job in fit.follow_ups if changes_since(job, fit.selection))
        return replace(fit, follow_ups=[job for job in fit.follow_ups if job not in stale])

    try:
        suggested = kind.settings_after(current, spec)
    except SpecError as error:
        if not stale:
            raise
        kinds = joined(dict.fromkeys(job.spec.kind for job in stale))
        raise SpecError(f"{error} The results of its {kinds} job are out of date.") from error
    if suggested.get(TAKEN_OVER) and (why := changes_since(load_fit(), load_fit().selection)):
        raise SpecError(f"The job that it follows is out of date. {why[0]} Run that again first.")
    return suggested


def job_for(spec: JobSpec, trials: Trials | None, *, abridged: bool = False) -> JobKind:
    """The job that these settings describe, once they have been checked."""
    people = trials.table["participant"].unique() if trials else ()
    require_known(spec.exclude, people, "exclude", "participant")
    kind = get_kind(spec.kind)
    return kind(kind.complete_settings(spec, trials), trials, abridged=abridged)
