"""Cross-validation: hide blocks of ratings, keep every outcome, fit, and score what was hidden."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES, groups_of
from latentfit.data.arrays import Ints
from latentfit.data.selection import Selection
from latentfit.data.units import Unit
from latentfit.jobs.fits import FitRecord, PlannedFit, estimates_by_key, plan_unit
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.kind import JobKind, Tables

UNRATED = -1
COLUMNS = [*SERIES, "model", "n_held_out", "held_out_nll", "nll_difference", "winner"]
GROUP_COLUMNS = [
    "group", "session", "cue", "model", "n_participants", "mean_held_out_nll", "wins",
]  # fmt: skip


class CrossValidation(JobKind):
    derives = True

    def derived(self, observed: Sequence[FitRecord]) -> Iterator[PlannedFit]:
        for unit in self.units:
            folds = self.folds_of(unit)
            for fold in np.unique(folds[folds != UNRATED]).tolist():
                shown = unit.with_ratings(np.where(folds == fold, np.nan, unit.series.ratings))
                yield from plan_unit(self.spec, shown, fold=fold)

    def derived_outlook(self) -> tuple[list[Unit], float]:
        return self.units, self.spec.folds

    def folds_of(self, unit: Unit) -> Ints:
        """Each row's fold. Blocks shrink where a series is too short to fill every fold."""
        count = unit.series.n_ratings
        block = max(1, min(self.spec.block_ratings, count // self.spec.folds))
        folds = np.full(len(unit.series), UNRATED)
        folds[unit.series.rated] = np.arange(count) // block % self.spec.folds
        return folds

    def summarise(self, observed: Sequence[FitRecord], derived: Sequence[FitRecord]) -> Tables:
        by_fold = defaultdict(list)
        for record in derived:
            by_fold[record.tag["fold"]].append(record)
        estimates = {fold: estimates_by_key(records) for fold, records in by_fold.items()}

        rows = []
        for unit in self.units:
            folds = self.folds_of(unit)
            scores = dict.fromkeys((entry.title for entry in self.spec.models), 0.0)
            for fold in np.unique(folds[folds != UNRATED]).tolist():
                for entry in self.spec.models:
                    fitted = FittedUnit.find(self.spec, entry, unit, estimates[fold])
                    hidden = fitted.log_likelihood()[folds == fold].sum() if fitted else np.nan
                    scores[entry.title] -= hidden
            count = unit.series.n_ratings
            nll = np.array(list(scores.values())) if count else np.full(len(scores), np.nan)
            for model, value, behind in zip(scores, nll, nll - nll.min(), strict=True):
                rows.append((*unit.key, model, count, value, behind, bool(behind == 0)))
        return {"cross_validation": pd.DataFrame(rows, columns=COLUMNS)}

    @staticmethod
    def select(stored: Mapping[str, pd.DataFrame], selection: Selection) -> Tables:
        series = selection.apply_to_part(stored["cross_validation"])
        rows = []
        for labels, part in groups_of(series):
            incomplete = part.loc[part["nll_difference"].isna(), "participant"]
            complete = part[~part["participant"].isin(incomplete)]
            if complete.empty:
                continue
            totals = complete.pivot_table(
                "held_out_nll", "participant", "model", aggfunc="sum", sort=False
            )
            wins = totals.idxmin(axis=1).value_counts()
            rows += [
                (*labels, model, len(totals), totals[model].mean(), wins.get(model, 0))
                for model in totals
            ]
        return {
            "cross_validation": series,
            "cross_validation_groups": pd.DataFrame(rows, columns=GROUP_COLUMNS),
        }
