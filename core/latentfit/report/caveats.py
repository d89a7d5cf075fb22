"""The reasons to doubt a result, the gravest first."""

from collections import Counter
from collections.abc import Iterator

from latentfit.analysis.comparison import OVERALL
from latentfit.figures.contents import (
    SIGNIFICANT,
    declared_parameters,
    estimated_records,
    installed_model,
    selected_records,
)
from latentfit.jobs.spec import JobSpec
from latentfit.models.inference import InfersStructure
from latentfit.report.jobs import finished_analyses, unfinished_kinds
from latentfit.report.wording import counted, joined
from latentfit.result import Result

POOR_RECOVERY = 0.8
FLAG_MEANINGS = {
    "constant_ratings": "The ratings are constant, and say nothing about learning,",
    "no_outcome": "The series holds no shock to learn from",
    "few_ratings": "There are too few ratings for the number of parameters",
    "coarse_scale": "The beta response treats a coarse scale as continuous (prefer the gaussian)",
    "best_reached_once": "The best likelihood was reached only once, so a better one may exist,",
    "crashed_restarts": "Some restarts crashed",
    "on_bound": "A parameter lies on a bound, so that its value is only a limit,",
    "weak_parameter": "A parameter is known to recover poorly, and is no personal trait,",
}


def caveats(result: Result) -> list[str]:
    checks = (
        _unfinished, _uncalibrated, _shallow_search, _left_out, _monte_carlo, _calibration,
        _cross_validation, _recovery, _flags,
    )  # fmt: skip
    return [caveat for check in checks for caveat in check(result)]


def _unfinished(result: Result) -> Iterator[str]:
    statuses = Counter(record.status for record in selected_records(result))
    meanings = {
        "pending": "There is no result yet for {}, so everything here may change.",
        "provisional": "The result is provisional for {}: the restarts may still improve it.",
        "failed": "Fitting failed for {}.",
        "skipped": "There was no rating to fit for {}.",
    }
    for status, meaning in meanings.items():
        if statuses[status]:
            yield meaning.format(f"{statuses[status]:,} of {counted(statuses.total(), 'fit')}")
    for kind in unfinished_kinds(result):
        yield f"The {kind} has not finished, so its results are missing."


def _uncalibrated(result: Result) -> Iterator[str]:
    series = result.analyses["comparison_series"].dropna(subset="bic_difference")
    sizes = series.groupby("model", sort=False)["n_parameters"].mean()
    flexibility = {str(title): (_infers(result, str(title)), size) for title, size in sizes.items()}
    calibration = result.analyses.get("calibration")
    tested = set() if calibration is None else set(calibration.dropna(subset="p_value").rival_model)
    winners = set(series.loc[series["winner"].astype(bool), "model"])
    doubtful = [
        title
        for title, rank in flexibility.items()
        if title in winners - tested and rank > min(flexibility.values())
    ]
    if doubtful:
        yield (
            f"The wins of {joined(doubtful)} are not calibrated, and so are weak evidence. BIC "
            "takes rating noise to be independent, but real people's is autocorrelated, and a "
            "flexible model can beat a gradual or simpler one just by following that noise. A "
            "calibration tests this."
        )


def _infers(result: Result, title: str) -> bool:
    model = installed_model(result, title)
    return model is not None and (model.creates_states or isinstance(model, InfersStructure))


def _shallow_search(result: Result) -> Iterator[str]:
    spec = result.spec
    searched = {r.model for r in result.records if not r.estimate or r.estimate.n_parameters}
    titles = [title for title in _titles(result) if title in searched or not result.records]
    quick = [e.title for e in spec.models if e.title in titles and not spec.restarts_of(e)]
    if quick:
        yield (
            f"Quick mode: no restarts of BADS checked the search for {joined(quick)}, so better "
            "fits may exist."
        )
    if titles and spec.search and spec.effort < 1:
        yield (
            f"The search ran at an effort of {spec.effort:g}, where 1 is usual. A thin search "
            "handicaps the models that are hardest to fit, and can change the winner."
        )
    if titles and not spec.search:
        yield "BADS ran without the global search, and alone it can stop short of the best fit."


def _left_out(result: Result) -> Iterator[str]:
    selection = result.selection
    for noun, names in (("cue", selection.cues), ("session", selection.sessions)):
        if names is not None:
            yield f"The analyses cover only {counted(len(names), noun)}: {joined(names)}."
    if selection.exclude:
        reasons = joined(f"{name} ({why})" for name, why in selection.exclude.items())
        yield f"The analyses exclude {counted(len(selection.exclude), 'participant')}: {reasons}."
    table = result.analyses["left_out"]
    lacking = table.loc[table["group"] == OVERALL, "participant"]
    names = [name for name in lacking if name not in selection.exclude]
    if names and not result.comparison.empty and len(result.spec.models) > 1:
        yield (
            f"The overall comparison leaves out {counted(len(names), 'participant')} for want of "
            f"a fit: {joined(names)}."
        )


def _monte_carlo(result: Result) -> Iterator[str]:
    series = result.analyses["comparison_series"]
    close = series[series["within_monte_carlo_error"].astype(bool)]
    if count := len(close.drop_duplicates(["participant", "session", "cue"])):
        yield (
            f"In {count:,} of {series['winner'].sum():,} series the winner's lead is within Monte "
            "Carlo error, so another seed could change the winner."
        )


def _calibration(result: Result) -> Iterator[str]:
    job = finished_analyses(result).get("calibration")
    if job is None:
        return
    series, planned = result.analyses["calibration"], job.spec.n_simulations
    if 1 / (planned + 1) > SIGNIFICANT:
        yield (
            f"With {counted(planned, 'simulation')} per series, no p-value of the calibration can "
            f"be below {1 / (planned + 1):.3g}. Reaching {SIGNIFICANT} takes at least "
            f"{round(1 / SIGNIFICANT) - 1}."
        )
    if any(_search_of(job.spec, title) != _search_of(result.spec, title) for title in _titles(job)):
        yield (
            "The calibration fitted the real series again, with the search that it used on its "
            "simulations. Its p-values hold for those BIC differences, not the comparison's."
        )
    if short := ((series["simulations"] < planned) | series["p_value"].isna()).sum():
        yield f"The calibration lacks some or all fits for {short:,} of {len(series):,} series."


def _titles(result: Result) -> list[str]:
    return [entry.title for entry in result.spec.models]


def _search_of(spec: JobSpec, title: str) -> tuple[object, ...]:
    restarts = [spec.restarts_of(entry) for entry in spec.models if entry.title == title]
    return spec.search, spec.effort, spec.seed, restarts


def _cross_validation(result: Result) -> Iterator[str]:
    if "cross_validation" not in result.analyses:
        return
    table = result.analyses["cross_validation"]
    if len(names := table.loc[table["nll_difference"].isna(), "participant"].unique()):
        yield (
            f"The cross-validation leaves out {counted(len(names), 'participant')} for want of a "
            f"fit: {joined(names)}."
        )


def _recovery(result: Result) -> Iterator[str]:
    job = finished_analyses(result).get("recovery")
    if job is None:
        return
    rates = result.analyses["recovery_rates"]
    if len(poor := rates.loc[rates["recovery_rate"] < POOR_RECOVERY, "generator"]):
        yield (
            f"Fewer than {POOR_RECOVERY:.0%} of the series simulated from {joined(poor)} were won "
            "by their own model, so one person's winner is an unsure guide to how they learn."
        )
    if job.spec.noise == "independent":
        yield (
            "The recovery simulated independent noise. Real rating noise is autocorrelated, so "
            "recovery from real ratings is likely to be worse."
        )
    planned = job.spec.n_simulations * len(job.spec.models)
    if lost := planned - job.stored["recovery_rates"]["simulations"].sum():
        yield f"The recovery leaves out {lost:,} of {planned:,} simulations, in which a fit failed."


def _flags(result: Result) -> Iterator[str]:
    estimates = [record.estimate for record in estimated_records(result) if record.estimate]
    counts = Counter(code for e in estimates for code in {flag.code for flag in e.flags})
    for code in [*FLAG_MEANINGS, *sorted(set(counts) - set(FLAG_MEANINGS))]:
        if counts[code]:
            meaning = FLAG_MEANINGS.get(code, f"The flag {code} is raised")
            said = f"{meaning} in {counts[code]:,} of {counted(len(estimates), 'fit')}"
            yield f"{said}{_weak_parameters(result) if code == 'weak_parameter' else ''}."


def _weak_parameters(result: Result) -> str:
    weak = [
        f"{name} of {entry.title}"
        for entry in result.spec.models
        for name, parameter in declared_parameters(result, entry.title).items()
        if parameter.weak and name not in entry.fixed
    ]
    return f": {joined(weak)}" if weak else ""
