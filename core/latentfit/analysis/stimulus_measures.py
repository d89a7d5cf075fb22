"""Generalisation along a gradient, and renewal after a change of context."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from latentfit.analysis.conditioning import LEAST_DISCRIMINATION
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.data.trials import BREAK
from latentfit.wording import counted

MEASURES = {
    "generalisation": ("gradient_width", "gradient_height"),
    "renewal": ("renewal", "renewal_minus", "renewal_difference"),
}
"""By table. Each needs its column of `NEEDED`."""
NEEDED = {"generalisation": "position", "renewal": "context"}
MOST_POSITIONS = 21
"""More are rounded to tenths."""
FEWEST_EXTINCTION_TRIALS = 4
CAPTIONS = {
    "gradient": "No model is involved: mean ratings in the phases that show three positions or "
    "more. A person's width is the distance from their most reinforced position at which ratings "
    "have fallen halfway to those of the farthest, as a share of the positions' range.",
    "renewal": "No model is involved: the last rating in the context of extinction, and the first "
    "in another. The letters are the contexts of acquisition, extinction and test.",
}


def stimulus_tables(
    table: pd.DataFrame, settings: MeasureSettings
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    rows, notes = table[table["cue"] != BREAK], []
    tables: dict[str, pd.DataFrame] = {}
    if "position" in rows:
        tables |= _gradients(rows.dropna(subset="position"))
        if "generalisation" not in tables:
            notes.append("There is no gradient: that needs outcomes, and three rated positions.")
        elif flat := int(tables["generalisation"]["gradient_width"].isna().sum()):
            notes.append(
                f"There is no gradient_width for {counted(flat, 'gradient')} whose height is under "
                f"{LEAST_DISCRIMINATION:g}."
            )
    if "context" in rows:
        people = rows.groupby("participant", observed=True, sort=False)
        found = [row for _, own in people for row in _renewal(own, settings)]
        tables |= {"renewal": pd.DataFrame(found)} if found else {}
        if lacking := len(people) - len(found):
            notes.append(
                f"There is no renewal for {counted(lacking, 'participant')}: it needs a rating in "
                f"another context, after {FEWEST_EXTINCTION_TRIALS} extinction trials or more."
            )
    return tables, notes


def in_words(tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    if "generalisation" in tables and len(w := tables["generalisation"]["gradient_width"].dropna()):
        yield (
            f"In the median of {counted(len(w), 'gradient')}, ratings fall halfway within "
            f"{w.median():.0%} of the positions' range (gradient.png)."
        )
    for contexts, people in tables["renewal"].groupby("contexts") if "renewal" in tables else ():
        rise = people["renewal"].astype(float)
        doubt = f", SEM {rise.std() / rise.count() ** 0.5:.2f}" if len(rise) > 1 else ""
        yield (
            f"After extinction, another context ({contexts!s}) changes the rating by "
            f"{rise.mean():+.2f} (n = {len(rise)}{doubt}; renewal.png)."
        )


def _gradients(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if rows["position"].nunique() > MOST_POSITIONS:
        rows = rows.assign(position=rows["position"].round(1))
    # Over all sessions, since a test on the second day may have no outcome.
    rates = rows.groupby(["participant", "position"], observed=True)["outcome"].mean()
    best = rates[rates > 0].groupby("participant", observed=True).idxmax()
    reinforced = dict(best.tolist())
    rated = rows.dropna(subset="rating")
    phases = rated.groupby(["participant", "session", "phase"], observed=True)["position"]
    tested = rated[(phases.transform("nunique") > 2) & rated["participant"].isin(reinforced)]
    if tested.empty:
        return {}
    keys = ["participant", "session"]
    means = tested.groupby([*keys, "position"], observed=True)["rating"].mean().reset_index()
    means["reinforced"] = means["participant"].astype(str).map(reinforced)
    curves = means.groupby(["session", "reinforced", "position"], observed=True)["rating"]
    people = [(*key, *_width(own)) for key, own in means.groupby(keys, observed=True)]
    return {
        "gradient": curves.agg(mean="mean", sem="sem", n="count").reset_index(),
        "generalisation": pd.DataFrame(people, columns=[*keys, *MEASURES["generalisation"]]),
    }


def _width(means: pd.DataFrame) -> tuple[float, float]:
    """The half width at half height, and that height. A gradient's two sides are averaged."""
    distances = (means["position"] - means["reinforced"]).abs().round(9)
    curve = means["rating"].groupby(distances).mean()
    height = float(curve.iloc[0] - curve.iloc[-1]) if curve.index[0] == 0 else np.nan
    if round(height, 9) >= LEAST_DISCRIMINATION:
        half = curve.iloc[0] - height / 2
        for (near, above), (far, below) in pairwise(zip(curve.index, curve, strict=True)):
            if below <= half:
                return near + (far - near) * (above - half) / (above - below), height
    return np.nan, height


def _renewal(rows: pd.DataFrame, settings: MeasureSettings) -> Iterator[dict[str, Any]]:
    """One person's row, if they have one. Their sessions count as one sequence."""
    rates = rows.groupby("cue", observed=True)["outcome"].mean().dropna()
    if not rates.any():
        return
    safe = rates.index[rates == 0]
    plus = rows[rows["cue"] == (settings.cs_plus or rates.idxmax())]
    minus = rows[rows["cue"] == (settings.cs_minus or (safe[0] if len(safe) == 1 else None))]
    if not (found := _extinction(plus)):
        return
    start, acquired_in = found
    context = rows.loc[start, "context"]
    ends = {}
    for name, own in (("plus", plus.loc[start:]), ("minus", minus.loc[start:])):
        # A rating comes before its row's outcome, so the first one that has an outcome counts.
        rated = own[own["outcome"].gt(0).cumsum().shift(fill_value=0) == 0].dropna(subset="rating")
        away = rated[rated["context"] != context]
        if away.empty:
            continue
        before = rated.loc[: away.index[0] - 1, "rating"].tail(settings.average_trials)
        test = away[away["context"] == away["context"].iloc[0]].head(settings.average_trials)
        ends[name] = before.mean(), test["rating"].mean(), test.iloc[0]
    if "plus" not in ends:
        return
    before, after, first = ends["plus"]
    extinguished = plus.loc[start : first.name, "outcome"].iloc[:-1].count()
    if extinguished < FEWEST_EXTINCTION_TRIALS or np.isnan(before):
        return
    visited = [acquired_in, context, first["context"]]
    safe_before, safe_after, _ = ends.get("minus", (np.nan, np.nan, None))
    yield {
        "participant": first["participant"],
        "session": first["session"],
        "contexts": "".join("ABC"[list(dict.fromkeys(visited)).index(each)] for each in visited),
        "end_of_extinction": before,
        "test": after,
        "renewal": after - before,
        "renewal_minus": safe_after - safe_before,
        "renewal_difference": (after - before) - (safe_after - safe_before),
    }


def _extinction(rows: pd.DataFrame) -> tuple[Any, str] | None:
    """The row at which a cue's extinction starts, and the context of its acquisition.

    It starts after the last outcome that comes before the first phase or context without any.
    Where outcomes come in several contexts before that, the contexts are no phases.
    """
    labels = rows[["session", "phase", "context"]]
    stretch = (labels != labels.shift()).any(axis=1).cumsum()
    reinforced = rows["outcome"].gt(0)
    calm = ~reinforced.groupby(stretch).transform("any") & reinforced.cummax()
    if not calm.any():
        return None
    start = cast(int, calm.idxmax())
    earlier = rows.loc[:start][reinforced.loc[:start]]
    if earlier["context"].nunique() > 1:
        return None
    # Without phases, extinction in the context of acquisition shares its stretch.
    trailing = rows.loc[earlier.index[-1] + 1 : start - 1]
    lone = rows["phase"].nunique() == 1 and rows["context"].loc[start:].nunique() == 1
    if lone and trailing["outcome"].count() >= 2 * FEWEST_EXTINCTION_TRIALS:
        start = trailing.index[0]
    return start, earlier["context"].iloc[0]
