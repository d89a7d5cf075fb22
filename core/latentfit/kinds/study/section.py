"""What a study tells, also while it runs."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.analysis.learning_curves import LEARNING_CAPTION
from latentfit.data.errors import SpecError
from latentfit.jobs import pilot, study_file
from latentfit.jobs.export import to_csv
from latentfit.jobs.named import NamedJobs
from latentfit.jobs.section import Drawing, Manuscript, Section
from latentfit.jobs.table_layout import Layout, Tables
from latentfit.kinds.study import layouts
from latentfit.kinds.study.layouts import EFFECTS, LAYOUTS, RECORD, STEPS, short
from latentfit.kinds.study.paper import IN_RESULTS, Paper
from latentfit.kinds.study.prose import Prose
from latentfit.kinds.study.protocol import MAIN
from latentfit.kinds.study.settings import Scoring, StudySpec
from latentfit.wording import counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = {
    "learning_curves": ("learning_curves", "Learning curves", LEARNING_CAPTION),
    "models": (
        "evidence_by_participant",
        "Model comparison",
        "Left: the estimated share of the population that follows each model. Right: how far "
        "each model is behind each participant's best one. A gap of 3 means odds of 20 to 1.",
    ),
    "effects": (
        "cells",
        "The effects",
        "The typical participant's value in each condition, with its 95% credible interval. A "
        "score is shown at its mean and 1 SD to either side.",
    ),
    "robustness": (
        "robustness",
        "Robustness",
        "Each effect with its 95% credible interval under each analysis. The band is the main "
        "analysis's interval.",
    ),
    "recovery": (
        "simulated_and_recovered",
        "Parameter recovery",
        "Each point is one simulated series. It lies on the line if its fit found the true value.",
    ),
}
"""By name: the table that it needs, its title and its caption."""


class StudySection(Section):
    spec: StudySpec

    @cached_property
    def _jobs(self) -> NamedJobs:
        return NamedJobs(self.job.load_rounds())

    @cached_property
    def _prose(self) -> Prose:
        return Prose(self.spec, self._found)

    @cached_property
    def _found(self) -> Tables:
        return dict(self.job.stored) or self._jobs.interim_tables()

    @cached_property
    def tables(self) -> Tables:
        """Whole, since a study cannot be narrowed without running it again."""
        steps = [(step.replace("-", ". "), self._outcome(step)) for step in STEPS]
        return self._found | {f"{RECORD}/steps": pd.DataFrame(steps, columns=["step", "outcome"])}

    def _outcome(self, step: str) -> str:
        prose = self._prose
        if step == layouts.BEHAVIOUR:
            return "Learning curves drawn"
        if step == layouts.ROBUSTNESS and not self.spec.tests:
            return "No hypothesis to test"
        if step == layouts.PEOPLE_STEP and "sample" in prose.tables:
            return f"{prose.sample['n_marked']:,} of {prose.sample['n_participants']:,} marked"
        if step == layouts.RESPONSE and (rows := prose.rows("responses")):
            return f"{Scoring(rows[0]['response'], dict(rows[0])).title} leads"
        if step == layouts.MODELS and (rows := prose.rows("models")):
            return f"{prose.name_of(rows[0]['model'])} leads"
        if step == EFFECTS and "analysis" in prose.tables:
            return f"Estimated under {prose.name_of(prose.main['model'])}"
        if self.job.stored:
            return "Done"
        statuses = self._jobs.statuses(step)
        done = statuses.total() - statuses["pending"] - statuses["provisional"]
        return f"Begun: {counted(done, 'part')} done" if statuses else "Waiting"

    @property
    def layouts(self) -> Sequence[Layout]:
        brief = ("steps", *IN_RESULTS)
        return [e if short(e.name) in brief else replace(e, detail="series") for e in LAYOUTS]

    @property
    def subject(self) -> str:
        return joined(self.spec.tests)

    def findings(self) -> Iterator[str]:
        return self._prose.headline()

    def caveats(self) -> Iterator[str]:
        return self._prose.caveats()

    def methods(self) -> Iterator[str]:
        return self._paper.methods() if self.job.stored else iter(())

    @cached_property
    def _paper(self) -> Paper:
        assert self.job.trials is not None
        drawn = [self._drawing(name) for name in FIGURES if FIGURES[name][0] in self._prose.tables]
        return Paper(self._prose, drawn, self.job.trials.reading)

    def manuscript(self) -> Callable[[], Manuscript] | None:
        return (lambda: self._paper.manuscript()) if self.job.stored else None

    def figures(self) -> Iterator[Drawing]:
        """The answer's own figure first."""
        return map(self._drawing, dict.fromkeys(["robustness", "effects", "models", *FIGURES]))

    def _drawing(self, name: str) -> Drawing:
        table, title, caption = FIGURES[name]
        return Drawing(
            name, title, caption, partial(self._drawn, name), partial(self._needs, table)
        )

    def _needs(self, table: str) -> None:
        if table not in self._prose.tables or not self.job.stored:
            raise SpecError(f"This study has no {table.replace('_', ' ')} to draw.")

    def _drawn(self, name: str) -> "Figure":
        from latentfit.drawing.behaviour import learning_curves
        from latentfit.kinds.study import figures

        if name == "learning_curves":
            assert self.job.trials is not None
            return learning_curves(self.job.trials, self.spec.scope(self.job.trials))
        figure: Figure = getattr(figures, name)(self._prose, self.whole.colours)
        return figure

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        if not self.job.stored:
            return {}
        found: dict[str, Callable[[], bytes]] = {
            study_file.NAME: self._study_file,
            "draws.nc": partial(self._of_main_analysis, "draws.nc"),
            pilot.NAME: self._pilot_file,
        }
        taken = Counter[str]()
        for row in self._prose.rows("jobs"):
            taken[folder := _folder(row["job"])] += 1
            folder += f"-{taken[folder]}" * (taken[folder] > 1)
            for name in row["tables"].split():
                if f"{folder}/{name}" not in self._found:
                    found[f"{folder}/{name}.csv"] = partial(self._step_table, row["job"], name)
        return found

    def _step_table(self, job: str, name: str) -> bytes:
        return to_csv(self._jobs[job].table(name))

    def _of_main_analysis(self, name: str) -> bytes:
        from latentfit.kinds.registry import get_kind, stored_spec  # It lists this kind too.

        settings = self._prose.tables["jobs"].set_index("job")["settings"]
        spec = stored_spec(json.loads(settings[EFFECTS]))
        result = self._jobs[EFFECTS].result(spec, self.job.load_trials)
        return get_kind(spec.kind).section(result, result).files()[name]()

    def _pilot_file(self) -> bytes:
        """The main analysis's, with the verdicts and with what the other analyses found."""
        file = pilot.PilotFile.model_validate_json(self._of_main_analysis(pilot.NAME))
        (main,), found = file.populations, self.job.stored
        rows = (found[name] for name in ("hypotheses", "robustness") if name in found)
        reported = [r for t in rows for r in pilot.Reported.each_of(t) if r.alternative != MAIN]
        others = [x for x in self.spec.responses if x.partition("+")[0] != main.settings.response]
        populations = [main.model_copy(update={"reported": reported})]
        changes = {"populations": populations, "other_responses": others}
        return file.model_copy(update=changes).content()

    def _study_file(self) -> bytes:
        assert self.job.trials is not None
        return study_file.StudyFile.of(self.spec, self.job.trials.reading.stated).text()


def _folder(job: str) -> str:
    """A job's name can hold a participant's id or a model's label, which must not be a path."""
    step, _, rest = job.partition("/")
    return "/".join(filter(None, [step, re.sub(r"[\W_]+", "-", rest.lower()).strip("-")[:60]]))
