"""From the forms that start a job to its request."""

from typing import Any

from latentfit.data.errors import SpecError, parsed
from latentfit.data.parameters import Parameter
from latentfit.data.trials import BREAK, Reading
from latentfit.jobs.spec import KIND_SETTINGS, JobSpec, Kind
from latentfit.models.base import Model
from latentfit.models.registry import get_model
from latentfit.responses.registry import get_response
from latentfit_api.bodies import JobRequest
from latentfit_api.pages.forms import Typed
from latentfit_api.text_options import names
from latentfit_api.views import DatasetView


def offered_series(reading: Reading) -> dict[str, list[str]]:
    """The cues and the sessions, where there is a choice."""
    known = {"cue": [cue for cue in reading.cues if cue != BREAK], "session": reading.sessions}
    return {field: values for field, values in known.items() if len(values) > 1}


def adjustable(model: Model) -> list[Parameter]:
    """The model's parameters, and those of the responses that can score it."""
    of_responses = (p for name in model.responses for p in get_response(name).parameters)
    return [*model.parameters, *of_responses]


def default_fit(reading: Reading) -> Typed:
    ticked = {"model": [entry.name for entry in JobSpec().models], **offered_series(reading)}
    return Typed([(field, value) for field, values in ticked.items() for value in values])


def fit_request(dataset: DatasetView, form: Typed) -> JobRequest:
    if "model" not in form:
        raise SpecError("Tick at least one model.")
    stated = form.filled(["response", "restarts", "effort", "seed"]) | _mode(form)
    stated["models"] = [_model_entry(name, form) for name in form.getlist("model")]
    for field, offered in offered_series(dataset.reading).items():
        if field not in form:
            raise SpecError(f"Tick at least one {field}.")
        if form.getlist(field) != offered:
            stated[f"{field}s"] = form.getlist(field)
    if joined := names([form.text("join_sessions")]):
        stated["join_sessions"] = joined
    return parsed(JobRequest, {**stated, "dataset_id": dataset.id})


def follow_up_request(fit_job_id: str, kind: Kind, form: Typed) -> JobRequest:
    stated = form.filled(KIND_SETTINGS[kind]) | _mode(form)
    return parsed(JobRequest, {**stated, "kind": kind, "fit_job_id": fit_job_id})


def _mode(form: Typed) -> dict[str, Any]:
    return {"restarts": 0} if form.text("mode") == "quick" else {}


def _model_entry(name: str, form: Typed) -> dict[str, Any]:
    fixed, bounds = {}, {}
    for parameter in adjustable(get_model(name)):
        value, low, high = (
            _number(form, name, parameter.name, part) for part in ("fixed", "low", "high")
        )
        if value is not None:
            fixed[parameter.name] = value
        if (low, high) != (None, None):
            usual_low, usual_high = parameter.bounds
            bounds[parameter.name] = (
                usual_low if low is None else low,
                usual_high if high is None else high,
            )
    return {"name": name, "fixed": fixed, "bounds": bounds}


def _number(form: Typed, model: str, parameter: str, part: str) -> float | None:
    text = form.text(f"{model}.{parameter}.{part}")
    try:
        return float(text) if text else None
    except ValueError:
        raise SpecError(f"{model}, {parameter}: {text!r} is not a number such as 0.5.") from None
