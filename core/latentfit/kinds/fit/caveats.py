"""The reasons to doubt a comparison of fits, the gravest first."""

from collections import Counter
from collections.abc import Iterator

from latentfit.analysis.comparison import OVERALL, SERIES
from latentfit.inference.flags import FLAG_MEANINGS
from latentfit.jobs.contents import declared_parameters, estimated_records, tilt
from latentfit.jobs.job_result import JobResult
from latentfit.wording import counted, joined


def caveats(result: JobResult) -> Iterator[str]:
    yield from tilt(result)
    for check in (_shallow_search, _lacking, _monte_carlo, _flags):
        yield from check(result)


def _shallow_search(result: JobResult) -> Iterator[str]:
    spec = result.spec
    searched = {r.model for r in result.records if not r.estimate or r.estimate.n_parameters}
    entries = [e for e in spec.models if e.title in searched or not result.records]
    quick = [e.title for e in entries if not spec.restarts_of(e)]
    if quick:
        yield (
            f"Quick mode: no restarts of BADS checked the search for {joined(quick)}, so better "
            "fits may exist."
        )
    if entries and spec.search and spec.effort < 1:
        yield (
            f"The search ran at an effort of {spec.effort:g}, where 1 is usual. A thin search "
            "handicaps the models that are hardest to fit, and can change the winner."
        )
    if entries and not spec.search:
        yield "BADS ran without the global search, and alone it can stop short of the best fit."


def _lacking(result: JobResult) -> Iterator[str]:
    selection = result.selection
    table = result.compared["left_out"]
    lacking = table.loc[table["group"] == OVERALL, "participant"]
    names = [name for name in lacking if name not in selection.exclude]
    if names and not result.comparison.empty and len(result.spec.models) > 1:
        yield (
            f"The overall comparison leaves out {counted(len(names), 'participant')} for want of "
            f"a fit: {joined(names)}."
        )


def _monte_carlo(result: JobResult) -> Iterator[str]:
    series = result.compared["comparison_series"]
    close = series[series["within_monte_carlo_error"].astype(bool)]
    if count := len(close.drop_duplicates(SERIES)):
        yield (
            f"In {count:,} of {len(series.drop_duplicates(SERIES)):,} series the lowest BICs are "
            "within Monte Carlo error of each other, and count as tied."
        )


def _flags(result: JobResult) -> Iterator[str]:
    estimates = [record.estimate for record in estimated_records(result) if record.estimate]
    counts = Counter(code for e in estimates for code in {flag.code for flag in e.flags})
    for code in [*FLAG_MEANINGS, *sorted(set(counts) - set(FLAG_MEANINGS))]:
        if counts[code]:
            meaning = FLAG_MEANINGS.get(code, f"The flag {code} is raised")
            said = f"{meaning} in {counts[code]:,} of {counted(len(estimates), 'fit')}"
            yield f"{said}{_weak_parameters(result) if code == 'weak_parameter' else ''}."


def _weak_parameters(result: JobResult) -> str:
    weak = [
        f"{name} of {entry.title}"
        for entry in result.spec.models
        for name, parameter in declared_parameters(result, entry.title).items()
        if parameter.weak and name not in entry.held
    ]
    return f": {joined(weak)}" if weak else ""
