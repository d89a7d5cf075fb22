"""A job's fits and what it stored, with the part of the study that is selected."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES, compare
from latentfit.analysis.variables import Variable
from latentfit.data.errors import SpecError
from latentfit.data.prediction import COMMON_SIGNALS
from latentfit.data.selection import Selection
from latentfit.data.trials import Trials
from latentfit.data.units import INSERTED
from latentfit.drawing.colours import model_colours
from latentfit.inference.records import Record, Restart, Rounds
from latentfit.jobs.fits import job_units
from latentfit.jobs.fitted import FittedPart
from latentfit.jobs.spec import JobSpec, ModelSpec
from latentfit.jobs.table_layout import Tables
from latentfit.models.registry import all_models

FIT_COLUMNS = [
    *SERIES, "model", "response", "status", "n_ratings", "n_parameters", "nll", "bic", "aic",
    "restarts_done", "restarts_at_best",
]  # fmt: skip
FITS_PER_PIECE = 50
DOUBT_COLUMNS = ["nll_se", "flags", "warnings"]
RESTART_COLUMNS = [*SERIES, "model", "restart", "from_search", "nll", "evaluations", "stopped"]
TRAJECTORY_COLUMNS = [
    *SERIES, "model", "position", "phase", "trial", "outcome", "rating",
    "prediction", "sd", "state", "log_likelihood",
]  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class JobResult:
    spec: JobSpec
    records: Sequence[Record]
    """The fits to people's own ratings."""
    stored: Mapping[str, pd.DataFrame]
    """What the job's kind concluded. Empty until the job has ended."""
    load_trials: Callable[[], Trials | None]
    load_restarts: Callable[[Record], list[Restart]]
    selection: Selection = field(default_factory=Selection)
    follow_ups: Sequence["JobResult"] = ()
    """Further jobs on these fits, oldest first."""
    siblings: Sequence["JobResult"] = ()
    """For a follow-up: the others of its fit, which are not shown but may vouch for a win."""
    load_rounds: Callable[[], Rounds] = tuple
    """Every record, those of later rounds too."""
    id: str | None = None
    """Of a job on a server."""
    outdated: Sequence[str] = ()
    """A sentence for each of its stored inputs that has changed since it ran."""

    @cached_property
    def trials(self) -> Trials | None:
        return self.load_trials()

    @cached_property
    def fits(self) -> pd.DataFrame:
        """One row per fit, like fits.csv."""
        rows = [_fit_row(record, str(self.spec.response)) for record in self.records]
        table = pd.DataFrame(rows, columns=[*FIT_COLUMNS, *self.parameter_names, *DOUBT_COLUMNS])
        # With the response's options, a row says all that `predict` needs.
        options = pd.DataFrame(self._stated_options).T
        table = table.join(options.infer_objects(), on="model") if len(options.columns) else table
        return table.astype(
            dict.fromkeys(["n_ratings", "n_parameters", "restarts_at_best"], "Int64")
        )

    @property
    def parameter_names(self) -> list[str]:
        estimates = (record.estimate for record in self.records if record.estimate)
        return list(dict.fromkeys(name for e in estimates for name in e.parameters))

    @property
    def _stated_options(self) -> dict[str, dict[str, Any]]:
        return {entry.title: self.spec.options_of(entry) for entry in self.spec.models}

    @cached_property
    def compared(self) -> Tables:
        return compare(self.records, self.selection)

    @property
    def comparison(self) -> pd.DataFrame:
        """One row per group and model, like comparison.csv."""
        return self.compared["comparison"]

    @cached_property
    def entries(self) -> dict[str, ModelSpec]:
        """By title: the job's models, and any that only a follow-up has."""
        entries: dict[str, ModelSpec] = {}
        for job in (self, *self.follow_ups, *self.siblings):
            for entry in job.spec.models:
                entries.setdefault(entry.title, entry)
        return entries

    @property
    def colours(self) -> dict[str, str]:
        return model_colours({title: entry.name for title, entry in self.entries.items()})

    def further_variables(self) -> list[Variable]:
        """What its analyses offer for a relation, the latest first."""
        return []

    def fitted_parts(self, participant: str | None = None) -> Iterator[tuple[Record, FittedPart]]:
        """Each fit with its prediction, unless its model has since changed or been removed."""
        if self.trials is None or not self.is_installed:
            return
        records = {record.key: record for record in self.records}
        for unit in job_units(
            self.spec, self.trials, None if participant is None else [participant]
        ):
            for entry in self.spec.models:
                for part, positions in unit.parts(entry):
                    record = records.get((*part.key, entry.title))
                    if record and record.estimate and self.is_reproducible(record):
                        point = record.estimate.parameters
                        yield record, FittedPart.of(self.spec, entry, part, positions, point)

    def is_reproducible(self, record: Record) -> bool:
        """Whether it has an estimate, from the version of its model that is installed."""
        model = all_models().get(self.entries[record.model].name) if record.estimate else None
        return bool(
            model and record.estimate and record.estimate.versions["model"] == str(model.version)
        )

    @property
    def is_installed(self) -> bool:
        """A plug-in may have been removed, or have lost the job's signal or response."""
        try:
            for entry in self.spec.models:
                self.spec.response_of(entry)
        except SpecError:
            return False
        return True

    def trajectories(self, participant: str | None = None) -> pd.DataFrame:
        """One row per fit and trial. `position` counts the rows of the fitted series from 1."""
        return pd.concat(self.trajectory_pieces(participant), ignore_index=True)

    def trajectory_pieces(self, participant: str | None = None) -> Iterator[pd.DataFrame]:
        """That table a few fits at a time, in at least one piece."""
        fits, columns, found = self.fitted_parts(participant), self._trajectory_columns, False
        while some := [self._trajectory(*fit) for fit in islice(fits, FITS_PER_PIECE)]:
            table, found = pd.concat(some, ignore_index=True).reindex(columns=columns), True
            assert self.trials is not None
            yield table.astype({"outcome": self.trials.outcome_type, "state": "Int64"})
        if not found:
            yield pd.DataFrame(columns=columns)

    @property
    def _trajectory_columns(self) -> list[str]:
        """The same for every participant, whichever of their fits have a result."""
        models = (all_models().get(entry.name) for entry in self.spec.models)
        signals = [name for model in models if model for name in model.signals]
        response = self.spec.installed_response
        added = [*self._stimulus_columns.values(), *(response.columns if response else [])]
        return list(dict.fromkeys([*TRAJECTORY_COLUMNS, *added, *COMMON_SIGNALS, *signals]))

    @property
    def _stimulus_columns(self) -> dict[str, str]:
        """From the table's names to the trajectories', in which `position` counts the rows."""
        names = {"context": "context", "position": "cue_position"}
        return {k: v for k, v in names.items() if self.trials and k in self.trials.table}

    def restarts(self, participant: str | None = None) -> pd.DataFrame:
        """One row per run of BADS, with its start and end."""
        rows = [
            {
                **dict(zip(RESTART_COLUMNS, record.key, strict=False)),
                "restart": run.number,
                **run.model_dump(include={"from_search", "nll", "evaluations", "stopped"}),
                **{f"start_{name}": value for name, value in run.start.items()},
                **{f"end_{name}": value for name, value in (run.end or {}).items()},
            }
            for record in self.records
            if record.restarts_done and participant in (None, record.participant)
            for run in self.load_restarts(record)
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=RESTART_COLUMNS)

    def _trajectory(self, record: Record, part: FittedPart) -> pd.DataFrame:
        assert self.trials is not None
        real = part.unit.rows != INSERTED
        rows = self.trials.table.iloc[part.unit.rows[real]]
        series = part.unit.series
        per_row = {
            **part.prediction.columns(),
            **part.prediction.all_signals(series.outcomes),
            "log_likelihood": part.log_likelihood(),
            "standardised": series.ratings,
            "expected": part.expected(),
        }
        return pd.DataFrame(
            {
                "participant": record.participant,
                "session": record.session,
                "model": record.model,
                "position": np.flatnonzero(real) + 1,
                **{name: rows[name].to_numpy() for name in ("cue", "phase", "trial")},
                **{name: rows[name].to_numpy() for name in ("outcome", "rating")},
                **{own: rows[name].to_numpy() for name, own in self._stimulus_columns.items()},
                **{name: np.asarray(values)[real] for name, values in per_row.items()},
            }
        )


def _fit_row(record: Record, response: str) -> dict[str, Any]:
    row = {
        **dict(zip(FIT_COLUMNS, record.key, strict=False)),
        "response": response,
        "status": record.status,
        "restarts_done": record.restarts_done,
        "n_ratings": 0 if record.status == "skipped" else None,
        "flags": "",
        "warnings": record.note or "",
    }
    estimate = record.estimate
    if estimate is None:
        return row | dict.fromkeys(["nll", "bic", "aic", "nll_se"], np.nan)
    return row | {
        "n_ratings": estimate.n_ratings,
        "n_parameters": estimate.n_parameters,
        "nll": estimate.nll,
        "bic": estimate.bic,
        "aic": estimate.aic,
        "restarts_at_best": estimate.restarts_at_best,
        **estimate.parameters,
        "nll_se": np.nan if estimate.nll_se is None else estimate.nll_se,
        "flags": " ".join(flag.code for flag in estimate.flags),
        "warnings": " ".join(flag.message for flag in estimate.flags),
    }
