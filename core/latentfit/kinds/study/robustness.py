"""Whether a conclusion survives other defensible analyses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.hypotheses import LEARNING_RATES, Hypothesis, needs_new_fit, side
from latentfit.data.arrays import Ints
from latentfit.data.errors import InputError, LatentfitError, StoreError, describe_failure
from latentfit.inference.population.convergence import is_enough
from latentfit.inference.population.leaving_out import PRIOR_WIDTHS
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.study.protocol import MAIN, Analysis, Protocol
from latentfit.kinds.study.settings import BASELINE, Scoring
from latentfit.wording import joined

HOLDS, FRAGILE, NOT_SHOWN, UNSETTLED = "holds", "fragile", "not shown", "unsettled"
PROVISIONAL = "provisional"
REWEIGHTED, FITTED = "reweighted", "fitted"
KEY = ["hypothesis", "contrast"]
LABELS = [*KEY, "alternative", "model", "response", "rescale"]
COLUMNS = [
    *LABELS, "mean", "lower", "upper", "method", "pareto_k", "converged", "evidence_difference",
]  # fmt: skip
MOST_REFITS = 12
"""Of the people whose absence reweighting cannot stand in for: the least favourable ones."""
MOST_NAMED = 4
"""Of the people without any one of whom a conclusion changes."""
PLAIN_RESPONSE = "gaussian"
PRIORS = {
    "half_prior": "prior at half its width",
    "double_prior": "prior at twice its width",
}


def estimates(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """A population's rows, under the user's own hypotheses."""
    asked = pd.DataFrame(analysis.asked.items(), columns=["hypothesis", "stated"])
    rows = asked.merge(table.rename(columns={"hypothesis": "stated"})).assign(
        alternative=analysis.title,
        model=analysis.entry.title,
        response=analysis.scoring.response,
        rescale=analysis.scoring.rescale,
    )
    return rows[[*LABELS, *rows.columns.drop([*LABELS, "stated"])]]


class Alternatives:
    def __init__(self, protocol: Protocol) -> None:
        self.protocol, self.spec, self.main = protocol, protocol.spec, protocol.main
        self.not_run: dict[str, str] = {}
        """Those that these data do not allow, with the reasons."""

    def table(self, main: pd.DataFrame) -> pd.DataFrame:
        rows = estimates(self.main, self.protocol.population(self.main).table("sensitivity"))
        rows = rows.assign(method=REWEIGHTED, converged=~needs_new_fit(rows, main))
        rows["alternative"] = [
            PRIORS[change] if change in PRIORS else _without(person)
            for change, person in zip(rows["change"], rows["participant"], strict=True)
        ]
        is_prior = rows["change"].isin(PRIORS)
        of_priors = rows[is_prior & self.spec.has_effects]
        of_people = _least_favourable_first(rows[~is_prior], main)
        others = [self.main, *self._responses(), *self._models(), *self._unmarked()]
        refits = [*self._prior_refits(of_priors), *self._person_refits(of_people, main)]
        for analysis in others + refits:
            self._start(analysis)

        def with_refits(rows: pd.DataFrame) -> pd.DataFrame:
            again = self._fitted([a for a in refits if a.title in set(rows["alternative"])])
            both = pd.concat([*again, rows], ignore_index=True)
            return both.drop_duplicates([*KEY, "alternative"])

        priors = with_refits(of_priors).sort_values("alternative", kind="stable")
        worst = _least_favourable_first(with_refits(of_people), main)
        stood = _main_side(worst, main)
        decides = (stood != 0) & (side(worst) != stood) & (worst["place"] < MOST_NAMED)
        worst = worst[decides | (worst["place"] == 0)]
        rows = pd.concat([*self._fitted(others), priors, worst], ignore_index=True)
        rows["pareto_k"] = rows["pareto_k"].clip(-99, 99)  # JSON has no infinity.
        words = main[[*KEY, "contrast_words"]]
        return words.merge(rows[COLUMNS], "left", KEY)[[*COLUMNS, "contrast_words"]]

    def _start(self, analysis: Analysis) -> None:
        """Leaving people out can leave too few, and a rival model may be unable to run."""
        job = self.protocol.population(analysis)
        try:
            if not job.rounds:
                job.kind.later_work()
            _ = job.next_round
        except StoreError:  # A database that is briefly away must not change a verdict.
            raise
        except (LatentfitError, ArithmeticError, ValueError) as error:
            reason = error.problems[0].fault if isinstance(error, InputError) else ""
            self.not_run[analysis.title] = reason or describe_failure(error)
            del self.protocol.jobs.started[job.name]

    def _fitted(self, analyses: Sequence[Analysis]) -> list[pd.DataFrame]:
        return [
            estimates(each, self.protocol.population(each).table("hypotheses")).assign(
                method=FITTED,
                evidence_difference=np.float64(each.evidence_difference),
                converged=_has_converged if each.title != MAIN else lambda rows: rows["converged"],
            )
            for each in analyses
            if each.title not in self.not_run
        ]

    def _responses(self) -> Iterator[Analysis]:
        """The next response, and the plainest, each with or without rescaling as suits it."""
        ranked, entry, used = self.protocol.ranked_scorings, self.main.entry, self.main.scoring
        own = next(evidence for scoring, evidence in ranked if scoring == used)
        best: dict[str, tuple[Scoring, float]] = {}
        for scoring, evidence in ranked:
            if scoring.response != used.response:
                best.setdefault(scoring.response, (scoring, evidence - own))
        for name in dict.fromkeys([*list(best)[:1], *best.keys() & {PLAIN_RESPONSE}]):
            scoring, lead = best[name]
            if asked := self._restated(self.spec.hypotheses, entry, scoring):
                yield Analysis(f"{name} response", entry, scoring, asked, {}, lead)

    def _models(self) -> Iterator[Analysis]:
        """For each hypothesis, the next model that has its quantity."""
        main, totals = self.main, self.protocol.evidence.sum()
        rivals = [e for e in self.protocol.ranked_models if e != main.entry and e.name != BASELINE]
        chosen = defaultdict(list)
        for hypothesis in self.spec.hypotheses:
            able = (e.title for e in rivals if self._restated([hypothesis], e, main.scoring))
            chosen[next(able, None)].append(hypothesis)
        for entry in (entry for entry in rivals if entry.title in chosen):
            asked = self._restated(chosen[entry.title], entry, main.scoring)
            lead = totals[entry.title] - totals[main.entry.title]
            yield Analysis(f"{entry.title} model", entry, main.scoring, asked, {}, lead)

    def _restated(
        self, hypotheses: Sequence[Hypothesis], entry: ModelSpec, scoring: Scoring
    ) -> dict[str, str]:
        """Those that this model can state. A rate that it lacks stands for its implied rate."""
        known, found = {*LEARNING_RATES, *self.protocol.estimated(entry, scoring)}, {}
        for each in hypotheses:
            names = {name: name if name in known else f"learning_{name}" for name in each.names}
            if set(names.values()) <= known:
                found[each.text] = each.renamed(names).text
        return found

    def _unmarked(self) -> Iterator[Analysis]:
        title, marked = "without the marked people", set(self.protocol.marks["participant"])
        if marked >= set(self.protocol.people):
            self.not_run[title] = "everyone is marked."
        elif marked:
            yield self._leaving_out(title, marked)

    def _prior_refits(self, rows: pd.DataFrame) -> Iterator[Analysis]:
        for change in rows.loc[~rows["converged"], "change"].unique():
            title, factor = PRIORS[change], PRIOR_WIDTHS[change]
            width = float(np.clip(factor * self.spec.effect_prior, 0.01, 10))
            yield self.main._replace(title=title, changes={"effect_prior": width})

    def _person_refits(self, rows: pd.DataFrame, main: pd.DataFrame) -> Iterator[Analysis]:
        """Where the main interval holds 0, nobody but the one who is shown can matter."""
        matters = (_main_side(rows, main) != 0) | (rows["place"] == 0)
        doubtful = rows.loc[matters & ~rows["converged"], "participant"].unique()
        for person in doubtful[:MOST_REFITS]:
            yield self._leaving_out(_without(person), {person})
        if len(rest := doubtful[MOST_REFITS:]):
            self.not_run[f"without each of {joined(rest)}, by a new fit"] = (
                f"only the {MOST_REFITS} least favourable are refitted, so these are rough. To be "
                "sure of one, run the study with them excluded."
            )

    def _leaving_out(self, title: str, absent: set[str]) -> Analysis:
        kept = [person for person in self.protocol.people if person not in absent]
        # If its people were the ones to go, another level would take the reference's place.
        coding = self.protocol.population(self.main).table("population_coding")
        pairs = zip(coding["covariate"], coding["reference"], strict=True)
        changes = {"participants": kept, "reference": {name: x for name, x in pairs if x}}
        return self.main._replace(title=title, changes=changes)


def _has_converged(rows: pd.DataFrame) -> pd.Series:
    own = list(map(is_enough, rows["r_hat"], rows["ess"]))
    return rows["converged"] | pd.Series(own, rows.index, bool)


def _without(person: str) -> str:
    return f"without participant {person}"


def _main_side(rows: pd.DataFrame, main: pd.DataFrame) -> Ints:
    return rows[KEY].merge(main.assign(side=side(main)), "left", KEY)["side"].to_numpy()


def _least_favourable_first(rows: pd.DataFrame, main: pd.DataFrame) -> pd.DataFrame:
    """With each row's `place` among those of its contrast, by how near 0 its interval comes."""
    is_positive = rows[KEY].merge(main, "left", KEY)["mean"].to_numpy() >= 0
    ordered = rows.assign(margin=np.where(is_positive, rows["lower"], -rows["upper"]))
    ordered = ordered.sort_values("margin", kind="stable")
    ordered["place"] = ordered.groupby(KEY).cumcount()
    return ordered.sort_values("place", kind="stable").drop(columns="margin")


def analyses_of(row: Any, robustness: pd.DataFrame) -> pd.DataFrame:
    return robustness[(robustness[KEY] == [row[name] for name in KEY]).all(axis=1)]


def judged(main: pd.DataFrame, robustness: pd.DataFrame) -> pd.DataFrame:
    """The main analysis's rows, each with its verdict."""
    found = []
    for row in main.to_dict("records"):
        sides = side(analyses_of(row, robustness))
        if not row["converged"]:
            verdict = UNSETTLED
        elif sides.nunique() > 1:
            verdict = FRAGILE
        else:
            verdict = HOLDS if sides.any() else NOT_SHOWN
        found.append((len(sides), int((sides != 0).sum()), verdict))
    return main.join(pd.DataFrame(found, columns=["analyses", "excluding_zero", "verdict"]))
