"""Whether the scores of a job from release 0.2.0 have changed. It kept no digests of them, so the
values that it worked on are read back from what it stored."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit
from sqlmodel import Session, col, select

from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.variables import measured
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.inference.design_matrix import as_text
from latentfit.inference.step import unpack_step
from latentfit.jobs.contents import fit_variables
from latentfit.jobs.fits import with_covariates
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.outdated import KEYS, changed_scores
from latentfit.kinds.registry import all_steps, stored_spec
from latentfit_infra.records import load_tables
from latentfit_infra.tables import FitDetail, Job

Used = Iterator[tuple[str, pd.DataFrame]]
"""A score's name, and rows of participant, session and `value`."""


def changes(session: Session, job: Job, trials: Trials) -> list[str]:
    if job.status != "succeeded" or job.kind not in _READERS:
        return []
    spec, then, now = stored_spec(job.spec), {}, {}
    for name, used in _READERS[job.kind](session, job, trials):
        then[name] = "same"
        if name in trials.covariates:
            values = with_covariates(spec, trials, used[KEYS])[name]
            now[name] = "same" if _agree(used["value"], values) else "other"
    return changed_scores(then, now)


def population_behind(session: Session, plan: Job) -> Job | None:
    near = (col(Job.id) == plan.fit_job_id) | (col(Job.fit_job_id) == (plan.fit_job_id or ""))
    before = select(Job).where(
        near, Job.kind == "population", col(Job.finished_at) < plan.created_at
    )
    return session.exec(before.order_by(col(Job.created_at).desc())).first()


def _agree(then: pd.Series, now: pd.Series) -> bool:
    known = then.notna().to_numpy()
    if (known != now.notna().to_numpy()).any():
        return False
    then, now = then[known].infer_objects(), now[known]
    if pd.api.types.is_numeric_dtype(then) and pd.api.types.is_numeric_dtype(now):
        return bool(np.allclose(then, now, rtol=1e-9, atol=0))
    return list(as_text(then)) == list(as_text(now))


def _of_membership(session: Session, job: Job, trials: Trials) -> Used:
    table = load_tables(session, job.id)["membership_covariates"]
    for name in table.columns.drop([*KEYS, "cue"]):
        yield name, table[KEYS].assign(value=table[name])


def _of_population(session: Session, job: Job, trials: Trials) -> Used:
    tables = load_tables(session, job.id)
    scores, people = tables["population_scores"], tables["posterior"]
    left_out = tables["population_left_out"]
    coded = set(tables["population_coding"]["covariate"]) - {*KEYS, "cue"}
    levels = people["cell"].astype(str)
    next_label = "|".join(map(re.escape, [*coded, "session", "cue"]))
    for name in sorted(coded):
        used = scores[scores["score"] == name].rename(columns={"score_value": "value"})
        if used.empty:
            level = rf"(?:^|, ){re.escape(name)} = (.*?)(?:$|, (?:{next_label}) = )"
            used = people.assign(value=levels.str.extract(level)[0]).dropna(subset="value")
        lacks = left_out["reason"].astype(str).str.contains(rf"lacks.*(?<!\w){re.escape(name)}\b")
        yield name, pd.concat([used[[*KEYS, "value"]], left_out.loc[lacks, KEYS]])


def _of_relation(session: Session, job: Job, trials: Trials) -> Used:
    last = select(FitDetail.request).where(FitDetail.job_id == job.id)
    packed = session.exec(last.order_by(col(FitDetail.number).desc()).limit(1)).one()
    question = unpack_step(packed, all_steps()).request["question"]
    table = pd.DataFrame(question["table"])
    others = {taken[k] for taken in job.spec.get("taken_over") or () for k in ("name", "short")}
    transforms = {"covariate": "covariate_transform", "result": "transform", "grouping": ""}
    for role in filter(job.spec.get, transforms):
        name = job.spec[role].removeprefix("score.")
        if name not in trials.covariates and not _was_a_score(name, others, job, trials):
            continue
        values = table[question["arguments"][role]]
        if undo := {"log": np.exp, "logit": expit}.get(job.spec.get(transforms[role], "")):
            now = with_covariates(stored_spec(job.spec), trials, table[KEYS]).get(name, np.nan)
            edges = pd.Series(now, table.index).where(lambda each: each.isin([0, 1]))
            values = undo(values.astype(float)).fillna(edges)
        yield name, table[KEYS].assign(value=values)


def _was_a_score(name: str, taken: set[str], job: Job, trials: Trials) -> bool:
    """Whatever is neither a result of the fits nor a measure."""
    spec = stored_spec(job.spec)
    unfitted = fit_variables(JobResult(spec, (), {}, lambda: None, lambda _: []))
    offered = [*unfitted, *measured(trials, MeasureSettings(), Selection())]
    known = {each for v in offered for each in (v.name, v.short)} | taken
    return name.removeprefix("fit.").removeprefix("measure.") not in known


_READERS = {"membership": _of_membership, "population": _of_population, "relation": _of_relation}
