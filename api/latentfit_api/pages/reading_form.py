"""The reading options as the fields of the upload form."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from latentfit.data.errors import Remedy, SpecError, parsed
from latentfit.data.read_options import ReadOptions
from latentfit.report.option_text import FORMS, as_texts, from_texts, names
from latentfit_api.pages.forms import Typed

SCALE_ENDS = ("lowest", "highest")


@dataclass(frozen=True)
class OfferedRemedy:
    """A remedy that one click applies."""

    text: str
    fields: dict[str, list[str]]


def options_in(form: Typed) -> ReadOptions:
    stated = {
        option: from_texts(option, texts)
        for option, text_form in FORMS.items()
        if (texts := texts_of(option, form.getlist(text_form.field)))
    }
    if ends := form.filled(SCALE_ENDS):
        if stated.get("rating_scale") == "amplitude":
            raise SpecError(
                "an amplitude has no ends. Give one or the other.", field="rating_scale"
            )
        if len(ends) == 1:
            raise SpecError("give both ends of the scale.", field="rating_scale")
        stated["rating_scale"] = from_texts("rating_scale", [",".join(ends.values())])
    return parsed(ReadOptions, stated)


def fields_of(options: ReadOptions) -> dict[str, list[str]]:
    """From which `options_in` makes these options again."""
    fields = {FORMS[name].field: _typed(name, value) for name, value in options.saved().items()}
    if isinstance(options.rating_scale, tuple):
        ends = fields.pop("rating_scale")[0].split(",")
        fields |= {name: [end] for name, end in zip(SCALE_ENDS, ends, strict=True)}
    return fields


def answer_to(remedy: Remedy, form: Typed) -> OfferedRemedy | None:
    """The form with the remedy's value added, if that can be used as it stands."""
    if not remedy.exact or remedy.option not in FORMS:
        return None
    with suppress(SpecError):
        stated = options_in(form).saved()
        stated[remedy.option] = _merged(stated.get(remedy.option), remedy.value)
        chosen, texts = FORMS[remedy.option], as_texts(remedy.option, remedy.value)
        text = f"{chosen.title}: {' and '.join(chosen.choices.get(t, t) for t in texts)}"
        return OfferedRemedy(text, fields_of(parsed(ReadOptions, stated)))
    return None


def texts_of(option: str, typed: list[str]) -> list[str]:
    """A field may hold a list, on lines or with commas."""
    typed = [text for text in typed if text.strip()]
    if len(typed) != 1 or _is_json(typed[0]):
        return typed
    if (between := FORMS[option].syntax.between) == ", ":
        return names(typed) or []
    lines = typed[0].splitlines() if between else typed
    return [line.strip() for line in lines if line.strip()]


def _typed(option: str, value: Any) -> list[str]:
    texts = as_texts(option, value)
    # Each column has a menu of its own.
    if not FORMS[option].repeats or option == "columns":
        return texts
    joined = [FORMS[option].syntax.between.join(texts)]
    return joined if texts_of(option, joined) == texts else [json.dumps(value, ensure_ascii=False)]


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False


def _merged(earlier: Any, value: Any) -> Any:
    if isinstance(earlier, dict):
        return earlier | {key: _merged(earlier.get(key), each) for key, each in value.items()}
    return list(dict.fromkeys([*earlier, *value])) if isinstance(earlier, list) else value
