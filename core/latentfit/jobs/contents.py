"""Questions about a job's fits. Nothing here loads matplotlib or the table of trials."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations

import pandas as pd

from latentfit.analysis.comparison import SERIES, contrast
from latentfit.analysis.variables import Variable
from latentfit.data.errors import SpecError
from latentfit.data.parameters import Parameter
from latentfit.data.selection import require_known
from latentfit.data.units import ALL_CUES
from latentfit.inference.records import Record
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import JobSpec
from latentfit.models.base import InfersStructure, Model
from latentfit.models.registry import all_models
from latentfit.wording import joined

# It is about a model's parameter, not about one person's fit.
WEAK = "weak_parameter"


def installed_model(result: JobResult, title: str) -> Model | None:
    """None if its package has been removed since the fit."""
    entry = result.entries[title]
    return entry.model if entry.name in all_models() else None


def infers_structure(model: Model | None) -> bool:
    return model is not None and (model.creates_states or isinstance(model, InfersStructure))


def declared_parameters(result: JobResult, title: str) -> dict[str, Parameter]:
    model = installed_model(result, title)
    own = model.parameters if model else ()
    response = result.spec.installed_response
    return {p.name: p for p in own + (response.parameters if response else ())}


def selected_records(result: JobResult, participant: str | None = None) -> list[Record]:
    """The selection's fits. Someone who is asked for by name is shown even if excluded."""
    selection = result.selection
    return [
        record
        for record in result.records
        if (
            record.participant not in selection.exclude
            if participant is None
            else record.participant == participant
        )
        and (selection.cues is None or record.cue in selection.cues)
        and (selection.sessions is None or record.session in selection.sessions)
    ]


def estimated_records(result: JobResult, participant: str | None = None) -> list[Record]:
    if participant is not None:
        if not result.records:
            raise SpecError("This job fitted nobody's own ratings.")
        people = (record.participant for record in result.records)
        require_known([participant], people, "participant", "participant")
    records = selected_records(result, participant)
    return [record for record in records if record.estimate]


def predictable_records(result: JobResult, participant: str) -> list[Record]:
    """The fits whose predictions the installed models still reproduce."""
    records = estimated_records(result, participant)
    if not records:
        raise SpecError(f"No fit of {participant!r} has a result.")
    models = {entry.title: all_models().get(entry.name) for entry in result.spec.models}
    versions = {title: str(model.version) for title, model in models.items() if model}
    current = [
        record
        for record in records
        if record.estimate and record.estimate.versions["model"] == versions.get(record.model)
    ]
    if not current or len(versions) < len(models):
        raise SpecError("A model has been changed or removed since this fit. Fit it again.")
    return current


def structured_records(result: JobResult, participant: str) -> list[Record]:
    records = [
        record
        for record in predictable_records(result, participant)
        if isinstance(installed_model(result, record.model), InfersStructure)
    ]
    if not records:
        raise SpecError(f"None of the models fitted to {participant!r} infers latent causes.")
    return records


def restarted_records(result: JobResult, participant: str) -> list[Record]:
    records = [record for record in estimated_records(result, participant) if record.restarts_done]
    if not records:
        raise SpecError(f"No fit of {participant!r} has a finished restart. Quick mode runs none.")
    return records


def free_estimates(result: JobResult) -> pd.DataFrame:
    """One row per selected fit and free parameter."""
    entries = result.entries
    rows = [
        (*record.key, name, value)
        for record in estimated_records(result)
        if record.estimate
        for name, value in record.estimate.parameters.items()
        if name not in entries[record.model].held
    ]
    if not rows:
        raise SpecError("No fit has an estimate of a free parameter.")
    return pd.DataFrame(
        rows, columns=["participant", "session", "cue", "model", "parameter", "value"]
    )


def compared_series(result: JobResult) -> pd.DataFrame:
    table = result.compared["comparison_series"]
    return comparable(table[table["bic_difference"].notna()], "a BIC")


def comparable(table: pd.DataFrame, score: str) -> pd.DataFrame:
    if table["model"].nunique() < 2:
        raise SpecError(f"A comparison needs two or more models, each with {score} for a series.")
    return table


def tilt(result: JobResult) -> Iterator[str]:
    """A caveat where models that pay for parameters per cue face one that pays once."""
    per_cue = Counter((r.participant, r.session, r.model) for r in result.records)
    once = dict.fromkeys(record.model for record in result.records if record.cue == ALL_CUES)
    several = dict.fromkeys(title for (*_, title), fits in per_cue.items() if fits > 1)
    if once and several:
        yield (
            f"The comparison is tilted against {joined(several)}: fitted to each cue apart, such a "
            f"model pays for every parameter once per cue, unlike {joined(once)}. To level it, "
            'share its parameters across cues ("share": "cues" in its entry, or --share cues).'
        )


def fit_variables(result: JobResult) -> Iterator[Variable]:
    """Their names are known before any fit has run."""
    yield from difference_variables(
        result, "bic_difference", lambda: result.compared["comparison_series"], "bic"
    )
    yield from result.further_variables()

    def load(title: str, name: str) -> pd.DataFrame:
        own = result.fits[result.fits["model"] == title]
        return with_fit_flags(own.reindex(columns=[*SERIES, name]), name, result, [title])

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


def difference_variables(
    job: JobResult, stem: str, table: Callable[[], pd.DataFrame], column: str
) -> Iterator[Variable]:
    """Each model's score minus each other's. The bare stem is the first's minus the second's."""

    def load(first: str, second: str) -> pd.DataFrame:
        series = contrast(table(), column, first, second).series.reset_index()
        return with_fit_flags(series, "difference", job, [first, second])

    for number, pair in enumerate(_pairs(job.spec)):
        yield difference_variable(stem, *pair, partial(load, *pair), usual=not number)


def difference_variable(
    stem: str, first: str, second: str, load: Callable[[], pd.DataFrame], usual: bool
) -> Variable:
    """One that rises with the first model's misfit and falls with the second's."""
    title = f"{stem} ({first} minus {second})"
    direction = f"A higher {title} leans towards {second}."
    return Variable(f"{stem}:{first}:{second}", "fit", load, title, stem * usual, (direction,))


def with_fit_flags(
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
