"""What a population job found and how far to trust it, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from latentfit.data.design import INTERCEPT
from latentfit.data.layout import FIGURES, HUNDREDTHS, Tables
from latentfit.data.wording import counted, joined, probability
from latentfit.inference.population.convergence import FEWEST_DRAWS, MOST_R_HAT
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.kinds.population.summaries import (
    MOST_EMULATOR_ERROR,
    NEAR_BOUND,
    ROUGH_EMULATOR,
    SPREADS,
)
from latentfit.kinds.population.typical import OUTER, SCORE_LEVELS

Row = Mapping[Any, Any]
MOST_TOLD = 3
MISFIT = 0.01
FEW_PEOPLE = 10
VAGUE = 0.7
"""The width of a reliability's interval past which it says little."""


def of_model(tables: Tables, model: str) -> Tables:
    return {name: table[table["model"] == model] for name, table in tables.items()}


def alarm(model: str, own: Tables) -> Iterator[str]:
    effects = own["effects"]
    failed = effects[~effects["converged"]].sort_values("r_hat", ascending=False)
    if len(failed):
        terms = joined(f"{row.parameter}'s {row.term}" for row in failed.itertuples())
        yield (
            f"NOT CONVERGED: do not report the numbers of {model}. After "
            f"{own['sampling']['sweeps'].iloc[0]:,} sweeps, {len(failed):,} of "
            f"{counted(len(effects), 'effect')} lack an R-hat under {MOST_R_HAT} or {FEWEST_DRAWS} "
            f"effective draws (worst R-hat {failed['r_hat'].max():.3f}): {terms}. Raise the "
            "effort, or simplify the model or the formula."
        )


def findings(model: str, own: Tables, of_response: set[str]) -> Iterator[str]:
    """The learner's parameters come before the response's, and the surest effects first."""
    effects = own["effects"]
    tested = effects[~effects["term"].isin([INTERCEPT, *SPREADS])]
    ranked = sorted(
        tested.to_dict("records"),
        key=lambda row: (row["parameter"] in of_response, -abs(row["mean"]) / row["sd"]),
    )
    clear = [row for row in ranked if row["lower"] > 0 or row["upper"] < 0]
    people = counted(own["sampling"]["n_participants"].iloc[0], "participant")
    opening = f"In {people} under {model}"
    for number, row in enumerate(clear[:MOST_TOLD]):
        yield f"{f'Under {model}' if number else opening}, {_effect(row, own['differences'])}."
    if clear:
        yield (
            f"Of {model}'s {counted(len(ranked), 'effect')}, the 95% interval excludes 0 for "
            f"{len(clear):,}. If none were real, chance could give up to about "
            f"{0.05 * len(ranked):.1f}."
        )
    elif ranked:
        row = ranked[0]
        yield (
            f"{opening}, every effect's 95% credible interval included 0, which does not show that "
            f"there is none. For example, {row['term']} on {row['parameter']} was {_on_z(row)}."
        )
    else:
        values = own["typical_values"].to_dict("records")
        said = joined(f"{row['parameter']} was {_interval(row, FIGURES)}" for row in values)
        yield f"{opening}, the typical person's {said}, with 95% credible intervals."
    stable = [
        f"{_interval(row, HUNDREDTHS)} for {row['parameter']}"
        + ("" if pd.isna(icc := row["plain_icc"]) else f" (plain ICC {HUNDREDTHS(icc)})")
        for row in own["reliability"].to_dict("records")
        if row["parameter"] not in of_response
    ]
    if stable:
        series = own["posterior"]
        across = joined(f"{name}s" for name in ("session", "cue") if series[name].nunique() > 1)
        yield f"Under {model}, the reliability across {across} was {joined(stable)}."


def _interval(row: Row, write: Any) -> str:
    return f"{write(row['mean'])} [{write(row['lower'])}, {write(row['upper'])}]"


def _on_z(row: Row) -> str:
    side, share = (
        ("above", row["p_positive"]) if row["mean"] > 0 else ("below", 1 - row["p_positive"])
    )
    return (
        f"b = {HUNDREDTHS(row['mean'])} on the probit scale, 95% credible interval "
        f"{HUNDREDTHS(row['lower'])} to {HUNDREDTHS(row['upper'])}, probability {side} 0 "
        f"{probability(share)}"
    )


def _effect(row: Row, differences: pd.DataFrame) -> str:
    name, rises = row["parameter"], row["mean"] > 0
    same = differences[(differences["parameter"] == name) & (differences["term"] == row["term"])]
    if same.empty:
        return f"{row['term']} was {'positive' if rises else 'negative'} for {name} ({_on_z(row)})"
    first = same.to_dict("records")[0]
    # Where one contrast alone is the coefficient, it holds only there.
    others = differences[differences["parameter"] == name]
    contrast = ["factor", "level", "against", "by", "by_level", "by_against"]
    alike = (others[contrast] == pd.Series({key: first[key] for key in contrast})).all(axis=1)
    at = f" at {first['at']}" if first["at"] else ""
    where = at if alike.sum() > len(same) else ""
    level, against = _levels(first["factor"], first["level"], first["against"])
    if first["by"]:
        by_level, by_against = _levels(first["by"], first["by_level"], first["by_against"])
        claim = (
            f"the change in {name} from {against} to {level} was more "
            f"{'positive' if rises else 'negative'} for {by_level} than for {by_against}"
        )
    else:
        claim = f"{name} was {'higher' if rises else 'lower'} for {level} than for {against}"
    span = f" from 1 SD below the mean of {first['factor']} to 1 SD above"
    span = span if first["level"] in SCORE_LEVELS else ""
    return (
        f"{claim}{where} ({_on_z(row)}). For the typical person{'' if where else at}, that is a "
        f"difference of {_interval(first, FIGURES)} in {name}'s own units{span}"
    )


def _levels(name: str, level: str, against: str) -> tuple[str, str]:
    if level in SCORE_LEVELS:
        return f"high {name}", f"low {name}"
    return f"{name} = {level}", f"{name} = {against}"


def caveats(model: str, own: Tables) -> Iterator[str]:
    sampling = own["sampling"].to_dict("records")[0]
    if sampling["likelihood"] == "emulated":
        rough = own["emulators"][~(own["emulators"]["emulator_error"] <= MOST_EMULATOR_ERROR)]
        verdict = (
            "too rough to trust the intervals" if ROUGH_EMULATOR in sampling["flags"] else "small"
        )
        past = f" It is past {MOST_EMULATOR_ERROR:g} for {joined(rough['participant'].unique())}."
        yield (
            f"The likelihood of {model} is approximate: the chains used an emulator of its "
            f"particle filter. Its median error in log likelihood, "
            f"{sampling['emulator_error']:.2f}, is {verdict}; one run of the filter has "
            f"{sampling['filter_noise']:.2f}.{past if len(rough) else ''}"
        )
    values = own["typical_values"]
    if pressed := joined(values.loc[values[NEAR_BOUND], "parameter"].unique()):
        yield (
            f"Under {model}, a typical person lies in the outer {OUTER:.0%} of the prior for "
            f"{pressed}. There the bound shapes the effect: see whether other bounds change it."
        )
    for reason, rows in own["population_left_out"].groupby("reason", sort=False):
        names = (", ".join(filter(None, key)) for key in rows.iloc[:, :3].to_numpy())
        yield (
            f"The population of {model} leaves out {counted(len(rows), 'series', 'series')} "
            f"({str(reason).removesuffix('.').replace('It', 'each', 1)}): "
            f"{joined(f'({name})' if ',' in name else name for name in names)}."
        )
    checks = own["predictive_checks"]
    missed = checks[checks["statistic"].isin(STATISTICS) & (checks["p_value"] <= MISFIT)]
    if len(missed):
        yield (
            f"Ratings simulated from {model} differ from the real ones (p ≤ {MISFIT}) in "
            f"{joined(missed['statistic'].unique())}. Its parameters may be making up for that."
        )
    reliability = own["reliability"]
    if vague := joined(
        reliability.loc[reliability["upper"] - reliability["lower"] > VAGUE, "parameter"]
    ):
        yield f"Under {model}, the ratings say little about the reliability of {vague}."
    if (people := sampling["n_participants"]) < FEW_PEOPLE:
        yield f"With {people} participants, the priors shape much of the result."
