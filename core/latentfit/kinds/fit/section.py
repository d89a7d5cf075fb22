"""What the fits to people's own ratings tell, in a job of any kind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import Field

from latentfit.analysis.comparison import (
    OVERALL,
    SeriesKey,
    contrast,
    main_groups,
    with_leaders,
)
from latentfit.data.selection import require_known
from latentfit.data.units import ALL_CUES
from latentfit.inference.flags import FLAG_MEANINGS
from latentfit.jobs import contents
from latentfit.jobs.evidence import weighed
from latentfit.jobs.evidence.weighed import flag_caveats, priors
from latentfit.jobs.methods import BADS_SOURCES, SELECTION_SOURCES, fitting
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import (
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
from latentfit.kinds.fit.caveats import caveats
from latentfit.responses.registry import all_responses, get_response
from latentfit.wording import MOST_LISTED, counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARISON = Layout(
    "comparison",
    "Comparison by BIC",
    "As the papers compare models, with no allowance for drift in the ratings. Each person's BICs "
    "are added over the group's series, and lower is better. Where the lowest are level, the "
    "person counts as a tie. Protected exceedance is the probability that a model is the most "
    "common in the population, allowing that all may be equally common.",
    {
        **GROUP, **MODEL, **PEOPLE,
        "wins": Column("Lowest for", WHOLE),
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


class FitSpec(JobSpec):
    formerly = MappingProxyType({"weigh_evidence": False})

    weigh_evidence: bool = Field(
        True,
        description="Whether a fit of several models also weighs their evidence, with the drift in "
        "the ratings modelled. A quick fit never does.",
    )

    @property
    def weighs(self) -> bool:
        full = any(map(self.restarts_of, self.models))
        return self.weigh_evidence and full and len(self.models) > 1

    @property
    def stores_tables(self) -> bool:
        return self.weighs


class FitSection(Section):
    """The BICs are reported as the papers have them. Only the evidence names a winner."""

    @cached_property
    def _later_evidence(self) -> list[pd.DataFrame]:
        return [job.stored["evidence"] for job in self.whole.follow_ups if "evidence" in job.stored]

    @cached_property
    def _weighed(self) -> weighed.Weighed | None:
        """None too where a posterior job that follows tells of the very same evidence."""
        stored = self.job.stored.get("evidence") if isinstance(self.spec, FitSpec) else None
        if stored is None or any(map(stored.equals, self._later_evidence)):
            return None
        return weighed.Weighed(stored, self.job.records, str(self.spec.response), self.selection)

    @property
    def _prefix(self) -> str:
        """A posterior job's tables keep the plain names."""
        return "fit_" if self._later_evidence else ""

    @cached_property
    def tables(self) -> Tables:
        own = self._weighed.tables if self._weighed else {}
        return {**self.whole.compared, **{self._prefix + name: t for name, t in own.items()}}

    @property
    def layouts(self) -> Sequence[Layout]:
        if len(self.spec.models) == 1:
            note = "Each person's BICs are added over their series."
            return replace(COMPARISON, title="BIC", note=note), BY_SERIES, LEFT_OUT
        own = (weighed.BY_GROUP, weighed.BAYES_FACTORS) if self._weighed else ()
        of_evidence = (replace(each, name=self._prefix + each.name) for each in own)
        return *of_evidence, COMPARISON, BY_SERIES, LEFT_OUT

    def findings(self) -> Iterator[str]:
        result, fitted = self.whole, contents.estimated_records(self.whole)
        if not result.records:
            return
        if not fitted:
            yield "No fit has a result, so there is nothing to compare."
        elif len(self.spec.models) == 1:
            people = counted(len({record.participant for record in fitted}), "participant")
            yield f"Only {fitted[0].model} was fitted, to {people}, so no models are compared."
        elif result.comparison.empty:
            yield "No participant has a result for every model, so the models cannot be compared."
        elif self._weighed:
            first, *others = self._weighed.findings()
            yield f"Allowing for drift, {first[0].lower()}{first[1:]}" if self._drifts else first
            yield from others
        elif not any(table["model"].nunique() > 1 for table in self._later_evidence):
            yield self._why_no_winner
            yield from _lowest_bics(result.comparison)

    @property
    def _why_no_winner(self) -> str:
        spec = self.spec
        if isinstance(spec, FitSpec) and spec.weighs:
            return "No winner is named until the evidence has been weighed, after the restarts."
        quick = not any(map(spec.restarts_of, spec.models))
        return (
            f"{'A quick fit' if quick else 'BIC alone'} names no winner: a flexible model can earn "
            "the lowest BIC just by following the drift in people's ratings. A full fit, or a "
            "posterior job (latentfit sample), weighs evidence that allows for it."
        )

    @property
    def _evidence_response(self) -> str:
        return str(self.job.stored["evidence"]["response"].iloc[0])

    @property
    def _drifts(self) -> bool:
        response = all_responses().get(self._evidence_response)
        return response is not None and response.drifts

    def remarks(self) -> Mapping[SeriesKey, Sequence[str]]:
        return self._weighed.remarks() if self._weighed else {}

    def caveats(self) -> Iterator[str]:
        if self._weighed:
            evidence = self._weighed.tables["evidence"]
            # The doubts about the series themselves are those of the fits, below.
            own = [
                " ".join(code for code in flags.split() if code not in FLAG_MEANINGS)
                for flags in evidence["flags"].replace("skipped", "")
            ]
            yield from flag_caveats(evidence.assign(flags=own))
            if not self._drifts:
                yield (
                    f"The {self._evidence_response} response does not allow for drift. Where the "
                    "answers drift, the evidence leans to the more flexible model."
                )
        yield from caveats(self.whole)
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
        if self._weighed:
            yield (
                "Conclusions were drawn from each model's evidence (its marginal likelihood), "
                f"under the {self._evidence_response} response."
            )
            if self._evidence_response != self.spec.response and self._drifts:
                yield get_response(self._evidence_response, self.spec.rescaling).method
            yield from priors(self.job.stored["priors"])
            yield from self._weighed.methods(self.spec)

    def references(self) -> Mapping[str, Sequence[str]]:
        ran_bads = any(map(self.spec.restarts_of, self.spec.models))
        return {
            **(BADS_SOURCES if ran_bads else {}),
            **(SELECTION_SOURCES if self._compares else {}),
            **(weighed.SOURCES if self._weighed else {}),
        }

    @property
    def _compares(self) -> bool:
        return len(self.spec.models) > 1 and not self.whole.comparison.empty

    def figures(self) -> Iterator[Drawing]:
        if self._weighed:
            yield Drawing(
                "evidence_differences",
                "Differences in evidence",
                "Each point is one participant's series, and lies on the side of the model with "
                "more evidence. The scale is that of BIC: 2.2 means odds of 3 to 1, and 6 odds of "
                "20 to 1.",
                self._evidence_differences,
                self._evidence_scores,
            )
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
            partial(_drawn, "parameters", self.whole),
            partial(contents.free_estimates, self.whole),
        )

    def figures_of(self, participant: str) -> Iterator[Drawing]:
        subject = self.whole, participant
        yield Drawing(
            "participant",
            "Ratings and predictions",
            "The scored ratings, the outcomes, and what each model expected before each one.",
            partial(_drawn, "participant", *subject),
            partial(contents.predictable_records, *subject),
        )
        yield Drawing(
            "posteriors",
            "Latent causes",
            "How probably each trial belongs to each hidden cause or context, given the whole "
            "series; they are numbered as they open, so doubt about an early one spreads over "
            "later numbers.",
            partial(_drawn, "posteriors", *subject),
            partial(contents.structured_records, *subject),
        )
        yield Drawing(
            "restarts",
            "Restarts",
            "Where each run of BADS ended, best first: the more runs reach the line, the less "
            "likely it is that a better fit was missed.",
            partial(_drawn, "restarts", *subject),
            partial(contents.restarted_records, *subject),
        )

    def _evidence_scores(self) -> pd.DataFrame:
        assert self._weighed
        units = self._weighed.units.dropna(subset="log_evidence")
        return contents.comparable(units.assign(score=-2 * units["log_evidence"]), "an evidence")

    def _evidence_differences(self) -> "Figure":
        from latentfit.drawing.contrasts import contrast_figure

        pairs = list(with_leaders(self._evidence_scores(), "score"))
        score = "\N{MINUS SIGN}2 log evidence"
        return contrast_figure(pairs, self.whole.colours, "Differences in evidence", score)

    def _bic_differences(self, pair: Sequence[str] | None = None) -> "Figure":
        """A test refits the real series. Where that changes the differences, both are drawn."""
        from latentfit.drawing.contrasts import contrast_figure

        series = contents.compared_series(self.whole)
        tested = [test for peer in self.peers for test in peer.calibrated_contrasts()]
        if pair is None:
            plain = list(with_leaders(series, "bic"))
        else:
            first, second = pair
            require_known(pair, series["model"].unique(), "pair", "model")
            plain = [contrast(series, "bic", first, second)]
            tested = [test for test in tested if (test.first, test.second) == (first, second)]
        others = (each for each in plain if not any(map(each.repeats, tested)))
        return contrast_figure([*tested, *others], self.whole.colours, "BIC differences", "BIC")


def _lowest_bics(comparison: pd.DataFrame) -> Iterator[str]:
    """Of the whole study, or else of the parts that some people have complete."""
    groups = main_groups(comparison)
    for name in [OVERALL] if OVERALL in groups else list(groups)[:MOST_LISTED]:
        rows = groups[name].sort_values("wins", ascending=False, kind="stable")
        people = rows["n_participants"].iloc[0]
        won = rows[rows["wins"] > 0].to_dict("records")
        counts = [f"{row['model']}'s for {row['wins']:,}" for row in won]
        tied = people - rows["wins"].sum()
        yield (
            f"Of {counted(people, 'participant')}{'' if name == OVERALL else f' in {name}'}, the "
            f"lowest BIC is {joined([*counts, f'tied for {tied:,}'] if tied else counts)}."
        )


def _drawn(name: str, *subject: Any) -> "Figure":
    from latentfit.kinds.fit import figures

    figure: Figure = getattr(figures, name)(*subject)
    return figure
