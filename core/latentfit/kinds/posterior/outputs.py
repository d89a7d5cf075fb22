"""What is too large to store as a table, read from the steps when it is asked for."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES
from latentfit.data.units import INSERTED
from latentfit.inference.records import Record
from latentfit.jobs.evidence.sampling import EXPECTED_BAND, PREDICTION_BAND
from latentfit.jobs.export import NamedArray, to_netcdf
from latentfit.jobs.fits import job_response, job_units
from latentfit.jobs.job_result import JobResult

TRAJECTORY_COLUMNS = [
    *SERIES, "model", "position", "phase", "trial", "outcome", "rating",
    *PREDICTION_BAND, "p_switch", "flags",
]  # fmt: skip


def trajectory_parts(
    job: JobResult, records: Sequence[Record]
) -> Iterator[tuple[Record, pd.DataFrame]]:
    """Each posterior's rows of the table of trials, with its figures for them."""
    trials, wanted = job.trials, {record.key: record for record in records}
    if trials is None or not wanted or not job.is_installed:
        return
    for unit in job_units(job.spec, trials, list({record.participant for record in records})):
        for entry in job.spec.models:
            for part, _ in unit.parts(entry):
                if record := wanted.get((*part.key, entry.title)):
                    output, real = record.load_output(), part.rows != INSERTED
                    figures = {name: each[real] for name, each in output["trajectory"].items()}
                    yield (
                        record,
                        trials.table.iloc[part.rows[real]].assign(
                            session=record.session,
                            model=record.model,
                            position=np.flatnonzero(real) + 1,
                            scored=part.series.ratings[real],
                            flags=output["evidence"]["flags"],
                            **{"p_switch": np.nan, **figures},
                        ),
                    )


def trajectories(job: JobResult, records: Sequence[Record]) -> pd.DataFrame:
    parts = [rows for _, rows in trajectory_parts(job, records)]
    if not parts or job.trials is None:
        return pd.DataFrame(columns=TRAJECTORY_COLUMNS)
    labels = dict.fromkeys([*SERIES, "phase"], "str")
    table = pd.concat(parts, ignore_index=True).rename(columns={"scored": "standardised"})
    added = job_response(job.spec).columns
    added += EXPECTED_BAND[1:] * ("expected" in added)
    return table[[*TRAJECTORY_COLUMNS, *added]].astype(
        {**labels, "outcome": job.trials.outcome_type}
    )


def draws_file(records: Sequence[Record]) -> bytes:
    """A variable for each model and parameter, by draw and by that model's series."""
    by_model: dict[str, list[Record]] = {}
    for record in records:
        by_model.setdefault(record.model, []).append(record)
    variables, coordinates = {}, {}
    for model, own in by_model.items():
        axis, draws, flags = f"{model}.series", [], []
        for output in (record.load_output() for record in own):
            draws.append(output["draws"])
            flags.append(output["evidence"]["flags"])
        labels = {name: [getattr(record, name) for record in own] for name in SERIES}
        telling = [
            names for name, names in labels.items() if name == SERIES[0] or len(set(names)) > 1
        ]
        coordinates[axis] = NamedArray(
            (axis,), [", ".join(row) for row in zip(*telling, strict=True)]
        )
        for name, values in (labels | {"flags": flags}).items():
            coordinates[f"{axis}.{name}"] = NamedArray((axis,), values)
        for name, example in {name: x for each in draws for name, x in each.items()}.items():
            columns = [each.get(name, np.full(len(example), np.nan)) for each in draws]
            variables[f"{model}.{name}"] = NamedArray((axis,), np.column_stack(columns)[None])
    return to_netcdf(variables, coordinates)
