"""The answers to the hypotheses in their own units, and how far a prior or a person moves them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from latentfit.analysis.hypotheses import LEARNING_RATES, Hypothesis, Quantity, terms_of
from latentfit.data.arrays import Floats
from latentfit.data.errors import SpecError
from latentfit.inference.design_matrix import INTERCEPT, Label, ScaledScore
from latentfit.inference.population.leaving_out import PRIOR_WIDTHS, smoothed
from latentfit.kinds.population.cohort import Cohort
from latentfit.kinds.population.draws import Draws
from latentfit.kinds.population.new_people import weighed_places
from latentfit.kinds.population.rates import implied
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.typical import SCORE_LEVELS, Typical
from latentfit.wording import joined

INTERVAL = ["mean", "lower", "upper"]
_BELOW, _ABOVE = SCORE_LEVELS
_SCORE_CELLS = (_BELOW, "its mean", _ABOVE)


class Reportable(NamedTuple):
    """What one model's population reports on."""

    quantities: list[Quantity]
    hypotheses: list[Hypothesis]
    foci: list[tuple[int, ...]]
    """The sets of parameters whose sensitivity to each person is wanted."""

    @classmethod
    def of(cls, spec: PopulationSpec, cohort: Cohort) -> Self:
        rates = implied(cohort)
        known = {*_estimated(cohort), *rates}
        single = (Quantity((name,), (1,)) for name in (*cohort.designs, *rates))
        stated = (each for each in spec.quantities if known.issuperset(each.names))
        hypotheses = [each for each in spec.hypotheses if known.issuperset(each.names)]
        foci = cohort.foci(hypotheses) if spec.sensitivity else []
        return cls(list(dict.fromkeys([*single, *stated])), hypotheses, foci)


def _estimated(cohort: Cohort) -> list[str]:
    tied = (name for name, leader in cohort.targets[0].tie.items() if leader in cohort.designs)
    return [*cohort.designs, *tied]


def require_answerable(spec: PopulationSpec, cohorts: Sequence[Cohort]) -> None:
    if spec.sensitivity and not spec.tests:
        raise SpecError("it needs a hypothesis to test.", field="sensitivity")
    if not spec.quantities:
        return
    asked, tested = [Reportable.of(spec, c) for c in cohorts], {h.measured for h in spec.hypotheses}
    for quantity in spec.quantities:
        field = "tests" if quantity in tested else "contrasts"
        quantity.require_among([_estimated(cohort) for cohort in cohorts], field)
        if not any(quantity in each.quantities for each in asked):
            rates = joined(name for name in quantity.names if name in LEARNING_RATES)
            message = f"these trials, or these free parameters, leave no {rates} to estimate."
            raise SpecError(message, field=field)
    for cohort, own in zip(cohorts, asked, strict=True):
        designs = list(cohort.designs.values())
        for each in own.hypotheses:
            terms = (t for p in cohort.focus(each.measured) for t in terms_of(designs[p].formula))
            if each.columns and set(each.columns) not in map(set, terms):
                message = f"{each.text} cannot be tested, since its own formula lacks {each.term}."
                raise SpecError(message, field="formulas")


class ContrastDraws(NamedTuple):
    contrast: str
    words: str
    direction: str
    """What its mean's sign says, as a clause."""
    draws: Floats


def interval(draws: Floats) -> list[float]:
    return [draws.mean(), *np.quantile(draws, [0.025, 0.975]).tolist()]


class AskedTerm:
    """A term is averaged over the levels of the other labels, with other scores at their means."""

    def __init__(self, hypothesis: Hypothesis, typical: Typical) -> None:
        self.hypothesis, self.words, self.places = hypothesis, typical.words, typical.places
        by_name = {variable.name: variable for variable in typical.variables}
        self._crossed = [by_name[name] for name in hypothesis.columns]
        rest = typical.cells(*self._crossed)
        self._averaged = list(rest[0])
        cells = list(product(*map(_levels, self._crossed)))
        places = [
            dict(zip(hypothesis.columns, cell, strict=True)) | r for cell in cells for r in rest
        ]
        each = typical.at(places)
        self._values = {cell: np.mean([next(each) for _ in rest], axis=0) for cell in cells}

    def cells(self) -> Iterator[list[Any]]:
        """Each in words and as JSON, with its interval."""
        for cell, draws in self._values.items():
            pairs = list(zip(self._crossed, cell, strict=True))
            words = (
                level_words(v.name, x) if isinstance(v, Label) else f"{v.name} at {x}"
                for v, x in pairs
            )
            levels = {
                v.name: x if isinstance(v, Label) else v.mean + SCORE_LEVELS.get(x, 0) * v.sd
                for v, x in pairs
            }
            yield [", ".join(words) or "everyone", json.dumps(levels), *interval(draws)]

    def answers(self) -> Iterator[ContrastDraws]:
        options = [v.levels[1:] if isinstance(v, Label) else ("",) for v in self._crossed]
        every = []
        # As in formulaic, the first column varies fastest.
        for chosen in (levels[::-1] for levels in product(*options[::-1])):
            pairs = list(zip(self._crossed, chosen, strict=True))
            name = ":".join(
                f"{v.name}[T.{x}]" if isinstance(v, Label) else v.name for v, x in pairs
            )
            sides = [
                {x: 1, v.levels[0]: -1} if isinstance(v, Label) else {_ABOVE: 0.5, _BELOW: -0.5}
                for v, x in pairs
            ]
            draws = sum(
                np.prod([side[x] for side, x in zip(sides, cell, strict=True)]) * self._values[cell]
                for cell in product(*sides)
            )
            every.append(np.asarray(draws))
            yield self._answer(name or INTERCEPT, [(x,) for x in chosen], every[-1])
        if len(every) > 1:
            yield self._answer("mean", options, np.mean(every, axis=0))

    def _answer(self, name: str, chosen: Sequence[Sequence[str]], draws: Floats) -> ContrastDraws:
        levels, rises = dict(zip(self._crossed, chosen, strict=True)), int(draws.mean() > 0)
        parts = [_phrases(variable, levels[variable]) for variable in _session_last(self._crossed)]
        averaged = f", averaged over {joined(self._averaged)}," * bool(self._averaged)
        if not parts:
            direction = f"{self.words}{averaged} was {('below', 'above')[rises]} 0"
            return ContrastDraws(
                name, f"the typical person's value{_aside(averaged)}", direction, draws
            )
        nouns = [noun for noun, _ in parts]
        more = ("more negative", "more positive") if parts[1:] else ("lower", "higher")
        direction = (
            f"{' in '.join([*nouns[1:], self.words])}{averaged} was {more[rises]} {parts[0][1]}"
        )
        return ContrastDraws(name, " in ".join(nouns) + _aside(averaged), direction, draws)


def _aside(clause: str) -> str:
    return clause and f" ({clause.strip(', ')})"


def _phrases(variable: Label | ScaledScore, levels: Sequence[str]) -> tuple[str, str]:
    """Its contrast as a noun, and as what follows "higher". Between a and b means a minus b."""
    if isinstance(variable, ScaledScore):
        return f"the change per SD of {variable.name}", f"with higher {variable.name}"
    first = level_words(variable.name, variable.levels[0])
    later, average = (
        joined(level_words(variable.name, x) for x in levels),
        "average " * (len(levels) > 1),
    )
    on_average = average and "on average "
    if variable.name == "session":
        return (
            f"the {average}change from {first} to {later}",
            f"{on_average}at {later} than at {first}",
        )
    noun = f"average difference of {later} from" if average else f"difference between {later} and"
    return f"the {noun} {first}", f"{on_average}for {later} than for {first}"


def level_words(label: str, level: str) -> str:
    """A code such as 2 or B means nothing without its column."""
    return level if len(level) > 2 and level[0].isalpha() else f"{label} {level}"


def _levels(variable: Label | ScaledScore) -> Sequence[str]:
    return variable.levels if isinstance(variable, Label) else _SCORE_CELLS


def _session_last(variables: Sequence[Label | ScaledScore]) -> list[Label | ScaledScore]:
    return sorted(
        variables, key=lambda each: (each.name == "session", isinstance(each, ScaledScore))
    )


def answered(questions: Iterable[AskedTerm]) -> pd.DataFrame:
    rows = [
        [
            q.hypothesis.text, a.contrast, q.words, a.words, *interval(a.draws),
            (a.draws > 0).mean(), a.direction, q.hypothesis.quantity, q.hypothesis.term,
        ]
        for q in questions
        for a in q.answers()
    ]  # fmt: skip
    labels = ["hypothesis", "contrast", "quantity_words", "contrast_words"]
    more = ["p_positive", "direction_words", "parameter", "term"]
    return pd.DataFrame(rows, columns=[*labels, *INTERVAL, *more])


def cells_of(questions: Iterable[AskedTerm]) -> pd.DataFrame:
    rows = [[q.hypothesis.text, *row] for q in questions for row in q.cells()]
    return pd.DataFrame(rows, columns=["hypothesis", "cell", "levels", *INTERVAL])


def every_term(cohort: Cohort, persons: Iterable[Typical]) -> Iterator[AskedTerm]:
    """Of each quantity, its typical value and each term of its formulas."""
    terms = [terms_of(design.formula) for design in cohort.designs.values()]
    for person in persons:
        own = (term for p in cohort.focus(person.quantity) for term in terms[p])
        for columns in {frozenset(term): term for term in ((), *own)}.values():
            yield AskedTerm(Hypothesis(person.quantity, columns), person)


def sensitivity(
    questions: Sequence[AskedTerm], cohort: Cohort, draws: Draws, people: Mapping[str, Floats]
) -> pd.DataFrame:
    """Each change reweights the draws by how it bears on the quantity's own parameters.

    What it does through the other parameters is added to first order. Weights for those too
    would make Pareto k high for anyone whose noise is unusual, whatever the hypothesis.
    """
    hierarchy, kept = cohort.hierarchy, weighed_places(draws)
    is_effect = np.zeros(hierarchy.prior_sd.shape)
    for row, design in zip(is_effect, cohort.designs.values(), strict=True):
        row[: len(design.terms)] = [term != INTERCEPT for term in design.terms]
    squares = np.einsum(
        "pk,pkcd->pcd", is_effect * hierarchy.prior_precision, draws.coefficients**2
    )
    squares, rows = squares.reshape(len(squares), -1), []
    foci = cohort.foci([question.hypothesis for question in questions])
    for question in questions:
        focus, answers = cohort.focus(question.hypothesis.measured), list(question.answers())
        changes: list[tuple[str, str, Any, Floats, Floats]] = []
        for name, width in PRIOR_WIDTHS.items():
            logs = (1 - width**-2) / 2 * squares[:, question.places]
            changes.append((name, "", slice(None), logs[list(focus)].sum(axis=0), logs.sum(axis=0)))
        pairs = zip(people["focused"][:, foci.index(focus)], people["log_likelihood"], strict=True)
        weighed = np.searchsorted(question.places, kept)
        for name, (own, whole) in zip(cohort.table["participant"].unique(), pairs, strict=True):
            changes.append(("without", name, weighed, -own, -whole))
        intervals = [np.array(interval(answer.draws)) for answer in answers]
        for change, participant, among, own, whole in changes:
            weights, k = smoothed(own)
            for answer, main in zip(answers, intervals, strict=True):
                moved = _moved(main, answer.draws[among], weights, whole - own)
                rows.append(
                    [question.hypothesis.text, answer.contrast, change, participant, *moved, k]
                )
    labels = ["hypothesis", "contrast", "change", "participant"]
    return pd.DataFrame(rows, columns=[*labels, *INTERVAL, "pareto_k"])


def _moved(main: Floats, draws: Floats, weights: Floats, rest: Floats) -> Floats:
    """The interval, shifted and stretched as the weights shift and stretch the draws.

    Weighted quantiles are so noisy that the worst of many people would be chance's choice.
    """
    mean = weights @ draws
    stretch = np.sqrt(weights @ (draws - mean) ** 2 / (draws.var() + 1e-300))
    shift = mean - draws.mean() + weights @ ((draws - mean) * (rest - weights @ rest))
    return np.asarray(main[0] + shift + stretch * (main - main[0]))
