"""What a plan takes over from a finished job, or from the folder of its results."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.analysis.hypotheses import read_hypothesis
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES, answers_in
from latentfit.inference.records import Record
from latentfit.inference.request import random_stream
from latentfit.inference.sampling.likelihood import to_values
from latentfit.jobs.checks import with_response_for
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.pilot import NAME, PilotFile
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.kinds.plan.settings import Pilot, PlanSpec
from latentfit.simulation.designs import TASKS

SOURCES = ("population", "posterior", "fit")
"""The best first."""
FEWEST_PEOPLE, MOST_KEPT = 3, 400
NOT_CONVERGED = "The population fit that the people were drawn from had not converged."


def pilot_kind(spec: JobSpec) -> str | None:
    """The kind of job that must finish before this one can take its people from it."""
    waits = isinstance(spec, PlanSpec) and spec.people_from in SOURCES and not spec.taken_over
    return cast(PlanSpec, spec).people_from if waits else None


def pilot_job(settled: JobSpec, kind: str) -> dict[str, Any]:
    """Such a job's settings, with the plan's own models and response."""
    common = settled.model_dump(include=set(JobSpec.model_fields))
    return common | {"kind": kind, "restarts": settled.restarts or 0}


def pilot_folder(spec: JobSpec, source: object) -> Path | None:
    """The source, if a plan is to take it as a folder of results and not as a table."""
    if not (isinstance(spec, PlanSpec) and isinstance(source, str | PathLike)):
        return None
    folder = Path(source)
    has_results = any((folder / name).is_file() for name in (NAME, "report.html"))
    return folder if has_results or spec.tests else None


def from_folder(spec: JobSpec, folder: Path) -> JobSpec:
    assert isinstance(spec, PlanSpec)
    file = PilotFile.read(folder)
    if spec.asks_something and not spec.tests:
        raise SpecError("a folder of results is planned from by a hypothesis.", field="tests")
    titles = [entry.title for entry in spec.models] if "models" in spec.model_fields_set else None
    return spec.model_copy(update=_for_hypotheses(file, spec, titles) | {"exclude": {}})


def _file_of(job: JobResult) -> PilotFile:
    from latentfit.kinds.registry import get_kind  # It lists this kind too.

    if not (make := get_kind(job.spec.kind).section(job, job).files().get(NAME)):
        raise SpecError("The pilot's model or response is not installed.")
    return PilotFile.model_validate_json(make())


def _for_hypotheses(file: PilotFile, spec: PlanSpec, titles: list[str] | None) -> dict[str, Any]:
    """Of the first population, among these models', that has what the hypotheses name."""
    if not (tests := spec.tests or file.populations[0].settings.tests):
        message = "the pilot has no hypothesis. Name one, such as rate_shock ~ arm."
        raise SpecError(message, field="tests")
    offered = [each for each in file.populations if titles is None or each.title in titles]
    if not offered:
        raise SpecError(f"the pilot was fitted with {file.populations[0].title}.", field="models")
    for each in offered:
        each.require_sound()
    quantities = [read_hypothesis(text).measured for text in tests]
    able = (
        x for x in offered if all(q.is_among({*x.designs(), *x.target().tie}) for q in quantities)
    )
    pilot = next(able, offered[0])
    fitted, table = pilot.settings, pilot.table()
    people = set(table["participant"])
    differs = {
        "response": spec.response not in (None, fitted.response),
        "cues": spec.cues not in (None, fitted.cues),
        "participants": not people <= set(spec.participants or people),
        "exclude": not people.isdisjoint(spec.exclude),
    }
    for name in (name for name, differing in differs.items() if differing):
        raise SpecError("a plan keeps the pilot's. To change it, run the pilot again.", field=name)
    taken = Pilot(
        participants=len(people),
        doubts=[NOT_CONVERGED] * (not pilot.converged),
        scores=sorted(fitted.named_scores),
        file=file.model_copy(update={"populations": [pilot]}),
    )
    same = {name: getattr(fitted, name) for name in ("models", "response", "response_options")}
    return same | {"tests": tests, "people_from": "population", "taken_over": taken}


def pilot_of(earlier: JobResult, spec: PlanSpec) -> dict[str, Any]:
    """The settings that take the people over, from that job or one of its follow-ups."""
    jobs = (*reversed(earlier.follow_ups), earlier)
    pilots = [job for job in jobs if job.spec.kind in ("population", "study") and job.stored]
    has_tests = earlier.spec.kind == "study" or bool(getattr(earlier.spec, "tests", ()))
    if pilots and (spec.tests or (has_tests and not spec.asks_something)):
        return _for_hypotheses(_file_of(pilots[0]), spec, [entry.title for entry in spec.models])
    if spec.tests or spec.people_from == "ranges":
        return {}
    if earlier.trials is not None:
        spec = with_response_for(spec, answers_in(earlier.trials))
    response = str(spec.response or spec.usual_response)
    titles = {entry.title for entry in spec.models}
    finished = [
        job
        for job in (*reversed(earlier.follow_ups), earlier)
        if titles <= {entry.title for entry in job.spec.models} and (job.stored or job.records)
    ]
    wanted = [spec.people_from] if spec.people_from else SOURCES
    job = next((job for kind in wanted for job in finished if job.spec.kind == kind), None)
    if job is None:
        message = (
            f"the job that it follows has no {' or '.join(wanted)} results for these models. "
            "Choose `ranges` to draw people from the parameters' typical ranges."
        )
        raise SpecError(message, field="people_from")

    left_out = earlier.selection.exclude | spec.exclude
    cues = spec.cues and [*spec.cues, ALL_CUES]
    chosen = Selection(cues=cues, sessions=spec.sessions, exclude=left_out)
    drawn = {entry.title: _people(job, entry.title, spec, chosen) for entry in spec.models}
    everyone = pd.concat(drawn.values())
    rescaled = [each.response_options.get("rescale", False) for each in (job.spec, spec)]
    if rescaled[0] != rescaled[1]:
        message = "the pilot and the plan must both be rescaled, or neither."
        raise SpecError(message, field="rescale")
    pilot = Pilot(
        people={
            entry.title: _values(drawn[entry.title], entry, job.spec.response == response)
            for entry in spec.models
        },
        participants=min(table.attrs["participants"] for table in drawn.values()),
        cues=sorted(everyone["cue"].unique()),
        doubts=_doubts(job, response, titles),
        scores=sorted(job.spec.named_scores or ()),
    )
    return {"people_from": job.spec.kind, "taken_over": pilot}


def _people(job: JobResult, title: str, spec: PlanSpec, chosen: Selection) -> pd.DataFrame:
    """A row for each, with the `cue` that they stand for."""
    rng = random_stream(spec.seed, "pilot", title)
    records = job.load_rounds()[1] if job.spec.kind == "posterior" else job.records
    done = [r for r in records if r.model == title and r.status == "final"]
    series = pd.DataFrame([r.key[:3] for r in done], columns=["participant", "session", "cue"])
    series = chosen.apply_to_part(series.assign(place=range(len(done))))
    series = series[series["participant"].isin(spec.participants or series["participant"])]
    # People learn a stable cue and a reversing one differently.
    if spec.task and (like := series["cue"] == TASKS[spec.task]).any():
        series = series[like]
    if (count := series["participant"].nunique()) < FEWEST_PEOPLE:
        message = f"{title} has results for {count} people there, and needs {FEWEST_PEOPLE}."
        raise SpecError(message, field="people_from")

    kept: Sequence[Record] = [done[k] for k in rng.permutation(series["place"])[:MOST_KEPT]]
    if job.spec.kind == "population":
        table = _new_people(job, title, {record.key[:3] for record in kept}, rng)
    elif job.spec.kind == "posterior":
        each = MOST_KEPT // len(kept)
        table = pd.concat(
            pd.DataFrame(r.load_output()["draws"]).sample(each, random_state=rng).assign(cue=r.cue)
            for r in kept
        )
    else:
        table = pd.DataFrame([{**r.estimate.parameters, "cue": r.cue} for r in kept if r.estimate])
    table.attrs["participants"] = count
    return table


def _new_people(
    job: JobResult, title: str, keys: set[tuple[str, ...]], rng: np.random.Generator
) -> pd.DataFrame:
    """From the fitted population, with the spread that its groups and scores add."""
    pilot = next(each for each in _file_of(job).populations if each.title == title)
    series = pilot.table()[SERIES]
    if not (places := [k for k, key in enumerate(series.to_numpy()) if tuple(key) in keys]):
        raise SpecError("the population fit has none of these series.", field="people_from")
    rows, designs = rng.choice(places, MOST_KEPT), pilot.designs()
    ends = np.cumsum([len(design.terms) for design in designs.values()])
    pairs = zip(designs.values(), np.split(np.mean(pilot.coefficients, axis=0), ends), strict=False)
    z = np.column_stack([design.matrix[rows] @ own for design, own in pairs])
    spread = np.linalg.cholesky(pilot.covariances(at_means=True)[0].sum(axis=0))
    values = to_values(pilot.target(), z + rng.standard_normal(z.shape) @ spread.T)
    return pd.DataFrame(values, columns=list(designs)).assign(cue=series["cue"].to_numpy()[rows])


def _values(
    table: pd.DataFrame, entry: ModelSpec, same_response: bool
) -> Mapping[str, list[float]]:
    """Another response's parameters mean something else, even under the same name."""
    own = {parameter.name for parameter in entry.model.parameters}
    names = [n for n in table.columns.drop("cue") if same_response or n in own]
    return {n: table[n].tolist() for n in names if n not in entry.held and table[n].notna().all()}


def _doubts(job: JobResult, response: str, titles: set[str]) -> list[str]:
    doubts = []
    if job.spec.response != response:
        doubts.append(
            f"The pilot was fitted under the {job.spec.response} response, so the plan's rating "
            f"noise is not the pilot's. Fit the pilot under the {response} response to use it."
        )
    if job.spec.kind == "population":
        own = job.stored["effects"][job.stored["effects"]["model"].isin(titles)]
        if not own["converged"].all():
            doubts.append(NOT_CONVERGED)
    return doubts
