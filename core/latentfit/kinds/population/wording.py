"""What a population job found and how far to trust it, in plain sentences."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from latentfit.analysis.hypotheses import LEARNING_RATES, needs_new_fit, read_quantity, side
from latentfit.inference.design_matrix import INTERCEPT, RELIABILITY, SD_PERSON, SD_SERIES
from latentfit.inference.formula import read_formula
from latentfit.inference.population.convergence import FEWEST_DRAWS, MOST_R_HAT
from latentfit.inference.sampling.importance import MOST_PARETO_K
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.table_layout import FIGURES, HUNDREDTHS, TENTHS, Row, Tables
from latentfit.kinds.population.settings import MOST_SWEEPS
from latentfit.kinds.population.summaries import (
    MOST_EMULATOR_ERROR,
    NEAR_BOUND,
    NOT_CONVERGED,
    ROUGH_EMULATOR,
    SPREADS,
)
from latentfit.kinds.population.typical import OUTER
from latentfit.wording import capitalised, counted, joined, term_in_words

MOST_TOLD, MOST_TERMS_TOLD = 3, 4
MISFIT = 0.01
FEW_PEOPLE = 10
CLEAR_LEAD = 2
"""In standard errors."""
MOST_OPTIMISM = 4
"""Of a person's log density at a high Pareto k. `benchmarks.population_refits` found 3.5."""
OVERALL_RATE = "learning_rate"
CHANGES = {"half_prior": "half as wide", "double_prior": "twice as wide"}


class Account:
    """Of one model. `owners` name it and the response, whose parameters are `of_ratings`."""

    def __init__(
        self, model: str, tables: Tables, owners: Sequence[str], of_ratings: set[str]
    ) -> None:
        self.model, self._owners, self._of_ratings = model, owners, of_ratings
        self.tables = {name: table[table["model"] == model] for name, table in tables.items()}
        self._sampling = self.tables["sampling"].to_dict("records")[0]
        self.converged = NOT_CONVERGED not in self._sampling["flags"]
        self._free = self.tables["population_formulas"]["parameter"].tolist()

    def words(self, quantity: str) -> str:
        return read_quantity(quantity).words(*self._owners)

    @cached_property
    def _effects(self) -> pd.DataFrame:
        """A job of an older release has the coefficients alone."""
        if (table := self.tables.get("own_effects")) is not None:
            return table[table["lower"] < table["upper"]]
        table = self.tables["effects"]
        table = table[~table["term"].isin([INTERCEPT, *SPREADS])]
        said, terms = table["parameter"].map(self.words), table["term"].map(term_in_words)
        return table.assign(
            contrast=table["term"],
            contrast_words="the coefficient of " + terms + " on the probit scale",
            direction_words="on the probit scale, " + said + " depended on " + terms,
            term=table["term"].map(_without_levels),
        )

    @cached_property
    def _tested(self) -> pd.DataFrame:
        return self.tables.get("hypotheses", self._effects[:0])

    @cached_property
    def quantities(self) -> list[str]:
        """What the finding is about: the hypotheses', or else the contrasts and the learner's."""
        if len(self._tested):
            return list(self._tested["parameter"].unique())
        values = self.tables["typical_values"].query("lower < upper")["parameter"].unique()
        stated = [name for name in values if name not in (*self._free, *LEARNING_RATES)]
        learned = [name for name in self._free if name not in self._of_ratings]
        has_rates = any(self.words(name).startswith("the learning rate after") for name in learned)
        overall = [OVERALL_RATE] * (OVERALL_RATE in values and not has_rates)
        return stated + overall + learned or self._free

    @property
    def columns(self) -> set[str]:
        """The covariates that the finding opens with."""
        rows = self._tested if len(self._tested) else self._reported_effects
        return {name for term in rows["term"][:1] for name in read_formula(term).columns}

    def alarm(self) -> Iterator[str]:
        effects = self.tables["effects"]
        failed = effects[~effects["converged"]].sort_values("r_hat", ascending=False)
        if len(failed):
            terms = joined(dict.fromkeys(map(_part, failed["parameter"], failed["term"])))
            remedy = "Simplify the model or the formula."
            if self._sampling["sweeps"] < MOST_SWEEPS:
                remedy = "An effort below 1 cut the run short."
            yield (
                f"NOT CONVERGED: do not report the numbers of {self.model}. After "
                f"{self._sampling['sweeps']:,} sweeps, {len(failed):,} of "
                f"{counted(len(effects), 'effect')} lack an R-hat under {MOST_R_HAT} or "
                f"{FEWEST_DRAWS} effective draws (worst R-hat {failed['r_hat'].max():.3f}): "
                f"{terms}. {remedy}"
            )

    def findings(self) -> Iterator[str]:
        opening = (
            f"In {counted(self._sampling['n_participants'], 'participant')} under {self.model}, "
        )
        lines = [
            *(self._hypotheses() if len(self._tested) else self._terms()),
            *self._reliability(),
        ]
        for number, line in enumerate(lines):
            yield (
                capitalised(line) if number else opening + line.replace("95% ", "95% credible ", 1)
            )

    def in_brief(self) -> str:
        """Of a model that predicts less well than another."""
        rows, said = self._tested if len(self._tested) else self._reported_effects, []
        for term, own in rows.groupby("term", sort=False):
            clear = joined(map(self.words, _clear(own)["parameter"].unique()))
            found = f"an {_effect(term)} on {clear}" if term != "1" else f"that {clear} is not 0"
            said.append(found if clear else f"no clear {_effect(term)}")
        return f"Under {self.model}, the fit showed {'; '.join(said)}." * bool(said)

    @cached_property
    def _reported_effects(self) -> pd.DataFrame:
        """The terms' effects on those quantities, with interactions first."""
        rows = pd.DataFrame({"parameter": self.quantities}).merge(
            self._effects.query("term != '1'")
        )
        depth = rows["term"].map(lambda term: -len(read_formula(term).columns))
        return rows.iloc[depth.argsort(kind="stable")]

    def _hypotheses(self) -> Iterator[str]:
        for (name, term), rows in self._tested.groupby(["parameter", "term"], sort=False):
            clear, words, first = _clear(rows), self.words(str(name)), _records(rows)
            if len(clear):
                said = _sentences(map(_shown, _records(clear)))
                if lacking := len(rows) - len(clear):
                    said += f" The interval includes 0 for {lacking} of its {len(rows)} contrasts."
            elif term == "1":
                said = f"{words} was not shown to differ from 0: it was {_size(first[0])}."
            else:
                sizes = "; ".join(f"{row['contrast_words']} was {_size(row)}" for row in first)
                said = f"no {_effect(term)} was shown on {words}: {sizes}."
            yield said + self._sensitivity(rows)
        if len(self._tested) > 1:
            yield _by_chance(self._tested, "tested")

    def _sensitivity(self, main: pd.DataFrame) -> str:
        key = ["hypothesis", "contrast"]
        rows = self.tables["sensitivity"].merge(main[key].assign(side=side(main)))
        if rows.empty:
            return ""
        sure = ~needs_new_fit(rows, main)
        changed = _changes(rows[sure & (side(rows) != rows["side"])])
        if changed:
            said = f" Whether an interval includes 0 changes {changed}."
        elif sure.all():
            said = " Neither the effects' prior nor any one participant changes that."
        else:
            said = " No prior or participant that reweighting can judge changes that."
        return said + f" It takes a new fit to judge it {_changes(rows[~sure])}." * (not sure.all())

    def _terms(self) -> Iterator[str]:
        terms = list(self._reported_effects.groupby("term", sort=False))
        for term, rows in terms[:MOST_TERMS_TOLD]:
            clear = _clear(rows).drop_duplicates("parameter")
            if clear.empty:
                first = _records(rows.drop_duplicates("parameter", keep="last"))
                sizes = joined(f"{_size(row)} for {self.words(row['parameter'])}" for row in first)
                contrast = first[0]["contrast_words"]
                yield f"no {_effect(term)} on learning was shown: {contrast} was {sizes}."
                continue
            also = joined(map(self.words, clear["parameter"][MOST_TOLD:]))
            rest = rows.loc[~rows["parameter"].isin(clear["parameter"]), "parameter"].unique()
            yield (
                _sentences(map(_shown, _records(clear)))
                + f" There was also an {_effect(term)} on {also}." * bool(also)
                + f" No {_effect(term)} was shown on {joined(map(self.words, rest))}."
                * bool(len(rest))
            )
        if later := joined(f"the {_effect(term)}" for term, _ in terms[MOST_TERMS_TOLD:]):
            yield f"the table of effects also has {later}."
        if len(_clear(self._reported_effects)):
            yield _by_chance(self._reported_effects, "on learning")
        rows = pd.DataFrame({"parameter": self.quantities}).merge(
            self._effects.query("term == '1'")
        )
        if terms:
            rows = rows[~rows["parameter"].isin([*self._free, *LEARNING_RATES])]
        elif rows.empty:
            rows = self.tables["typical_values"]
        if len(rows):
            said = (f"{self.words(r['parameter'])} was {_size(r)}" for r in rows.to_dict("records"))
            yield f"for the typical person, {joined(said)}."

    def _reliability(self) -> Iterator[str]:
        table = self.tables["reliability"]
        shown = self.quantities if len(self._tested) else set(self._free) - self._of_ratings
        stable = [
            f"{_size(row, HUNDREDTHS)} for {self.words(row['parameter'])}"
            for row in table[table["parameter"].isin(shown)].to_dict("records")
        ]
        # An older release took a person's cues for sessions.
        mixed = "own_effects" not in self.tables and self.tables["posterior"]["cue"].nunique() > 1
        if stable:
            yield f"the reliability across {'cues and ' * mixed}sessions was {joined(stable)}."

    def caveats(self) -> Iterator[str]:
        model, own, sampling = self.model, self.tables, self._sampling
        if sampling["likelihood"] == "emulated":
            rough = own["emulators"][~(own["emulators"]["emulator_error"] <= MOST_EMULATOR_ERROR)]
            verdict = (
                "too rough to trust the intervals"
                if ROUGH_EMULATOR in sampling["flags"]
                else "small"
            )
            past = (
                f" It is past {MOST_EMULATOR_ERROR:g} for {joined(rough['participant'].unique())}."
            )
            yield (
                f"The likelihood of {model} is approximate: the chains used an emulator of its "
                f"particle filter. Its median error in log likelihood, "
                f"{sampling['emulator_error']:.2f}, is {verdict}; one run of the filter has "
                f"{sampling['filter_noise']:.2f}.{past if len(rough) else ''}"
            )
        values = own["typical_values"][own["typical_values"]["parameter"].isin(self._free)]
        if pressed := joined(map(self.words, values.loc[values[NEAR_BOUND], "parameter"].unique())):
            yield (
                f"Under {model}, a typical person lies in the outer {OUTER:.0%} of the prior for "
                f"{pressed}. There the bound shapes the effect: see whether other bounds change it."
            )
        for reason, rows in own["population_left_out"].groupby("reason", sort=False):
            names = (", ".join(filter(None, key)) for key in rows.iloc[:, :3].to_numpy())
            yield (
                f"The population of {model} leaves out {counted(len(rows), 'series', 'series')} "
                f"({str(reason).removesuffix('.').replace('It', 'each', 1)}): "
                f"{joined(f'({name})' if ',' in name else name for name in names)}."
            )
        checks = own["predictive_checks"]
        missed = checks[checks["statistic"].isin(STATISTICS) & (checks["p_value"] <= MISFIT)]
        if len(missed):
            gaps = (2 * missed["observed"] - missed["lower"] - missed["upper"]).abs()
            worst = missed.iloc[(gaps / (missed["upper"] - missed["lower"] + 1e-12)).argmax()]
            rest = (STATISTICS[s] for s in missed["statistic"].unique() if s != worst["statistic"])
            also = joined(f"the {name}" for name in rest)
            yield (
                f"Of the ratings, {model} does not reproduce the {STATISTICS[worst['statistic']]} "
                f"(p ≤ {MISFIT}): it is {FIGURES(worst['observed'])}, where the model gives "
                f"{FIGURES(worst['lower'])} to {FIGURES(worst['upper'])}."
                + f" It also misses {also}." * bool(also)
                + " See whether another response gives the same effects."
            )
        if (people := sampling["n_participants"]) < FEW_PEOPLE:
            yield f"With {people} participants, the priors shape much of the result."


def compared(table: pd.DataFrame) -> Iterator[str]:
    best, *others = table.to_dict("records")
    if not others or table["elpd"].isna().any():
        return
    leads = joined(
        f"{row['model']} by {TENTHS(-row['elpd_difference'])} (SE {TENTHS(row['difference_se'])})"
        for row in others
    )
    tied = [
        r["model"] for r in others if not -r["elpd_difference"] > CLEAR_LEAD * r["difference_se"]
    ]
    claim = (
        f"The data do not tell which of {joined([best['model'], *tied])} predicts a new person best"
        if tied
        else f"A new person's ratings are predicted best by {best['model']}"
    )
    people = counted(best["n_participants"], "person", "people")
    yield f"{claim}. In log density over {people}, {best['model']} leads {leads}."


def doubts_of_comparison(table: pd.DataFrame) -> Iterator[str]:
    """Only where the approximation could have made a clear lead."""
    high = table["high_pareto_k"].iloc[0]
    spare = (-table["elpd_difference"] - CLEAR_LEAD * table["difference_se"])[1:]
    if spare.between(0, MOST_OPTIMISM * high, inclusive="neither").any():
        yield (
            f"The lead of {table['model'].iloc[0]} may be too large by up to about "
            f"{MOST_OPTIMISM * high:,}, since it is approximate for "
            f"{counted(high, 'person', 'people')} (Pareto k over {MOST_PARETO_K}). "
            "Take it for a tie."
        )


def _records(rows: pd.DataFrame) -> list[Any]:
    """The first few, and of a term's contrasts their mean first."""
    first = (rows["contrast"] != "mean").argsort(kind="stable")
    return rows.iloc[first[:MOST_TOLD]].to_dict("records")


def _clear(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[side(rows) != 0]


def _effect(term: Any) -> str:
    columns = read_formula(str(term)).columns
    kind = "interaction" if columns[1:] else "effect"
    return f"{kind} of {joined(columns)}" if columns else "difference from 0"


def _part(parameter: str, term: str) -> str:
    plain = {INTERCEPT: "level", SD_PERSON: "spread", SD_SERIES: "spread", RELIABILITY: "spread"}
    return f"{parameter}'s {plain.get(term) or f'effect of {term_in_words(term)}'}"


def _without_levels(coefficient: str) -> str:
    """As a formula."""
    return ":".join(f"`{name}`" for name in re.sub(r"\[.*?\]", "", coefficient).split(":"))


def _size(row: Row, write: Any = FIGURES) -> str:
    return f"{write(row['mean'])} (95% interval {write(row['lower'])} to {write(row['upper'])})"


def _shown(row: Row) -> str:
    per_sd = " per SD" * ("per SD of" in row["contrast_words"])
    size = "at" if row["term"] == "1" else "a difference of"
    return f"{row['direction_words']}, {size} {_size(row).replace(' (', f'{per_sd} (')}."


def _sentences(lines: Any) -> str:
    first, *later = lines
    return " ".join([first, *(capitalised(line) for line in later)])


def _by_chance(rows: pd.DataFrame, which: str) -> str:
    return (
        f"of the {counted(len(rows), 'effect')} {which}, {len(_clear(rows)):,} had an interval "
        f"that excludes 0. If none were real, chance would give about {0.05 * len(rows):.1f}."
    )


def _changes(rows: pd.DataFrame) -> str:
    priors = joined(CHANGES[name] for name in rows["change"].unique() if name in CHANGES)
    people = " or ".join(joined(filter(None, rows["participant"].unique())).rsplit(" and ", 1))
    said = [f"with the effects' prior {priors}"] * bool(priors)
    return ", and ".join(said + [f"without participant {people}"] * bool(people))
