"""People like those of a finished fit, posterior job or population fit."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES, answers_in
from latentfit.inference.design_matrix import SD_PERSON, SD_SERIES
from latentfit.inference.records import Record
from latentfit.inference.request import random_stream
from latentfit.jobs.checks import suited
from latentfit.jobs.fits import job_units
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.kinds.plan.settings import Pilot, PlanSpec
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.summaries import NOT_CONVERGED
from latentfit.simulation.designs import TASKS

SOURCES = ("population", "posterior", "fit")
"""The best first."""
FEWEST_PEOPLE, MOST_KEPT = 3, 400


def pilot_kind(spec: JobSpec) -> str | None:
    """The kind of job that must finish before this one can take its people from it."""
    waits = isinstance(spec, PlanSpec) and spec.people_from in SOURCES and not spec.taken_over
    return cast(PlanSpec, spec).people_from if waits else None


def pilot_job(settled: JobSpec, kind: str) -> dict[str, Any]:
    """Such a job's settings, with the plan's own models and response."""
    common = settled.model_dump(include=set(JobSpec.model_fields))
    return common | {"kind": kind, "restarts": settled.restarts or 0}


def pilot_of(earlier: JobResult, spec: PlanSpec) -> dict[str, Any]:
    """The settings that take the people over, from that job or one of its follow-ups."""
    if earlier.trials is not None:
        spec = suited(spec, answers_in(earlier.trials))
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
    spec, trials = cast(PopulationSpec, job.spec), job.trials
    assert trials is not None
    entry = next(entry for entry in spec.models if entry.title == title)
    study = Cohort.of(spec, entry, trials, job_units(spec, trials))
    if not (places := [k for k, unit in enumerate(study.units) if unit.key in keys]):
        raise SpecError("the population fit has none of these series.", field="people_from")
    rows, effects = rng.choice(places, MOST_KEPT), job.stored["effects"]
    people: dict[str, Any] = {"cue": [study.units[row].cue for row in rows]}
    for name, design in study.designs.items():
        own = effects[(effects["model"] == title) & (effects["parameter"] == name)]
        means = own.set_index("term")["mean"]
        spread = np.hypot(means.get(SD_PERSON, 0.0), means.get(SD_SERIES, 0.0))
        z = rng.normal(design.matrix[rows] @ means[list(design.terms)].to_numpy(), spread)
        people[name] = study.targets[0].prior.by_name[name].to_value(ndtr(z))
    return pd.DataFrame(people)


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
        if own["flags"].str.contains(NOT_CONVERGED).any():
            doubts.append("The population fit that the people were drawn from had not converged.")
    return doubts
