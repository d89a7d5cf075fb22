"""A study as a job: its protocol's rounds, their likely cost, and what is stored."""

from collections.abc import Iterator
from contextlib import suppress

from latentfit.data.errors import TableError
from latentfit.data.trials import Trials
from latentfit.inference.records import Rounds
from latentfit.jobs.checks import checked, for_design
from latentfit.jobs.fits import Planned, Workload
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.named import KeepTable, Waiting
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.study import tables
from latentfit.kinds.study.layouts import RECORD
from latentfit.kinds.study.protocol import Protocol, is_slow
from latentfit.kinds.study.section import StudySection
from latentfit.kinds.study.settings import StudySpec, origins, with_candidates

USUAL_POPULATION_FITS = 6
"""The main analysis, two other responses, another model, and two without some people."""
CHOICE_OF_TRIALS = ("participants", "sessions", "join_sessions", "cues")


class Study(JobKind):
    name = "study"
    title = "Study"
    purpose = (
        "Does my hypothesis hold? Chooses the response and the model by the evidence, estimates "
        "the effect, tests how robust it is, and writes the results section."
    )
    settings = StudySpec
    section = StudySection
    steps = (KeepTable,)
    capabilities = Capabilities(
        command="study",
        follows=(),
        starts_from_data=True,
        fixes_exclusions=True,
        uses_covariates=True,
        reports_fits=False,
        reports_while_running=True,
    )
    spec: StudySpec
    trials: Trials

    @classmethod
    def complete_settings(cls, spec: StudySpec, trials: Trials | None) -> StudySpec:
        if trials:
            if trials.is_schedule:
                raise TableError("This table is a schedule, and a study needs ratings.")
            spec.check_wording()
            spec = with_candidates(spec, trials)
        spec, has_data = for_design(spec, trials), trials is not None
        # What one response holds fixed is left to the job that uses it.
        each = [scoring.settings for scoring in spec.scorings] or [{}]
        first, *_ = (checked(spec.model_copy(update=settings), has_data) for settings in each)
        pairs = zip(spec.models, first.models, strict=True)
        models = [entry.model_copy(update={"share": settled.share}) for entry, settled in pairs]
        tests = [hypothesis.text for hypothesis in spec.hypotheses]
        return spec.model_copy(update={"models": models, "tests": tests})

    def first_round(self) -> list[Planned]:
        return []

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        protocol, known = Protocol(self.spec, self.trials, rounds), {}
        with suppress(Waiting):
            for name, table in tables.as_they_come(protocol):
                known[name] = table
        return protocol.jobs.next_round(known)

    def later_work(self) -> Workload:
        """As if the simplest model leads, and half of the slow ones outlast the subset."""
        spec, protocol = self.spec, Protocol(self.spec, self.trials, [])
        main, simplest = protocol.likely_main(), protocol.simplest
        population = protocol.job(protocol.population_settings(main)).workload()
        total = population.times(USUAL_POPULATION_FITS if spec.tests else 1)
        for scoring in spec.scorings:
            total += protocol.job(protocol.evidence_settings([simplest], scoring)).workload()
        screened = len(protocol.screened) / len(protocol.people) or 1
        for entry in (entry for entry in spec.models if entry != simplest):
            work = protocol.job(protocol.evidence_settings([entry], main.scoring)).workload()
            total += work.times((1 + screened) / 2 if is_slow(entry) else 1)
        return total + protocol.job(protocol.recovery_settings(spec.models, main)).workload()

    def conclude(self, rounds: Rounds) -> Tables:
        protocol = Protocol(self.spec, self.trials, rounds)
        found = dict(tables.as_they_come(protocol)) | dict(tables.at_the_end(protocol))
        return found | {f"{RECORD}/settings": origins(self.spec, self._by_default())}

    def _by_default(self) -> StudySpec:
        """With the candidates that the user's question and choice of trials would give."""
        blank, given = StudySpec(kind=self.name), {"tests", "formula", *CHOICE_OF_TRIALS}
        asked = blank.model_copy(update={name: getattr(self.spec, name) for name in given})
        settled = self.complete_settings(asked, self.trials)
        return settled.model_copy(update={name: getattr(blank, name) for name in given})
