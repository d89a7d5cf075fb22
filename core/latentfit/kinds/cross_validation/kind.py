"""A cross-validation's work: a fit of every model for each fold."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import SERIES, wins_and_ties
from latentfit.data.arrays import Ints
from latentfit.data.units import Unit
from latentfit.inference.records import Rounds, estimates_by_key
from latentfit.jobs.fits import Planned, Workload, plan_unit, repeated_fits
from latentfit.jobs.fitted import FittedUnit
from latentfit.jobs.kind import Capabilities, JobKind
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.cross_validation.section import CrossValidationSection, CrossValidationSpec

UNRATED = -1
COLUMNS = [*SERIES, "model", "n_held_out", "held_out_nll", "nll_difference", "winner"]


class CrossValidation(JobKind):
    name = "cross-validation"
    title = "Cross-validation"
    purpose = (
        "Which model predicts ratings that it has not seen? Hides blocks of ratings, fits the "
        "rest, and scores what was hidden."
    )
    settings = CrossValidationSpec
    section = CrossValidationSection
    capabilities = Capabilities(
        for_guests=("cross_validation",), per_series=True, thoroughness=("folds", "effort")
    )
    spec: CrossValidationSpec

    def next_round(self, rounds: Rounds) -> Iterator[Planned]:
        for unit in self.units if len(rounds) == 1 else ():
            folds = self.folds_of(unit)
            for fold in np.unique(folds[folds != UNRATED]).tolist():
                shown = unit.with_ratings(np.where(folds == fold, np.nan, unit.series.ratings))
                yield from plan_unit(self.spec, shown, fold=fold)

    def later_work(self) -> Workload:
        return repeated_fits(self.spec, self.units, self.spec.folds)

    def folds_of(self, unit: Unit) -> Ints:
        """Each row's fold. Blocks shrink where a series is too short to fill every fold."""
        count = unit.series.n_ratings
        block = max(1, min(self.spec.block_ratings, count // self.spec.folds))
        folds = np.full(len(unit.series), UNRATED)
        folds[unit.series.rated] = np.arange(count) // block % self.spec.folds
        return folds

    def conclude(self, rounds: Rounds) -> Tables:
        by_fold = defaultdict(list)
        for record in (record for later in rounds[1:] for record in later):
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
            ranked = zip(scores, nll, nll - nll.min(), wins_and_ties(nll)[0], strict=True)
            rows += [(*unit.key, model, count, *figures) for model, *figures in ranked]
        return {"cross_validation": pd.DataFrame(rows, columns=COLUMNS)}
