"""Puts the report's parts together."""

import base64
import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from latentfit.analysis.learning_curves import LEARNING_CAPTION
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.measures import measures
from latentfit.analysis.stimulus_measures import CAPTIONS
from latentfit.data.errors import InputError
from latentfit.data.selection import Selection
from latentfit.drawing.behaviour import STIMULUS_FIGURES, learning_curves, reversal_curves
from latentfit.drawing.rendering import render
from latentfit.jobs.contents import estimated_records, installed_model
from latentfit.jobs.section import Drawing
from latentfit.jobs.table_layout import WrittenTable
from latentfit.report.analysed import Analysed, Part
from latentfit.report.catalogue import offered
from latentfit.report.findings import DOUBTFUL_FITS, MOST_ROWS, doubtful_fits, findings, methods
from latentfit.report.repeat import runs, software_used, table_digest
from latentfit.wording import counted, joined

# People get their own figures until their fits number this many, which bounds size and time.
MOST_FITS_DRAWN = 48
MOST_PEOPLE_DRAWN = 20


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str
    """A data URL."""


@dataclass(frozen=True)
class Chapter:
    name: str
    title: str
    summaries: list[WrittenTable]
    pictures: list[Picture]
    details: list[WrittenTable]


def render_report(result: Analysed) -> str:
    """The same result gives the same page."""
    if result.reported_parts and (manuscript := result.reported_parts[0].section.manuscript()):
        return (
            _templates()
            .get_template("manuscript.html")
            .render(paper=manuscript(), picture=_picture)
        )
    trials = result.trials
    fits_by_person = Counter(record.participant for record in estimated_records(result))
    chapters, doubtful = map(_chapter, result.reported_parts), doubtful_fits(result)
    tells_doubts = not doubtful.empty and result.parts[0] in result.reported_parts
    return (
        _templates()
        .get_template("report.html")
        .render(
            spec=result.spec,
            heading=result.reported_parts[0].section.heading if result.reported_parts else None,
            selection=result.selection,
            n_participants=result.n_participants,
            excluded=result.excluded,
            is_outdated=result.is_outdated,
            findings=findings(result),
            chapters=[c for c in chapters if c.summaries or c.pictures or c.details],
            doubtful=DOUBTFUL_FITS.written(doubtful, MOST_ROWS) if tells_doubts else None,
            references=_references(result),
            curves=_curves(result),
            people={} if result.is_outdated else _people(result, fits_by_person),
            n_fitted=len(fits_by_person),
            reading=trials.reading if trials else None,
            digest=table_digest(trials) if trials else None,
            methods=methods(result),
            runs=runs(result),
            software=software_used(result),
            version=version("latentfit"),
        )
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("latentfit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "anchor": _anchor, "linked": _linked}
    return environment


def _anchor(title: str) -> str:
    """Of a heading, or of a title's label such as "Table 1"."""
    return title.partition(".")[0].lower().replace(" ", "-")


def _linked(text: str) -> Markup:
    """With its mentions of figures and tables as links."""
    parts = re.split(r"((?:Figure|Table) S?\d+|^Methods$)", text)
    link = Markup('<a href="#{}">{}</a>').format
    return Markup().join(link(_anchor(p), p) if k % 2 else p for k, p in enumerate(parts))


def _picture(drawing: Drawing) -> Picture:
    encoded = base64.b64encode(render(drawing.draw(), "svg")).decode()
    return Picture(drawing.title, drawing.caption, f"data:image/svg+xml;base64,{encoded}")


def _chapter(part: Part) -> Chapter:
    tables: dict[str, list[WrittenTable]] = {"summary": [], "series": []}
    for layout, table in part.shown():
        tables[layout.detail].append(layout.written(table, MOST_ROWS))
    pictures = [_picture(drawing) for drawing in offered(part) if drawing.in_report]
    return Chapter(part.name, part.title, tables["summary"], pictures, tables["series"])


def _references(result: Analysed) -> dict[str, Sequence[str]]:
    cited: dict[str, list[str]] = {}
    for title in result.entries:
        if (model := installed_model(result, title)) and model.citation:
            cited.setdefault(model.citation, []).append(title)
    found: dict[str, Sequence[str]] = {
        joined(titles): text.splitlines() for text, titles in cited.items()
    }
    for part in result.reported_parts:
        found |= part.section.references()
    return found


def _people(result: Analysed, fits_by_person: Counter[str]) -> dict[str, list[Picture]]:
    people: dict[str, list[Picture]] = {}
    drawn = 0
    for person, fits in list(fits_by_person.items())[:MOST_PEOPLE_DRAWN]:
        if drawn >= MOST_FITS_DRAWN:
            break
        drawn += fits
        drawings = (each for part in result.reported_parts for each in offered(part, person))
        people[person] = [_picture(each) for each in drawings if each.in_report]
    return people


def _curves(result: Analysed) -> list[Picture]:
    """Of the people, sessions and cues that the job covers: around reversals, if there are any."""
    trials, spec, chosen = result.trials, result.spec, result.selection
    if trials is None:
        return []
    everyone = trials.table["participant"].unique()
    unfitted = set(everyone) - set(spec.participants or everyone)
    covered = Selection(
        cues=chosen.cues or spec.cues,
        sessions=spec.join_sessions or chosen.sessions or spec.sessions,
        exclude=dict.fromkeys(unfitted, "not fitted") | chosen.exclude,
    )
    more: list[Picture] = []
    with contextlib.suppress(InputError):
        found = measures(trials, MeasureSettings(), covered)
        more = [
            _picture(Drawing("", name.capitalize(), CAPTIONS[name], partial(show, found)))
            for name, show in STIMULUS_FIGURES.items()
            if name in found.tables
        ]
        caption = "No model is involved: each person's reversals are averaged, and then the people."
        reversals = Drawing("", "Ratings around reversals", caption, lambda: reversal_curves(found))
        return [_picture(reversals), *more]
    with contextlib.suppress(InputError):
        draw = partial(learning_curves, trials, covered)
        return [_picture(Drawing("", "Learning curves", LEARNING_CAPTION, draw)), *more]
    return more
