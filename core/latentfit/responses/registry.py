"""Every response on offer: the built-in ones, and those of installed packages."""

from collections.abc import Mapping
from functools import cache

from latentfit.data.registry import gather
from latentfit.data.selection import require_known
from latentfit.responses.base import Response
from latentfit.responses.beta import BetaResponse
from latentfit.responses.correlated import CorrelatedResponse
from latentfit.responses.gaussian import GaussianResponse

BUILT_IN: tuple[type[Response], ...] = (BetaResponse, GaussianResponse, CorrelatedResponse)


@cache
def all_responses() -> Mapping[str, Response]:
    return gather(BUILT_IN, "latentfit.responses", "response", lambda kind: kind())


def get_response(name: str) -> Response:
    require_known([name], all_responses(), "response", "response")
    return all_responses()[name]
