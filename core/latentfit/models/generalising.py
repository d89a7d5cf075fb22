"""A delta rule whose every lesson spreads to other stimuli by their similarity.

It is configural after Pearce (1987), and falls off along a dimension after Shepard (1987).
Extinction may travel across contexts less than acquisition does, after Bouton (1993).
"""

import math
from collections.abc import Mapping

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.data.parameters import LOG, Parameter
from latentfit.data.prediction import Prediction
from latentfit.data.series import Series, per_series
from latentfit.data.stimuli import Stimulus
from latentfit.kernels.forecast import Forecast, KernelForecast
from latentfit.models.across_cues import ON_A_BREAK, AcrossCues, clipped, numbered
from latentfit.models.rescorla_wagner import INITIAL, RATES


def _width(name: str, of_what: str) -> Parameter:
    description = f"How far {of_what} spreads, as a share of the positions' range"
    return Parameter(
        name,
        (0.01, 3),
        description,
        scale=LOG,
        limits=(1e-4, 1e4),
        typical=(0.1, 0.8),
        needs="positions",
        idle=1.0,
    )


def _transfer(name: str, of_what: str, typical: tuple[float, float]) -> Parameter:
    description = f"The share of {of_what} that reaches another context"
    return Parameter(name, (0, 1), description, typical=typical, needs="context_changes", idle=1.0)


class Generalising(AcrossCues):
    name = "generalising"
    description = "Spreads each lesson to similar cues and contexts: gradients, renewal."
    parameters = (
        *RATES,
        INITIAL,
        Parameter(
            "spill",
            (-1, 1),
            "The share of a lesson that reaches an unrelated cue; if negative, it is reversed",
            typical=(-0.1, 0.4),
            needs="cues",
        ),
        Parameter(
            "specificity",
            (1, 10),
            "How fast similarity falls as cues share fewer elements",
            scale=LOG,
            typical=(1.2, 5),
            needs="overlap",
            idle=2.0,
        ),
        _width("width_shock", "an outcome's lesson"),
        _width("width_noshock", "an omission's lesson"),
        _transfer("transfer_shock", "an outcome's lesson", (0.4, 1)),
        _transfer("transfer_noshock", "an omission's lesson", (0, 0.7)),
    )
    uses = ("elements", "contexts", "positions", "magnitudes")
    limit = 400, "distinct stimuli"
    cited_as = "after Pearce, 1987; Shepard, 1987; Bouton, 1993"
    citation = (
        "Pearce, J. M. (1987). A model for stimulus generalization in Pavlovian conditioning. "
        "Psychological Review, 94, 61-73.\n"
        "Shepard, R. N. (1987). Toward a universal law of generalization for psychological "
        "science. Science, 237, 1317-1323.\n"
        "Bouton, M. E. (1993). Context, time, and memory retrieval in the interference paradigms "
        "of Pavlovian learning. Psychological Bulletin, 114, 80-99."
    )

    def size(self, series: Series) -> int:
        return len(set(filter(None, series.stimuli)))

    def predict(self, parameters: Mapping[str, float], series: Series) -> Prediction:
        rates = {kind: self.per_row(parameters, f"rate_{kind}", series) for kind in _KINDS}
        values = dict.fromkeys(filter(None, series.stimuli), parameters["initial"])
        expectancy = np.full(len(series), ON_A_BREAK)
        for row, outcome in enumerate(series.outcomes.tolist()):
            if (shown := series.stimuli[row]) is None:
                continue
            expectancy[row] = clipped(values[shown], row)
            if not math.isnan(outcome):
                error = outcome - values[shown]
                kind = "shock" if error > 0 else "noshock"
                step = rates[kind][row] * error
                for other in values:
                    values[other] += step * similarity(shown, other, parameters, kind)
        return Prediction(expectancy)

    def forecast(self, candidates: Floats, series: Series) -> Forecast:
        from latentfit.kernels.across_cues import generalising

        arguments = self.columns(series), series.outcomes, *layout(series)
        return Forecast(len(candidates), KernelForecast(generalising, candidates, arguments))


_KINDS = ("shock", "noshock")


def similarity(one: Stimulus, other: Stimulus, parameters: Mapping[str, float], kind: str) -> float:
    if not (one.elements and other.elements):
        cue = float(one.elements == other.elements)
    elif one.position is not None and other.position is not None:
        cue = math.exp(-abs(one.position - other.position) / parameters[f"width_{kind}"])
    elif one.elements == other.elements:
        cue = 1.0
    else:
        spill = parameters["spill"]
        cue = spill + (1 - spill) * _overlap(one, other) ** parameters["specificity"]
    return cue * (1.0 if one.context == other.context else parameters[f"transfer_{kind}"])


def _overlap(one: Stimulus, other: Stimulus) -> float:
    return len(one.elements & other.elements) / math.sqrt(len(one.elements) * len(other.elements))


@per_series
def layout(series: Series) -> tuple[Ints, Ints, Floats]:
    """Each row's stimulus, or -1; each two stimuli's relation; and the distinct relations.

    Those are rows of: 0 for a constant cue part, 1 for a distance or 2 for an overlap's log; that
    number; and whether the contexts differ.
    """

    def relation(one: Stimulus, other: Stimulus) -> tuple[float, float, float]:
        apart = float(one.context != other.context)
        if one.position is not None and other.position is not None:
            return 1, abs(one.position - other.position), apart
        if one.elements == other.elements or not (one.elements and other.elements):
            return 0, float(one.elements == other.elements), apart
        overlap = _overlap(one, other)
        return 2, math.log(overlap) if overlap else -math.inf, apart

    stimuli = list(dict.fromkeys(filter(None, series.stimuli)))
    pairs = [relation(one, other) for one in stimuli for other in stimuli]
    numbers, relations = numbered(stimuli), numbered(pairs)
    return (
        np.array([numbers.get(shown, -1) for shown in series.stimuli], dtype=np.int64),
        np.array([relations[pair] for pair in pairs], np.int64).reshape(2 * [len(stimuli)]),
        np.array(list(relations), dtype=np.float64).reshape(-1, 3),
    )
