"""What a plan tells: its answers, its procedure, and a paragraph for a preregistration."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.analysis.power import ALPHA, CONVINCING, SEARCHED, WANTED
from latentfit.data.units import ALL_CUES
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Row, Tables
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.kinds.plan.tables import (
    LAYOUTS,
    MANY_FALSE,
    SMALL_POOL,
    UNSETTLED,
    power_figure,
    ranked_designs,
    searched_sizes,
)
from latentfit.responses.registry import all_responses
from latentfit.wording import MOST_LISTED, counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOR_RECOVERY = 0.5
SMALL_PILOT = 50

SOURCES = {
    "fit": "the separate fits",
    "posterior": "the posteriors",
    "population": "a population fit",
}
TESTS = {
    "correlation": "A correlation is tested by Pearson's r between the score and the normal "
    f"scores of the estimates' ranks (two-sided p < {ALPHA}, in the predicted direction).",
    "difference": "Two equal groups are compared by Welch's test on the normal scores of the "
    f"estimates' ranks (two-sided p < {ALPHA}, in the predicted direction).",
    "model": "A model is named as the group's if its protected exceedance probability passes "
    f"{CONVINCING}.",
}


class PlanSection(Section):
    """Its people are simulated, so no selection reaches its tables."""

    layouts = LAYOUTS
    spec: PlanSpec

    @cached_property
    def tables(self) -> Tables:
        stored = self.job.stored
        return {**stored, "plan_designs": ranked_designs(stored["power"], self._sizes)}

    @cached_property
    def _sizes(self) -> pd.DataFrame:
        return searched_sizes(self.job.stored)

    @property
    def _worded_tables(self) -> Tables:
        return self.tables | {"sample_sizes": self._sizes}

    @cached_property
    def subject(self) -> str:
        power, spec = self.tables["power"], self.spec
        asked, designs = (joined(power[name].unique()) for name in ("question", "design"))
        return f"{asked}, on {designs}, by {spec.estimator}, from {spec.people_from}"

    @property
    def heading(self) -> tuple[str, str]:
        titles = joined(entry.title for entry in self.spec.models)
        designs = counted(self.tables["power"]["design"].nunique(), "design")
        return f"How many people? A plan for {titles}", f"Simulated people · {designs}"

    def findings(self) -> Iterator[str]:
        by_question = list(self.tables["power"].groupby("question", sort=False))
        if len(self._sizes) > 1 or (self._sizes["false_wins"] > MANY_FALSE).any():
            yield from _design_choice(self._worded_tables)
        for _, rows in by_question[:MOST_LISTED]:
            yield _answer(rows, self._sizes)
        if (more := len(by_question) - MOST_LISTED) > 0:
            yield f"The tables answer {counted(more, 'more question')}."
        if self.tables["plan_designs"]["participants"].notna().any():
            yield f"For a preregistration: “{self._paragraph}”"

    def caveats(self) -> Iterator[str]:
        spec, power, pools = self.spec, self.tables["power"], self.tables["plan_pools"]
        yield from self._doubts_of_people()
        if (fewest := pools["people"].min()) < SMALL_POOL:
            yield f"A pool has only {fewest} people, so the powers and their intervals are rough."
        if lost := pools["lost"].sum():
            yield f"The pools leave out {counted(lost, 'person', 'people')}, for whom a fit failed."
        if power["flags"].str.contains(UNSETTLED).any():
            yield (
                f"The sampling did not settle for {pools['unsettled'].sum():,} of the pools' "
                f"{pools['people'].sum():,} people, so their estimates are as rough as a study's."
            )
        needed = self.tables["sample_sizes"].query("test != 'model'")
        best = needed.groupby(["model", "parameter"], sort=False)["recovery"].max()
        if poor := [name for _, name in best.index[best < POOR_RECOVERY]]:
            yield (
                f"No design measures {joined(poor)} well: true and estimated values correlate "
                f"below {POOR_RECOVERY}."
            )
        biased = power[(power["test"] == "model") & (power["false_positives"] > MANY_FALSE)]
        for model, rows in biased.groupby("model", sort=False):
            yield (
                f"The comparison leans towards {model}: with all models equally common, up to "
                f"{rows['false_positives'].max():.0%} of studies still name it."
            )
        if (response := all_responses().get(str(spec.response))) and not response.drifts:
            yield (
                f"The {spec.response} response has independent noise. Real answers drift, so the "
                "real power is likely to be lower."
            )
        if pools["series"].max() > 1 and (power["test"] != "model").any():
            yield (
                "Each person's estimates were averaged over their cues, although some cues may "
                "tell little of a parameter. Choose one cue, or share the parameters across cues."
            )
        yield (
            "The plan assumes that people follow these models, that a score is measured without "
            "error and that nobody drops out. No test is corrected for the number of questions."
        )

    def _doubts_of_people(self) -> Iterator[str]:
        spec, pilot = self.spec, self.spec.taken_over
        if pilot is None:
            yield (
                "The people were drawn from ranges, and not from anyone's ratings. Where real "
                "people differ less, or rate more noisily, the power is lower. To draw on a pilot, "
                "start the plan from its population fit."
            )
        else:
            yield from pilot.doubts
            if spec.people_from == "fit":
                yield (
                    "Separate fits are spread out by their own errors. People drawn from them "
                    "differ more than real ones, which overstates the power. A population fit "
                    "does not."
                )
            if spec.people_from == "posterior":
                yield (
                    "Where the pilot's ratings say little, its posteriors are as wide as the "
                    "prior, and so is the pool. That can overstate the power."
                )
            if pilot.participants < SMALL_PILOT:
                yield (
                    f"The pilot has {counted(pilot.participants, 'person', 'people')}, and the "
                    "intervals do not include its sampling error."
                )

    def methods(self) -> Iterator[str]:
        return _procedure(self.spec, self.tables)

    @property
    def _paragraph(self) -> str:
        return _preregistration(self.spec, self._worded_tables)

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        return {"preregistration.txt": lambda: f"{self._paragraph}\n".encode()}

    def figures(self) -> Iterator[Drawing]:
        caption = (
            f"A line for each design, with its 95% interval. The dotted line marks {WANTED:.0%}, "
            "and the dashed one what a textbook promises, which takes each person as known."
        )
        yield Drawing("power", "Power against the number of people", caption, self._figure)

    def _figure(self) -> "Figure":
        from latentfit.kinds.plan.figure import power_curves

        return power_curves(self.tables["power"])


def effect(row: Row) -> str:
    if row["test"] == "model":
        who = "everyone follows" if row["effect"] == 1 else f"{row['effect']:.0%} of people follow"
        return f"{row['model']} as the leading model where {who} it"
    parameter = f"{row['parameter']} of {row['model']}"
    if row["test"] == "correlation":
        return f"a correlation of r = {row['effect']:g} between {parameter} and a score"
    return f"a group difference of {row['effect']:g} SD in {parameter}"


def _power(row: Row) -> str:
    power, lower, upper = (power_figure(row[name]) for name in ("power", "lower", "upper"))
    return f"{power} (95% interval {lower} to {upper})"


def _people(row: Row) -> str:
    if pd.isna(row["lower"]):
        return f"{row['estimate']:,.0f} people or fewer"
    upper = f"over {SEARCHED[-1]:,}" if pd.isna(row["upper"]) else f"{row['upper']:,.0f}"
    return f"{row['estimate']:,.0f} people (95% interval {row['lower']:,.0f} to {upper})"


def _answer(power: pd.DataFrame, sample_sizes: pd.DataFrame) -> str:
    """From one question's rows."""
    first, largest = power.to_dict("records")[0], power["participants"].max()
    if first["effect"] == 0:
        low, high = power["power"].min(), power["power"].max()
        return f"Where there is {effect(first)}, {low:.1%} to {high:.1%} of studies find an effect."
    needed = sample_sizes[sample_sizes["question"] == first["question"]]
    reached = needed.dropna(subset="estimate").sort_values("estimate").to_dict("records")
    sizes = "; ".join(f"{_people(row)} on {row['design']}" for row in reached)
    if needed["smallest_size"].isna().all():
        best = power[power["participants"] == largest].nlargest(1, "power").to_dict("records")[0]
        text = (
            f"No size up to {largest:,} finds {effect(first)} with {WANTED:.0%} power. The most is "
            f"{_power(best)}, on {best['design']}." + f" It would take {sizes}." * bool(sizes)
        )
    else:
        text = f"To find {effect(first)} with {WANTED:.0%} power takes {sizes}."
        if short := list(needed.loc[needed["estimate"].isna(), "design"]):
            text += f" No size up to {largest:,} reaches it on {joined(short)}."
    if pd.notna(exact := needed["size_if_exact"].median()):
        text += f" Perfect measurement would need about {exact:,.0f}."
    if pd.notna(wrongly := needed["false_wins"].max()):
        text += f" Where everyone follows another model, up to {wrongly:.0%} of studies name it."
    return text


def _design_choice(tables: Tables) -> Iterator[str]:
    """The best design and its size, or why there is none."""
    for best in tables["plan_designs"].head(1).to_dict("records"):
        sizes = tables["sample_sizes"].set_index(["design", "question"])
        worst = effect(sizes.loc[[(best["design"], best["question"])]].to_dict("records")[0])
        if pd.notna(best["participants"]):
            yield (
                f"Test {best['participants']:,} people on {best['design']}. That is the fewest "
                f"that give every question a power of {WANTED:.0%}; the hardest to find is {worst}."
            )
        elif best["power"] >= WANTED and best["false_wins"] > MANY_FALSE:
            yield (
                f"No design is recommended. The most powerful, {best['design']}, names a model in "
                f"up to {best['false_wins']:.0%} of the studies in which nobody follows it."
            )
        else:
            yield (
                f"No design is recommended, since none gives every question a power of "
                f"{WANTED:.0%} with up to {tables['power']['participants'].max():,} people. The "
                f"best, {best['design']}, has {power_figure(best['power'])} to find {worst}."
            )


def _procedure(spec: PlanSpec, tables: Tables, design: str | None = None) -> Iterator[str]:
    """Of every design, or of one."""
    pools = tables["plan_pools"]
    pools = pools if design is None else pools[pools["design"] == design]
    models = list(pools["model"].unique())
    yield (
        f"Power was estimated by simulation with latentfit {version('latentfit')} (seed "
        f"{spec.seed}). A pool of {spec.pool:,} people was simulated from "
        f"{'each of ' * (len(models) > 1)}{joined(models)} under the {spec.response} response, on "
        f"{'; and on '.join(pools['description'].unique())}."
    )
    yield f"Their parameters were drawn from {_source(spec)}."
    if changes := joined(_changes(spec)):
        yield f"The models had {changes}."
    tests = list(tables["power"]["test"].unique())
    yield f"Each person is estimated by {_estimator(spec, 'model' in tests)}."
    yield from (TESTS[test] for test in tests)
    yield (
        f"For each size, {spec.cohorts:,} studies were drawn from the pool with replacement, and "
        "the intervals include a bootstrap of the pool."
    )
    if tests != ["model"]:
        yield "Effects refer to the normal scores of the true parameter's ranks."


def _source(spec: PlanSpec) -> str:
    stated = joined(
        f"{name} of {title} from {low:g} to {high:g}"
        for title, ranges in spec.ranges.items()
        for name, (low, high) in ranges.items()
    )
    if pilot := spec.taken_over:
        people = counted(pilot.participants, "participant")
        cues = joined(cue for cue in pilot.cues if cue not in ("", ALL_CUES))
        source = f"{SOURCES[str(spec.people_from)]} of {people}" + f" (cues: {cues})" * bool(cues)
    else:
        bounded = " or stated bounds" * any(entry.bounds for entry in spec.models)
        source = f"uniform distributions, each on its own scale, over their typical ranges{bounded}"
    return f"{source}, except for {stated}" if stated else source


def _changes(spec: PlanSpec) -> Iterator[str]:
    for entry in spec.models:
        of = f" in {entry.title}" * (len(spec.models) > 1)
        yield from (f"{name} fixed at {value:g}{of}" for name, value in entry.fixed.items())
        yield from (f"{name} tied to {leader}{of}" for name, leader in entry.tie.items())
        yield from (f"a stated prior for {name}{of}" for name in entry.priors)
        yield from [f"parameters shared across cues{of}"] * bool(entry.share)


def _estimator(spec: PlanSpec, compares: bool) -> str:
    restarts = max(map(spec.restarts_of, spec.models))
    details = [f"effort {spec.effort:g}"] * (spec.effort != 1)
    details += [counted(restarts, "restart")] * bool(restarts)
    by, evidence = (
        ("posterior means", "their evidence")
        if spec.estimator == "posterior"
        else ("maximum likelihood", "BIC")
    )
    by += f" ({', '.join(details)})" if details else ""
    return by + f", and models are compared by {evidence}" * compares


def _preregistration(spec: PlanSpec, tables: Tables) -> str:
    """For the recommended design, if there is one."""
    designs = tables["plan_designs"]
    if designs.empty or pd.isna(size := designs["participants"].iloc[0]):
        return " ".join([*_design_choice(tables), *_procedure(spec, tables)])
    design, pools, sizes = designs["design"].iloc[0], tables["plan_pools"], tables["sample_sizes"]
    described = pools.loc[pools["design"] == design, "description"].iloc[0]
    rows = sizes[(sizes["design"] == design) & (sizes["effect"] != 0)].to_dict("records")
    needs = "; ".join(f"{_people(row)} to find {effect(row)}" for row in rows)
    lead = (
        f"We will test {size:,} participants on {described}. A power of {WANTED:.0%} takes {needs}."
    )
    return " ".join([lead, *_procedure(spec, tables, design)])
