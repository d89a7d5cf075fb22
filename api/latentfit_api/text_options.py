"""Settings that arrive as text: the command line's flags, and forms and queries over HTTP."""

from collections.abc import Iterable, Sequence

from latentfit.data.errors import SpecError, parsed
from latentfit.data.read_options import ReadOptions

NO_REASON = "no reason given"


def read_options(
    *,
    column: Sequence[str] = (),
    rating_scale: str | None = None,
    missing: Sequence[str] = (),
    shock: str | None = None,
    phase_order: Sequence[str] = (),
    file_order: bool = False,
    sheet: str | None = None,
) -> ReadOptions:
    stated = {
        "columns": assignments(column, "column"),
        "rating_scale": rating_scale.split(",") if rating_scale else None,
        "missing": list(filter(None, missing)),
        "shock": shock or None,
        "phase_order": names(phase_order),
        "file_order": file_order,
        "sheet": sheet or None,
    }
    if rating_scale and rating_scale.count(",") != 1:
        raise SpecError("give the lowest and highest rating, such as 1,5.", field="rating_scale")
    return parsed(ReadOptions, stated)


def as_fields(options: ReadOptions) -> dict[str, str | list[str]]:
    """The form fields from which `read_options` makes these options again."""
    scale = options.rating_scale
    fields: dict[str, str | list[str] | None] = {
        "column": [f"{role}={name}" for role, name in options.columns.items()],
        "rating_scale": f"{scale[0]!r},{scale[1]!r}" if scale else None,
        "missing": options.missing,
        "shock": options.shock,
        "phase_order": options.phase_order,
        "file_order": "true" if options.file_order else None,
        "sheet": options.sheet,
    }
    return {name: value for name, value in fields.items() if value}


def names(given: Sequence[str]) -> list[str] | None:
    """One value is a list with commas. Several values are taken whole, commas and all."""
    values = [name.strip() for name in given[0].split(",")] if len(given) == 1 else given
    return list(dict.fromkeys(filter(None, values))) or None


def assignments(given: Iterable[str], field: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in filter(None, given):
        name, equals, value = text.partition("=")
        if not equals:
            raise SpecError(f"write NAME=VALUE, not {text!r}.", field=field)
        if name in found:
            raise SpecError(f"{name!r} is given twice.", field=field)
        found[name] = value
    return found


def exclusions(given: Iterable[str]) -> dict[str, str]:
    """Each is ID=REASON or ID. The last `=` divides them, since an id may hold one."""
    pairs = (text.rpartition("=") for text in given)
    return {name or equals + rest: (name and rest) or NO_REASON for name, equals, rest in pairs}
