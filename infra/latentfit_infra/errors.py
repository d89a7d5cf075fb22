"""Errors of the store. The API gives each its own status."""

from latentfit.data.errors import InputError, StoreError


class NotFoundError(InputError):
    """It does not exist, or it is another user's: the two look the same."""


class ForbiddenError(InputError):
    """The caller may see it, but not change it."""


class ConflictError(InputError):
    """The request does not suit the state that things are in."""


class UnauthenticatedError(InputError):
    """A valid token is needed."""


class UnavailableError(StoreError):
    """It may work later, so workers keep their results and wait."""


class OutageError(UnavailableError):
    """The database is away or busy, or has ended a stalled transaction."""


class DiskFullError(UnavailableError):
    """Nothing can be written until someone makes room."""
