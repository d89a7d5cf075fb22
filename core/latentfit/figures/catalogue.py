"""The figures of a result by name, for the pages, the routes and the report."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from latentfit import figures
from latentfit.data.errors import SpecError
from latentfit.data.selection import require_known
from latentfit.figures import contents
from latentfit.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Format = Literal["svg", "pdf", "png"]
MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}
DOTS_PER_INCH = 200

_UNDATED: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {},
}
_SALTED_ID = re.compile(rb'(id="|href="#|url\(#)(\w*[0-9a-f]{10})(?=[")])')


@dataclass(frozen=True)
class FigureInfo:
    name: str
    title: str
    caption: str


# Each figure with the function that finds its content, or raises a SpecError if there is none.
_OF_THE_STUDY: dict[FigureInfo, Callable[..., object]] = {
    FigureInfo(
        "bic_differences",
        "BIC differences",
        "Each point is one participant's series, and lies on the side of the model with the "
        "lower BIC.",
    ): contents.compared_series,
    FigureInfo(
        "cross_validation",
        "Held-out ratings",
        "Each point is one participant's series, and lies on the side of the model that better "
        "predicted the ratings hidden from its fit.",
    ): contents.held_out_series,
    FigureInfo(
        "parameters",
        "Fitted parameters",
        "Each point is one fit, and points that pile up on a bound are limits, not measurements.",
    ): contents.free_estimates,
    FigureInfo(
        "recovery_matrices",
        "Model recovery",
        "Where models can be told apart, each wins on its own simulations and the diagonal is "
        "darkest.",
    ): contents.recovered_models,
    FigureInfo(
        "parameter_recovery",
        "Parameter recovery",
        "Each point is one simulated series, and lies on the diagonal if the fit found its true "
        "value.",
    ): contents.recovered_parameters,
}
_OF_A_PERSON: dict[FigureInfo, Callable[..., object]] = {
    FigureInfo(
        "participant",
        "Ratings and predictions",
        "The ratings and outcomes, with what each fitted model expected before each outcome.",
    ): contents.predictable_records,
    FigureInfo(
        "posteriors",
        "Latent causes",
        "How probably each trial belongs to each hidden cause or context, given the whole series; "
        "they are numbered as they open, so doubt about an early one spreads over later numbers.",
    ): contents.structured_records,
    FigureInfo(
        "restarts",
        "Restarts",
        "Where each run of BADS ended, best first: the more runs reach the line, the less likely "
        "it is that a better fit was missed.",
    ): contents.restarted_records,
}


def available(result: Result, participant: str | None = None) -> list[FigureInfo]:
    """The study's figures that have something to show, or else those of one participant."""
    known, subject = (_OF_THE_STUDY, ()) if participant is None else (_OF_A_PERSON, (participant,))
    found = []
    for info, content in known.items():
        try:
            content(result, *subject)
        except SpecError:
            continue
        found.append(info)
    return found


def draw(result: Result, name: str, participant: str | None = None) -> "Figure":
    personal = [info.name for info in _OF_A_PERSON]
    require_known([name], [*(info.name for info in _OF_THE_STUDY), *personal], "figure", "figure")
    if name in personal and participant is None:
        raise SpecError(f"the figure {name!r} shows one person. Name them.", field="participant")
    subject = (participant,) if name in personal else ()
    figure: Figure = getattr(figures, name)(result, *subject)
    return figure


def render(figure: "Figure", format: Format) -> bytes:
    """Equal figures give equal bytes."""
    require_known([format], MEDIA_TYPES, "format", "format")
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=DOTS_PER_INCH, metadata=_UNDATED[format])
    return _renumbered(buffer.getvalue()) if format == "svg" else buffer.getvalue()


def _renumbered(svg: bytes) -> bytes:
    """matplotlib salts an SVG's ids at random, unless a global setting is changed."""
    numbers: dict[bytes, int] = {}
    return _SALTED_ID.sub(
        lambda found: b"%si%d" % (found[1], numbers.setdefault(found[2], len(numbers))), svg
    )
