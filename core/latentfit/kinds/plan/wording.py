"""A plan in sentences: its answers, its procedure, and a paragraph for a preregistration."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from latentfit.analysis.power import ALPHA, CONVINCING
from latentfit.data.layout import Tables
from latentfit.data.wording import counted, joined
from latentfit.kinds.plan.settings import PlanSpec
from latentfit.kinds.plan.tables import WANTED, power_figure

Row = Mapping[Any, Any]
SOURCES = {
    "fit": "the separate fits",
    "posterior": "the posteriors",
    "population": "a population fit",
}
TESTS = {
    "correlation": "A correlation is tested by Pearson's r between the score and the normal "
    f"scores of the estimates' ranks (two-sided p < {ALPHA}, in the predicted direction).",
    "difference": "Two equal groups are compared by Welch's test on the normal scores of the "
    f"estimates' ranks (two-sided p < {ALPHA}, in the predicted direction).",
    "model": "A model is named as the group's if its protected exceedance probability passes "
    f"{CONVINCING}.",
}


def effect(row: Row) -> str:
    if row["test"] == "model":
        who = "everyone follows" if row["effect"] == 1 else f"{row['effect']:.0%} of people follow"
        return f"{row['model']} as the leading model where {who} it"
    parameter = f"{row['parameter']} of {row['model']}"
    if row["test"] == "correlation":
        return f"a correlation of r = {row['effect']:g} between {parameter} and a score"
    return f"a group difference of {row['effect']:g} SD in {parameter}"


def _power(row: Row) -> str:
    power, lower, upper = (power_figure(row[name]) for name in ("power", "lower", "upper"))
    return f"{power} (95% interval {lower} to {upper})"


def answer(power: pd.DataFrame, sample_sizes: pd.DataFrame) -> str:
    """From one question's rows."""
    first, largest = power.to_dict("records")[0], power["participants"].max()
    if first["effect"] == 0:
        low, high = power["power"].min(), power["power"].max()
        return f"Where there is {effect(first)}, {low:.1%} to {high:.1%} of studies find an effect."
    reached = power[power["participants"] == power["smallest_size"].fillna(0)]
    if reached.empty:
        best = power[power["participants"] == largest].nlargest(1, "power").to_dict("records")[0]
        return (
            f"No size up to {largest:,} finds {effect(first)} with {WANTED:.0%} power. The most is "
            f"{_power(best)}, on {best['design']}. Perfect measurement would give "
            f"{power_figure(best['power_if_exact'])}."
        )
    needed = sample_sizes[sample_sizes["question"] == first["question"]].set_index("design")
    sizes = []
    for row in reached.sort_values("participants", kind="stable").to_dict("records"):
        estimate = needed["estimate"][row["design"]]
        near = "" if pd.isna(estimate) else f", or about {estimate:,} by interpolation"
        people = f"{row['participants']:,} people on {row['design']}"
        sizes.append(f"{people}, with a power of {_power(row)}{near}")
    text = f"To find {effect(first)}, the smallest size with {WANTED:.0%} power is "
    text += "; ".join(sizes) + "."
    if short := list(needed.index[needed["smallest_size"].isna()]):
        text += f" No size up to {largest:,} reaches it on {joined(short)}."
    if pd.notna(exact := needed["size_if_exact"].median()):
        text += f" Perfect measurement would need about {exact:,.0f}."
    return text


def procedure(spec: PlanSpec, tables: Tables, design: str | None = None) -> Iterator[str]:
    """Of every design, or of one."""
    pools = tables["plan_pools"]
    pools = pools if design is None else pools[pools["design"] == design]
    models = list(pools["model"].unique())
    yield (
        f"Power was estimated by simulation with latentfit {version('latentfit')} (seed "
        f"{spec.seed}). A pool of {spec.pool:,} people was simulated from "
        f"{'each of ' * (len(models) > 1)}{joined(models)} under the {spec.response} response, on "
        f"{'; and on '.join(pools['description'].unique())}."
    )
    yield f"Their parameters were drawn from {_source(spec)}."
    if changes := joined(_changes(spec)):
        yield f"The models had {changes}."
    tests = list(tables["power"]["test"].unique())
    yield f"Each person is estimated by {_estimator(spec, 'model' in tests)}."
    yield from (TESTS[test] for test in tests)
    yield (
        f"For each size, {spec.cohorts:,} studies were drawn from the pool with replacement, and "
        "the intervals include a bootstrap of the pool."
    )
    if tests != ["model"]:
        yield "Effects refer to the normal scores of the true parameter's ranks."


def _source(spec: PlanSpec) -> str:
    stated = joined(
        f"{name} of {title} from {low:g} to {high:g}"
        for title, ranges in spec.ranges.items()
        for name, (low, high) in ranges.items()
    )
    if pilot := spec.taken_over:
        people = counted(pilot.participants, "participant")
        source = f"{SOURCES[str(spec.people_from)]} of {people} (cues: {joined(pilot.cues)})"
    else:
        bounded = " or stated bounds" * any(entry.bounds for entry in spec.models)
        source = f"uniform distributions, each on its own scale, over their typical ranges{bounded}"
    return f"{source}, except for {stated}" if stated else source


def _changes(spec: PlanSpec) -> Iterator[str]:
    for entry in spec.models:
        of = f" in {entry.title}" * (len(spec.models) > 1)
        yield from (f"{name} fixed at {value:g}{of}" for name, value in entry.fixed.items())
        yield from (f"{name} tied to {leader}{of}" for name, leader in entry.tie.items())
        yield from (f"a stated prior for {name}{of}" for name in entry.priors)
        yield from [f"parameters shared across cues{of}"] * bool(entry.share)


def _estimator(spec: PlanSpec, compares: bool) -> str:
    restarts = max(map(spec.restarts_of, spec.models))
    details = [f"effort {spec.effort:g}"] * (spec.effort != 1)
    details += [counted(restarts, "restart")] * bool(restarts)
    by, evidence = (
        ("posterior means", "their evidence")
        if spec.estimator == "posterior"
        else ("maximum likelihood", "BIC")
    )
    by += f" ({', '.join(details)})" if details else ""
    return by + f", and models are compared by {evidence}" * compares


def preregistration(spec: PlanSpec, tables: Tables) -> str:
    """For the one design and size that serve the most questions with the fewest people."""
    power = tables["power"]
    if (real := power[power["effect"] != 0]).empty:
        return " ".join(procedure(spec, tables))
    cells = real.groupby(["design", "participants", "trials"], sort=False)["power"]
    ranked = cells.agg(served=lambda own: (own >= WANTED).sum(), mean="mean").reset_index()
    if ranked["served"].any():
        ranked = ranked.sort_values(
            ["served", "participants", "trials"], ascending=[False, True, True]
        )
    else:
        ranked = ranked.sort_values(["participants", "mean"], ascending=False)
    design, size, served = ranked.iloc[0][["design", "participants", "served"]]
    rows = real[(real["design"] == design) & (real["participants"] == size)].to_dict("records")
    pools = tables["plan_pools"]
    described = pools.loc[pools["design"] == design, "description"].iloc[0]
    powers = "; ".join(f"{_power(row)} to find {effect(row)}" for row in rows)
    if served:
        lead = f"We will test {size:,} participants on {described}. This has a power of {powers}."
        if short := len(rows) - served:
            lead += f" That falls short of {WANTED:.0%} for {counted(short, 'question')}."
    else:
        lead = (
            f"None of the sizes that we simulated reaches a power of {WANTED:.0%}. With {size:,} "
            f"participants on {described}, the power is {powers}."
        )
    return " ".join([lead, *procedure(spec, tables, design)])
