"""Connections and transactions, alike on SQLite and PostgreSQL."""

import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlmodel import Session

from latentfit.data.errors import LatentfitError, SpecError, StoreError
from latentfit_infra.errors import DiskFullError
from latentfit_infra.settings import Settings
from latentfit_infra.troubles import DISK_FULL, named_troubles

SQLITE_FILE = "latentfit.sqlite3"
SQLITE_PATIENCE_SECONDS = 120
# With the 5 that stay open, one for each of the server's threads.
MORE_CONNECTIONS = 35
TRUSTED_SECONDS = 0.05
"""A connection that answered so lately is used without a test. No server restarts that fast."""
MIGRATION_LOCK = 0x1A7E47F1
OLDEST_SQLITE = (3, 35)
"""The first with RETURNING."""
ROOM_BYTES = 2**18
"""With less than this free, a disk counts as full."""
LOCAL_FILE_SYSTEMS = (
    "apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "ntfs", "overlay", "refs", "tmpfs", "xfs",
    "zfs",
)  # fmt: skip


class Now(FunctionElement[float]):
    """The database's clock. Workers' own clocks may disagree."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    # Unlike clock_timestamp(), this is constant within a statement, so that indexes serve.
    return "CAST(EXTRACT(EPOCH FROM statement_timestamp()) AS DOUBLE PRECISION)"


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


def constants(*values: str) -> list[sa.ColumnElement[str]]:
    """For IN, whose plain list would have its statement rendered again at each run."""
    return [sa.literal(value) for value in values]


class Database:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = _engine(settings)
        self._writer = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        self._reader, self._at_once = self.engine, self.engine.execution_options(begin=None)
        if self.engine.dialect.name == "postgresql":
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
            self._at_once = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One snapshot: what its first statement finds, no deletion takes from the next.

        Open no other transaction inside it: on a network drive, a writer between them blocks both.
        """
        with named_troubles(), Session(self._reader, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction: committed at the end, or rolled back by an exception."""
        session = Session(self._writer, expire_on_commit=False, info={"writes": True})
        with named_troubles(), session, session.begin():
            yield session

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """As `write`, without the ORM and its cost."""
        with named_troubles(), self._writer.begin() as connection:
            yield connection

    def run(self, statement: sa.Executable, **terms: object) -> Sequence[Any]:
        """One statement that is its own transaction, which saves two round trips."""
        with named_troubles(), self._at_once.begin() as connection:
            return connection.execute(statement, terms).all()

    def require_room(self) -> None:
        """Reading works on a full disk, and so do small writes for a while."""
        if self.engine.dialect.name == "sqlite":
            if shutil.disk_usage(Path(str(self.engine.url.database)).parent).free < ROOM_BYTES:
                raise DiskFullError(DISK_FULL)
            return
        # A new table must take new space. A temporary one is not logged.
        rows = f"SELECT repeat('x', 1024) FROM generate_series(1, {ROOM_BYTES // 1024})"
        with self.write() as session:
            session.connection().exec_driver_sql(f"CREATE TEMP TABLE room ON COMMIT DROP AS {rows}")

    def migrate(self) -> None:
        """Bring the schema up to date. Several processes may try at once."""
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        folder = Path(__file__).with_name("migrations")
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        try:
            with self._writer.begin() as connection:
                if connection.dialect.name == "postgresql":
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise LatentfitError(
                f"This database was written by a newer latentfit ({error}). Upgrade latentfit."
            ) from error
        except sa.exc.DatabaseError as error:
            raise LatentfitError(
                f"The database {self.engine.url} cannot be opened: {error.orig}"
            ) from error

    def back_up(self, file: Path) -> None:
        if self.engine.dialect.name != "sqlite":
            raise SpecError("This command copies the embedded store. For PostgreSQL use pg_dump.")
        file.touch(mode=0o600, exist_ok=False)
        with closing(self.engine.raw_connection()) as connection:
            connection.cursor().execute("VACUUM INTO ?", [str(file)])

    def close(self) -> None:
        self.engine.dispose()


def _engine(settings: Settings) -> sa.Engine:
    if settings.database_url is None:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        return _sqlite(sa.URL.create("sqlite", database=str(settings.home / SQLITE_FILE)))
    try:
        url = sa.make_url(settings.database_url)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "sqlite":
        return _sqlite(url)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        message = "it must start with postgresql:// or sqlite:///."
        raise SpecError(message, field="LATENTFIT_DATABASE_URL")
    return _postgresql(url, settings)


def _postgresql(url: sa.URL, settings: Settings) -> sa.Engine:
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        max_overflow=MORE_CONNECTIONS,
        connect_args={"connect_timeout": 10},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # A worker frozen in mid-transaction would otherwise hold its job's lock for ever.
        patience = round(1000 * max(settings.lease_seconds, 10))
        connection.execute(f"SET idle_in_transaction_session_timeout = {patience}")
        # A cached plan, a foreign key's too, scans the whole of a table that has grown quickly.
        connection.execute("SET plan_cache_mode = force_custom_plan")
        connection.commit()

    @sa.event.listens_for(engine, "checkin")
    def rest(_: Any, record: Any) -> None:
        record.info["trusted_until"] = time.monotonic() + TRUSTED_SECONDS

    @sa.event.listens_for(engine, "checkout")
    def ping(connection: Any, record: Any, _: Any) -> None:
        # `pool_pre_ping` would ask every time, which is a tenth of a task's cost to the ledger.
        if time.monotonic() > record.info.get("trusted_until", 0):
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                raise sa.exc.InvalidatePoolError from error

    return engine


def _sqlite(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and latentfit needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use a newer Python, such as conda's, "
            "or set LATENTFIT_DATABASE_URL to a PostgreSQL database."
        )
    engine = sa.create_engine(
        url, max_overflow=MORE_CONNECTIONS, connect_args={"timeout": SQLITE_PATIENCE_SECONDS}
    )
    # WAL needs shared memory, and corrupts a file that two machines open (sqlite.org/wal.html).
    # A rollback journal needs only locks, but waits for the disk at each commit.
    local = _is_on_local_disk(Path(url.database or "").resolve())
    journal, synchronous = ("WAL", "NORMAL") if local else ("TRUNCATE", "FULL")

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        for pragma in (f"journal_mode={journal}", f"synchronous={synchronous}", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A reader that turns into a writer fails at once if another wrote in between.
        if statement := connection.get_execution_options().get("begin", "BEGIN"):
            connection.exec_driver_sql(statement)

    return engine


def _is_on_local_disk(path: Path) -> bool:
    """False where in doubt."""
    # Network drives must be listed where they lie inside a local one. Windows calls them NTFS.
    mounts = psutil.disk_partitions(all=not psutil.WINDOWS)
    types = {Path(mount.mountpoint): mount.fstype.lower() for mount in mounts}
    return next((types[p] for p in (path, *path.parents) if p in types), "") in LOCAL_FILE_SYSTEMS
