"""Opens the SQLite database of a state directory, at the current schema."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, cast

from sqlalchemy import Connection as Connection  # Other packages import the type from here.
from sqlalchemy import Engine, Executable, NullPool, Table, create_engine, event, inspect, text
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DatabaseError

from camtrap.db.copying import (
    connect_for_reading,
    connect_uri,
    copy_without_memory_bank,
    is_read_only,
)
from camtrap.db.state_paths import register_state_directory
from camtrap.errors import CamtrapError
from camtrap.utils.scratch import create_scratch_directory

logger = logging.getLogger(__name__)

DATABASE_FILE_NAME = "camtrap.sqlite"

# The newest migration. A constant, so that most commands need not import Alembic.
SCHEMA_REVISION = "0003"
OLD_REVISIONS = ("0001", "0002")

REPAIR_ADVICE = "`camtrap run` repairs it, and keeps the damaged file."

# Exists until the first schema is committed. Without it, a database of 0 bytes has lost its data.
_CREATION_MARKER = f"{DATABASE_FILE_NAME}.creating"

# Alembic keeps the running migration in module globals.
_MIGRATION_LOCK = threading.Lock()

type _Mode = Literal["read", "write", "migrate"]


class DamagedDatabaseError(CamtrapError):
    """SQLite cannot read part of the database file."""


@contextmanager
def open_for_writing(state_directory: Path) -> Iterator[Connection]:
    """Open the database, creating it if it is missing. Uncommitted changes are rolled back.

    Only the holder of the write lock may change media, the memory bank or scores. Other processes
    store labels and corrections, and mark the affected rows as stale.

    Raises:
        CamtrapError: If the database is read-only or has an old schema, which is never migrated.
    """
    check_state_writable(state_directory)
    revision = read_revision(state_directory)
    if revision is None:
        (state_directory / _CREATION_MARKER).touch()
        migrate_state(state_directory)
    elif revision != SCHEMA_REVISION:
        raise CamtrapError(
            f"{state_directory} has the old schema {revision}: `camtrap run` upgrades it"
        )
    (state_directory / _CREATION_MARKER).unlink(missing_ok=True)
    with _connect(state_directory, state_directory, "write") as connection:
        yield connection


@contextmanager
def open_for_reading(
    state_directory: Path, original_state: Path | None = None
) -> Iterator[Connection | None]:
    """Yield a consistent snapshot of the database, or None if there is no database.

    Args:
        state_directory: Is never modified. If it has an old schema, the snapshot is a migrated
            temporary copy with an empty memory bank.
        original_state: The directory with the stream images, if `state_directory` is a copy.
    """
    if not has_database(state_directory):
        yield None
        return
    original_state = original_state or state_directory
    with _connect(state_directory, original_state, "read") as connection:
        revision = _read_known_revision(connection, state_directory)
        if revision not in OLD_REVISIONS:
            yield connection if revision else None
            return
        logger.debug(
            "Reading a migrated copy of %s, which has schema %s", state_directory, revision
        )
        with create_scratch_directory() as scratch:
            copy_without_memory_bank(get_driver(connection), scratch / DATABASE_FILE_NAME)
            connection.close()
            with _connect(scratch, original_state, "migrate") as migrated:
                _migrate(migrated, SCHEMA_REVISION)
                yield migrated


@contextmanager
def open_without_foreign_keys(state_directory: Path, original_state: Path) -> Iterator[Connection]:
    """Open a salvaged database for writing. See `open_for_reading` for `original_state`."""
    with _connect(state_directory, original_state, "migrate") as connection:
        yield connection


def copy_database(state_directory: Path, destination: Path) -> None:
    """Write a consistent snapshot to the file `destination`, even during concurrent writes."""
    source = state_directory / DATABASE_FILE_NAME
    with translate_errors(source), closing(connect_for_reading(source)) as driver:
        driver.execute("VACUUM INTO ?", (str(destination),))


def has_database(state_directory: Path) -> bool:
    """Return whether there is a database file, and raise if it was truncated to 0 bytes."""
    file = state_directory / DATABASE_FILE_NAME
    if not file.exists():
        return False
    if file.stat().st_size:
        return True
    if (state_directory / _CREATION_MARKER).exists():
        return False
    if file.stat().st_size:  # Another process has just completed it.
        return True
    # It must not be opened, since SQLite would delete its WAL.
    raise CamtrapError(
        f"{file} is damaged: it has 0 bytes. Restore a backup, or delete it to start a new survey"
    )


def read_revision(state_directory: Path) -> str | None:
    """Return the schema revision, or None if there is no database."""
    if not has_database(state_directory):
        return None
    with _connect(state_directory, state_directory, "read") as connection:
        return _read_known_revision(connection, state_directory)


def is_outdated(state_directory: Path) -> bool:
    """Return whether the database has the schema of an earlier release."""
    return read_revision(state_directory) in OLD_REVISIONS


def is_state_read_only(state_directory: Path) -> bool:
    """Return whether the database exists and this process lacks write access to it."""
    return is_read_only(state_directory / DATABASE_FILE_NAME)


def check_state_writable(state_directory: Path) -> None:
    """Raise CamtrapError if the database is read-only."""
    if is_state_read_only(state_directory):
        raise CamtrapError(
            f"{state_directory} is read-only: `camtrap backup` makes a copy that can be changed"
        )


def migrate_state(
    state_directory: Path, revision: str = SCHEMA_REVISION, original_state: Path | None = None
) -> None:
    """Create or migrate the database in one transaction. See `open_for_reading` for the paths."""
    logger.info("Migrating the database in %s to schema %s", state_directory, revision)
    with _connect(state_directory, original_state or state_directory, "migrate") as connection:
        _migrate(connection, revision)


def get_driver(connection: Connection) -> sqlite3.Connection:
    """Return the underlying `sqlite3` connection, whose statements bypass SQLAlchemy."""
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def get_primary_error_code(error: BaseException | None) -> int:
    """Return the SQLite result code of `error` without its extended bits, or 0 if it has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def translate_errors(file: Path) -> Iterator[None]:
    """Convert SQLite's errors into one-line CamtrapErrors that name `file`."""
    try:
        yield
    except (DatabaseError, sqlite3.DatabaseError) as error:
        cause = error.orig if isinstance(error, DatabaseError) else error
        code = get_primary_error_code(cause)
        is_bad_header = "unsupported file format" in str(cause)
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or is_bad_header:
            raise DamagedDatabaseError(f"{file} is damaged ({cause}). {REPAIR_ADVICE}") from error
        raise CamtrapError(f"{file}: {cause}") from error


@cache
def build_upsert(
    table: Table, key_columns: tuple[str, ...], updated_columns: tuple[str, ...]
) -> Executable:
    """Return an INSERT that updates `updated_columns` on a conflict in `key_columns`.

    It is cached, because building the statement takes longer than executing it.
    """
    statement = insert(table)
    updates = {name: statement.excluded[name] for name in updated_columns}
    return statement.on_conflict_do_update(key_columns, set_=updates)


@contextmanager
def _connect(database_directory: Path, original_state: Path, mode: _Mode) -> Iterator[Connection]:
    engine = _get_engine(database_directory / DATABASE_FILE_NAME, original_state, mode)
    with translate_errors(original_state / DATABASE_FILE_NAME), engine.connect() as connection:
        yield connection


@lru_cache(16)
def _get_engine(file: Path, original_state: Path, mode: _Mode) -> Engine:
    """Return an engine, cached for its compiled statements. It keeps no connection open."""

    def connect_driver() -> sqlite3.Connection:
        return connect_for_reading(file) if mode == "read" else connect_uri(file)

    engine = create_engine("sqlite://", creator=connect_driver, poolclass=NullPool)
    register_state_directory(engine.dialect, original_state)

    @event.listens_for(engine, "connect")
    def set_pragmas(driver: Any, _: object) -> None:
        if mode != "read":
            driver.execute("PRAGMA journal_mode = WAL")
            driver.execute("PRAGMA synchronous = FULL")
        # Migrations rebuild tables, and must also accept the orphaned rows of a salvaged database.
        driver.execute(f"PRAGMA foreign_keys = {'OFF' if mode == 'migrate' else 'ON'}")

    # The busy timeout applies only to a lock taken at BEGIN. A transaction that reads and then
    # writes fails at once if a reader holds the lock, as one does while it opens the WAL.
    begin = "BEGIN" if mode == "read" else "BEGIN IMMEDIATE"
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine


def _read_known_revision(connection: Connection, state_directory: Path) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision not in (None, *OLD_REVISIONS, SCHEMA_REVISION):
        raise CamtrapError(f"{state_directory} was written by a newer camtrap: upgrade this one")
    return revision


def _migrate(connection: Connection, revision: str) -> None:
    from alembic import command, config

    alembic_config = config.Config(attributes={"connection": connection})
    alembic_config.set_main_option("script_location", "camtrap.db:migrations")
    with _MIGRATION_LOCK, connection.begin():
        command.upgrade(alembic_config, revision)
