"""Puts the report's parts together."""

import base64
import contextlib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from latentfit import figures
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.data.errors import InputError
from latentfit.data.selection import Selection
from latentfit.figures.catalogue import FigureInfo, available, draw, render
from latentfit.figures.contents import estimated_records
from latentfit.report.findings import findings
from latentfit.report.methods import methods
from latentfit.report.repeat import runs, software_used, table_digest
from latentfit.report.tables import report_tables
from latentfit.report.wording import counted
from latentfit.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# People get their own figures until their fits number this many, which bounds size and time.
MOST_FITS_DRAWN = 48
MOST_PEOPLE_DRAWN = 20
CURVES = FigureInfo(
    "reversal_curves",
    "Ratings around reversals",
    "No model is involved: each person's reversals are averaged, and then the people.",
)


@dataclass(frozen=True)
class Picture:
    info: FigureInfo
    source: str
    """A data URL."""


def render_report(result: Result) -> str:
    """The same result gives the same page."""
    trials = result.trials
    fits_by_person = Counter(record.participant for record in estimated_records(result))
    return _template().render(
        spec=result.spec,
        selection=result.selection,
        n_participants=len({record.participant for record in result.records}),
        findings=findings(result),
        tables=report_tables(result),
        pictures={info.name: _picture(info, draw(result, info.name)) for info in available(result)},
        curves=_reversal_curves(result),
        people=_people(result, fits_by_person),
        n_fitted=len(fits_by_person),
        reading=trials.reading if trials else None,
        digest=table_digest(trials) if trials else None,
        methods=methods(result),
        runs=runs(result),
        software=software_used(result),
        version=version("latentfit"),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("latentfit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    return environment.get_template("report.html")


def _picture(info: FigureInfo, figure: "Figure") -> Picture:
    encoded = base64.b64encode(render(figure, "svg")).decode()
    return Picture(info, f"data:image/svg+xml;base64,{encoded}")


def _people(result: Result, fits_by_person: Counter[str]) -> dict[str, list[Picture]]:
    people: dict[str, list[Picture]] = {}
    drawn = 0
    for person, fits in list(fits_by_person.items())[:MOST_PEOPLE_DRAWN]:
        if drawn >= MOST_FITS_DRAWN:
            break
        drawn += fits
        offered = available(result, person)
        people[person] = [_picture(info, draw(result, info.name, person)) for info in offered]
    return people


def _reversal_curves(result: Result) -> Picture | None:
    """Of the people, sessions and cues that the job covers, where they have reversals."""
    trials, spec, chosen = result.trials, result.spec, result.selection
    if trials is None:
        return None
    everyone = trials.table["participant"].unique()
    unfitted = set(everyone) - set(spec.participants or everyone)
    covered = Selection(
        cues=chosen.cues or spec.cues,
        sessions=spec.join_sessions or chosen.sessions or spec.sessions,
        exclude=dict.fromkeys(unfitted, "not fitted") | chosen.exclude,
    )
    with contextlib.suppress(InputError):
        found = measures(trials, MeasureSettings(), covered)
        return _picture(CURVES, figures.reversal_curves(found))
    return None
