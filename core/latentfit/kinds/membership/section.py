"""What a membership job tells. The regression is quick, so it is redone for any selection."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentfit.analysis.membership import COEFFICIENT_SD, INTERCEPT_SD, membership
from latentfit.data.errors import InputError, SpecError
from latentfit.inference.design_matrix import INTERCEPT, DesignMatrix, as_text
from latentfit.inference.population.convergence import FEWEST_DRAWS
from latentfit.inference.request import random_stream
from latentfit.jobs.contents import tilt
from latentfit.jobs.evidence.sampling import UNSETTLED
from latentfit.jobs.regression import CURVE_POINTS, DRAW_SUMMARY, cell_name, summary_of
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import (
    FLAGS,
    HUNDREDTHS,
    MODEL,
    ON_Z,
    POSITIVE,
    PROBABILITY,
    Column,
    Layout,
    Tables,
)
from latentfit.kinds.membership.settings import MembershipSpec, design_for
from latentfit.wording import counted, joined, probability, term_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TOLD = 3
DECIDED = 0.75


class _Fitted(NamedTuple):
    tables: Tables
    design: DesignMatrix | None
    left_out: dict[str, str]
    obstacle: str = ""


class MembershipSection(Section):
    spec: MembershipSpec
    layouts = (
        Layout(
            "membership",
            "Who follows which model",
            "Log odds of following a model rather than the one that it stands against, with "
            "central 95% credible intervals. A score's effect is per SD between people.",
            {
                **MODEL, "against": Column("Against"), "term": Column("Term"), **ON_Z, **POSITIVE,
                "evidence": Column("Evidence"), **FLAGS,
            },
        ),
        Layout(
            "membership_people",
            "Each person's model",
            "The likeliest model of each, and its probability: from their own evidence alone, and "
            "with the population and their covariates.",
            {
                "participant": Column("Participant"), **MODEL,
                "alone": Column("From their evidence", PROBABILITY),
                "probability": Column("In the population", PROBABILITY), **FLAGS,
            },
            only=lambda table: (
                table["probability"] == table.groupby("participant")["probability"].transform("max")
            ),
        ),
    )  # fmt: skip

    @property
    def subject(self) -> str:
        return f"{joined(self._models)} ~ {self.spec.formula}, by {self._evidence}"

    @property
    def _models(self) -> list[str]:
        return [entry.title for entry in self.spec.models]

    @property
    def _evidence(self) -> str:
        source = "log evidence" if self.spec.evidence == "posterior" else "-BIC/2"
        return f"{source} ({self.spec.response} response)"

    @cached_property
    def tables(self) -> Tables:
        return self._fitted.tables | {"membership_evidence": self.selected("membership_evidence")}

    @cached_property
    def _fitted(self) -> _Fitted:
        evidence, models = self.selected("membership_evidence"), self._models
        rated = evidence[evidence["status"] != "skipped"]
        left_out = dict.fromkeys(
            set(evidence["participant"]) - set(rated["participant"]), "no rating"
        )
        for row in rated[~np.isfinite(rated["log_evidence"])].itertuples():
            left_out[str(row.participant)] = f"no result for {row.model}"
        # Asked when the job began. Leaving people out may since have made a score's values few.
        settled = self.spec.model_copy(update={"whole_numbers": "scores"})
        try:
            people, design, left_out = design_for(
                settled, self.selected("membership_covariates"), left_out
            )
        except InputError as error:
            return _Fitted({}, None, {}, str(error))
        names = people["participant"]
        totals = rated.pivot_table("log_evidence", "participant", "model", "sum").loc[names, models]
        found = membership(design, totals.to_numpy(), random_stream(self.spec.seed, self.spec.kind))

        unsettled = set(rated.loc[rated["flags"].str.contains(UNSETTLED), "participant"])
        flags = " ".join(
            ["not_converged"] * (found.effective_draws < FEWEST_DRAWS)
            + [UNSETTLED] * bool(unsettled & set(names))
        )
        effects = [
            (model, term, *summary_of(draws), (draws > 0).mean())
            for model, own in zip(models[1:], found.coefficients.transpose(1, 2, 0), strict=True)
            for term, draws in zip(design.terms, own, strict=True)
        ]
        places = _places(design, people)
        shares = found.shares(
            design.at(pd.DataFrame([row for row, _ in places], range(len(places))))
        )
        curves = [
            (model, *labels, *summary_of(shares[:, k, number]))
            for k, model in enumerate(models)
            for number, (_, labels) in enumerate(places)
        ]
        levels = pd.DataFrame(
            {v.name: as_text(people[v.name]) for v in design.labels}, people.index
        )
        cells = [
            cell_name(dict(zip(map(str, levels), row, strict=True))) for row in levels.to_numpy()
        ]
        tables = {
            "membership": pd.DataFrame(
                effects, columns=["model", "term", *DRAW_SUMMARY, "p_positive"]
            ).assign(
                against=models[0], ess=found.effective_draws, evidence=self._evidence, flags=flags
            ),
            "membership_shares": pd.DataFrame(
                curves, columns=["model", "cell", "score", "score_value", *DRAW_SUMMARY]
            ).assign(flags=flags),
            "membership_people": pd.DataFrame({
                "participant": np.repeat(names.to_numpy(), len(models)),
                "model": models * len(names),
                "cell": np.repeat(cells, len(models)),
                "log_evidence": totals.to_numpy().ravel(),
                "alone": softmax(totals.to_numpy(), axis=1).ravel(),
                "probability": found.people.ravel(),
                "flags": np.repeat([UNSETTLED * (n in unsettled) for n in names], len(models)),
            }),
        }  # fmt: skip
        return _Fitted(tables, design, left_out)

    def findings(self) -> Iterator[str]:
        tables, design, _, obstacle = self._fitted
        if design is None:
            yield f"Who follows which model cannot be told for this selection ({obstacle})"
            return
        people = counted(len(design.matrix), "participant")
        opening = f"In {people}, by {self._evidence},"
        rows = [row for row in tables["membership"].to_dict("records") if row["term"] != INTERCEPT]
        rows.sort(key=lambda row: -abs(row["mean"]) / row["sd"])
        for number, row in enumerate(rows[:MOST_TOLD]):
            of_sign = max(row["p_positive"], 1 - row["p_positive"])
            yield (
                f"{'Also,' if number else opening} {_claim(row, design)} (log odds "
                f"{HUNDREDTHS(row['mean'])}, 95% credible interval {HUNDREDTHS(row['lower'])} to "
                f"{HUNDREDTHS(row['upper'])}; the probability of that sign is "
                f"{probability(of_sign)})."
            )
        if not design.variables:
            shares = joined(
                f"{row['mean']:.0%} [{row['lower']:.0%}, {row['upper']:.0%}] follow {row['model']}"
                for row in tables["membership_shares"].to_dict("records")
            )
            yield f"{opening} an estimated {shares}."
        yield from self._followers()

    def _followers(self) -> Iterator[str]:
        people = self._fitted.tables["membership_people"]
        sure = people[people["probability"] >= DECIDED]
        if sure.empty:
            yield f"Nobody can be said to follow a model with a probability of {DECIDED} or more."
            return
        named = sure.groupby("model")["participant"].agg(joined)
        lists = [f"{model} is followed by {named.get(model, 'nobody')}" for model in self._models]
        others = people.loc[~people["participant"].isin(sure["participant"]), "participant"]
        undecided = f" It stays open for {joined(others.unique())}." * bool(len(others))
        yield f"With a probability of {DECIDED} or more, {'; '.join(lists)}.{undecided}"

    def caveats(self) -> Iterator[str]:
        tables, design, left_out, _ = self._fitted
        if design is None:
            return
        if (effective := tables["membership"]["ess"].iloc[0]) < FEWEST_DRAWS:
            yield (
                f"NOT CONVERGED: the membership's regression has only {effective:.0f} effective "
                "draws. Use fewer models or terms."
            )
        if self.spec.evidence != "posterior":
            yield (
                "Who follows which model rests on -BIC/2, a rough stand-in for the evidence that "
                "drifting ratings can fool. Run it on a posterior job for the evidence itself."
            )
        people = tables["membership_people"]
        if unsettled := joined(people.loc[people["flags"] != "", "participant"].unique()):
            yield f"The membership uses evidence whose sampling did not settle, for {unsettled}."
        decided = (people["alone"] >= DECIDED).sum()
        if decided < len(design.matrix) / 2:
            yield (
                f"The evidence tells the models apart for only {decided:,} of "
                f"{counted(len(design.matrix), 'participant')}, so the priors shape the membership."
            )
        if left_out:
            named = joined(f"{name} ({why})" for name, why in sorted(left_out.items()))
            yield f"The membership leaves out {counted(len(left_out), 'participant')}: {named}."
        yield from tilt(self.job)

    def methods(self) -> Iterator[str]:
        yield (
            f"Each participant was taken to follow one of {joined(self._models)}, with "
            f"probabilities given by a multinomial logistic regression (~ {self.spec.formula}) "
            f"against {self._models[0]}. Their likelihood under each model was its "
            f"{self._evidence}, added over their series. Labels were treatment-coded and scores "
            f"standardised between participants. Intercepts had Normal(0, {INTERCEPT_SD:g}) priors "
            f"and other coefficients Normal(0, {COEFFICIENT_SD:g}). The posterior was drawn by "
            f"importance sampling (seed {self.spec.seed})."
        )

    def figures(self) -> Iterator[Drawing]:
        yield Drawing(
            "membership",
            "Who follows which model",
            "The share of people who follow each model, with its 95% credible band. Each point is "
            "a person's probability from their own evidence alone.",
            self._drawn,
            self._needs_result,
        )

    def _needs_result(self) -> None:
        if self._fitted.obstacle:
            raise SpecError(self._fitted.obstacle)

    def _drawn(self) -> "Figure":
        from latentfit.drawing.cells import shares

        covariates = self.selected("membership_covariates").groupby("participant").first()
        return shares(self.tables, covariates, self.whole.colours, self._evidence)


def _claim(row: dict[Any, Any], design: DesignMatrix) -> str:
    odds = f"the odds of following {row['model']} rather than {row['against']}"
    term, clear = term_in_words(row["term"]), row["lower"] > 0 or row["upper"] < 0
    bases = {
        f"{label.name}[T.{level}]": label.levels[0]
        for label in design.labels
        for level in label.levels
    }
    if (base := bases.get(row["term"])) is not None:
        way = "higher" if row["mean"] > 0 else "lower"
        if clear:
            return f"{odds} are {way} for {term} than for {base}"
        return f"it stays open whether {odds} differ between {term} and {base}"
    if clear:
        return f"{odds} {'rose' if row['mean'] > 0 else 'fell'} with {term}"
    return f"it stays open whether {odds} depend on {term}"


def _places(
    design: DesignMatrix, people: pd.DataFrame
) -> list[tuple[dict[str, Any], tuple[Any, ...]]]:
    """Covariates with their labels: each cell along each score, or without one on its own."""
    means, names = {s.name: s.mean for s in design.scores}, [v.name for v in design.labels]
    found: list[tuple[dict[str, Any], tuple[Any, ...]]] = []
    for levels in product(*(label.levels for label in design.labels)):
        cell = dict(zip(names, levels, strict=True))
        for name in means:
            grid = np.linspace(people[name].min(), people[name].max(), CURVE_POINTS)
            found += [({**means, **cell, name: at}, (cell_name(cell), name, at)) for at in grid]
        if not means:
            found.append(({**cell}, (cell_name(cell), "", np.nan)))
    return found
