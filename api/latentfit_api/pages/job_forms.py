"""From the forms that start a job to its request."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from latentfit.data.errors import SpecError, parsed
from latentfit.data.trials import BREAK, Reading
from latentfit.jobs.kind import JobKind
from latentfit.jobs.offer import Offer, offer_for
from latentfit.kinds.registry import parse_spec
from latentfit.models.registry import get_model
from latentfit.report.option_text import names
from latentfit_api.bodies import JobRequest
from latentfit_api.pages.forms import Typed
from latentfit_api.pages.kind_fields import KindField, fields_of, stated_in
from latentfit_api.views import DatasetView


def offered_series(reading: Reading | None) -> dict[str, list[str]]:
    """The cues and the sessions, where there is a choice."""
    if reading is None:
        return {}
    known = {"cue": [cue for cue in reading.cues if cue != BREAK], "session": reading.sessions}
    return {field: values for field, values in known.items() if len(values) > 1}


def chosen_series(reading: Reading | None, form: Typed) -> dict[str, list[str]]:
    """The settings `cues` and `sessions`, where not all are ticked."""
    chosen = {}
    for field, offered in offered_series(reading).items():
        if field not in form:
            raise SpecError(f"Tick at least one {field}.")
        if form.getlist(field) != offered:
            chosen[f"{field}s"] = form.getlist(field)
    return chosen


def offered_columns(reading: Reading | None) -> dict[str, list[str]]:
    """What a kind's settings may choose from, by the name of their `choices`."""
    covariates = reading.covariates if reading else []
    return {"covariates": covariates, "columns": [*covariates, *offered_series(reading)]}


def response_fields(offer: Offer) -> list[KindField]:
    """The responses' options, but for the signal, which is chosen beside each model."""
    fields = {
        field.name: field
        for response in offer.responses
        for field in fields_of(response.options_type, response.options_type.model_fields, {})
    }
    return [field for name, field in fields.items() if name != "signal"]


def default_form(kind: type[JobKind], reading: Reading | None) -> Typed:
    models = kind.settings.model_fields["models"].default
    ticked = {"model": models, **offered_series(reading)}
    if reading and reading.answers != "graded":
        ticked["response"] = [offer_for(reading).responses[0].name]
    return Typed([(field, value) for field, values in ticked.items() for value in values])


def job_request(
    kind: type[JobKind], fields: Sequence[KindField], dataset: DatasetView | None, form: Typed
) -> JobRequest:
    if "model" not in form:
        raise SpecError("Tick at least one model.")
    stated = form.filled(["response", "restarts", "effort", "seed", "share"]) | _mode(form)
    reading = dataset.reading if dataset else None
    offer = offer_for(reading)
    stated |= _options(offer, form)
    response = form.text("response") or kind.settings.usual_response
    stated["models"] = [_model_entry(name, response, offer, form) for name in form.getlist("model")]
    stated |= chosen_series(reading, form)
    if joined := names([form.text("join_sessions")]):
        stated["join_sessions"] = joined
    spec = parse_spec({**stated, **_people(form), **stated_in(form, fields), "kind": kind.name})
    settings = spec.model_dump(mode="json", exclude_unset=True)
    return JobRequest(**settings, dataset_id=dataset.id if dataset else None)


def follow_up_request(
    kind: type[JobKind], fields: Sequence[KindField], fit_job_id: str, form: Typed
) -> JobRequest:
    stated = stated_in(form, fields) | _mode(form) | _people(form)
    return parsed(JobRequest, {**stated, "kind": kind.name, "fit_job_id": fit_job_id})


def _people(form: Typed) -> dict[str, Any]:
    chosen = names([form.text("people")])
    return {"participants": chosen} if chosen else {}


def _mode(form: Typed) -> dict[str, Any]:
    if form.text("mode") != "quick":
        return {}
    if form.text("restarts") not in ("", "0"):
        raise SpecError("Quick runs none. Choose Full, or leave this empty.", field="restarts")
    return {"restarts": 0}


def _options(offer: Offer, form: Typed) -> dict[str, Any]:
    typed = stated_in(form, response_fields(offer))
    return {name: {"true": True, "false": False}.get(text, text) for name, text in typed.items()}


def _model_entry(name: str, response: str | None, offer: Offer, form: Typed) -> dict[str, Any]:
    fixed, bounds, tie, by = {}, {}, {}, {}
    for parameter in offer.parameters_of(get_model(name), response):
        value, low, high = (
            _number(form, name, parameter.name, part) for part in ("fixed", "low", "high")
        )
        if leader := form.text(f"{name}.{parameter.name}.tie"):
            tie[parameter.name] = leader
        if column := form.text(f"{name}.{parameter.name}.by"):
            by[parameter.name] = column
        if value is not None:
            fixed[parameter.name] = value
        if (low, high) != (None, None):
            usual_low, usual_high = parameter.bounds
            bounds[parameter.name] = (
                usual_low if low is None else low,
                usual_high if high is None else high,
            )
    signal = form.text(f"{name}.signal") or None
    return {"name": name, "fixed": fixed, "bounds": bounds, "tie": tie, "by": by, "signal": signal}


def _number(form: Typed, model: str, parameter: str, part: str) -> float | None:
    text = form.text(f"{model}.{parameter}.{part}")
    if not text:
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    field = f"models.{model}.{'fixed' if part == 'fixed' else 'bounds'}.{parameter}"
    raise SpecError(f"{text!r} is not a number such as 0.5.", field=field)
