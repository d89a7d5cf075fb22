"""Faults and their remedies in the words of the pages, which have labelled fields."""

from latentfit.data.errors import Note, NotedProblem, Problem, Remedy
from latentfit.kinds.registry import kind_settings
from latentfit.report.option_text import FORMS, as_texts

FIELD_LABELS = {
    **{name: form.title for name, form in FORMS.items()},
    "covariates_participant": "Its column of participant ids",
    "reading": "Saved answers",
    "name": "Name",
    "response": "Response",
    "models": "Models",
    "restarts": "Restarts",
    "effort": "Search effort",
    "seed": "Seed",
    "cues": "Cues",
    "sessions": "Sessions",
    "join_sessions": "Sessions to join",
}
_PER_PARAMETER = {"fixed": "fixed value", "bounds": "bounds", "tie": "tie", "priors": "prior"}
_CHOSEN = {"columns", "rating_scale", *(n for n, f in FORMS.items() if f.choices or not f.shape)}
"""Nothing is typed into these in the shape that a flag takes."""


def for_pages(fault: Problem | Note | str) -> str:
    if isinstance(fault, str):
        return fault
    if isinstance(fault, Note | NotedProblem):
        return (fault if isinstance(fault, Note) else fault.note).worded(_in_form)
    if fault.field is None or fault.fault == fault.message:
        return fault.message
    return f"{_field_label(fault.field)}: {fault.fault}"


def _in_form(remedy: Remedy) -> str:
    where = f"under “{_field_label(remedy.option)}”"
    if remedy.value is None or remedy.option in _CHOSEN:
        return where
    texts = as_texts(remedy.option, remedy.value) if remedy.option in FORMS else [remedy.value]
    return f"{where}, as {' and '.join(texts)}"


def _field_label(field: str) -> str:
    match field.split("."):
        case ["models", *model, "fixed" | "bounds" | "tie" | "priors" as setting, parameter]:
            return f"The {_PER_PARAMETER[setting]} of {parameter} in {'.'.join(model)}"
        case ["column", *_]:
            return FIELD_LABELS["columns"]
        case [first, *_] if first in FIELD_LABELS:
            return FIELD_LABELS[first]
    titles = (each.title for each in kind_settings().get(field.partition(".")[0], ()))
    return next(filter(None, titles), field)
