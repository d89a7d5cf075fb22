"""What a relation tells, whether it is kept or only looked at."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from latentfit.analysis.comparison import SIGNIFICANT
from latentfit.analysis.covariates import Relation
from latentfit.jobs.methods import fitting
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.jobs.table_layout import (
    FIGURES,
    HUNDREDTHS,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Row,
    Tables,
    p_figures,
)
from latentfit.kinds.relation.question import RelationSpec
from latentfit.wording import MOST_LISTED, counted, joined, results_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SESSION, TERM = {"session": Column("Session")}, {"term": Column("Term")}
TESTED = {**SESSION, "method": Column("Method"), "n": Column("People", WHOLE)}
P = {"p_value": Column("p", p_figures), "p_holm": Column("p (Holm)", p_figures)}
ESTIMATE = {
    "estimate": Column("Estimate", FIGURES),
    "se": Column("SE", FIGURES),
    "ci_low": Column("95% CI, lower", FIGURES),
    "ci_high": Column("95% CI, upper", FIGURES),
    "df": Column("df", TENTHS),
    **P,
}
BY_PERMUTATION = "The p-values are by permutation, and Holm's correction is across sessions."
_LAYOUTS = (
    Layout(
        "correlations",
        "Correlations",
        BY_PERMUTATION,
        {
            **TESTED,
            "r": Column("r", HUNDREDTHS),
            "ci_low": Column("95% CI, lower", HUNDREDTHS),
            "ci_high": Column("95% CI, upper", HUNDREDTHS),
            **P,
        },
    ),
    Layout(
        "group_means",
        "Group means",
        "",
        {
            **SESSION,
            "group": Column("Group"),
            "n": Column("People", WHOLE),
            "mean": Column("Mean", FIGURES),
            "sd": Column("SD", FIGURES),
            "sem": Column("SEM", FIGURES),
        },
    ),
    Layout(
        "group_tests",
        "Differences between the groups",
        BY_PERMUTATION,
        {**TESTED, "eta_squared": Column("η²", HUNDREDTHS), **P},
    ),
    Layout(
        "mixed_tests",
        "Mixed model: tests of each term",
        "Type III tests, with Satterthwaite's degrees of freedom.",
        {
            **TERM,
            "f": Column("F", HUNDREDTHS),
            "df_numerator": Column("df, numerator", WHOLE),
            "df_denominator": Column("df, denominator", TENTHS),
            **P,
        },
    ),
    Layout(
        "mixed_slopes",
        "Mixed model: the covariate's effect in each level",
        "Holm's correction is within a factor.",
        {**TERM, "factor": Column("Factor"), "level": Column("Level"), **ESTIMATE},
    ),
    Layout("mixed_coefficients", "Mixed model: coefficients", "", {**TERM, **ESTIMATE}, "series"),
    Layout(
        "mixed_variances",
        "Mixed model: variances",
        "",
        {
            "component": Column("Component"),
            "n": Column("n", WHOLE),
            "variance": Column("Variance", FIGURES),
        },
        "series",
    ),
)

PREFIX = "relation_"


def layouts_of(subject: str = "", prefix: str = "") -> Iterator[Layout]:
    """Each is followed by its form without the flagged fits, which most tables lack."""
    for layout in _LAYOUTS:
        note = f"{subject}. {layout.note}".strip() if subject else layout.note
        whole = replace(layout, name=prefix + layout.name, note=note)
        yield whole
        title = f"{layout.title}, without the flagged fits"
        yield replace(whole, name=f"{whole.name}_unflagged", title=title)


class RelationSection(Section):
    """Its tests were run once, so it says where the selection has changed since."""

    spec: RelationSpec

    @cached_property
    def tables(self) -> Tables:
        notes = pd.DataFrame({"note": self._notes()}, dtype="str").assign(**self._titles)
        return {**self.job.stored, "relation_notes": notes}

    @property
    def layouts(self) -> Sequence[Layout]:
        return list(layouts_of(self._described, PREFIX))

    @cached_property
    def subject(self) -> str:
        """Relations that differ in any setting stand side by side."""
        spec, fit = self.spec, JobSpec() if self.job is self.whole else self.whole.spec
        stated = [
            f"{name.replace('_', ' ')} {_written(value)}"
            for name, field in spec.own_fields().items()
            if name not in ("result", "covariate", "name", TAKEN_OVER)
            and not name.endswith("transform")
            and (value := getattr(spec, name)) != field.default
        ]
        stated += [
            f"{name} {_written(getattr(spec, name) or 'all')}"
            for name in ("cues", "sessions", "participants")
            if getattr(spec, name) != getattr(fit, name)
        ]
        named = f"{spec.name}: {self._described}" if spec.name else self._described
        return "; ".join([named, *stated])

    @property
    def heading(self) -> tuple[str, str]:
        return self.subject, counted(self._points["participant"].nunique(), "participant")

    def findings(self) -> Iterator[str]:
        stale = " (on another selection than these results)" if self._changes() else ""
        return relation_findings(self._found, self.subject + stale)

    def caveats(self) -> Iterator[str]:
        for note in map(results_in_words, self._notes()):
            yield f"On {self.subject}: {note}" if self._relations > 1 else note
        if self._relations > 1:
            yield f"No p-value allows for there being {self._relations} relations in these results."

    def methods(self) -> Iterator[str]:
        if self.job.records:
            yield from fitting(self.job)
        tests = (
            "Pearson's and Spearman's correlations, with Fisher's 95% intervals"
            if "relation_correlations" in self.job.stored
            else "the share of variance between the groups, in values and in ranks"
        )
        yield (
            f"The relation of {self._described} was assessed within each session, with one point "
            f"per participant, by {tests}. The p-values came from up to "
            f"{counted(self.spec.permutations, 'permutation')} (seed {self.spec.seed})"
            + (", with Holm's correction across sessions." if self._corrected else ".")
        )
        if "relation_mixed_tests" in self.job.stored:
            yield (
                "A linear mixed model with random intercepts was fitted by REML, and its terms "
                "were tested with Satterthwaite's degrees of freedom."
            )
        if _main_tests(self._found, "_unflagged"):
            yield "The tests were repeated without the points that rested on a flagged fit."

    def figures(self) -> Iterable[Drawing]:
        caption = f"Each point is one participant: {self.subject}."
        return [Drawing("relation_scatter", "A result against a covariate", caption, self._figure)]

    def _figure(self) -> "Figure":
        from latentfit.drawing.behaviour import relation

        return relation(Relation(self._found, []))

    @property
    def _found(self) -> Tables:
        return {name.removeprefix(PREFIX): table for name, table in self.job.stored.items()}

    @property
    def _points(self) -> pd.DataFrame:
        return self.job.stored["relation_points"]

    @property
    def _titles(self) -> dict[str, str]:
        return {role: self._points[role].iloc[0] for role in ("result", "covariate")}

    @property
    def _described(self) -> str:
        return described(self._found)

    @property
    def _relations(self) -> int:
        return len({peer.subject for peer in self.peers if isinstance(peer, RelationSection)})

    @property
    def _corrected(self) -> bool:
        return self._points["session"].nunique() > 1

    def _notes(self) -> list[str]:
        whole = {row["session"]: row["p_holm"] for row in _main_tests(self._found)}
        hinges = any(
            (row["p_holm"] - SIGNIFICANT) * (whole[row["session"]] - SIGNIFICANT) < 0
            for row in _main_tests(self._found, "_unflagged")
        )
        return [
            *(
                f"The relation {change}. Run it again to follow the selection."
                for change in self._changes()
            ),
            *[f"Which side of {SIGNIFICANT} its p falls on depends on the flagged fits."] * hinges,
            *self.job.stored["relation_notes"]["note"],
        ]

    def _changes(self) -> list[str]:
        spec, now, changes = self.spec, self.selection, []
        for noun, then, wanted in (
            ("cues", spec.cues, now.cues),
            ("sessions", spec.sessions, now.sessions),
        ):
            if wanted is not None and set(wanted) != set(then or ()):
                changes.append(f"covers {f'the {noun} {joined(then)}' if then else f'all {noun}'}")
        return changes


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return joined(f"{name}={level}" for name, level in value.items())
    return (", ".join(value) or "none") if isinstance(value, list) else str(value)


def _titles(tables: Tables) -> tuple[str, str]:
    """Of the result and of the covariate."""
    result, covariate = map(results_in_words, tables["points"][["result", "covariate"]].iloc[0])
    return result, covariate


def described(tables: Tables) -> str:
    return " with ".join(_titles(tables))


def _main_tests(tables: Tables, suffix: str = "") -> Sequence[Row]:
    for name, method in (("correlations", "pearson"), ("group_tests", "means")):
        if (table := tables.get(name + suffix)) is not None:
            return table[table["method"] == method].to_dict("records")
    return []


def relation_findings(tables: Tables, subject: str = "") -> Iterator[str]:
    """With several sessions, the model of them all leads."""
    subject, tests = subject or described(tables), _main_tests(tables)
    rest = {row["session"]: row for row in _main_tests(tables, "_unflagged")}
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
        return f" It {'rises' if test['r'] > 0 else 'falls'} with {_titles(tables)[1]}."
    means = tables["group_means"]
    own = means[means["session"] == test["session"]].sort_values("mean", ascending=False)
    each = joined(f"{FIGURES(row['mean'])} for {row['group']}" for row in own.to_dict("records"))
    return f" The groups differ, with means of {each}."


def _mixed(tables: Tables) -> Iterator[str]:
    """The covariate's own term, which is the first, and its interactions."""
    if "mixed_tests" not in tables:
        return
    main, *others = tables["mixed_tests"].to_dict("records")
    covariate, crossed = _titles(tables)[1], f"{main['term']}:"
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
