"""The plain fit: one round, and nothing to store beside it."""

from latentfit.jobs.kind import JobKind
from latentfit.kinds.fit.section import FitSection


class Fit(JobKind):
    name = "fit"
    title = "Fit"
    purpose = "Each model is fitted to each participant, and the models are compared by BIC."
    section = FitSection
    follows = ()
    starts_from_data = True
    per_series = True
