"""A job kind of three rounds, as a plug-in would write it: nothing else knows of it."""

import numpy as np
import pandas as pd
from pydantic import Field

from latentfit.inference.step import Step
from latentfit.jobs.fits import Planned, plan_unit, repeated_fits
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import HUNDREDTHS, LABELS, MODEL, Column, Layout
from tests.support.odd_models import is_on

GAPS = Layout(
    "half_gaps",
    "Gaps between the halves",
    "How far the halves' likelihoods lie apart.",
    {**LABELS, **MODEL, "gap": Column("Gap", HUNDREDTHS)},
)


class SplitHalfSpec(JobSpec):
    quick = True
    stretch: float = Field(1, gt=0, title="Stretch", description="Multiplies each gap.")


class Gap(Step):
    name = "gap"

    def run(self, checkpoint):
        if is_on("spoil"):
            raise ZeroDivisionError("on purpose")
        return {"gap": np.abs(np.diff(self.request["nlls"])) * self.request["stretch"]}


class SplitHalfSection(Section):
    layouts = (GAPS,)

    def findings(self):
        yield f"The halves differ by {self.tables['half_gaps']['gap'].mean():.3f} on average."

    def caveats(self):
        yield "Halves are short."

    def methods(self):
        yield "Odd and even ratings were fitted apart."

    def figures(self):
        yield Drawing("half_gaps", "Gaps", "A point for each fit.", self._draw)

    def files(self):
        return {"gaps.bin": self.tables["half_gaps"]["gap"].to_numpy().tobytes}

    def _draw(self):
        from matplotlib.figure import Figure

        figure = Figure()
        figure.subplots().plot(self.tables["half_gaps"]["gap"].to_numpy(), "o")
        return figure


class SplitHalf(JobKind):
    name = "split-half"
    title = "Split halves"
    purpose = "Do odd and even ratings tell the same?"
    settings = SplitHalfSpec
    section = SplitHalfSection
    steps = (Gap,)
    capabilities = Capabilities(starts_from_data=True)

    def next_round(self, rounds):
        if len(rounds) == 1:
            for unit in self.units:
                for half in (0, 1):
                    kept = np.arange(len(unit.series)) % 2 == half
                    ratings = np.where(kept, unit.series.ratings, np.nan)
                    yield from plan_unit(self.spec, unit.with_ratings(ratings))
        elif len(rounds) == 2:
            for whole in rounds[0]:
                nlls = np.array([r.estimate.nll for r in rounds[1] if r.key == whole.key])
                request = {"nlls": nlls, "stretch": self.spec.stretch}
                yield Planned(**whole.labels(), step=Gap(request=request))

    def later_work(self):
        return repeated_fits(self.spec, self.units, 3)

    def conclude(self, rounds):
        rows = [(*r.key, r.load_output()["gap"].item()) for r in rounds[2] if r.status == "final"]
        return {"half_gaps": pd.DataFrame(rows, columns=[*LABELS, "model", "gap"])}
