"""The contracts of models, responses and job kinds. Call them from a plug-in's own tests."""

from latentfit.testing.kinds import check_kind
from latentfit.testing.learners import check_model, check_response

__all__ = ["check_kind", "check_model", "check_response"]
