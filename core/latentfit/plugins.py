"""Finding models, responses and job kinds: the built-in ones, and those of installed packages."""

import logging
from collections.abc import Callable, Iterable
from importlib.metadata import entry_points
from typing import Any, TypeVar

from latentfit.data.errors import LatentfitError

Entry = TypeVar("Entry")


def gather(
    built_in: Iterable[Any], group: str, noun: str, make: Callable[[Any], Entry]
) -> dict[str, Entry]:
    """By name. `make` turns a class, built in or named by an entry point, into its entry.

    A plug-in replaces a built-in of its name, unless their stored results could be confused.
    """
    own = {kind.name: kind for kind in built_in}
    entries = {name: make(kind) for name, kind in own.items()}
    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        try:
            kind = point.load()
            name, entry = kind.name, make(kind)
        except Exception as error:
            raise LatentfitError(
                f"The installed {noun} {point.value} cannot be loaded ({error!r}). "
                "Mend or uninstall its package."
            ) from error
        replaced = own.pop(name, None)
        if replaced and getattr(replaced, "version", None) != getattr(kind, "version", None):
            logging.getLogger("latentfit").warning(
                f"The {noun} {name!r} is the installed {point.value}, which takes precedence over "
                "the built-in one. Rename it to have both."
            )
        elif name in entries:
            raise LatentfitError(
                f"The installed {noun} {point.value} takes the name {name!r}, which is in use."
            )
        entries[name] = entry
    return entries
