"""A posterior job: everything that the sampling of each series gives."""

from latentfit.jobs.evidence.sampling import PosteriorSpec, Sampling
from latentfit.jobs.kind import LATER_ROUNDS, Capabilities
from latentfit.kinds.posterior.section import PosteriorSection


class Posterior(Sampling):
    name = "posterior"
    title = "Posteriors and evidence"
    purpose = (
        "How sure is each parameter, and which model do the ratings support? Gives intervals, and "
        "evidence that allows for the drift in people's ratings."
    )
    settings = PosteriorSpec
    section = PosteriorSection
    capabilities = Capabilities(
        for_guests=("evidence", "posterior", "predictive_checks", "priors", LATER_ROUNDS),
        command="sample",
        starts_from_data=True,
        chooses_anew=frozenset({"response"}),
        per_series=True,
        reports_fits=False,
    )
