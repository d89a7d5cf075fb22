"""A relation in sentences, whether it is kept or only looked at."""

from collections.abc import Iterator, Sequence

import pandas as pd

from latentfit.analysis.comparison import SIGNIFICANT
from latentfit.jobs.table_layout import FIGURES, HUNDREDTHS, Row, Tables, p_figures
from latentfit.wording import MOST_LISTED, counted, joined, results_in_words


def titles(tables: Tables) -> tuple[str, str]:
    """Of the result and of the covariate."""
    result, covariate = map(results_in_words, tables["points"][["result", "covariate"]].iloc[0])
    return result, covariate


def described(tables: Tables) -> str:
    return " with ".join(titles(tables))


def main_tests(tables: Tables, suffix: str = "") -> Sequence[Row]:
    for name, method in (("correlations", "pearson"), ("group_tests", "means")):
        if (table := tables.get(name + suffix)) is not None:
            return table[table["method"] == method].to_dict("records")
    return []


def findings(tables: Tables, subject: str = "") -> Iterator[str]:
    """With several sessions, the model of them all leads."""
    subject, tests = subject or described(tables), main_tests(tables)
    rest = {row["session"]: row for row in main_tests(tables, "_unflagged")}
    several, mixed = len(tests) > 1, " ".join(_mixed(tables))
    if leads := bool(several and mixed):
        yield f"Relation of {subject}, in a mixed model of all sessions: {mixed}"
    for row in tests[:MOST_LISTED]:
        where = f", in session {row['session']}" if row["session"] else ""
        opening = f"In session {row['session']}" if leads else f"Relation of {subject}{where}"
        sentence = f"{opening}: {_outcome(row, several)}.{_meaning(tables, row)}"
        if other := rest.get(row["session"]):
            sentence += f" Without the flagged fits: {_outcome(other, several)}."
        yield sentence
    if mixed and not leads:
        yield f"In a mixed model, {mixed}"


def _outcome(test: Row, corrected: bool) -> str:
    people = counted(test["n"], "participant")
    if pd.isna(test["p_value"]):
        return f"no test is possible on {people}"
    if "r" in test:
        r, low, high = (HUNDREDTHS(test[name]) for name in ("r", "ci_low", "ci_high"))
        size = f"Pearson's r = {r} (95% CI {low} to {high})"
    else:
        size = f"η² = {test['eta_squared']:.2f} between {test['groups']} groups"
    holm = " after Holm's correction" * corrected
    return f"{size}, p = {p_figures(test['p_holm'])}{holm}, {people}"


def _meaning(tables: Tables, test: Row) -> str:
    if pd.isna(test["p_holm"]):
        return ""
    if test["p_holm"] > SIGNIFICANT:
        return f" That shows no reliable {'relation' if 'r' in test else 'difference'}."
    if "r" in test:
        return f" It {'rises' if test['r'] > 0 else 'falls'} with {titles(tables)[1]}."
    means = tables["group_means"]
    own = means[means["session"] == test["session"]].sort_values("mean", ascending=False)
    each = joined(f"{FIGURES(row['mean'])} for {row['group']}" for row in own.to_dict("records"))
    return f" The groups differ, with means of {each}."


def _mixed(tables: Tables) -> Iterator[str]:
    """The covariate's own term, which is the first, and its interactions."""
    if "mixed_tests" not in tables:
        return
    main, *others = tables["mixed_tests"].to_dict("records")
    covariate, crossed = titles(tables)[1], f"{main['term']}:"
    effect = "an" if main["p_value"] <= SIGNIFICANT else "no reliable"
    yield f"{covariate} has {effect} effect on average ({_f_test(main)})."
    for row in (row for row in others if row["term"].startswith(crossed)):
        factors = row["term"].removeprefix(crossed).split(":")
        differs = "differs" if row["p_value"] <= SIGNIFICANT else "does not differ reliably"
        by = joined(factors) + " together" * (len(factors) > 1)
        yield f"Its effect {differs} by {by} (interaction, {_f_test(row)})."


def _f_test(row: Row) -> str:
    degrees = f"{row['df_numerator']:.0f}, {row['df_denominator']:.1f}"
    return f"F({degrees}) = {row['f']:.2f}, p = {p_figures(row['p_value'])}"
