"""What a recovery tells."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import wins_and_ties
from latentfit.analysis.power import wilson_interval
from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit.jobs.fits import is_per_cue
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.table_layout import (
    FIGURES,
    HUNDREDTHS,
    MODEL,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Tables,
)
from latentfit.kinds.recovery.settings import RecoverySpec
from latentfit.responses.registry import all_responses
from latentfit.simulation.designs import TASKS
from latentfit.wording import counted, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POOR_RECOVERY = 0.8
POOR_CORRELATION = 0.5
GENERATORS = {
    "normal": "a normal distribution with the mean and SD of the fitted values, truncated to the "
    "bounds",
    "resample": "the fitted parameter vectors",
    "ranges": "uniform distributions, on each parameter's own scale, over its typical range",
}
MODELS = Layout(
    "model_recovery",
    "Model recovery",
    "How often each fitted model won on the simulations of each model. A tie is no win. The "
    "limits are those of the proportion's 95% Wilson interval.",
    {
        "generator": Column("Simulated by"),
        "fitted": Column("Fitted model"),
        "simulations": Column("Simulations", WHOLE),
        "wins": Column("Wins", WHOLE),
        "ties": Column("Ties", WHOLE),
        "proportion": Column("Proportion", HUNDREDTHS),
        "proportion_low": Column("Lower limit", HUNDREDTHS),
        "proportion_high": Column("Upper limit", HUNDREDTHS),
        "mean_bic": Column("Mean BIC", TENTHS),
    },
    only=lambda table: table["wins"].notna(),
)
RATES = Layout(
    "recovery_rates",
    "Recovery rates",
    "A simulation that never leaves its first state learns gradually, whatever its model.",
    {
        "generator": Column("Simulated by"),
        "recovery_rate": Column("Won by its own model", HUNDREDTHS),
        "single_state": Column("In one state throughout", WHOLE),
        "rate_without_single_state": Column("Won among the others", HUNDREDTHS),
    },
    detail="series",
    only=lambda table: table["recovery_rate"].notna(),
)
PARAMETERS = Layout(
    "parameter_recovery",
    "Parameter recovery",
    "How closely the fitted values follow the true ones. Bias is the mean of recovered minus true.",
    {
        **MODEL,
        "parameter": Column("Parameter"),
        "n": Column("Fits", WHOLE),
        "pearson": Column("Pearson r", HUNDREDTHS),
        "spearman": Column("Spearman r", HUNDREDTHS),
        "bias": Column("Bias", FIGURES),
        "rmse": Column("RMSE", FIGURES),
    },
)

MODEL_COLUMNS = [
    "generator", "fitted", "wins", "proportion", "mean_bic", "simulations",
    "proportion_low", "proportion_high", "inversion", "inversion_low", "inversion_high", "ties",
]  # fmt: skip
RATE_COLUMNS = [
    "generator", "simulations", "recovery_rate", "single_state", "rate_without_single_state",
]  # fmt: skip
PARAMETER_COLUMNS = ["model", "parameter", "pearson", "spearman", "bias", "rmse", "n"]


class RecoverySection(Section):
    layouts = (MODELS, RATES, PARAMETERS)
    spec: RecoverySpec

    @cached_property
    def tables(self) -> Tables:
        # People simulated on a built-in task are none of the study's, whatever their ids.
        selection = Selection() if self.spec.task else self.selection
        simulations = selection.apply_to_part(self.job.stored["recovery_simulations"])
        points = selection.apply_to_part(self.job.stored["recovery_points"])
        return {
            **recovery_tables(simulations, points),
            "recovery_simulations": simulations,
            "recovery_points": points,
        }

    @property
    def subject(self) -> str:
        task = f", on {self.spec.design}" if self.spec.task else ""
        return f"{self.spec.noise} noise{task}"

    def findings(self) -> Iterator[str]:
        matrix = self.tables["model_recovery"]
        if matrix.empty:
            yield "The recovery has no simulation of the selected series with a fit of every model."
            return
        if matrix["fitted"].nunique() > 1:
            own = matrix[matrix["generator"] == matrix["fitted"]].to_dict("records")
            rates = (
                f"{r['generator']} {r['wins']:,} of {r['simulations']:,}"
                + (f" (with {counted(r['ties'], 'tie')})" if r["ties"] else "")
                for r in own
            )
            apart = all(row["proportion"] >= POOR_RECOVERY for row in own)
            yield (
                f"Model recovery: BIC {'tells' if apart else 'does not reliably tell'} the models "
                f"apart on this design. On its own simulations, each wins: {joined(rates)}."
            )
            for row in self.tables["recovery_rates"].to_dict("records"):
                if row["single_state"] > 0:
                    rest = row["rate_without_single_state"]
                    yield (
                        f"In {row['single_state']:,.0f} of its simulations {row['generator']} "
                        "never left its first state, and so learned gradually."
                        + ("" if pd.isna(rest) else f" It won {rest:.0%} of the others.")
                    )
        parameters = self.tables["parameter_recovery"].dropna(subset="pearson")
        if not parameters.empty:
            poor = parameters[parameters["pearson"] < POOR_CORRELATION]
            named = [
                f"{joined(rows['parameter'])} of {model}"
                for model, rows in poor.groupby("model", sort=False)
            ]
            yield (
                "Parameter recovery: true and recovered values correlate at "
                f"r ≥ {POOR_CORRELATION} for {len(parameters) - len(poor)} of "
                f"{counted(len(parameters), 'parameter')}."
                + (f" They do not for {'; '.join(named)}." if named else "")
            )

    def caveats(self) -> Iterator[str]:
        spec, rates = self.spec, self.tables["recovery_rates"]
        if len(poor := rates.loc[rates["recovery_rate"] < POOR_RECOVERY, "generator"]):
            yield (
                f"Fewer than {POOR_RECOVERY:.0%} of the series simulated from {joined(poor)} were "
                "won by their own model, so one person's winner is an unsure guide to how they "
                "learn."
            )
        if spec.noise == "independent" and not self._response_drifts:
            yield (
                "The recovery simulated independent noise. Real rating noise is autocorrelated, "
                "so recovery from real ratings is likely to be worse."
            )
        planned = spec.n_simulations * len(spec.models)
        done = self.job.stored["recovery_simulations"].drop_duplicates(["generator", "simulation"])
        if lost := planned - len(done):
            yield (
                f"The recovery leaves out {lost:,} of {planned:,} simulations, in which a fit "
                "failed."
            )

    @property
    def _response_drifts(self) -> bool:
        response = all_responses().get(str(self.spec.response))
        return response is not None and response.drifts

    def methods(self) -> Iterator[str]:
        spec = self.spec
        schedules = "the participants' own outcomes, with their missing ratings"
        if spec.task:
            alone = f" (its {TASKS[spec.task]} cue alone)" if is_per_cue(spec) else ""
            schedules = f"{spec.design}{alone}"
        elif self.job.trials and self.job.trials.is_schedule:
            schedules = "the table's schedules, with a rating on every trial"
        stated = [
            f"{name} of {title} from {low:.10g} to {high:.10g}"
            for title, ranges in spec.ranges.items()
            for name, (low, high) in ranges.items()
        ]
        source = GENERATORS[str(spec.generators)]
        if spec.generators == "ranges" and any(entry.bounds for entry in spec.models):
            source += " or stated bounds"
        if self._response_drifts and spec.autocorrelation is None:
            noise = "the response's own"
        elif spec.noise == "independent":
            noise = "independent"
        elif spec.autocorrelation is None:
            noise = "autoregressive, at each participant's own lag-1 autocorrelation"
        else:
            noise = f"autoregressive, with a lag-1 autocorrelation of {spec.autocorrelation:g}"
        yield (
            f"For recovery, {spec.n_simulations:,} series were simulated from each model, on "
            f"{schedules}. Parameters were drawn from {source}"
            + (f", except for {', '.join(stated)}." if stated else ".")
        )
        yield (
            f"The noise was {noise}. Every model was fitted to each series, and the lowest BIC won."
        )

    def figures(self) -> Iterator[Drawing]:
        yield Drawing(
            "recovery_matrices",
            "Model recovery",
            "Where models can be told apart, each wins on its own simulations and the diagonal is "
            "darkest.",
            self._matrices,
            self._matrix,
        )
        yield Drawing(
            "parameter_recovery",
            "Parameter recovery",
            "Each point is one simulated series, and lies on the diagonal if the fit found its "
            "true value.",
            self._scatters,
            self._points,
        )

    def _matrix(self) -> pd.DataFrame:
        if self.tables["model_recovery"]["fitted"].nunique() < 2:
            raise SpecError("Model recovery needs at least two models, and a simulation of them.")
        return self.tables["model_recovery"]

    def _points(self) -> pd.DataFrame:
        if self.tables["recovery_points"].empty:
            raise SpecError("These results hold no finished recovery of a free parameter.")
        return self.tables["recovery_points"]

    def _matrices(self) -> "Figure":
        from latentfit.kinds.recovery.figures import recovery_matrices

        return recovery_matrices(self._matrix())

    def _scatters(self) -> "Figure":
        from latentfit.kinds.recovery.figures import parameter_recovery

        return parameter_recovery(self.whole, self._points(), self.tables["parameter_recovery"])


def recovery_tables(simulations: pd.DataFrame, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
    marked = _marked(simulations)
    own = marked[marked["generator"] == marked["fitted"]]
    tables = {
        "model_recovery": pd.DataFrame(_matrix(marked), columns=MODEL_COLUMNS),
        "recovery_rates": pd.DataFrame(_rates(own), columns=RATE_COLUMNS),
        "parameter_recovery": pd.DataFrame(_parameters(points), columns=PARAMETER_COLUMNS),
    }
    if simulations["fitted"].nunique() == 1:  # A lone model has beaten nothing.
        tables["model_recovery"][["wins", *MODEL_COLUMNS[6:], "proportion"]] = np.nan
        tables["recovery_rates"][["recovery_rate", "rate_without_single_state"]] = np.nan
    return tables


def _marked(simulations: pd.DataFrame) -> pd.DataFrame:
    marked = simulations.assign(won=False, tied=False)
    scores = simulations.reindex(columns=["bic", "bic_se"], fill_value=0).to_numpy(float)
    if groups := simulations.groupby(["generator", "simulation"]).indices:
        rows = np.array(list(groups.values()))
        found = wins_and_ties(scores[rows, 0], scores[rows, 1] ** 2)
        marked.iloc[rows.ravel(), -2:] = np.stack(found, axis=-1).reshape(-1, 2)
    return marked


def _matrix(marked: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    all_wins = marked.groupby("fitted")["won"].sum().to_dict()
    for (generator, fitted), cell in marked.groupby(["generator", "fitted"], sort=False):
        wins = int(cell["won"].sum())
        proportion, *interval = _share(wins, len(cell))
        yield (
            generator, fitted, wins, proportion, cell["bic"].mean(), len(cell),
            *interval, *_share(wins, all_wins[fitted]), int(cell["tied"].sum()),
        )  # fmt: skip


def _share(count: int, total: int) -> tuple[float, float, float]:
    """A proportion with its 95% Wilson interval."""
    if total == 0:
        return np.nan, np.nan, np.nan
    return count / total, *wilson_interval(count / total, total)


def _rates(own_fits: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for generator, own in own_fits.groupby("generator", sort=False):
        recovered = own["won"]
        if own["single_state"].isna().all():
            yield generator, len(own), recovered.mean(), np.nan, np.nan
        else:
            single = own["single_state"].astype(bool)
            yield generator, len(own), recovered.mean(), single.sum(), recovered[~single].mean()


def _parameters(points: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for (model, parameter), pairs in points.groupby(["model", "parameter"], sort=False):
        true, recovered = pairs["true"], pairs["recovered"]
        varies = len(pairs) > 2 and true.nunique() > 1 and recovered.nunique() > 1
        pearson = true.corr(recovered) if varies else np.nan
        spearman = true.rank().corr(recovered.rank()) if varies else np.nan
        error = recovered - true
        rmse = np.sqrt((error**2).mean())
        yield model, parameter, pearson, spearman, error.mean(), rmse, len(pairs)
