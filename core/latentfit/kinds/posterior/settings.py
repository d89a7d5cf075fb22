"""A posterior job's settings."""

from pydantic import Field

from latentfit.jobs.spec import JobSpec

SEARCH_SHARE = 0.5
"""The effort of the search before the sampling, as a share of a fit's."""


class PosteriorSpec(JobSpec):
    quick = True
    usual_response = "correlated"

    particles: int | None = Field(
        None,
        ge=1,
        le=10_000,
        title="Particles",
        description="Only for a latent-cause model's filter. By default the model's own number.",
    )
