"""The models and responses that suit a table."""

from typing import Any, NamedTuple

from latentfit.data.parameters import Parameter
from latentfit.data.trials import Reading
from latentfit.models.base import Model
from latentfit.models.registry import all_models
from latentfit.models.suitability import serves
from latentfit.responses.base import Response
from latentfit.responses.registry import all_responses, responses_taking
from latentfit.wording import joined


class Offer(NamedTuple):
    models: list[Model]
    responses: list[Response]
    """Those that are made for the table's ratings come first."""
    notes: list[str]
    """Why models are left out, and what those on offer cannot use."""
    others: tuple[Model, ...] = ()
    """Those that can be fitted, but are made for parts of a trial that the table lacks."""

    def parameters_of(self, model: Model, response: str | None = None) -> list[Parameter]:
        """The model's, and those of the responses that can score it.

        Where responses share a name, the bounds are those of `response`, or else of the first.
        """
        usable = sorted(filter(model.offers, self.responses), key=lambda r: r.name != response)
        of_responses: dict[str, Parameter] = {}
        for parameter in (p for each in usable for p in each.parameters):
            of_responses.setdefault(parameter.name, parameter)
        return [*model.parameters, *of_responses.values()]

    @property
    def options(self) -> dict[str, Any]:
        """The responses' options, with their defaults."""
        return {k: v for each in self.responses for k, v in each.options.model_dump().items()}


def offer_for(reading: Reading | None) -> Offer:
    """Without a table, all that is installed."""
    models = list(all_models().values())
    if reading is None:
        return Offer(models, list(all_responses().values()), [])
    notes = []
    if not reading.cue_order_known:
        models = [model for model in models if not model.all_cues]
        notes.append(
            "The models of all cues are not offered: the trial numbers count within each cue, so "
            "the cues' true order is unknown. If the rows stand in it, read the file again and "
            "say so."
        )
    responses = responses_taking(reading.answers)
    models = [model for model in models if any(map(model.offers, responses))]
    if refusing := [model.name for model in models if not serves(model, reading)]:
        notes.append(f"The outcomes are magnitudes, which rules out {joined(refusing)}.")
    models = [model for model in models if model.name not in refusing]
    shown = {*reading.stimuli.parts} - {"magnitudes"}
    others = tuple(model for model in models if model.specialist and not shown & {*model.uses})
    if others:
        names = joined(model.name for model in others)
        notes.append(f"You can also fit {names}, made for parts of a trial that this table lacks.")
    models = [model for model in models if model not in others]
    for part in reading.stimuli.parts:
        if 0 < len(users := [model.name for model in models if part in model.uses]) < len(models):
            notes.append(f"The table's {part} are used only by {joined(users)}.")
    return Offer(models, responses, notes, others)
