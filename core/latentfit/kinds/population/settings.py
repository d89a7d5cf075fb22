"""A population job's settings."""

from types import MappingProxyType

from pydantic import Field

from latentfit.jobs.regression import RegressionSpec
from latentfit.jobs.spec import DRIFT_RESPONSE

MOST_SWEEPS, FEWEST_SWEEPS = 16_384, 32


class PopulationSpec(RegressionSpec):
    usual_response = DRIFT_RESPONSE
    formerly = MappingProxyType(
        {
            "effect_prior": 0.5,
            "spread_prior": 1.0,
            "covariance": "diagonal",
            "whole_numbers": "scores",
        }
    )

    sensitivity: bool = Field(
        False, description="Also answer the hypotheses under other priors, and without each person."
    )

    @property
    def most_sweeps(self) -> int:
        return max(FEWEST_SWEEPS, round(MOST_SWEEPS * self.effort))
