"""What a study found and how far to trust it, in sentences whose numbers are all in its tables."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from latentfit.analysis.comparison import CONVINCING
from latentfit.analysis.hypotheses import read_hypothesis, side
from latentfit.analysis.learning_curves import RECENT
from latentfit.inference.population.convergence import is_enough
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.jobs.table_layout import HUNDREDTHS, TENTHS, Row, Tables
from latentfit.kinds.study.layouts import estimate, percent, short
from latentfit.kinds.study.protocol import MAIN
from latentfit.kinds.study.robustness import FRAGILE, HOLDS, NOT_SHOWN, UNSETTLED, analyses_of
from latentfit.kinds.study.settings import BASELINE, Scoring, StudySpec
from latentfit.models.registry import all_models
from latentfit.wording import counted, joined, probability

NOUNS = {"graded": "rating", "binary": "choice", "amplitude": "amplitude"}
MEAN = "mean"
NEXT_BEST = ", the best-ranked of the models that can estimate them"
MOST_TOLD = 4
CLEAR_LEAD = 3
"""In log evidence: odds of 20 to 1."""
MOSTLY_MISSED = 0.25
"""The share of series past which a feature counts as not reproduced. Chance gives 0.05."""
POOR_CORRELATION, POOR_RECOVERY, LITTLE_EXPLAINED, FEW_PEOPLE = 0.5, 0.8, 0.1, 10


class Prose:
    def __init__(self, spec: StudySpec, tables: Tables) -> None:
        self.spec = spec
        self.tables = {short(name): table for name, table in tables.items() if len(table)}

    def rows(self, name: str) -> list[Row]:
        return list(self.tables[name].to_dict("records")) if name in self.tables else []

    @cached_property
    def main(self) -> Row:
        return self.rows("analysis")[0]

    @cached_property
    def sample(self) -> Row:
        return self.rows("sample")[0]

    @property
    def answer(self) -> str:
        return NOUNS[self.sample["answers"]]

    def name_of(self, title: str) -> str:
        model = all_models().get(title)
        return model.printed_name or title if model else title

    # The hypotheses.

    def leading_answers(self, most: int = MOST_TOLD) -> list[Row]:
        """Every contrast if there are few. Otherwise a term's several stand under their mean."""
        rows = self.rows("hypotheses")
        averaged = {row["hypothesis"] for row in rows if row["contrast"] == MEAN}
        brief = [r for r in rows if r["contrast"] == MEAN or r["hypothesis"] not in averaged]
        return rows if len(rows) <= most else brief[:most]

    def headline(self) -> Iterator[str]:
        leading, rows = self.leading_answers(), self.rows("hypotheses")
        for row in leading:
            yield f"{row['verdict'].capitalize()}: {self.effect(row)}. {self.verdict(row)}"
        if rest := [row["verdict"] for row in rows if row not in leading]:
            tally = joined(f"{rest.count(each)} {each}" for each in dict.fromkeys(rest))
            yield f"The verdicts on the other effects are in hypotheses.csv: {tally}."
        yield from self.chance()
        if "models" in self.tables:
            yield self.leading_model()
        if not self.spec.tests and "analysis" in self.tables:
            yield self.fit()
            yield from self.reliability()
        elif "analysis" in self.tables and not self._main_leads:
            name = self.name_of(self.main["model"])
            yield f"The effects are those of the {name} model{NEXT_BEST}."

    def effect(self, row: Row, with_name: bool = False) -> str:
        name = f" ({read_hypothesis(row['hypothesis']).quantity})" * with_name
        words, named = row["quantity_words"], row["quantity_words"] + name
        # A direction is stated only where every analysis bears it out.
        holds = row["verdict"] == HOLDS
        opening = (
            f"{row['direction_words'].replace(words, named, 1)};" if holds else f"for {named},"
        )
        return (
            f"{opening} {row['contrast_words']} was {estimate(row['mean'])}, 95% credible "
            f"interval {interval(row)}"
        )

    def verdict(self, row: Row) -> str:
        if row["verdict"] == UNSETTLED and is_enough(row["r_hat"], row["ess"]):
            return (
                f"The interval excluded 0 in {row['excluding_zero']} of {row['analyses']} "
                "analyses. This estimate's own draws converged, but the fit as a whole did not."
            )
        if row["verdict"] == UNSETTLED:
            return "The fit did not converge, so this estimate should not be reported."
        if row["verdict"] not in (HOLDS, FRAGILE, NOT_SHOWN):
            return "Its robustness is still being tested."
        own = analyses_of(row, self.tables["robustness"])
        every = f"all {row['analyses']} analyses"
        if row["verdict"] == HOLDS:
            return f"The interval lay {'above' if row['mean'] > 0 else 'below'} 0 in {every}."
        if row["verdict"] == NOT_SHOWN:
            return (
                f"The interval included 0 in {every}, which together rule out effects below "
                f"{estimate(own['lower'].min())} or above {estimate(own['upper'].max())}."
            )
        sides = side(own)
        main = sides[own["alternative"] == MAIN].item()
        changes = {0: "included 0", -main: "lay on the other side of 0"} if main else {}
        clauses = (
            f"{changes.get(each, 'excluded 0')} "
            + joined(map(_choice, own[sides == each].to_dict("records")))
            for each in sorted(set(sides) - {main})
        )
        return f"That depends on the analysis: the interval {', and '.join(clauses)}."

    def chance(self) -> Iterator[str]:
        tested = self.sample["n_contrasts"] if "sample" in self.tables else 0
        if tested > 1:
            yield (
                f"If none of the {tested} effects tested were real, an average of "
                f"{HUNDREDTHS(self.sample['by_chance'])} would exclude 0 by chance."
            )

    # The people, the response and the model.

    def people(self) -> str:
        sample = self.sample
        excluded = f", after excluding {sample['n_excluded']:,}" * bool(sample["n_excluded"])
        marked = (
            f" The {self.answer}s of {sample['n_marked']:,} were marked as doubtful; "
            f"{'they were' if sample['n_marked'] > 1 else 'this participant was'} kept."
        )
        whole = (
            f"We analysed {counted(sample['n_ratings'], self.answer)} from "
            f"{counted(sample['n_participants'], 'participant')}{excluded}."
        )
        complete = int(self.main["n_participants"])
        fewer = f" The estimates rest on the {complete:,} who had all the predictors."
        return str(
            whole
            + fewer * (complete < sample["n_participants"])
            + marked * bool(sample["n_marked"])
        )

    def behaviour(self) -> Iterator[str]:
        rows = self.rows("outcome_history")
        own = [row for row in rows if row["session"] == rows[0]["session"]]
        if len(own) > 1:
            few, many = own[0], own[-1]
            opening = f"In the session “{few['session']}”, the" if len(own) < len(rows) else "The"
            scale = " (in SDs)" if self.answer == "amplitude" else " (on a scale of 0 to 1)"
            yield (
                f"{opening} mean {self.answer}{scale} was {HUNDREDTHS(few['mean'])} when "
                f"{few['recent_outcomes']} of a cue's last {RECENT} trials had the outcome, and "
                f"{HUNDREDTHS(many['mean'])} when {many['recent_outcomes']} had."
            )

    def response(self) -> Iterator[str]:
        first, *others = self.rows("responses")
        best, used = _scoring(first).title, _scoring(self.main).title
        if others and best != used:
            yield f"We used the {used} response model, although {best} had more evidence."
        elif others:
            second = others[0]
            close = -second["difference"] < max(CLEAR_LEAD, 2 * second["difference_se"])
            yield (
                f"The {best} response model described the noise in the {self.answer}s best; the "
                f"next, {_scoring(second).title}, was {'not clearly' if close else 'clearly'} "
                f"behind (difference in log evidence {TENTHS(second['difference'])}, SE "
                f"{TENTHS(second['difference_se'])})."
            )

    def leading_model(self) -> str:
        rows = self.rows("models")
        best, name = rows[0], self.name_of(rows[0]["model"])
        chance = probability(best["protected_exceedance"])
        figures = (
            f"best for {best['best_for']:,} of {counted(best['n_participants'], 'participant')}, "
            f"protected exceedance probability {chance}"
        )
        if best["protected_exceedance"] >= CONVINCING:
            # Learners share the people who learn, so a constant can lead with a minority.
            if best["model"] in self._baselines:
                return f"A constant, with no learning, was the most common model ({figures})."
            if len(self.spec.learners) == 1:
                return f"The only learner tried, {name}, did better than a constant ({figures})."
            return f"Of the models tried, {name} was the most common way of learning ({figures})."
        return (
            f"No model was clearly the most common: {name} led ({figures}), followed by "
            f"{self.name_of(rows[1]['model'])} (best for {rows[1]['best_for']:,})."
        )

    @property
    def _baselines(self) -> list[str]:
        return [entry.title for entry in self.spec.models if entry.name == BASELINE]

    @cached_property
    def _model(self) -> Row:
        return next(row for row in self.rows("models") if row["model"] == self.main["model"])

    @property
    def _main_leads(self) -> bool:
        return bool(self.main["model"] == self.rows("models")[0]["model"])

    def fit(self) -> str:
        name, explained = self.name_of(self.main["model"]), self._model["variance_explained"]
        used = f"The estimates are those of the {name} model{NEXT_BEST * (not self._main_leads)}."
        if pd.isna(explained):
            return used
        return f"{used} " * (not self._main_leads) + (
            f"Learning under the {name} model explained a median {percent(explained)} of the "
            f"variance in a participant's {self.answer}s."
        )

    @cached_property
    def missed(self) -> list[Row]:
        own = (row for row in self.rows("checks") if row["model"] == self.main["model"])
        return [row for row in own if row["failed"] > max(1, MOSTLY_MISSED * row["n_series"])]

    def checks(self) -> str:
        if not self.missed:
            return (
                f"Simulated {self.answer}s reproduced each checked feature for most participants."
            )
        features = joined(
            f"the {STATISTICS[row['statistic']]} (observed {estimate(row['observed'])}, "
            f"simulated {estimate(row['predicted'])})"
            for row in self.missed
        )
        return f"For many participants, simulated {self.answer}s missed {features}."

    # What the design can tell.

    def _of_interest(self, table: str) -> list[Row]:
        """The parameters that the hypotheses name, or else the model's first few."""
        own = [row for row in self.rows(table) if row["of_learner"] or row["tested"]]
        return [row for row in own if row["tested"]][:MOST_TOLD] or own[: MOST_TOLD - 1]

    def reliability(self) -> Iterator[str]:
        said = joined(
            f"{HUNDREDTHS(row['mean'])} [{HUNDREDTHS(row['lower'])}, {HUNDREDTHS(row['upper'])}] "
            f"for {row['parameter_words']}"
            for row in self._of_interest("test_retest")
        )
        if said:
            yield f"Test-retest reliability was {said}."

    def recovery(self) -> Iterator[str]:
        said = joined(
            f"r = {HUNDREDTHS(row['pearson'])} for {row['parameter_words']}"
            for row in self._of_interest("parameter_recovery")
            if pd.notna(row["pearson"])
        )
        if said:
            yield (
                "In simulations on the participants' own schedules, true and recovered values "
                f"correlated at {said}."
            )
        for row in self._own_wins:
            yield (
                f"The {self.name_of(row['fitted'])} model won {row['wins']:,.0f} of its own "
                f"{row['simulations']:,} simulations against its nearest rivals{self._false_wins}."
            )

    @property
    def _false_wins(self) -> str:
        model = self.main["model"]
        rows = (r for r in self.rows("model_recovery") if r["generator"] != r["fitted"] == model)
        worst = max((r for r in rows if r["wins"] > 0), key=lambda r: r["wins"], default=None)
        if not worst:
            return ""
        return f", but also {worst['wins']:,.0f} of those from {self.name_of(worst['generator'])}"

    @property
    def _own_wins(self) -> list[Row]:
        rows, model = self.rows("model_recovery"), self.main["model"]
        return [r for r in rows if r["generator"] == r["fitted"] == model and pd.notna(r["wins"])]

    # Doubts.

    def caveats(self) -> Iterator[str]:
        """Those that could change a conclusion."""
        if not {"analysis", "sample"} <= self.tables.keys():
            return
        main = self.main
        if not main["converged"]:
            yield (
                f"The main fit did not converge in {main['sweeps']:,} sweeps (worst R-hat "
                f"{main['worst_r_hat']:.3f}, fewest effective draws {main['least_ess']:,.0f}). "
                f"Run the study with {'more effort, ' * (self.spec.effort < 1)}fewer terms or a "
                "simpler model."
            )
        if "rough_emulator" in main["flags"]:
            yield (
                "The main fit used a stand-in for the model's likelihood that was off by a median "
                f"of {TENTHS(main['emulator_error'])} log units, which can move an effect. Rely "
                "only on effects that hold under another model."
            )
        if unweighed := self.sample["n_participants"] - self._model["n_participants"]:
            yield (
                f"The comparison of models lacks {counted(unweighed, 'participant')}, for whom a "
                "fit failed. The reasons are in 4-model/evidence.csv."
            )
        if left_out := self.rows("left_out"):
            yield (
                f"The effects rest on {counted(main['n_participants'], 'participant')}. Series of "
                f"{joined(dict.fromkeys(row['participant'] for row in left_out))} are left out: "
                f"{' '.join(dict.fromkeys(row['reason'] for row in left_out))}"
            )
        if (explained := self._model["variance_explained"]) < LITTLE_EXPLAINED:
            yield (
                f"The learner explains only {percent(explained)} of the variance, so its "
                "parameters may say little about learning. Check in the learning curves that "
                "the outcomes were read rightly. If so, report this figure beside any effect."
            )
        if pressed := [r for r in self.rows("hypotheses") if "near_bound" in r["flags"]]:
            yield (
                f"For {joined(dict.fromkeys(row['quantity_words'] for row in pressed))}, the "
                "typical participant lies near a bound of the model (in the outer 5% of a prior). "
                "That can shrink an effect, so compare its size under another model."
            )
        for row in self.rows("parameter_recovery"):
            if row["tested"] and row["pearson"] < POOR_CORRELATION:
                yield (
                    f"One series says little about {row['parameter_words']} (recovery r = "
                    f"{HUNDREDTHS(row['pearson'])}). Report the group's effect, and no "
                    "participant's own value."
                )
        others = (row for row in self.rows("robustness") if row["alternative"] != MAIN)
        if rough := joined(dict.fromkeys(r["alternative"] for r in others if not r["converged"])):
            yield f"Some alternatives did not converge, so their intervals are rough: {rough}."
        for row in self.rows("not_run"):
            yield f"The verdicts lack the analysis {row['alternative']}: {row['reason']}"
        if main["n_participants"] < FEW_PEOPLE:
            yield (
                f"With {counted(main['n_participants'], 'participant')}, the priors shape much "
                "of the result. Treat it as a pilot."
            )

    def notes(self) -> Iterator[str]:
        """The doubts that change no conclusion."""
        for row in self._own_wins:
            if row["wins"] < POOR_RECOVERY * row["simulations"]:
                yield (
                    f"One series often cannot tell {self.name_of(row['fitted'])} from its rivals "
                    f"({row['wins']:,.0f} wins in {row['simulations']:,} simulations). Do not "
                    "classify single participants by model."
                )
        if self.missed:
            yield (
                "The model misses some features of the data, as the results say. Report that, and "
                "rely on the effects that hold under the other models."
            )
        if dropped := joined(self.name_of(row["model"]) for row in self.rows("dropped")):
            yield f"These slow models lost clearly on a random subset, and were dropped: {dropped}."
        if rough := [
            row for row in self.rows("models") if row["unsettled"] and "sampling_se" in row
        ]:
            errors = joined(
                f"{TENTHS(row['sampling_se'])} for {self.name_of(row['model'])}" for row in rough
            )
            yield (
                "The evidence of some series is rough, as flagged in 4-model/evidence.csv. That "
                f"leaves an error in the summed log evidence of about {errors}."
            )
        if self.main["likelihood"] == "emulated":
            yield "The main fit used an emulator of the model's particle filter."


def interval(row: Row) -> str:
    return f"[{estimate(row['lower'])}, {estimate(row['upper'])}]"


def _scoring(row: Row) -> Scoring:
    return Scoring(row["response"], {"rescale": row["rescale"]})


def _choice(row: Row) -> str:
    name, lead = row["alternative"], row["evidence_difference"]
    said = name if name.startswith("without") else f"with the {name}"
    if pd.isna(lead):
        return said
    return f"{said} (which fits {'worse' if lead < 0 else 'better'}: log evidence {TENTHS(lead)})"
