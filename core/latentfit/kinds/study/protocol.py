"""A study's choices: the response, the model and the main analysis, each from its named jobs.

A property that needs a job which has not ended raises `Waiting`. The covariates reach only the
population fits, so no choice of response or model can be tuned to a hypothesis.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd

from latentfit.analysis.hypotheses import LEARNING_RATES
from latentfit.data.errors import LimitError, SpecError
from latentfit.data.trials import Trials
from latentfit.inference.records import Rounds
from latentfit.inference.request import random_stream
from latentfit.jobs.kind import JobKind
from latentfit.jobs.named import NamedJob, NamedJobs
from latentfit.jobs.regression import RegressionSpec
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.kinds.study import people, rankings
from latentfit.kinds.study.layouts import EFFECTS, MODELS, RECOVERY, RESPONSE, ROBUSTNESS
from latentfit.kinds.study.settings import BASELINE, Scoring, StudySpec, free_parameters, namesakes
from latentfit.models.base import SampledModel
from latentfit.models.registry import get_model

MAIN = "main analysis"
SIMPLEST = "rescorla-wagner"
EVIDENCE_EFFORT, ALTERNATIVE_EFFORT, RECOVERY_EFFORT = 0.5, 0.125, 0.25
SLOW_SECONDS, SCREENED_PEOPLE = 0.5, 8
RECOVERED_MODELS = 3


class Analysis(NamedTuple):
    """One population fit of the hypotheses."""

    title: str
    entry: ModelSpec
    scoring: Scoring
    asked: Mapping[str, str]
    """The user's hypotheses, each as this model can state it."""
    changes: Mapping[str, Any]
    evidence_difference: float | None = None


class Protocol:
    def __init__(self, spec: StudySpec, trials: Trials, rounds: Rounds) -> None:
        self.spec, self.trials, self.jobs = spec, trials, NamedJobs(rounds)
        self._estimated: dict[tuple[str, str], list[str]] = {}

    def job(self, settings: Mapping[str, Any], *, abridged: bool = True) -> JobKind:
        from latentfit.kinds.registry import job_for, parse_spec  # It lists this kind too.

        shared = self.spec.model_dump(include=JobSpec.model_fields.keys() - {"exclude"})
        spec = parse_spec({**shared, "participants": self.people, **settings})
        return job_for(spec, self.trials, abridged=abridged)

    def _start(self, name: str, settings: Mapping[str, Any]) -> NamedJob:
        return self.jobs.start(name, partial(self.job, settings))

    # Step 1: people.

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.spec.scope(self.trials).apply(self.trials.table)

    @cached_property
    def people(self) -> list[str]:
        rated = self.table.loc[self.table["rating"].notna(), "participant"]
        if rated.empty:
            raise SpecError("there is no rating to score in these participants, sessions and cues.")
        return list(map(str, rated.unique()))

    @cached_property
    def marks(self) -> pd.DataFrame:
        baselines = [entry.title for entry in self.spec.models if entry.name == BASELINE]
        return people.marks(self.table, self.trials.reading.answers, self.evidence, baselines)

    # Step 3: the response.

    @property
    def simplest(self) -> ModelSpec:
        """A plain error-driven learner if it is a candidate, or else the quickest small one."""

        def cost(entry: ModelSpec) -> tuple[bool, bool, int]:
            return entry.name != SIMPLEST, is_slow(entry), len(get_model(entry.name).parameters)

        return min(self.spec.learners, key=cost)

    def evidence_settings(self, entries: Sequence[ModelSpec], scoring: Scoring) -> dict[str, Any]:
        effort = max(0.04, EVIDENCE_EFFORT * self.spec.effort)
        return {"kind": "posterior", "models": list(entries), "effort": effort, **scoring.settings}

    @cached_property
    def responses(self) -> pd.DataFrame:
        jobs = {
            each.title: self._start(
                f"{RESPONSE}/{each.title}", self.evidence_settings([self.simplest], each)
            )
            for each in self.spec.scorings
        }
        evidence = {title: job.table("evidence") for title, job in jobs.items()}
        return rankings.of_responses(evidence, self.spec.scorings).assign(model=self.simplest.title)

    @cached_property
    def ranked_scorings(self) -> list[tuple[Scoring, float]]:
        """The best first, each with its log evidence."""
        known = {(each.response, each.rescale): each for each in self.spec.scorings}
        rows = self.responses[["response", "rescale", "difference"]].itertuples(index=False)
        return [(known[response, rescale], evidence) for response, rescale, evidence in rows]

    @cached_property
    def scoring(self) -> Scoring:
        return next(each for each, _ in self.ranked_scorings if self.able(self.spec.models, each))

    def able(self, entries: Sequence[ModelSpec], scoring: Scoring) -> list[ModelSpec]:
        """The learners that can be the main analysis's model under this response."""
        if self.spec.response not in (None, scoring.response):
            return []
        needed = {name for each in self.spec.quantities for name in each.names}
        needed = (needed | self.spec.formulas.keys()) - LEARNING_RATES.keys()
        learners = (entry for entry in entries if entry.name != BASELINE)
        return [entry for entry in learners if needed <= {*self.estimated(entry, scoring)}]

    def estimated(self, entry: ModelSpec, scoring: Scoring) -> list[str]:
        if (key := (entry.title, scoring.title)) not in self._estimated:
            settled = self.job(self.evidence_settings([entry], scoring)).spec
            other = namesakes(entry.model, [each.model for each in self.spec.models])
            self._estimated[key] = [name for name in free_parameters(settled) if name not in other]
        return self._estimated[key]

    # Step 4: the model.

    @property
    def screened(self) -> list[str]:
        """The people on whom slow models are tried first, if there are enough to save by it."""
        if len(self.people) < 2 * SCREENED_PEOPLE or not any(map(is_slow, self.spec.models)):
            return []
        order = random_stream(self.spec.seed, "subset").permutation(sorted(self.people))
        return sorted(order[:SCREENED_PEOPLE].tolist())

    @cached_property
    def dropped(self) -> pd.DataFrame:
        if not self.screened:
            return pd.DataFrame({"model": pd.Series(dtype="str")})
        entries, scoring = self.spec.models, self.scoring
        settings = self.evidence_settings(entries, scoring) | {"participants": self.screened}
        lost = rankings.clear_losers(self._start(f"{MODELS}/subset", settings).table("evidence"))
        kept = [e for e in entries if not is_slow(e) or e.title not in set(lost["model"])]
        spared = kept + ([] if self.able(kept, scoring) else self.able(entries, scoring))
        return lost[~lost["model"].isin([entry.title for entry in spared])].reset_index(drop=True)

    @cached_property
    def comparison(self) -> NamedJob:
        kept = [e for e in self.spec.models if e.title not in set(self.dropped["model"])]
        return self._start(MODELS, self.evidence_settings(kept, self.scoring))

    @cached_property
    def evidence(self) -> pd.DataFrame:
        return rankings.per_person(self.comparison.table("evidence"))

    @cached_property
    def models(self) -> pd.DataFrame:
        return rankings.of_models(self.comparison.table("evidence"))

    @cached_property
    def ranked_models(self) -> list[ModelSpec]:
        entries = {entry.title: entry for entry in self.spec.models}
        return [entries[title] for title in self.models["model"]]

    # Step 5: the effects.

    @cached_property
    def main(self) -> Analysis:
        entries = self.able(self.ranked_models, self.scoring)
        able = [self._main_with(entry, self.scoring) for entry in entries]
        return next(filter(self._is_within_limits, able), able[0])

    def _is_within_limits(self, analysis: Analysis) -> bool:
        """A sampled model's population takes fewer series than the one checked at the start."""
        try:
            if isinstance(analysis.entry.model, SampledModel):
                self.job(self.population_settings(analysis)).later_work()
        except LimitError:
            return False
        return True

    def _main_with(self, entry: ModelSpec, scoring: Scoring) -> Analysis:
        asked = {each.text: each.text for each in self.spec.hypotheses}
        return Analysis(MAIN, entry, scoring, asked, {"sensitivity": bool(asked)})

    def likely_main(self) -> Analysis:
        """One that the study could come to, so that it can be checked at the start."""
        for scoring in self.spec.scorings:
            if able := self.able([self.simplest, *self.spec.models], scoring):
                return self._main_with(able[0], scoring)
        allowed = [s for s in self.spec.scorings if self.spec.response in (None, s.response)]
        known = [self.estimated(entry, each) for entry in self.spec.learners for each in allowed]
        for quantity in self.spec.quantities:
            quantity.require_among(known, "tests")
        message = "no one model has all the parameters that are named. Test them in two studies."
        raise SpecError(message, field="formulas" if self.spec.formulas else "tests")

    def population_settings(self, analysis: Analysis) -> dict[str, Any]:
        settings = self.spec.model_dump(include=set(RegressionSpec.own_fields()))
        if analysis.title != MAIN:
            known = self.estimated(analysis.entry, analysis.scoring)
            formulas = {name: text for name, text in self.spec.formulas.items() if name in known}
            # Without some people, a score may have so few values that it would be asked about.
            settings |= {"formulas": formulas, "contrasts": [], "whole_numbers": "scores"}
            settings["effort"] = min(
                self.spec.effort, ALTERNATIVE_EFFORT * max(1, self.spec.effort)
            )
        return settings | {
            "kind": "population",
            "models": [analysis.entry],
            "tests": list(dict.fromkeys(analysis.asked.values())),
            "formula": self.spec.whole_formula,
            **analysis.scoring.settings,
            **analysis.changes,
        }

    def population(self, analysis: Analysis) -> NamedJob:
        def job() -> JobKind:
            return self.job(self.population_settings(analysis), abridged=analysis.title != MAIN)

        name = f"{ROBUSTNESS}/{analysis.title}" if analysis.title != MAIN else EFFECTS
        return self.jobs.start(name, job)

    # Step 7: recovery.

    @property
    def recovery(self) -> NamedJob:
        return self._start(RECOVERY, self.recovery_settings(self.ranked_models, self.main))

    def recovery_settings(self, ranked: Sequence[ModelSpec], main: Analysis) -> dict[str, Any]:
        """Of the main analysis's model and its nearest rivals."""
        rivals = [entry for entry in ranked if entry != main.entry]
        return {
            "kind": "recovery",
            "models": [main.entry, *rivals][:RECOVERED_MODELS],
            "generators": "resample",
            "simulations": self.spec.simulations,
            "restarts": self.spec.restarts or 0,
            "effort": max(0.01, RECOVERY_EFFORT * self.spec.effort),
            **main.scoring.settings,
        }


def is_slow(entry: ModelSpec) -> bool:
    return get_model(entry.name).search_seconds > SLOW_SECONDS
