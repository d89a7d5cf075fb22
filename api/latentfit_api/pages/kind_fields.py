"""A job kind's own settings as form fields, made from their declarations.

A setting with a `title` gets a field. In its `json_schema_extra`, `labels` word its values, and
`choices` takes them from the "models", the "covariates", or the "columns", which add the session
and the cue. With the `format` "formula", the choices are ticks that build the text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from latentfit.data.errors import SpecError
from latentfit.inference.formula import built
from latentfit.jobs.kind import JobKind
from latentfit.jobs.spec import JobSpec
from latentfit.report.option_text import names
from latentfit_api.pages.forms import Typed
from latentfit_api.text_options import assignments


@dataclass(frozen=True)
class KindField:
    name: str
    title: str
    hint: str
    type: str
    """As JSON Schema names it, or "formula"."""
    choices: Mapping[str, str] | None

    def value(self, form: Typed) -> Any:
        if self.type == "formula":
            crossed, added = (form.getlist(f"{self.name}.{part}") for part in ("crossed", "added"))
            if form.text(self.name) and crossed + added:
                raise SpecError("tick its terms or type it, but not both.", field=self.name)
            return form.text(self.name) or built(crossed, added)
        if self.type == "array":
            return form.getlist(self.name) if self.choices else names([form.text(self.name)])
        if self.type == "object":
            return assignments([form.text(self.name)], self.name)
        return form.get(self.name) if self.choices else form.text(self.name)


def kind_fields(
    kind: type[JobKind], offered: Mapping[str, Sequence[str]], followed: JobSpec | None = None
) -> list[KindField]:
    """One that is marked `for_hypotheses`, or against them, depends on the job that is followed."""
    can_test = hasattr(followed, "tests")
    must_test = can_test and bool(getattr(followed, "tests", ()))
    unwanted = [True] * (not can_test) + [False] * must_test
    schemas = kind.settings.model_json_schema()["properties"]
    own = kind.settings.own_fields().items()
    kept = {name: f for name, f in own if schemas[name].get("for_hypotheses") not in unwanted}
    return fields_of(kind.settings, kept, offered)


def fields_of(
    settings: type[BaseModel], own: Mapping[str, FieldInfo], offered: Mapping[str, Sequence[str]]
) -> list[KindField]:
    schemas = settings.model_json_schema()["properties"]
    fields = []
    for name, declared in own.items():
        if declared.title:
            schema = schemas[name] | schemas[name].get("anyOf", [{}])[0]
            values = schema.get("enum", offered.get(schema.get("choices")))
            labels = schema.get("labels", {})
            choices = None if values is None else {str(v): labels.get(v, str(v)) for v in values}
            if schema.get("type") == "boolean":
                choices = {"true": "Yes", "false": "No"}
            hint, type = (
                declared.description or "",
                schema.get("format", schema.get("type", "string")),
            )
            fields.append(KindField(name, declared.title, hint.replace("`", ""), type, choices))
    return fields


def stated_in(form: Typed, fields: Sequence[KindField]) -> dict[str, Any]:
    return {field.name: value for field in fields if (value := field.value(form))}
