"""What the fits to people's own ratings tell, in a job of any kind."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from latentfit.analysis.contrasts import against_first, contrast
from latentfit.data.layout import (
    GROUP,
    LABELS,
    MODEL,
    PEOPLE,
    PROBABILITY,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Tables,
)
from latentfit.data.selection import require_known
from latentfit.data.units import ALL_CUES
from latentfit.jobs import contents
from latentfit.jobs.methods import BADS_SOURCES, SELECTION_SOURCES, describe_selection, fitting
from latentfit.jobs.section import Drawing, Section
from latentfit.kinds.fit.caveats import caveats
from latentfit.kinds.fit.findings import findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Layout(
    "comparison",
    "Model comparison",
    "Each person's BICs are added over the group's series, and lower is better. A person for whom "
    "the lowest are level counts as a tie for those, and as no win. Protected exceedance is the "
    "probability that a model is the most common in the population, allowing that all may be "
    "equally common.",
    {
        **GROUP, **MODEL, **PEOPLE,
        "wins": Column("Wins", WHOLE),
        "ties": Column("Ties", WHOLE),
        "mean_bic": Column("Mean BIC", TENTHS),
        "sum_bic": Column("Summed BIC", TENTHS),
        "expected_frequency": Column("Expected frequency", PROBABILITY),
        "protected_exceedance": Column("Protected exceedance", PROBABILITY),
    },
)  # fmt: skip
BY_SERIES = Layout(
    "comparison_series",
    "Comparison by series",
    "NLL is the negative log likelihood.",
    {
        **LABELS, **MODEL,
        "n_ratings": Column("Ratings", WHOLE),
        "n_parameters": Column("Parameters", WHOLE),
        "nll": Column("NLL", TENTHS),
        "bic": Column("BIC", TENTHS),
        "bic_difference": Column("BIC minus the lowest", TENTHS),
        "lowest_model": Column("Lowest"),
    },
    detail="series",
)  # fmt: skip
LEFT_OUT = Layout(
    "left_out",
    "People left out",
    "",
    {"participant": LABELS["participant"], **GROUP, "reason": Column("Reason")},
    detail="series",
)


class FitSection(Section):
    layouts = (COMPARISON, BY_SERIES, LEFT_OUT)

    @cached_property
    def tables(self) -> Tables:
        return self.whole.compared

    @property
    def shown(self) -> Sequence[Layout]:
        lone = replace(
            COMPARISON, title="BIC", note="Each person's BICs are added over their series."
        )
        return self.layouts if len(self.spec.models) > 1 else (lone, BY_SERIES, LEFT_OUT)

    def findings(self) -> Iterable[str]:
        return findings(self.whole)

    def caveats(self) -> Iterator[str]:
        yield from caveats(self.whole, [test for peer in self.peers for test in peer.tests()])
        has_intervals = any("posterior" in peer.job.stored for peer in self.peers)
        if contents.estimated_records(self.whole) and not has_intervals:
            yield (
                "A fitted value does not say how sure it is. A posterior job (latentfit sample) "
                "puts an interval on every parameter."
            )

    def methods(self) -> Iterator[str]:
        result = self.whole
        yield from fitting(result)
        if self._compares:
            yield (
                "Models were compared by BIC, added over each participant's series, and by "
                "random-effects model selection with \N{MINUS SIGN}BIC/2 as log evidence (Stephan "
                "et al., 2009; Rigoux et al., 2014)."
            )
            if {record.cue == ALL_CUES for record in result.records} == {True, False}:
                yield (
                    "To face a model with one fit for all cues, a per-cue model's likelihoods and "
                    "parameter counts were added over the cues."
                )
        yield from describe_selection(self.selection)

    def references(self) -> Mapping[str, Sequence[str]]:
        ran_bads = any(map(self.spec.restarts_of, self.spec.models))
        return {
            **(BADS_SOURCES if ran_bads else {}),
            **(SELECTION_SOURCES if self._compares else {}),
        }

    @property
    def _compares(self) -> bool:
        return len(self.spec.models) > 1 and not self.whole.comparison.empty

    def figures(self) -> Iterator[Drawing]:
        yield Drawing(
            "bic_differences",
            "BIC differences",
            "Each point is one participant's series, and lies on the side of the model with the "
            "lower BIC.",
            self._bic_differences,
            partial(contents.compared_series, self.whole),
        )
        yield Drawing(
            "parameters",
            "Fitted parameters",
            "Each point is one fit, and points that pile up on a bound are limits, not "
            "measurements.",
            partial(_drawn, "estimates", "parameters", self.whole),
            partial(contents.free_estimates, self.whole),
        )

    def figures_of(self, participant: str) -> Iterator[Drawing]:
        subject = self.whole, participant
        yield Drawing(
            "participant",
            "Ratings and predictions",
            "The scored ratings, the outcomes, and what each model expected before each one.",
            partial(_drawn, "trajectories", "participant", *subject),
            partial(contents.predictable_records, *subject),
        )
        yield Drawing(
            "posteriors",
            "Latent causes",
            "How probably each trial belongs to each hidden cause or context, given the whole "
            "series; they are numbered as they open, so doubt about an early one spreads over "
            "later numbers.",
            partial(_drawn, "structure", "posteriors", *subject),
            partial(contents.structured_records, *subject),
        )
        yield Drawing(
            "restarts",
            "Restarts",
            "Where each run of BADS ended, best first: the more runs reach the line, the less "
            "likely it is that a better fit was missed.",
            partial(_drawn, "estimates", "restarts", *subject),
            partial(contents.restarted_records, *subject),
        )

    def _bic_differences(self, pair: Sequence[str] | None = None) -> "Figure":
        """A test refits the real series. Where that changes the differences, both are drawn."""
        from latentfit.drawing.contrasts import contrast_figure

        series = contents.compared_series(self.whole)
        tested = [test for peer in self.peers for test in peer.tests()]
        if pair is None:
            plain = list(against_first(series, "bic"))
        else:
            first, second = pair
            require_known(pair, series["model"].unique(), "pair", "model")
            plain = [contrast(series, "bic", first, second)]
            tested = [test for test in tested if (test.first, test.second) == (first, second)]
        others = (each for each in plain if not any(map(each.repeats, tested)))
        return contrast_figure([*tested, *others], self.whole.colours, "BIC differences", "BIC")


def _drawn(module: str, function: str, *subject: Any) -> "Figure":
    figure: Figure = getattr(import_module(f"{__package__}.{module}"), function)(*subject)
    return figure
