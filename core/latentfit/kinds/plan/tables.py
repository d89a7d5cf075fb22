"""The tables that a plan stores, and how readers see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentfit.analysis.power import normal_scores, pearson, size_for
from latentfit.analysis.ties import wins_and_ties
from latentfit.data.layout import HUNDREDTHS, MODEL, WHOLE, Column, Layout, Tables
from latentfit.inference.records import Record
from latentfit.kinds.plan.designs import Design
from latentfit.kinds.plan.pools import Pools
from latentfit.kinds.plan.questions import Asked
from latentfit.kinds.plan.settings import PlanSpec

WANTED = 0.8
FEW_PEOPLE, LOST_FITS, UNSETTLED = "small_pool", "lost_fits", "unsettled"
SMALL_POOL, MANY_UNSETTLED = 100, 0.1


def power_figure(value: float) -> str:
    """Never rounded up to the power that is wanted, or to certainty."""
    if WANTED - 0.005 <= value < WANTED:
        return f"{min(value, WANTED - 0.001):.3f}"
    return "> 0.99" if value > 0.99 else f"{value:.2f}"


ASKED = {"question": Column("Question"), "design": Column("Design")}
FLAGS = {"flags": Column("Flags")}
LAYOUTS = (
    Layout(
        "sample_sizes",
        "People needed",
        f"The smallest of the simulated sizes with a power of {WANTED:.0%}, or n/a if none has. "
        "The estimate interpolates between two sizes, and its limits do so for the power's. n/a "
        "lies outside the sizes. Recovery is the correlation of a parameter's true and estimated "
        "normal scores, or the share of a model's people for whom it wins.",
        {
            **ASKED,
            "smallest_size": Column("Smallest size", WHOLE),
            "estimate": Column("Estimate", WHOLE),
            "lower": Column("From", WHOLE),
            "upper": Column("To", WHOLE),
            "size_if_exact": Column("If measured perfectly", WHOLE),
            "recovery": Column("Recovery", HUNDREDTHS),
            **FLAGS,
        },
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
            sizes = _sizes(np.array(spec.sizes, dtype=float), own)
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


def _sizes(sizes: np.ndarray, curve: pd.DataFrame) -> dict[str, float]:
    enough = sizes[curve["power"].to_numpy() >= WANTED]
    columns = {"estimate": "power", "lower": "upper", "upper": "lower"}
    columns["size_if_exact"] = "power_if_exact"
    between = {name: size_for(WANTED, sizes, curve[of].to_numpy()) for name, of in columns.items()}
    return {"smallest_size": enough[0] if len(enough) else np.nan, **between}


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
        recovery, plain = float(pearson(*normal_scores(pair))), float(pearson(*pair))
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
