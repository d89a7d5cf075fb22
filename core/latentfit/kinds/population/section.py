"""What a population job tells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.inference.design_matrix import RELIABILITY, SD_SERIES
from latentfit.inference.population.convergence import FEWEST_DRAWS, MOST_R_HAT
from latentfit.inference.population.emulator import RUNS
from latentfit.inference.population.hierarchy import INTERCEPT_SD, LKJ_SHAPE
from latentfit.jobs import methods, pilot
from latentfit.jobs.contents import installed_model
from latentfit.jobs.evidence.weighed import priors
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import Layout, Row, Tables
from latentfit.kinds.population import wording
from latentfit.kinds.population.draws import WARM_UP
from latentfit.kinds.population.export import draws_file, pilot_file
from latentfit.kinds.population.rates import SCHEDULES
from latentfit.kinds.population.settings import PopulationSpec
from latentfit.kinds.population.summaries import NOT_CONVERGED
from latentfit.kinds.population.tables import LAYOUTS
from latentfit.wording import counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARED_NAMES = ("posterior", "predictive_checks", "draws.nc")
REWEIGHTING = {
    "Leaving a person out": (
        "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using "
        "leave-one-out cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.",
        methods.REWEIGHTING_SOURCE,
    )
}
FIGURES = {
    "finding": (
        "typical_values",
        "The typical person",
        "Marks and lines are the typical person, with 95% credible intervals. Dots are "
        "participants' own estimates, which are drawn towards the typical person.",
    ),
    "effects": (
        "effects",
        "Effects",
        "Each effect's posterior mean and central 95% credible interval, on the probit scale of "
        "its parameter's prior. A filled mark is a coefficient whose interval excludes 0.",
    ),
    "cells": (
        "typical_values",
        "The typical person in each cell",
        "The typical person's value with its 95% credible interval, over each series' posterior "
        "mean. Those are drawn towards their cell, so they scatter less than the people do.",
    ),
    "scores": (
        "typical_curves",
        "Parameters against scores",
        "The typical person's value with its 95% band, over each series' posterior mean. Those "
        "are drawn towards the line, so the band, and not their scatter, shows the uncertainty.",
    ),
    "shrinkage": (
        "posterior",
        "Shrinkage",
        "Each series' posterior mean and 95% interval in the population, against its separate "
        "fit. Points leave the diagonal where the ratings say little, as with a fit on a bound.",
    ),
    "retest": (
        "reliability",
        "One session against another",
        "Two sessions of each person, as separate fits and in the population. The latter "
        "borrow from each other, so read the reliability from its interval, not from the points.",
    ),
    "traces": (
        "traces",
        "Traces",
        "The effects with the highest R-hat, after the warm-up. Four chains are shown, among them "
        "the highest and the lowest. They should cover the same ground.",
    ),
}


class PopulationSection(Section):
    spec: PopulationSpec

    def _name(self, name: str) -> str:
        """Beside a posterior job, which has results of the same names."""
        beside = any(job.spec.kind == "posterior" for job in (self.whole, *self.whole.follow_ups))
        return f"population_{name}" if beside and name in SHARED_NAMES else name

    @cached_property
    def tables(self) -> Tables:
        """Whole, since a population cannot be narrowed without sampling again."""
        return {self._name(name): table for name, table in self.job.stored.items()}

    @property
    def layouts(self) -> Sequence[Layout]:
        return [replace(layout, name=self._name(layout.name)) for layout in LAYOUTS]

    @property
    def subject(self) -> str:
        own = (f"{name} ~ {text}" for name, text in self.spec.formulas.items())
        against = (f"against {name} = {level}" for name, level in self.spec.reference.items())
        return ", ".join(
            [
                f"{joined(entry.title for entry in self.spec.models)} ~ {self.spec.whole_formula}",
                *own,
                *against,
            ]
        )

    @cached_property
    def _models(self) -> dict[str, wording.Account]:
        """The one that best predicts a new person comes first."""
        stored, name = dict(self.job.stored), str(self.spec.response)
        response = self.spec.installed_response
        of_ratings = {parameter.name for parameter in response.parameters} if response else set()
        names = {entry.title: entry.name for entry in self.spec.models}
        return {
            model: wording.Account(model, stored, (names[model], name), of_ratings)
            for model in self._comparison["model"]
        }

    @property
    def _comparison(self) -> pd.DataFrame:
        """A job of an older release has none."""
        return self.job.stored.get("population_comparison", self.job.stored["sampling"])

    def _alarms(self) -> Iterator[str]:
        for account in self._models.values():
            yield from account.alarm()
        series = self.job.stored["posterior"]
        if len(self.selection.apply_to_part(series)) < len(series):
            yield (
                "The population fit still holds every session and cue that it was run with. To "
                "leave some out of its effects, run it again with that choice."
            )

    def findings(self) -> Iterator[str]:
        yield from self._alarms()
        best, *others = self._models.values()
        lines = [(best, line) for line in best.findings()]
        lines += [(account, account.in_brief()) for account in others]
        yield from ("(Not converged.) " * (not own.converged) + line for own, line in lines if line)
        if "elpd" in self._comparison:
            mark = "(Not converged.) " * (not all(own.converged for own in self._models.values()))
            yield from (mark + line for line in wording.compared(self._comparison))

    def caveats(self) -> Iterator[str]:
        yield from self._alarms()
        for account in self._models.values():
            yield from account.caveats()
        if "elpd" in self._comparison:
            yield from wording.doubts_of_comparison(self._comparison)

    def methods(self) -> Iterator[str]:
        spec, stored, software = self.spec, self.job.stored, methods.software(self.job)
        yield f"A hierarchical Bayesian model was fitted with {software} (seed {spec.seed})."
        for entry in spec.models:
            yield from methods.describe_model(self.job, entry, optimised=False)
        yield from methods.describe_sessions(spec)
        yield methods.describe_response(spec)
        nested = (stored["effects"]["term"] == SD_SERIES).any()
        own = joined(f"{name} had ~ {text}" for name, text in spec.formulas.items())
        yield (
            "Each free parameter was its prior's quantile at Φ(z), where z was the sum of fixed "
            f"effects (~ {spec.whole_formula.strip().lstrip('~ ') or 1}{f'; {own}' if own else ''})"
            f"{', ' if nested else ' and '}a normal effect of the participant"
            f"{' and one of the series' if nested else ''}."
        )
        yield from priors(stored["population_formulas"])
        coded = [
            f"{row['covariate']} was treatment-coded against {row['reference']}"
            if row["reference"]
            else f"{row['covariate']} was standardised (mean {row['mean']:.4g}, SD {row['sd']:.4g})"
            for row in stored["population_coding"].to_dict("records")
        ]
        if coded:
            yield f"Of the covariates, {joined(dict.fromkeys(coded))}."
        yield (
            f"Intercepts had Normal(0, {INTERCEPT_SD:g}) priors, other coefficients Normal(0, "
            f"{spec.effect_prior:g}), and SDs half-normal({spec.spread_prior:g})."
        )
        yield (
            f"The correlations among a model's own parameters had an LKJ({LKJ_SHAPE:g}) prior."
            if spec.covariance == "full"
            else "The parameters were uncorrelated in the population."
        )
        yield from self._derived()
        by_superchains = "superchains" in stored["sampling"]
        r_hat = "a nested R-hat (Margossian et al., 2025)" if by_superchains else "an R-hat"
        yield (
            "The posterior was sampled by adaptive Metropolis within Gibbs, dropping "
            f"{'at least ' * by_superchains}the first {WARM_UP:.0%} of each chain, until every "
            f"effect had {r_hat} under {MOST_R_HAT} and {FEWEST_DRAWS} effective draws (Vehtari et "
            f"al., 2021), or until a limit on the sweeps."
        )
        for row in stored["sampling"].to_dict("records"):
            yield from self._sampling(row)

    def _derived(self) -> Iterator[str]:
        stored = self.job.stored
        is_current = "own_effects" in stored
        if is_current:
            yield (
                "Effects in a quantity's own units were computed per draw for the typical person, "
                "averaged over the levels of the other labels, with other scores at their means. "
                "An implied learning rate was the slope of the prediction's change on its error, "
                f"averaged over up to {SCHEDULES} of the study's schedules."
            )
        if len(stored["reliability"]):
            by_cue = is_current and not (stored["effects"]["term"] == RELIABILITY).any()
            yield (
                "Reliability was the stable share of the variance on one cue, in a model with "
                "effects of participant, participant by cue and participant by session, fitted to "
                "a normal approximation of each series' likelihood."
                if by_cue
                else "Reliability was the participants' variance over the sum of both variances."
            )
            yield "The plain ICC(A,1) was that of separate maximum-likelihood fits."
        if is_current and len(self._models) > 1:
            yield (
                "Models were compared by the expected log predictive density of a new participant, "
                "whose own parameters were integrated out (PSIS-LOO; Vehtari et al., 2017)."
            )
        if self.spec.sensitivity:
            yield (
                "Results under other priors and without each participant came from reweighting "
                "the draws, with Pareto smoothing (Vehtari et al., 2024)."
            )

    def _sampling(self, row: Row) -> Iterator[str]:
        verdict = "DID NOT CONVERGE" if NOT_CONVERGED in row["flags"] else "converged"
        yield (
            f"For {row['model']}, on {row['n_series']:,} series of "
            f"{counted(row['n_participants'], 'participant')}, {row['chains']} chains of "
            f"{row['sweeps']:,} sweeps {verdict} (R-hat at most {row['worst_r_hat']:.4f}, at least "
            f"{row['least_ess']:,.0f} effective draws)."
        )
        if row["likelihood"] == "emulated":
            particles = getattr(installed_model(self.job, row["model"]), "particles", None)
            yield (
                f"Each series' predictions were emulated by a cubic smoothing spline through "
                f"{RUNS} runs of the filter{f' of {particles:,} particles' if particles else ''}. "
                "Against fresh runs, its median error in log likelihood had an SD of "
                f"{row['emulator_error']:.2f}."
            )

    def references(self) -> Mapping[str, Sequence[str]]:
        reweights = self.spec.sensitivity or self.spec.models[1:]
        return methods.CONVERGENCE_SOURCES | (REWEIGHTING if reweights else {})

    def figures(self) -> Iterator[Drawing]:
        for name, (table, title, caption) in FIGURES.items():
            draw, check = partial(self._drawn, name), partial(self._needs, table)
            yield Drawing(name, title, caption, draw, check)

    def _needs(self, table: str) -> None:
        if self.job.stored[table].empty:
            raise SpecError(f"This population fit has no {table.replace('_', ' ')} to draw.")

    def _drawn(self, name: str) -> "Figure":
        from latentfit.kinds.population import figures

        shown = list(self._models.values())[: 1 if name == "finding" else None]
        failed = joined(account.model for account in shown if not account.converged)
        title = FIGURES[name][1] + f" under {shown[0].model}" * (name == "finding")
        title += f" · NOT CONVERGED: {failed}" * bool(failed)
        if name == "finding":
            return figures.finding(title, shown[0], self.whole.colours)
        figure: Figure = getattr(figures, name)(title, dict(self.job.stored), self.whole.colours)
        return figure

    def files(self) -> Mapping[str, Callable[[], bytes]]:
        models = {entry.title: self._models[entry.title].tables for entry in self.spec.models}
        found = {self._name("draws.nc"): lambda: draws_file(self.job.load_rounds(), models)}
        return found | ({pilot.NAME: self._pilot_file} if self.job.is_installed else {})

    def _pilot_file(self) -> bytes:
        assert self.job.trials is not None
        models = {title: account.tables for title, account in self._models.items()}
        return pilot_file(self.spec, self.job.trials, self.job.load_rounds(), models)
