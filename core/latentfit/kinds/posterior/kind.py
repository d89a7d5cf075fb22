"""A posterior job: all that the sampling of each series (`jobs/evidence`) tells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.analysis.comparison import SeriesKey
from latentfit.data.errors import SpecError
from latentfit.inference.records import Record
from latentfit.inference.sampling.sampler import DRAWS
from latentfit.jobs import methods
from latentfit.jobs.contents import tilt
from latentfit.jobs.evidence.predictive import REPEATS
from latentfit.jobs.evidence.sampling import (
    FEW_PARTICLES,
    SEARCH_SHARE,
    UNSETTLED,
    PosteriorSpec,
    Sampling,
)
from latentfit.jobs.evidence.verdicts import flagged
from latentfit.jobs.evidence.weighed import SOURCES, Weighed, flag_caveats, priors
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import LATER_ROUNDS, Capabilities
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.posterior import outputs
from latentfit.kinds.posterior.tables import LAYOUTS, across_people, misfits, uninformed
from latentfit.responses.registry import all_responses
from latentfit.wording import counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure


FEW_PEOPLE = 2
"""The report of a larger study has only the first figure of each person."""
UNSETTLED_KEY = " Hollow marks are fits whose sampling did not settle."


class PosteriorSection(Section):
    layouts = LAYOUTS

    @property
    def subject(self) -> str:
        """So that the evidence under two responses, or for other people, stands side by side."""
        spec, rescaled = self.spec, "rescaled " * ("rescale" in self.spec.response_options)
        chosen = spec.participants if spec.participants != self.whole.spec.participants else None
        people = f", for {joined(sorted(chosen))}" if chosen else ""
        return f"{rescaled}{spec.response} response{people}"

    @cached_property
    def tables(self) -> Tables:
        # `super().tables` would cache these alone, to be read as the whole if the rest failed.
        stored = {name: self.selected(name) for name in self.job.stored}
        return {
            **stored,
            "posterior_summary": across_people(stored["posterior"]),
            **self._weighed.tables,
        }

    def large_tables(self) -> Mapping[str, Callable[[], pd.DataFrame]]:
        return {"posterior_trajectories": lambda: outputs.trajectories(self.job, self.sampled())}

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        has_draws = not self.tables["posterior"].empty
        return {"draws.nc": lambda: outputs.draws_file(self.sampled())} if has_draws else {}

    def sampled(self, participant: str | None = None) -> list[Record]:
        """The selection's posteriors. Someone who is asked for by name is shown if excluded."""
        keys = set(self.rows("evidence", participant).iloc[:, :4].itertuples(False, None))
        return [r for r in self.job.load_rounds()[1] if r.status == "final" and r.key in keys]

    def rows(self, name: str, participant: str | None) -> pd.DataFrame:
        """Of a stored table."""
        if participant is None:
            return self.tables[name]
        table, anyone = self.job.stored[name], self.selection.model_copy(update={"exclude": {}})
        return anyone.apply_to_part(table[table["participant"] == participant])

    @cached_property
    def _bic_fits(self) -> JobResult:
        """The fit that it follows up, if that has all of its series and models, or else its own."""
        theirs = {record.key for record in self.whole.records}
        same = all(
            entry.model_dump(exclude={"restarts", "priors"})
            == self.whole.entries[entry.title].model_dump(exclude={"restarts", "priors"})
            for entry in self.spec.models
        )
        covered = all(record.key in theirs for record in self.job.records)
        return self.whole if same and covered else self.job

    @cached_property
    def _weighed(self) -> Weighed:
        own, fits = {record.key for record in self.job.records}, self._bic_fits
        records = [record for record in fits.records if record.key in own]
        stored = self.job.stored["evidence"]
        return Weighed(stored, records, str(fits.spec.response), self.selection)

    def remarks(self) -> Mapping[SeriesKey, Sequence[str]]:
        return self._weighed.remarks()

    def findings(self) -> Iterator[str]:
        evidence = self.tables["evidence"].dropna(subset="log_evidence")
        if evidence.empty:
            yield "No series has a posterior."
        elif len(self.spec.models) == 1:
            people = counted(evidence["participant"].nunique(), "participant")
            yield (
                f"The posteriors of {self.spec.models[0].title} were sampled for {people}. With "
                "one model, there is no evidence to weigh."
            )
        else:
            first, *others = self._weighed.findings()
            several = sum(isinstance(peer, PosteriorSection) for peer in self.peers) > 1
            yield from [f"Under the {self.subject}: {first}" if several else first, *others]
        if (
            len(evidence)
            and not (flagged(evidence, UNSETTLED) | flagged(evidence, FEW_PARTICLES)).any()
        ):
            yield "The sampling can be trusted: independent runs agree on every posterior."

    def caveats(self) -> Iterator[str]:
        yield from flag_caveats(self.tables["evidence"])
        if self._weighed.groups:
            yield from tilt(self.job)
            response = all_responses().get(str(self.spec.response))
            if response and not response.drifts:
                yield (
                    f"The {response.name} response takes the noise of successive ratings to be "
                    "independent. Where it drifts, as real people's does, the evidence leans to "
                    "the more flexible model, and the intervals are too narrow."
                )
            elif self.tables["evidence_comparison"]["undecided"].any():
                yield (
                    "Undecided does not mean that the models are equally right. Allowing for "
                    "drift guards against false wins, and misses some true ones."
                )
        yield from misfits(self.tables["predictive_checks"], self.spec.installed_response)
        yield from uninformed(self.tables["posterior"])
        if self._weighed.groups:
            yield "Evidence depends on the priors, which the methods state."

    def methods(self) -> Iterator[str]:
        job, spec = self.job, self.spec
        yield (
            f"Posteriors of {joined(entry.title for entry in spec.models)} were fitted with "
            f"{methods.software(job)}, {methods.describe_scope(job)}."
        )
        yield from methods.describe_sessions(spec)
        if job is self.whole or self._bic_fits is job:
            for entry in spec.models:
                yield from methods.describe_model(job, entry, optimised=False)
        yield methods.describe_response(spec)
        yield from priors(self.tables["priors"])
        yield from self._weighed.methods(spec)
        yield (
            f"Intervals are the central 95% of {DRAWS:,} draws, and predictive checks used "
            f"{REPEATS} simulated repeats."
        )
        if self._weighed.groups and self._bic_fits is job:
            yield (
                "The BICs beside them come from the global search, which ran at an effort of "
                f"{self.spec.effort * SEARCH_SHARE:g}, so a full fit may find lower ones."
            )

    def references(self) -> Mapping[str, Sequence[str]]:
        return SOURCES | (methods.SELECTION_SOURCES if self._weighed.groups else {})

    def figures(self) -> Iterator[Drawing]:
        yield Drawing(
            "bayes_factors",
            "Bayes factors and BIC",
            "Each row is one participant's series. The log Bayes factor has two standard errors on "
            "each side, and is undecided in the grey band. Half the BIC difference is BIC's "
            f"approximation to it. Beyond 3, both axes are logarithmic.{UNSETTLED_KEY}",
            partial(self._drawn, "bayes_factors"),
            partial(self._needs, "bayes_factors", None, "an evidence for two models"),
        )
        yield Drawing(
            "intervals",
            "Everyone's intervals",
            "Each line is the central 95% interval of one participant's series, with its median, "
            f"in rising order. Where the ratings tell little, it is grey.{UNSETTLED_KEY}",
            partial(self._drawn, "intervals"),
            partial(self._needs, "posterior", None),
        )
        yield Drawing(
            "predictive_checks",
            "Predictive checks",
            "Each line is the central 95% of a statistic over simulated repeats of one series. "
            f"Where it misses the diagonal, the model does not reproduce it.{UNSETTLED_KEY}",
            partial(self._drawn, "predictive_checks"),
            partial(self._needs, "predictive_checks", None),
        )

    def figures_of(self, participant: str) -> Iterator[Drawing]:
        few = self.job.stored["evidence"]["participant"].nunique() <= FEW_PEOPLE

        def figure(
            name: str, title: str, caption: str, check: Callable[[str], None], in_report: bool = few
        ) -> Drawing:
            draw = partial(self._drawn, name, participant)
            return Drawing(name, title, caption, draw, partial(check, participant), in_report)

        yield figure(
            "posterior_predictions",
            "Ratings and posterior predictions",
            "What each model expects of the ratings, as a mean with its central 95% band, which "
            "leaves out their noise and drift. Any bars give the probability that the model's "
            "state has changed since the trial before.",
            self._has_trajectories,
            in_report=True,
        )
        yield figure(
            "prior_and_posterior",
            "Priors and posteriors",
            "Each axis is stretched so that the prior, in grey, is flat. A posterior that stays "
            "as flat has learned nothing from the ratings.",
            partial(self._has_parameters, 1),
        )
        yield figure(
            "pairs",
            "Pairs of parameters",
            "Draws from the posterior, on axes that make the prior flat. A slanting cloud means "
            "that the ratings cannot tell one parameter from the other.",
            partial(self._has_parameters, 2),
        )
        yield figure(
            "reversal_checks",
            "Ratings around reversals, real and simulated",
            "The mean rating around this person's reversals, with the central 95% over simulated "
            "repeats. Trial 1 is the first of the new state.",
            self._has_reversals,
        )

    def _drawn(self, name: str, *subject: str) -> "Figure":
        from latentfit.kinds.posterior import figures

        figure: Figure = getattr(figures, name)(self, *subject)
        return figure

    def _needs(self, name: str, participant: str | None, what: str = "a posterior") -> pd.DataFrame:
        if (rows := self.rows(name, participant)).empty:
            whose = "" if participant is None else f" of {participant!r}"
            raise SpecError(f"No series{whose} has {what}.")
        return rows

    def _has_trajectories(self, participant: str) -> None:
        self._needs("predictive_checks", participant)
        if not self.job.is_installed:
            raise SpecError("A model or response has been removed since this job.")

    def _has_parameters(self, fewest: int, participant: str) -> None:
        self._needs("posterior", participant)
        if not (self.rows("evidence", participant)["n_parameters"] >= fewest).any():
            raise SpecError(f"This figure needs a model with {counted(fewest, 'free parameter')}.")

    def _has_reversals(self, participant: str) -> None:
        if self._needs("predictive_checks", participant)["curve_trial"].isna().all():
            raise SpecError(f"No cue of {participant!r} changes its true state.")


class Posteriors(Sampling):
    name = "posterior"
    title = "Posteriors and evidence"
    purpose = (
        "How sure is each parameter, and which model do the ratings support? Gives intervals, and "
        "evidence that allows for the drift in people's ratings."
    )
    settings = PosteriorSpec
    section = PosteriorSection
    capabilities = Capabilities(
        for_guests=("evidence", "posterior", "predictive_checks", "priors", LATER_ROUNDS),
        command="sample",
        starts_from_data=True,
        chooses_anew=frozenset({"response"}),
        per_series=True,
        reports_fits=False,
    )
