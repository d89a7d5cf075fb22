"""What the plan of a pilot's hypotheses tells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentfit.analysis.hypotheses import read_hypothesis
from latentfit.analysis.power import SEARCHED, WANTED
from latentfit.inference.design_matrix import as_text
from latentfit.jobs import study_file
from latentfit.jobs.pilot import PilotFile
from latentfit.jobs.regression import RegressionSpec, cell_name
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import FIGURES, WHOLE, Column, Layout
from latentfit.kinds.plan.follow_up import CURVES, ESTIMATE, POSTERIOR, STATED
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.kinds.plan.tables import power_figure
from latentfit.wording import MOST_LISTED, counted, joined, term_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = Mapping[Any, Any]
BASES = {
    ESTIMATE: "at the pilot's estimate",
    STATED: "at the smallest effect of interest",
    POSTERIOR: "averaged over the pilot's uncertainty",
}
_ASKED = {
    "hypothesis": Column("Hypothesis"),
    "contrast": Column("Contrast", term_in_words, is_text=True),
    "design": Column("Design"),
}
_BASIS = {
    "basis": Column("Counted", BASES.__getitem__, is_text=True),
    "effect": Column("Effect", FIGURES),
}
LAYOUTS = (
    Layout(
        "sample_sizes",
        "People needed",
        f"In all, for a power of {WANTED:.0%}. From and To give the error of the simulation. n/a "
        f"lies beyond {SEARCHED[-1]:,}. More trials cannot do better than perfect measurement.",
        {
            **_ASKED,
            **_BASIS,
            "estimate": Column("People", WHOLE),
            "lower": Column("From", WHOLE),
            "upper": Column("To", WHOLE),
            "size_if_exact": Column("If measured perfectly", WHOLE),
        },
    ),
    Layout(
        "power",
        "Power",
        "The share of studies whose 95% credible interval lies wholly on the effect's side of 0. "
        "The limits give the error of the simulation. With no effect, either side counts.",
        {
            **_ASKED,
            **_BASIS,
            "participants": Column("People", WHOLE),
            "power": Column("Power", power_figure),
            "lower": Column("Lower limit", power_figure),
            "upper": Column("Upper limit", power_figure),
            "false_positives": Column("Found with no effect", "{:.3f}".format),
        },
        detail="series",
    ),
    Layout(
        "plan_alternatives",
        "People needed under the pilot's other analyses",
        "At each analysis's own estimate. These are rough: each takes the main analysis's power "
        "for an effect that is as large beside its interval.",
        {
            **_ASKED,
            "alternative": Column("Analysis"),
            "effect": Column("Effect", FIGURES),
            "smallest_size": Column("People", WHOLE),
        },
        detail="series",
    ),
)


class FollowUpSection(Section):
    spec: PlanSpec

    @cached_property
    def _file(self) -> PilotFile:
        assert self.spec.taken_over
        assert self.spec.taken_over.file
        return self.spec.taken_over.file

    @property
    def _pilot(self) -> RegressionSpec:
        return self._file.populations[0].settings

    @property
    def layouts(self) -> Sequence[Layout]:
        """What all rows share is in the finding, and would push the numbers off the page."""
        same = {name for name in _ASKED if self.tables["power"][name].nunique() == 1}
        return [
            replace(each, columns={k: v for k, v in each.columns.items() if k not in same})
            for each in LAYOUTS
        ]

    @property
    def subject(self) -> str:
        effect = f", for an effect of {self.spec.effect:g}" if self.spec.effect else ""
        return (
            f"{joined(self.spec.tests)}{effect}, on {joined(self.tables['plan_pools']['design'])}"
        )

    @property
    def heading(self) -> tuple[str, str]:
        return f"How many people? A plan for {joined(self.spec.tests)}", f"From {self._source}"

    @property
    def _source(self) -> str:
        assert self.spec.taken_over
        return f"a pilot of {counted(self.spec.taken_over.participants, 'participant')}"

    def _leading(self, table: str, **wanted: Any) -> list[Row]:
        rows = self.tables[table].to_dict("records")
        return [r for r in rows if r["leads"] and all(r[k] == v for k, v in wanted.items())]

    @property
    def _basis(self) -> str:
        """A pilot's estimate flatters, so no size is chosen by it."""
        return STATED if self.spec.effect else POSTERIOR

    @cached_property
    def _choice(self) -> tuple[str, int | None]:
        """The design that serves every hypothesis with the fewest people, and that number."""
        rows = pd.DataFrame(self._leading("sample_sizes", basis=self._basis))
        needed = pd.to_numeric(rows["estimate"]).fillna(np.inf).groupby(rows["design"], sort=False)
        if np.isfinite(fewest := needed.max().min()):
            return str(needed.max().idxmin()), int(fewest)
        power = pd.DataFrame(self._leading("power", basis=self._basis))
        largest = power[power["participants"] == max(self.spec.sizes)]
        return str(largest.groupby("design", sort=False)["power"].min().idxmax()), None

    def _recruited(self, size: int) -> tuple[int, str]:
        """At least so many, in whole groups of the pilot's proportions; and those in words."""
        (pilot,) = self._file.populations
        table, tested = pilot.table(), {n for each in self.spec.hypotheses for n in each.columns}
        labels = (label.name for design in pilot.designs().values() for label in design.labels)
        by_person = table.groupby("participant")
        names = sorted({n for n in labels if n in tested and by_person[n].nunique().max() == 1})
        if not names:
            return size, ""
        people = by_person[names].first().apply(as_text)
        counts = -(-size * people.value_counts(sort=False) // len(people))  # Rounded up.
        cells = [dict(zip(names, levels, strict=True)) for levels in counts.index]
        each = (f"{n:,} with {cell_name(cell)}" for cell, n in zip(cells, counts, strict=True))
        return int(counts.sum()), f" ({joined(each)})"

    def _effect(self, row: Row) -> str:
        hypothesis, pilot = read_hypothesis(row["hypothesis"]), self._pilot
        quantity = hypothesis.measured.words(pilot.models[0].name, str(pilot.response))
        if not hypothesis.columns:
            return quantity
        words = "the average effect of " + " by ".join(hypothesis.columns)
        if row["contrast"] != "mean":
            words = f"the effect of {term_in_words(row['contrast'])}"
        return f"{row['contrast_words'] or words} in {quantity}"

    def _needs(self, hypothesis: str) -> str:
        rows = self._leading("sample_sizes", hypothesis=hypothesis, design=self._choice[0])
        each = (
            f"{_people(row['estimate'])} {BASES[row['basis']]}"
            + f" ({FIGURES(row['effect'])})" * (row["basis"] != POSTERIOR)
            for row in rows
        )
        return f"For {self._effect(rows[0])}, a power of {WANTED:.0%} takes {joined(each)}."

    def _powers(self, hypothesis: str) -> str:
        asked = {"hypothesis": hypothesis, "design": self._choice[0], "basis": self._basis}
        rows = self._leading("power", **asked)
        each = (f"{power_figure(row['power'])} with {row['participants']:,}" for row in rows)
        return (
            f"{BASES[self._basis].capitalize()}, the power is {joined(each)} people. An effect of "
            f"0 is found in at most {max(row['false_positives'] for row in rows):.0%} of studies."
        )

    def _moves(self, hypothesis: str) -> Iterator[str]:
        asked = {"hypothesis": hypothesis, "design": self._choice[0]}
        if self._leading("sample_sizes", **asked)[0]["verdict"] != "fragile":
            return
        rows = self._leading("plan_alternatives", **asked)
        rows.sort(key=lambda row: row["smallest_size"] or np.inf)
        ends = {r["alternative"]: _people(r["smallest_size"]) for r in rows[:1] + rows[-1:]}
        moved = " to ".join(f"{people} ({name})" for name, people in ends.items())
        yield "The pilot's verdict was fragile" + (
            f". At the estimates of its other analyses, it would take {'from ' * (len(ends) > 1)}"
            f"{moved}."
            if rows
            else ", so another analysis could need a very different number."
        )

    def findings(self) -> Iterator[str]:
        (design, size), basis = self._choice, BASES[self._basis]
        if size:
            total, groups = self._recruited(size)
            yield (
                f"Test {total:,} people in all{groups}, each in {design}. That gives a power of "
                f"at least {WANTED:.0%}, {basis}."
            )
        else:
            advice = " State the smallest effect that would matter to you." * (not self.spec.effect)
            yield f"No size up to {SEARCHED[-1]:,} has a power of {WANTED:.0%}, {basis}.{advice}"
        for hypothesis in self.spec.tests[:MOST_LISTED]:
            yield f"{self._needs(hypothesis)} {self._powers(hypothesis)}"
            yield from self._moves(hypothesis)
        if size:
            yield f"For a preregistration: “{self._paragraph}”"

    def caveats(self) -> Iterator[str]:
        assert self.spec.taken_over
        yield from self.spec.taken_over.doubts
        if self.spec.trials:
            yield (
                "For other numbers of trials, the pilot's schedules were cut short or started "
                "again. People are taken to learn and rate as they did in the pilot."
            )
        yield (
            "The power is that of the main analysis, if people follow the pilot's model and miss "
            "sessions and ratings as its people did. A verdict of “holds” asks more, since every "
            "other analysis must agree."
        )

    def methods(self) -> Iterator[str]:
        pilot, people = self._pilot, self.tables["plan_pools"]["people"].min()
        rescaled = ", rescaled" * bool(pilot.response_options.get("rescale"))
        yield (
            f"The analysis is a hierarchical Bayesian fit of the {pilot.models[0].title} model "
            f"({pilot.response} response{rescaled}; predictors: {pilot.whole_formula}), and an "
            "effect counts as found if its 95% credible interval lies on the predicted side of 0."
        )
        yield (
            f"Power was estimated with latentfit {version('latentfit')} (seed {self.spec.seed}) "
            f"from {self._source}. {people:,} people were simulated from its fitted population, "
            "with its schedules and group proportions. They showed how precisely this design "
            "measures a person. The power was computed for a linear mixed model with that "
            "measurement error and the fit's priors, as a normal approximation to the full fit."
        )

    @property
    def _paragraph(self) -> str:
        (design, size), tests = self._choice, self.spec.tests
        total, groups = self._recruited(size or 0)
        lead = [f"We will test {total:,} participants{groups}, each in {design}."] * bool(size)
        each = (text for test in tests for text in (self._needs(test), *self._moves(test)))
        return " ".join([*lead, *each, *self.methods()])

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        return {
            "preregistration.txt": lambda: f"{self._paragraph}\n".encode(),
            study_file.NAME: self._study_file,
        }

    def _study_file(self) -> bytes:
        """The model and the response are fixed, since the power is theirs."""
        pilot = self._pilot
        options = dict(pilot.response_options)
        own = f"{pilot.response}{'+rescale' * bool(options.pop('rescale', False))}"
        changes = {"tests": self.spec.tests, "response_options": options, "sessions": None}
        settings = study_file.settings_of(pilot.model_copy(update=changes))
        del settings["effort"]  # A pilot may have been a quick look.
        settings["responses"] = [own, *self._file.other_responses]
        return study_file.StudyFile(settings=settings, reading=self._file.reading).text()

    def figures(self) -> Iterator[Drawing]:
        caption = (
            f"A line for each design. The dotted line marks {WANTED:.0%}, and the dashed one the "
            "power if every session measured its person perfectly."
        )
        yield Drawing("power", "Power against the number of people", caption, self._figure)

    def _figure(self) -> "Figure":
        from latentfit.kinds.plan.figure import power_curves

        rows = pd.DataFrame(self._leading(CURVES if CURVES in self.tables else "power"))
        titles = rows["basis"].map(BASES).str.capitalize()
        several = len(self.spec.tests) > 1
        return power_curves(
            rows.assign(question=rows["hypothesis"] + ": " + rows["basis"] if several else titles)
        )


def _people(size: int | None) -> str:
    return (
        f"{size:,} people{' or fewer' * (size == SEARCHED[0])}"
        if size
        else f"over {SEARCHED[-1]:,} people"
    )
