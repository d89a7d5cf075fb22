"""A study as the parts of a paper: results, methods, references and what reviewers ask for."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import takewhile

from latentfit.analysis.hypotheses import LEARNING_RATES, WHEN_TO_REFIT
from latentfit.data.trials import Reading
from latentfit.inference.population.convergence import FEWEST_DRAWS, MOST_R_HAT
from latentfit.inference.population.hierarchy import INTERCEPT_SD, LKJ_SHAPE
from latentfit.jobs import methods
from latentfit.jobs.section import Block, Drawing, Heading, Manuscript, Points
from latentfit.jobs.table_layout import WrittenTable
from latentfit.kinds.study.layouts import LAYOUTS, short
from latentfit.kinds.study.prose import MOST_TOLD, Prose
from latentfit.kinds.study.protocol import MAIN
from latentfit.kinds.study.robustness import FITTED
from latentfit.models.registry import all_models
from latentfit.wording import capitalised, counted, joined

MOST_WORDS, MOST_ROWS = 500, 200
IN_RESULTS = ("models", "hypotheses", "robustness")
SOURCES = (
    "Kruschke, J. K. (2021). Bayesian analysis reporting guidelines. Nature Human Behaviour, 5, "
    "1282-1291.",
    "Wilson, R. C., & Collins, A. G. E. (2019). Ten simple rules for the computational modeling "
    "of behavioral data. eLife, 8, e49547.",
    *methods.SELECTION_SOURCES["Random-effects model selection"],
    *methods.CONVERGENCE_SOURCES["R-hat and effective draws"],
)
CHECKLIST = {
    "Data and exclusions": "sample",
    "Results without a model": "outcome_history",
    "Likelihoods and hierarchy": "Methods",
    "Priors": "priors",
    "A prior predictive check": "prior_check",
    "Software and seeds": "Methods",
    "Convergence": "analysis",
    "Parameter recovery": "parameter_recovery",
    "Model recovery": "model_recovery",
    "Model comparison, with its uncertainty": "models",
    "Predictive checks": "checks",
    "Whether rivals miss the change after each outcome": "checks",
    "Estimates with intervals": "hypotheses",
    "Sensitivity": "robustness",
    "The posterior draws": "draws.nc",
}


class Paper:
    def __init__(self, prose: Prose, drawings: Sequence[Drawing], reading: Reading) -> None:
        self.prose, self.spec, self.reading = prose, prose.spec, reading
        self.figures = {
            each.name: replace(each, title=f"Figure {number}. {each.title}")
            for number, each in enumerate(drawings, 1)
        }
        layouts = {short(each.name): each for each in LAYOUTS if short(each.name) in prose.tables}
        first = [name for name in IN_RESULTS if name in layouts]
        later = [name for name in layouts if name not in (*first, "steps")]
        self.tables: dict[str, WrittenTable] = {}
        for names, prefix in ((first, ""), (later, "S")):
            for number, name in enumerate(names, 1):
                layout, frame = layouts[name], prose.tables[name]
                table = layout.written(
                    frame[layout.only(frame)] if layout.only else frame, MOST_ROWS
                )
                title = f"Table {prefix}{number}. {table.title}"
                self.tables[name] = replace(table, title=title, rows=_without_repeats(table))

    def manuscript(self) -> Manuscript:
        prose, caveats = self.prose, list(self.prose.caveats())
        shown: list[Block] = [*self.figures.values()]
        shown += [self.tables[name] for name in IN_RESULTS if name in self.tables]
        people = counted(prose.sample["n_participants"], "participant")
        return Manuscript(
            self._title(),
            "; ".join([f"A latentfit study of {people}", *self.spec.tests[:MOST_TOLD]]),
            [
                Heading("Answer", [*prose.headline()]),
                *[Heading("Before you rely on it", [Points(caveats)])] * bool(caveats),
                Heading("Results", [*self.results(), *shown]),
                *[Heading("Planning a follow-up", self._follow_up())] * bool(self.spec.tests),
                Heading("Methods", list(self.methods())),
                Heading("References", [Points(self.references(), "references")]),
                Heading("Checklist for reviewers", [self._checklist()]),
                Heading("Appendix", list(self._appendix()), folded=True),
            ],
        )

    def _follow_up(self) -> list[Block]:
        tests = [word for test in self.spec.tests[:1] for word in ("--test", test)]
        command = shlex.join(["latentfit", "plan", "DIR", *tests, "--out", "plan"])
        text = (
            "A plan gives the number of people that a follow-up needs, a paragraph for its "
            "preregistration, and its study file. Choose “Study plan” on this study's page, or "
            "run this with DIR as the folder of these results. Add --effect with the smallest "
            "effect that would matter."
        )
        return [text, Points([command], "verbatim")]

    def _title(self) -> str:
        if not self.spec.tests:
            return "Which model describes people, and how well?"
        if self.spec.tests[1:]:
            return "Do the hypotheses hold?"
        quantity = self.prose.rows("hypotheses")[0]["quantity_words"]
        columns = self.spec.hypotheses[0].columns
        if len(columns) > 1:
            return f"Does {quantity} depend on the interaction of {joined(columns)}?"
        return f"Does {quantity} {f'depend on {columns[0]}' if columns else 'differ from 0'}?"

    def label(self, name: str) -> str:
        """Of the table, or for `name figure` the figure. Empty if there is none."""
        found = self.tables.get(name) or self.figures.get(name.removesuffix(" figure"))
        return found.title.partition(".")[0] if found else ""

    def _cited(self, sentences: Iterable[str], *names: str) -> list[str]:
        """With a pointer at the end of the last."""
        said, labels = list(sentences), "; ".join(filter(None, map(self.label, names)))
        if not (said and labels):
            return said
        last = said[-1].removesuffix(".")
        return [
            *said[:-1],
            f"{last[:-1]}; {labels})." if last[-1] == ")" else f"{last} ({labels}).",
        ]

    def results(self) -> list[str]:
        """With as many of the effects as the limit of words allows. The table has them all."""
        for most in range(len(self.prose.rows("hypotheses")), -1, -1):
            paragraphs = [" ".join(each) for each in self._results(most) if each]
            if len(" ".join(paragraphs).split()) <= MOST_WORDS:
                break
        return paragraphs

    def _results(self, most: int) -> Iterator[list[str]]:
        prose, cited = self.prose, self._cited
        yield [
            *cited([prose.people()], "sample", "marks"),
            *cited(prose.behaviour(), "learning_curves figure", "outcome_history"),
        ]
        yield [
            *cited(prose.response(), "responses"),
            *cited([prose.leading_model()], "models figure", "models"),
            prose.fit(),
            *cited([prose.checks()], "checks"),
        ]
        named, leading = set[str](), prose.leading_answers(most)
        for row in leading:
            effect = prose.effect(row, with_name=row["quantity_words"] not in named)
            said = [f"{capitalised(effect)}."], [prose.verdict(row)]
            pointers = ("effects figure", "hypotheses"), ("robustness figure", "robustness")
            yield [
                sentence
                for each, to in zip(said, pointers, strict=True)
                for sentence in cited(each, *to * (not named))
            ]
            named.add(row["quantity_words"])
        if len(leading) < len(prose.rows("hypotheses")):
            yield [f"{self.label('hypotheses')} gives the other effects.", *prose.chance()]
        else:
            yield list(prose.chance())
        yield [
            *cited(prose.reliability(), "test_retest"),
            *cited(prose.recovery(), "recovery figure", "parameter_recovery", "model_recovery"),
        ]

    def methods(self) -> Iterator[str]:
        spec = self.spec
        yield " ".join(self._data())
        yield " ".join(self._comparison())
        yield " ".join(self._population())
        if spec.tests:
            yield " ".join(self._robustness())
        yield (
            f"For recovery, {spec.simulations:,} series were simulated from the main model and "
            "from each of its nearest rivals, with the participants' fitted parameters and their "
            "own outcomes, with noise that drifted like theirs where the answers were ratings. "
            "They were fitted again by maximum likelihood. The lowest BIC won."
        )

    def _data(self) -> Iterator[str]:
        spec, prose = self.spec, self.prose
        yield (
            f"The analysis was run with latentfit {prose.main['software']} (seed {spec.seed}), and "
            f"can be repeated from its study file ({self.label('settings')})."
        )
        reasons = "; ".join(dict.fromkeys(spec.exclude.values()))
        yield f"The reasons for exclusion were: {reasons}." if reasons else "Nobody was excluded."
        yield from methods.describe_sessions(spec)
        ends = " used only the ends of the scale," * (prose.answer == "rating")
        backwards = " seemed to answer backwards," * (prose.answer != "amplitude")
        yield (
            f"Participants were marked if they nearly always gave one {prose.answer},{ends}"
            f"{backwards} or were fitted no better by any learning model than by a constant. The "
            "marks, the response model and the learning model were chosen without sight of groups "
            "or scores."
        )

    def _comparison(self) -> Iterator[str]:
        spec, prose, models = self.spec, self.prose, all_models()
        scoring = next(
            each
            for each in spec.scorings
            if (each.response, each.rescale) == (prose.main["response"], prose.main["rescale"])
        )
        if len(spec.scorings) > 1:
            yield (
                f"A response model says how {prose.answer}s scatter around a learner's prediction. "
                f"We compared those of {self.label('responses')} by their evidence (marginal "
                f"likelihood) under the {prose.name_of(prose.rows('responses')[0]['model'])} model."
            )
        yield methods.describe_response(spec.model_copy(update=scoring.settings))
        *others, last = (
            prose.name_of(entry.title)
            + (f" ({model.cited_as})" if model and model.cited_as else "")
            for entry in spec.models
            for model in [models.get(entry.name)]
        )
        yield f"The candidate models were {', '.join(others)} and {last}."
        if any(e.share for e in spec.models) and all(e.scope != "cue" for e in spec.models):
            yield "Each model had one set of parameters for all of a session's cues."
        yield (
            "Each series' evidence was estimated by importance sampling, and summed within "
            "participants. The models were compared by random-effects selection (Stephan et al., "
            "2009; Rigoux et al., 2014)."
        )
        if dropped := self.label("dropped"):
            yield f"Slow models that lost clearly on a random subset were dropped ({dropped})."

    def _population(self) -> Iterator[str]:
        spec, main = self.spec, self.prose.main
        several = main["n_series"] > main["n_participants"]
        own = "".join(f"; {name} ~ {text}" for name, text in spec.formulas.items())
        yield (
            f"The {self.prose.name_of(main['model'])} model was then fitted to all participants "
            "together, as a hierarchical Bayesian model. On the probit scale of its prior "
            f"({self.label('priors')}), each parameter was the sum of fixed effects "
            f"(~ {main['formula']}{own}) and a normal effect of the participant"
            f"{' and of the series' * several}."
        )
        if main["coding"]:
            yield f"Of the predictors, {main['coding']}."
        correlations = (
            f"the correlations among the model's parameters LKJ({LKJ_SHAPE:g})"
            if spec.covariance == "full"
            else "no correlations"
        )
        yield (
            f"The priors were Normal(0, {INTERCEPT_SD:g}) for intercepts, Normal(0, "
            f"{spec.effect_prior:g}) for other effects and half-normal({spec.spread_prior:g}) for "
            f"SDs, with {correlations}."
        )
        yield (
            f"Markov chains ran until every effect had a nested R-hat under {MOST_R_HAT} "
            f"(Margossian et al., 2025) and {FEWEST_DRAWS} effective draws (Vehtari et al., 2021), "
            f"which they {'reached' if main['converged'] else 'did not reach'} "
            f"({self.label('analysis')}). We report posterior means and central 95% credible "
            "intervals for the typical participant."
        )

    def _robustness(self) -> Iterator[str]:
        rows = [row for row in self.prose.rows("robustness") if row["alternative"] != MAIN]
        names = dict.fromkeys(r["alternative"] for r in rows if r["method"] == FITTED)
        others = (name for name in names if "prior at" not in name and "participant" not in name)
        refitted = joined(name if "without" in name else f"with the {name}" for name in others)
        priors = "with the effects' prior at half and twice its width, and " * self.spec.has_effects
        yield (
            f"Each hypothesis was tested again {priors}without each participant in turn, by "
            "Pareto-smoothed reweighting (Vehtari et al., 2024), or by a new fit "
            f"{WHEN_TO_REFIT}."
        )
        if refitted:
            yield f"New fits were also made {refitted}."
        yield from self._implied_rates({row["model"] for row in rows})
        yield "An effect was taken to hold if every interval excluded 0 on the same side."

    def _implied_rates(self, models: set[str]) -> Iterator[str]:
        tested = {name for each in self.spec.hypotheses for name in each.names}
        rates = {name for name in tested if f"learning_{name}" in LEARNING_RATES}
        lacking = joined(
            self.prose.name_of(entry.title)
            for entry in self.spec.models
            if entry.title in models
            if rates - ({p.name for p in entry.model.parameters} - entry.fixed.keys())
        )
        if lacking or tested & LEARNING_RATES.keys():
            yield (
                "A model's implied learning rate is the share of its error by which its "
                "prediction moves, on the participants' own schedules."
            )
        if lacking:
            yield f"It stood for the tested rate under {lacking}."

    def references(self) -> list[str]:
        models = (all_models().get(entry.name) for entry in self.spec.models)
        cited = (line for model in models if model for line in model.citation.splitlines())
        software = f"The latentfit developers. latentfit, version {version('latentfit')}."
        reweighting = [methods.REWEIGHTING_SOURCE] * bool(self.spec.tests)
        return sorted({*cited, *SOURCES, *reweighting, software})

    def _checklist(self) -> WrittenTable:
        places = {"Methods": "Methods", "draws.nc": "draws.nc"}
        if not self.spec.tests:
            places["hypotheses"] = "5-effects/typical_values.csv"
        rows = [
            [item, places.get(place) or self.label(place) or "Not done"]
            for item, place in CHECKLIST.items()
        ]
        note = "After Wilson and Collins (2019) and Kruschke (2021)."
        return WrittenTable("", note, ["Item", "Where"], [False, False], rows, omitted=0, file="")

    def _appendix(self) -> Iterator[Block]:
        excluded = (f"Excluded {name}: {why}" for name, why in self.spec.exclude.items())
        of_file = (note.statement for note in self.reading.all_notes())
        if notes := [*self.prose.notes(), *excluded, *of_file]:
            yield Points(notes)
        yield "The file was read as follows."
        yield Points(self.reading.describe().splitlines(), "verbatim")
        yield from (table for name, table in self.tables.items() if name not in IN_RESULTS)


def _without_repeats(table: WrittenTable) -> list[list[str]]:
    """As in a printed table, a row's first labels are left out where they are those above."""
    rows = [list(row) for row in table.rows]
    for row, above in zip(rows[1:], table.rows, strict=False):
        for column in takewhile(lambda k: not table.numeric[k], range(len(row) - 1)):
            if row[column] != above[column]:
                break
            row[column] = ""
    return rows
