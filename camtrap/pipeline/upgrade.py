"""Brings a state to the current schema. Only the holder of the write lock does so."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from camtrap.config import Config
from camtrap.db.connection import (
    check_state_writable,
    copy_database,
    is_outdated,
    migrate_state,
    open_for_reading,
    open_for_writing,
    read_revision,
)
from camtrap.db.locks import StateLockedError, acquire_write_lock
from camtrap.db.sources import list_sources
from camtrap.db.stream_names import has_stream_names
from camtrap.db.writer import DatabaseWriter
from camtrap.errors import CamtrapError
from camtrap.pipeline.stream_naming import rename_legacy_cameras
from camtrap.utils.files import atomic_write
from camtrap.utils.progress import Progress
from camtrap.utils.urls import find_legacy_host
from camtrap.workers.supervisor import ThreadSupervisor


def upgrade_state(config: Config, progress: Progress) -> None:
    """Take the write lock, migrate and rename stream cameras, if an old release wrote the state."""
    state_directory = config.state
    if not (is_outdated(state_directory) or has_legacy_cameras(state_directory)):
        return
    check_state_writable(state_directory)
    # StateLockedError means that the holder of the lock has migrated it meanwhile.
    with suppress(StateLockedError), lock_for_upgrade(state_directory):
        migrate_with_backup(state_directory, progress)
        with (
            open_for_writing(state_directory) as connection,
            closing(
                DatabaseWriter(connection, state_directory, ThreadSupervisor(), progress)
            ) as writer,
        ):
            rename_legacy_cameras(writer, config, progress)


def has_legacy_cameras(state_directory: Path) -> bool:
    """Return whether a stream's camera is still named after the path of its address."""
    with open_for_reading(state_directory) as connection:
        if not connection or has_stream_names(connection):
            return False
        sources = list_sources(connection)
    return any(source.is_stream and find_legacy_host(source.camera or "") for source in sources)


@contextmanager
def lock_for_upgrade(state_directory: Path) -> Iterator[None]:
    """Take the write lock, with a specific error if its holder keeps an old schema in use."""
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_write_lock(state_directory))
        except StateLockedError:
            if not is_outdated(state_directory):
                raise
            raise CamtrapError(
                f"{state_directory} must be upgraded, but another camtrap is using it, probably an "
                "older release that is still running: stop that one, and repeat this command"
            ) from None
        yield


def migrate_with_backup(state_directory: Path, progress: Progress) -> None:
    """Save a copy of an old database and migrate it. The caller holds the write lock."""
    if not is_outdated(state_directory):
        return
    backup_path = state_directory / f"camtrap.schema-{read_revision(state_directory)}.sqlite"
    with atomic_write(backup_path) as partial_path:
        copy_database(state_directory, partial_path)
    progress.report_message(
        f"Upgrading {state_directory}. The old database is saved as {backup_path.name}."
    )
    migrate_state(state_directory)
