"""Colours that colour-blind readers can tell apart, from Okabe and Ito's and Tol's palettes."""

from collections.abc import Mapping
from itertools import cycle

from latentfit.models.registry import all_models

INK, GREY, PALE, WASH = "#222222", "#6b6b6b", "#c8c8c8", "#efefef"
PALETTE = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#882255",
    "#332288", "#999933", "#44aa99", "#aa4499", "#661100", "#6699cc", "#117733",
)  # fmt: skip
# For what is not a model.
DARK, WARM = "#332288", "#997700"


def model_colours(entries: Mapping[str, str]) -> dict[str, str]:
    """From each title's model. Its colour follows from the registry; a variant takes a spare."""
    own = dict(zip(all_models(), PALETTE, strict=False))
    colours = {}
    for title in sorted(entries, key=lambda title: title != entries[title]):
        if colour := own.pop(entries[title], None):
            colours[title] = colour
    spare = cycle([c for c in reversed(PALETTE) if c not in colours.values()] or PALETTE)
    return {title: colours.get(title) or next(spare) for title in entries}
