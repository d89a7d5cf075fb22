"""The tables that a plan stores, and how readers see them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import wins_and_ties
from latentfit.analysis.power import WANTED, Power, normal_scores, pearson
from latentfit.inference.records import Record
from latentfit.jobs.table_layout import FLAGS, HUNDREDTHS, MODEL, WHOLE, Column, Layout, Tables
from latentfit.kinds.plan.pools import Design, Pools
from latentfit.kinds.plan.settings import Asked, PlanSpec

FEW_PEOPLE, LOST_FITS, UNSETTLED = "small_pool", "lost_fits", "unsettled"
SMALL_POOL, MANY_UNSETTLED = 100, 0.1
# Twice the rate of a test at 0.05.
MANY_FALSE = 0.1


def power_figure(value: float) -> str:
    """Never rounded up to the power that is wanted, or to certainty."""
    if WANTED - 0.005 <= value < WANTED:
        return f"{min(value, WANTED - 0.001):.3f}"
    return "> 0.99" if value > 0.99 else f"{value:.2f}"


ASKED = {"question": Column("Question"), "design": Column("Design")}
FALSE_WINS = {"false_wins": Column("Named when false", "{:.3f}".format)}
LAYOUTS = (
    Layout(
        "plan_designs",
        "Designs, best first",
        "Each is judged by the worst of the questions. People needed is n/a if the largest size "
        f"that was asked for falls short of {WANTED:.0%}, or if a model is named in over "
        f"{MANY_FALSE:.0%} of the studies in which nobody follows it.",
        {
            "design": Column("Design"),
            "participants": Column("People needed", WHOLE),
            "question": Column("Worst question"),
            "power": Column("Its power at the largest size", power_figure),
            **FALSE_WINS,
        },
    ),
    Layout(
        "sample_sizes",
        "People needed",
        f"The size with a power of {WANTED:.0%}, with its 95% interval. n/a lies beyond what was "
        "searched. Recovery is the correlation of a parameter's true and estimated normal scores, "
        "or the share of a model's people for whom it wins.",
        {
            **ASKED,
            "estimate": Column("People", WHOLE),
            "lower": Column("From", WHOLE),
            "upper": Column("To", WHOLE),
            "size_if_exact": Column("If measured perfectly", WHOLE),
            "recovery": Column("Recovery", HUNDREDTHS),
            **FALSE_WINS,
            **FLAGS,
        },
        # A plan of release 0.2.0 searched for no size.
        only=lambda table: ["false_wins" in table] * len(table),
    ),
    Layout(
        "power",
        "Power",
        "The share of simulated studies that find the effect. Its 95% interval includes the pool's "
        "own sampling error. With no effect, a parameter's test should find one 5% of the time. "
        "For a model, no effect means that all models are equally common.",
        {
            **ASKED,
            "participants": Column("People", WHOLE),
            "power": Column("Power", power_figure),
            "lower": Column("Lower limit", power_figure),
            "upper": Column("Upper limit", power_figure),
            "power_if_exact": Column("If measured perfectly", power_figure),
            "false_positives": Column("Found with no effect", "{:.3f}".format),
            **FALSE_WINS,
            **FLAGS,
        },
    ),
    Layout(
        "plan_pools",
        "Pools",
        "A person with a failed fit is lost. One whose sampling did not settle is kept, as a "
        "study would keep them.",
        {
            "design": Column("Design"),
            **MODEL,
            "trials": Column("Trials", WHOLE),
            "ratings": Column("Scored ratings", WHOLE),
            "people": Column("People", WHOLE),
            "lost": Column("Lost", WHOLE),
            "unsettled": Column("Unsettled", WHOLE),
        },
        detail="series",
    ),
)


def concluded(
    spec: PlanSpec,
    designs: Sequence[Design],
    questions: Sequence[Asked],
    pools: Pools,
    records: Sequence[Record],
) -> Tables:
    found = {(r.tag["design"], r.tag["question"], r.tag["size"]): r.load_output() for r in records}
    curves, needed = [], []
    for asked in questions:
        for design in designs:
            known = {"design": design.name, "trials": design.trials}
            about = {"question": asked.name, **_described(asked, design.name, pools)}
            own = pd.DataFrame([found[design.name, asked.name, size] for size in spec.sizes])
            lead = pd.DataFrame({**known, "participants": spec.sizes, "question": asked.name})
            own = own.reindex(columns=Power._fields).astype(float)
            sizes = dict(found[design.name, asked.name, None])
            in_range = (sizes["estimate"] or np.inf) <= max(spec.sizes)
            sizes = {"smallest_size": sizes["estimate"] if in_range else None, **sizes}
            sizes["false_wins"] = pd.Series(
                [sizes["false_wins"], *own["false_wins"]], dtype=float
            ).max()
            curves.append(lead.join(own).assign(smallest_size=sizes["smallest_size"], **about))
            needed.append(known | {"question": asked.name} | sizes | about)
    facts = pd.DataFrame(
        [(each.name, each.description, each.trials, each.ratings) for each in designs],
        columns=["design", "description", "trials", "ratings"],
    )
    whole = dict.fromkeys(["smallest_size", "estimate", "lower", "upper", "size_if_exact"], "Int64")
    return {
        "power": pd.concat(curves, ignore_index=True).astype({"smallest_size": "Int64"}),
        "sample_sizes": pd.DataFrame(needed).astype(whole),
        "plan_pools": pools.counts.merge(facts, on="design"),
        "plan_parameters": pools.parameters,
        "plan_evidence": pools.evidence,
    }


def searched_sizes(stored: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A plan from before sizes were searched for has only those that it simulated."""
    sizes = stored["sample_sizes"]
    if "false_wins" in sizes:
        return sizes
    unknown = dict.fromkeys(["lower", "upper", "size_if_exact", "false_wins"], np.nan)
    return sizes.assign(estimate=sizes["smallest_size"], **unknown)


def ranked_designs(power: pd.DataFrame, sizes: pd.DataFrame) -> pd.DataFrame:
    """Each by its worst question. Only the first can be recommended, and only if it has a size."""
    largest = power[power["participants"] == power["participants"].max()]
    asked = sizes[sizes["effect"] != 0].merge(largest[["design", "question", "power"]])
    asked["participants"] = asked["smallest_size"].astype(float).fillna(np.inf)
    false_wins = asked.groupby("design")["false_wins"].max()
    by_demand = asked.sort_values(["participants", "power"], ascending=[False, True])
    worst = by_demand.drop_duplicates("design")[
        ["design", "trials", "participants", "question", "power"]
    ].join(false_wins, on="design")
    serves = np.isfinite(worst["participants"]) & ~(worst["false_wins"] > MANY_FALSE)
    worst["participants"] = worst["participants"].where(serves).astype("Int64")
    return worst.sort_values(
        ["participants", "power", "trials"], ascending=[True, False, True], ignore_index=True
    )


def _described(asked: Asked, design: str, pools: Pools) -> dict[str, Any]:
    counts = pools.counts[pools.counts["design"] == design]
    if asked.test == "model":
        evidence = pools.of_model(design, asked.model)
        wins, _ = wins_and_ties(-2 * evidence.to_numpy())
        recovery, plain = float(wins[:, evidence.columns == asked.model].mean()), np.nan
    else:
        counts = counts[counts["model"] == asked.model]
        own = pools.of_parameter(design, asked.model, asked.parameter)
        pair = own[["true", "estimate"]].to_numpy().T
        recovery, plain = float(pearson(*map(normal_scores, pair))), float(pearson(*pair))
    doubts = {
        FEW_PEOPLE: counts["people"].min() < SMALL_POOL,
        LOST_FITS: counts["lost"].any(),
        UNSETTLED: (counts["unsettled"] > MANY_UNSETTLED * counts["people"]).any(),
    }
    return {
        "recovery": recovery,
        "recovery_pearson": plain,
        **{name: getattr(asked, name) for name in ("test", "model", "parameter", "effect")},
        "flags": " ".join(code for code, holds in doubts.items() if holds),
    }
