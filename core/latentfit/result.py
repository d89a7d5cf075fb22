"""A job's results, as tables. The library, the command line and the service all use this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES, compare
from latentfit.data.errors import SpecError, parsed
from latentfit.data.export import to_csv
from latentfit.data.selection import Selection, require_known
from latentfit.data.trials import Trials
from latentfit.data.units import ALL_CUES, INSERTED
from latentfit.inference.outcome import Restart
from latentfit.jobs.fits import FitRecord, job_units
from latentfit.jobs.fitted import FittedPart
from latentfit.jobs.kind import Tables
from latentfit.jobs.kinds import KINDS
from latentfit.jobs.spec import JobSpec
from latentfit.models.registry import all_models

FIT_COLUMNS = [
    *SERIES, "model", "response", "status", "n_ratings", "n_parameters", "nll", "bic", "aic",
    "restarts_done", "restarts_at_best",
]  # fmt: skip
DOUBT_COLUMNS = ["nll_se", "flags", "warnings"]
RESTART_COLUMNS = [*SERIES, "model", "restart", "from_search", "nll", "evaluations", "stopped"]
TRAJECTORY_COLUMNS = [
    *SERIES, "model", "position", "phase", "trial", "outcome", "rating",
    "prediction", "sd", "state", "log_likelihood",
]  # fmt: skip
# They hold a row per fit, whatever is selected or excluded.
FIT_TABLES = ("fits", "trajectories", "restarts")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Use `fits`, `comparison`, `table`, `table_names`, `select`, `save` and `report`."""

    spec: JobSpec
    records: Sequence[FitRecord]
    """The fits to people's own ratings."""
    stored: Mapping[str, pd.DataFrame]
    """What the job's kind made of its fits. Empty until the job has ended."""
    load_trials: Callable[[], Trials | None]
    load_restarts: Callable[[FitRecord], list[Restart]]
    selection: Selection = field(default_factory=Selection)
    follow_ups: Sequence["Result"] = ()
    """Recovery, calibration or cross-validation of these fits."""

    def __repr__(self) -> str:
        return f"<Result of a {self.spec.kind} job. Tables: {', '.join(self.table_names)}>"

    @cached_property
    def trials(self) -> Trials | None:
        return self.load_trials()

    @cached_property
    def fits(self) -> pd.DataFrame:
        """One row per fit, like fits.csv."""
        rows = [_fit_row(record, str(self.spec.response)) for record in self.records]
        estimates = (record.estimate for record in self.records if record.estimate)
        parameters = dict.fromkeys(name for e in estimates for name in e.parameters)
        table = pd.DataFrame(rows, columns=[*FIT_COLUMNS, *parameters, *DOUBT_COLUMNS])
        return table.astype(
            dict.fromkeys(["n_ratings", "n_parameters", "restarts_at_best"], "Int64")
        )

    @property
    def comparison(self) -> pd.DataFrame:
        """One row per group and model, like comparison.csv."""
        return self.analyses["comparison"]

    @property
    def table_names(self) -> list[str]:
        return [*FIT_TABLES, *self.analyses]

    def table(self, name: str) -> pd.DataFrame:
        """Any of the tables in `table_names`."""
        if name == "fits":
            return self.fits
        if name == "trajectories":
            return self.trajectories()
        if name == "restarts":
            return self.restarts()
        require_known([name], self.table_names, "table", "table")
        return self.analyses[name]

    def select(
        self,
        *,
        cues: Sequence[str] | None = None,
        sessions: Sequence[str] | None = None,
        exclude: Mapping[str, str] | None = None,
    ) -> "Result":
        """These results with every analysis redone on a part of the study. Nothing is refitted.

        `exclude` gives a reason for each participant, and adds to earlier exclusions.
        """
        stated = {
            "cues": self.selection.cues if cues is None else cues,
            "sessions": self.selection.sessions if sessions is None else sessions,
            "exclude": exclude or {},
        }
        chosen = parsed(Selection, stated)
        if chosen == Selection():
            return self
        series = pd.concat([self.fits[SERIES], *(t[SERIES] for t in self._stored_by_series())])
        if chosen.cues is not None and (series["cue"] == ALL_CUES).any():
            message = "a model of all cues has one likelihood for them all. Choose when fitting."
            raise SpecError(message, field="cues")
        chosen.model_copy(update={"exclude": {}}).apply(series)
        if set(chosen.exclude) - set(series["participant"]):
            people = self.trials.table["participant"].unique() if self.trials else ()
            require_known(chosen.exclude, people, "exclude", "participant")
        return replace(self, selection=chosen.also_excluding(self.selection.exclude))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write every table as CSV, and the report."""
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        for name, content in self.files():
            (path / name).write_bytes(content)

    def files(self) -> Iterator[tuple[str, bytes]]:
        for name in self.table_names:
            yield f"{name}.csv", to_csv(self.table(name))
        yield "report.html", self.report().encode()

    def report(self) -> str:
        """A self-contained HTML page."""
        from latentfit.report import render_report

        return render_report(self)

    @cached_property
    def analyses(self) -> Tables:
        tables = compare(self.records, self.selection)
        for result in (*self.follow_ups, self):
            if not result.stored:
                continue
            # People simulated on a built-in task are none of the study's, whatever their ids.
            if self.selection == Selection() or result.spec.task:
                tables |= result.stored
            else:
                tables |= KINDS[result.spec.kind].select(result.stored, self.selection)
        return tables

    def fitted_parts(
        self, participant: str | None = None
    ) -> Iterator[tuple[FitRecord, FittedPart]]:
        """Each fit with its prediction, unless its model has since changed or been removed."""
        models = all_models()
        if self.trials is None or any(entry.name not in models for entry in self.spec.models):
            return
        records = {record.key: record for record in self.records}
        for unit in job_units(
            self.spec, self.trials, None if participant is None else [participant]
        ):
            for entry in self.spec.models:
                model = models[entry.name]
                for part, positions in unit.parts(entry):
                    record = records.get((*part.key, entry.title))
                    if not (record and record.estimate):
                        continue
                    if record.estimate.versions["model"] == str(model.version):
                        point = record.estimate.parameters
                        yield record, FittedPart.of(self.spec, entry, part, positions, point)

    def trajectories(self, participant: str | None = None) -> pd.DataFrame:
        """One row per fit and trial. `position` counts the rows of the fitted series from 1."""
        pieces = [self._trajectory(record, part) for record, part in self.fitted_parts(participant)]
        if not pieces:
            return pd.DataFrame(columns=TRAJECTORY_COLUMNS)
        table = pd.concat(pieces, ignore_index=True)[TRAJECTORY_COLUMNS]
        return table.astype({"outcome": "Int64", "state": "Int64"})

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

    def _stored_by_series(self) -> Iterator[pd.DataFrame]:
        return (table for table in self.stored.values() if "participant" in table)

    def _trajectory(self, record: FitRecord, part: FittedPart) -> pd.DataFrame:
        assert self.trials is not None
        real = part.unit.rows != INSERTED
        rows = self.trials.table.iloc[part.unit.rows[real]]
        return pd.DataFrame(
            {
                "participant": record.participant,
                "session": record.session,
                "model": record.model,
                "position": np.flatnonzero(real) + 1,
                **{name: rows[name].to_numpy() for name in ("cue", "phase", "trial")},
                **{name: rows[name].to_numpy() for name in ("outcome", "rating")},
                "sd": np.nan,
                "state": np.nan,
                **{name: values[real] for name, values in part.prediction.columns().items()},
                "log_likelihood": part.log_likelihood()[real],
            }
        )


def _fit_row(record: FitRecord, response: str) -> dict[str, Any]:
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
