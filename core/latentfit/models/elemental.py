"""Rescorla and Wagner's model over all cues: what is present shares one prediction error.

A compound also has a cue of its own, after Wagner and Rescorla (1972).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.parameters import Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series, per_series
from latentfit.data.stimuli import Stimulus
from latentfit.kernels.forecast import Forecast, KernelForecast
from latentfit.models.across_cues import (
    CONTEXT_SALIENCE,
    ON_A_BREAK,
    AcrossCues,
    clipped,
    numbered,
    ragged,
)
from latentfit.models.rescorla_wagner import INITIAL, RATES, RescorlaWagner

ELEMENT, UNIQUE, CONTEXT = range(3)


class Elemental(AcrossCues):
    name = "elemental"
    description = "Sums what a compound's elements and its context predict: blocking, summation."
    parameters = (
        *RATES,
        INITIAL,
        Parameter(
            "unique_salience",
            (0, 1),
            "How much a compound counts as a cue of its own, beside an element's 1",
            typical=(0.1, 0.8),
            weak=True,
            needs="compounds",
        ),
        CONTEXT_SALIENCE,
    )
    uses = ("elements", "contexts", "magnitudes")
    limit = 1024, "elements and contexts"
    cited_as = "Rescorla & Wagner, 1972; Wagner & Rescorla, 1972"
    citation = (
        f"{RescorlaWagner.citation}\n"
        "Wagner, A. R., & Rescorla, R. A. (1972). Inhibition in Pavlovian conditioning: "
        "Application of a theory. In R. A. Boakes & M. S. Halliday (Eds.), Inhibition and "
        "learning (pp. 301-336). Academic Press."
    )

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        rate_shock = self.per_row(parameters, "rate_shock", series)
        rate_noshock = self.per_row(parameters, "rate_noshock", series)
        salience = 1.0, parameters["unique_salience"], parameters["context_salience"]
        weights: defaultdict[Hashable, float] = defaultdict(float)
        expectancy = np.full(len(series), ON_A_BREAK)
        for row, outcome in enumerate(series.outcomes.tolist()):
            if (stimulus := series.stimuli[row]) is None:
                continue
            present = _present(stimulus)
            value = parameters["initial"]
            for each in present:
                value += weights[each]
            expectancy[row] = clipped(value, row)
            if not math.isnan(outcome):
                error = outcome - value
                rate = (rate_shock if error > 0 else rate_noshock)[row]
                for kind, which in present:
                    weights[kind, which] += rate * error * salience[kind]
        return Prediction(expectancy)

    def forecast(self, candidates: Floats, series: Series) -> Forecast:
        from latentfit.kernels.across_cues import elemental

        arguments = self.columns(series), series.outcomes, *layout(series)
        return Forecast(len(candidates), KernelForecast(elemental, candidates, arguments))


def _present(stimulus: Stimulus) -> list[tuple[int, Hashable]]:
    """The weights that a trial sums and teaches, each by its kind and its name."""
    present: list[tuple[int, Hashable]] = [(ELEMENT, e) for e in sorted(stimulus.elements)]
    if len(stimulus.elements) > 1:
        present.append((UNIQUE, stimulus.elements))
    if stimulus.context is not None:
        present.append((CONTEXT, stimulus.context))
    return present


@per_series
def layout(series: Series) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows that are no breaks, each row's weights (`ragged`), and each weight's kind."""
    by_row = [_present(stimulus) if stimulus else [] for stimulus in series.stimuli]
    weights = list(dict.fromkeys(each for present in by_row for each in present))
    numbers, kinds = numbered(weights), np.array([kind for kind, _ in weights], dtype=np.int64)
    entries, starts = ragged([[numbers[each] for each in present] for present in by_row])
    return (series.cues < series.n_cues).astype(np.int64), entries, starts, kinds
