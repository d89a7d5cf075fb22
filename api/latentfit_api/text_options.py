"""Settings that arrive as text: the command line's flags, and forms and queries over HTTP."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from latentfit.data.errors import SpecError, parsed
from latentfit.data.read_options import ReadOptions
from latentfit.report.option_text import FORMS, as_texts, from_texts

NO_REASON = "no reason given"
_BEFORE_A_NAME = re.compile(r"[,\n](?=[^,\n=]*=)")


def read_options(
    saved: bytes | str | None = None, **fields: str | bool | Sequence[str] | None
) -> ReadOptions:
    """From the fields that `FORMS` names. They win over the `saved` options, entry by entry."""
    stated = _from_saved(saved) if saved else {}
    for option, form in FORMS.items():
        given = fields.get(form.field) or ()
        if texts := [str(t) for t in ([given] if isinstance(given, str | bool) else given) if t]:
            value, earlier = from_texts(option, texts), stated.get(option)
            both = isinstance(value, dict) and isinstance(earlier, dict)
            stated[option] = earlier | value if both else value
    return parsed(ReadOptions, stated)


def as_fields(options: ReadOptions) -> dict[str, list[str]]:
    """The form fields from which `read_options` makes these options again."""
    return {FORMS[name].field: as_texts(name, value) for name, value in options.saved().items()}


def as_saved(options: ReadOptions) -> bytes:
    return f"{json.dumps(options.saved(), indent=2, ensure_ascii=False)}\n".encode()


def _from_saved(saved: bytes | str) -> dict[str, Any]:
    try:
        stated = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"this is not valid JSON: {error}", field="reading") from None
    if not isinstance(stated, Mapping):
        raise SpecError('it must hold options, such as {"shock": "2"}.', field="reading")
    return dict(stated)


def assignments(given: Iterable[str], field: str) -> dict[str, str]:
    """One text is a list, as in `a = 0.2, 0.3, b = 0.5`. Several texts are each taken whole."""
    if len(texts := list(given)) == 1:
        texts = [part.strip(", \r\n") for part in _BEFORE_A_NAME.split(texts[0])]
    found: dict[str, str] = {}
    for text in filter(str.strip, texts):
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise SpecError(f"write NAME=VALUE, not {text!r}.", field=field)
        if name in found:
            raise SpecError(f"{name!r} is given twice.", field=field)
        found[name] = value
    return found


def parameter_values(given: Iterable[str], field: str) -> dict[str, str | list[str]]:
    """Each is NAME=VALUE, or NAME=A,B,C with a value for each person."""
    stated = assignments(given, field)
    return {
        name: re.split(r"\s*,\s*", text) if "," in text else text for name, text in stated.items()
    }


def exclusions(given: Iterable[str]) -> dict[str, str]:
    """Each is ID=REASON or ID. The last `=` divides them, since an id may hold one."""
    pairs = (map(str.strip, text.rpartition("=")) for text in given)
    return {name or equals + rest: (name and rest) or NO_REASON for name, equals, rest in pairs}


def is_one_line(text: str, longest: int) -> bool:
    """Unlike `isprintable`, this allows what word processors put in, such as a no-break space."""
    breaking = any(unicodedata.category(sign) in ("Cc", "Cs", "Zl", "Zp") for sign in text)
    return 0 < len(text) <= longest and not breaking
