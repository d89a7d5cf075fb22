"""Names the cause of a database's error, and so decides whether to try again."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from latentfit.data.errors import LatentfitError, LimitError, StoreError
from latentfit_infra.errors import DiskFullError, OutageError

AWAY = "The database does not answer. Try again shortly."
BUSY = "The database is busy. Try again shortly."
DISK_FULL = (
    "The database's disk is full. Nothing is lost, and jobs go on once there is room. Even "
    "deleting needs a little, so first free some space on that disk, or enlarge it. Then delete "
    "the datasets and jobs that are no longer needed."
)
TOO_LONG = (
    "A participant's id or a model's label is too long for PostgreSQL, which can index about "
    "2,700 bytes. Shorten it."
)

# By SQLSTATE, or its first characters. See appendix A of PostgreSQL's manual.
_POSTGRESQL: dict[tuple[str, ...], tuple[type[LatentfitError], str]] = {
    ("08", "57P", "25P03"): (OutageError, AWAY),
    ("40001", "40P01", "53300", "55P03"): (OutageError, BUSY),
    ("53100",): (DiskFullError, DISK_FULL),
}
_PAST_A_LIMIT = "54000"
_SQLITE: dict[int, tuple[type[LatentfitError], str]] = {
    sqlite3.SQLITE_BUSY: (OutageError, BUSY),
    sqlite3.SQLITE_FULL: (DiskFullError, DISK_FULL),
    sqlite3.SQLITE_IOERR_SHMSIZE: (DiskFullError, DISK_FULL),
}


@contextmanager
def named_troubles() -> Iterator[None]:
    """A broken constraint is left to the caller, and a faulty statement stays a fault."""
    try:
        yield
    except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
        raise
    except sa.exc.TimeoutError as error:  # No connection of the pool came free.
        raise OutageError(BUSY) from error
    except sa.exc.DBAPIError as error:
        raise _named(error) from error


def _named(error: sa.exc.DBAPIError) -> LatentfitError:
    said = str(error.orig).partition("\n")[0]
    if isinstance(error.orig, sqlite3.Error):
        code = getattr(error.orig, "sqlite_errorcode", 0)
        known = _SQLITE.get(code) or _SQLITE.get(code & 0xFF)
    elif state := getattr(error.orig, "sqlstate", None):
        if state == _PAST_A_LIMIT and "index" in said:
            return LimitError(TOO_LONG)
        known = next((v for starts, v in _POSTGRESQL.items() if state.startswith(starts)), None)
    else:  # The server said nothing, so it is the driver that speaks.
        lost = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        known = (OutageError, AWAY) if lost else None
    kind, message = known or (StoreError, f"The database refused: {said}")
    return kind(message)
