"""What a kept relation tells."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from latentfit.analysis.comparison import SIGNIFICANT
from latentfit.jobs.methods import fitting
from latentfit.jobs.section import Drawing, Section
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.jobs.table_layout import Layout, Tables
from latentfit.kinds.relation import wording
from latentfit.kinds.relation.layouts import layouts_of
from latentfit.kinds.relation.settings import RelationSpec
from latentfit.wording import counted, joined, results_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PREFIX = "relation_"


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
        return wording.findings(self._found, self.subject + stale)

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
        if wording.main_tests(self._found, "_unflagged"):
            yield "The tests were repeated without the points that rested on a flagged fit."

    def figures(self) -> Iterable[Drawing]:
        caption = f"Each point is one participant: {self.subject}."
        return [Drawing("relation_scatter", "A result against a covariate", caption, self._figure)]

    def _figure(self) -> "Figure":
        from latentfit.analysis.covariates import Relation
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
        return wording.described(self._found)

    @property
    def _relations(self) -> int:
        return len({peer.subject for peer in self.peers if isinstance(peer, RelationSection)})

    @property
    def _corrected(self) -> bool:
        return self._points["session"].nunique() > 1

    def _notes(self) -> list[str]:
        whole = {row["session"]: row["p_holm"] for row in wording.main_tests(self._found)}
        hinges = any(
            (row["p_holm"] - SIGNIFICANT) * (whole[row["session"]] - SIGNIFICANT) < 0
            for row in wording.main_tests(self._found, "_unflagged")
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
