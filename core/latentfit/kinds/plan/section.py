"""What a plan tells."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.analysis.power import WANTED
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.plan import wording
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.kinds.plan.tables import (
    LAYOUTS,
    MANY_FALSE,
    SMALL_POOL,
    UNSETTLED,
    ranked_designs,
    searched_sizes,
)
from latentfit.responses.registry import all_responses
from latentfit.wording import MOST_LISTED, counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOR_RECOVERY = 0.5
SMALL_PILOT = 50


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
            yield from wording.choice(self._worded_tables)
        for _, rows in by_question[:MOST_LISTED]:
            yield wording.answer(rows, self._sizes)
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
        return wording.procedure(self.spec, self.tables)

    @property
    def _paragraph(self) -> str:
        return wording.preregistration(self.spec, self._worded_tables)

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
