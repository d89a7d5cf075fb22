"""A job's results per person, as named variables that carry their fits' flags."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations

import pandas as pd

from latentfit.analysis.comparison import SERIES, contrast
from latentfit.analysis.variables import Variable
from latentfit.data.units import ALL_CUES
from latentfit.jobs.contents import declared_parameters
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import JobSpec

# It is about a model's parameter, not about one person's fit.
WEAK = "weak_parameter"


def fit_variables(result: JobResult) -> Iterator[Variable]:
    """Their names are known before any fit has run."""
    yield from differences(
        result, "bic_difference", lambda: result.compared["comparison_series"], "bic"
    )
    yield from result.further_variables()

    def load(title: str, name: str) -> pd.DataFrame:
        own = result.fits[result.fits["model"] == title]
        return flagged(own.reindex(columns=[*SERIES, name]), name, result, [title])

    for title in (entry.title for entry in result.spec.models):
        declared = declared_parameters(result, title)
        estimates = (r.estimate for r in result.records if r.model == title and r.estimate)
        reported = (name for estimate in estimates for name in estimate.parameters)
        for name in dict.fromkeys(["nll", "bic", "aic", *declared, *reported]):
            weak = name in declared and declared[name].weak
            note = f"{title}.{name} is poorly recoverable, so it is no personal trait."
            yield Variable(
                f"{title}.{name}", "fit", partial(load, title, name), notes=(note,) * weak
            )


def differences(
    job: JobResult, stem: str, table: Callable[[], pd.DataFrame], column: str
) -> Iterator[Variable]:
    """Each model's score minus each other's. The bare stem is the first's minus the second's."""

    def load(first: str, second: str) -> pd.DataFrame:
        series = contrast(table(), column, first, second).series.reset_index()
        return flagged(series, "difference", job, [first, second])

    for number, pair in enumerate(_pairs(job.spec)):
        yield paired(stem, *pair, partial(load, *pair), usual=not number)


def paired(
    stem: str, first: str, second: str, load: Callable[[], pd.DataFrame], usual: bool
) -> Variable:
    """One that rises with the first model's misfit and falls with the second's."""
    title = f"{stem} ({first} minus {second})"
    direction = f"A higher {title} leans towards {second}."
    return Variable(f"{stem}:{first}:{second}", "fit", load, title, stem * usual, (direction,))


def flagged(
    table: pd.DataFrame, column: str, job: JobResult, models: Sequence[str]
) -> pd.DataFrame:
    """A column of a table by series, with the flags of these models' fits to each series."""
    codes: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for record in job.records:
        if record.model in models and record.estimate:
            own = {flag.code for flag in record.estimate.flags} - {WEAK}
            for cue in (record.cue, ALL_CUES):
                codes[record.participant, record.session, cue] |= own
    labels = table[SERIES].astype(str)
    flags = [" ".join(sorted(codes[key])) for key in labels.itertuples(index=False, name=None)]
    return labels.assign(value=table[column].astype(float), flags=flags)


def _pairs(spec: JobSpec) -> Iterator[tuple[str, str]]:
    return permutations((entry.title for entry in spec.models), 2)
