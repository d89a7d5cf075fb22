"""The plain fit: one round, and nothing to store beside it."""

from latentfit.jobs.kind import JobKind
from latentfit.kinds.fit.section import FitSection


class Fit(JobKind):
    name = "fit"
    title = "Fit"
    purpose = (
        "Which model fits each person best? The papers' own protocol: maximum likelihood, "
        "compared by BIC."
    )
    section = FitSection
    follows = ()
    starts_from_data = True
    per_series = True
