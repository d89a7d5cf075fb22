"""Errors of the store. The API gives each its own status."""

from latentfit.errors import LatentfitError


class NotFoundError(LatentfitError):
    """It does not exist, or it is another user's: the two look the same."""


class ForbiddenError(LatentfitError):
    """The caller may see it, but not change it."""


class ConflictError(LatentfitError):
    """The request does not suit the state that things are in."""


class UnauthenticatedError(LatentfitError):
    """A valid token is needed."""
