"""Every response on offer: the built-in ones, and those of installed packages."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from latentfit.data.errors import SpecError
from latentfit.data.selection import require_known
from latentfit.data.series import Answers
from latentfit.plugins import gather
from latentfit.responses.amplitude import AmplitudeResponse
from latentfit.responses.anchored import AnchoredResponse
from latentfit.responses.base import Response
from latentfit.responses.beta import BetaResponse
from latentfit.responses.choice import ChoiceResponse
from latentfit.responses.correlated import CorrelatedResponse
from latentfit.responses.gaussian import GaussianResponse

BUILT_IN: tuple[type[Response], ...] = (
    BetaResponse,
    GaussianResponse,
    CorrelatedResponse,
    AnchoredResponse,
    ChoiceResponse,
    AmplitudeResponse,
)


@cache
def all_responses() -> Mapping[str, Response]:
    return gather(BUILT_IN, "latentfit.responses", "response", lambda kind: kind())


def get_response(name: str, options: Mapping[str, Any] | None = None) -> Response:
    require_known([name], all_responses(), "response", "response")
    usual = all_responses()[name]
    options = switched_on(options or {})
    for option in options:
        if option not in usual.options_type.model_fields:
            owners = " or ".join(option_owners().get(option, ()))
            hint = f" It belongs to {owners}." if owners else ""
            raise SpecError(f"the {name} response has no such option.{hint}", field=option)
    return type(usual)(**options) if options else usual


def switched_on(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the switches that are off anyway, which any response may be told."""
    defaults = {k: v for each in all_responses().values() for k, v in each.options}
    return {k: v for k, v in options.items() if not (v is False and defaults.get(k) is False)}


def responses_taking(answers: Answers) -> list[Response]:
    """Those that are made for such ratings come first."""
    able = (response for response in all_responses().values() if answers in response.takes)
    return sorted(able, key=lambda response: response.takes[0] != answers)


def option_owners() -> dict[str, list[str]]:
    """Every response's options, each with the responses that have it."""
    owners: dict[str, list[str]] = {}
    for name, response in all_responses().items():
        for option in response.options_type.model_fields:
            owners.setdefault(option, []).append(name)
    return owners
