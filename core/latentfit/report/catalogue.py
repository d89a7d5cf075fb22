"""A result's figures by name, for the library, the pages, the routes and the report."""

from dataclasses import dataclass
from inspect import signature
from typing import TYPE_CHECKING, Any

from latentfit.data.errors import SpecError
from latentfit.data.selection import listed
from latentfit.jobs.section import Drawing
from latentfit.report.analysed import Analysed, Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class FigureInfo:
    name: str
    title: str
    caption: str


def offered(part: Part, participant: str | None = None) -> list[Drawing]:
    """Those that have something to show: of the study, or else of one participant."""
    found = []
    for drawing in part.figures(participant):
        try:
            drawing.check()
        except SpecError:
            continue
        found.append(drawing)
    return found


def available(result: Analysed, participant: str | None = None) -> list[FigureInfo]:
    drawings = (drawing for part in result.reported_parts for drawing in offered(part, participant))
    return [FigureInfo(each.name, each.title, each.caption) for each in drawings]


def draw(result: Analysed, name: str, participant: str | None = None, **options: Any) -> "Figure":
    of_the_study, personal = (
        {drawing.name: drawing for part in result.parts for drawing in part.figures(subject)}
        for subject in (None, participant or "")
    )
    if name in personal and participant is None:
        raise SpecError(f"the figure {name!r} shows one person. Name them.", field="participant")
    known = of_the_study | personal
    if name not in known:
        message = f"there is no figure {name!r}: these results hold no finished job that draws it."
        raise SpecError(f"{message} There is: {listed(known)}.", field="figure")
    if foreign := sorted(options.keys() - signature(known[name].draw).parameters.keys()):
        raise SpecError(f"the figure {name!r} does not take it.", field=foreign[0])
    known[name].check()
    return known[name].draw(**options)
