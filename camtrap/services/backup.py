"""Creates a consistent copy of a state directory, even during concurrent writes."""

import shutil
from contextlib import suppress
from pathlib import Path

from camtrap.config import Config
from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    REPAIR_ADVICE,
    DamagedDatabaseError,
    copy_database,
    open_for_reading,
)
from camtrap.db.recovery.integrity import check_integrity
from camtrap.db.recovery.rebuild import rebuild_database
from camtrap.db.sources import list_sources
from camtrap.db.state_paths import STREAMS_DIRECTORY
from camtrap.errors import CamtrapError
from camtrap.utils.files import atomic_directory


def create_backup(config: Config, destination: Path) -> list[str]:
    """Copy the state to `destination`, which appears atomically once it is complete.

    The original is never changed. If it is damaged, the copy is repaired.

    Returns:
        Warnings about damage.
    """
    destination = destination.resolve()
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise CamtrapError(
            f"{destination} is in use: name a new folder, so that nothing is overwritten"
        )
    if not destination.parent.is_dir():
        raise CamtrapError(
            f"cannot write {destination}: the folder {destination.parent} does not exist"
        )
    with suppress(DamagedDatabaseError):  # Then the repaired copy is checked instead.
        _check_destination(destination, config.state, config.state)
    report = check_integrity(config.state)
    warnings = []
    with atomic_directory(destination) as partial_directory:
        if report.damaged_tables:
            warnings = [
                f"{report.format_damage(config.state)} {REPAIR_ADVICE}",
                "The backup was rebuilt from its intact rows.",
                *rebuild_database(config.state, partial_directory),
            ]
            _check_destination(destination, config.state, partial_directory)
        else:
            copy_database(config.state, partial_directory / DATABASE_FILE_NAME)
        _copy_stream_images(config.state, partial_directory)
    return warnings


def _copy_stream_images(state_directory: Path, destination: Path) -> None:
    for image_path in (state_directory / STREAMS_DIRECTORY).glob("*/*/[!.]*.jpg"):
        copy_path = destination / image_path.relative_to(state_directory)
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # Retention has deleted it meanwhile.
            shutil.copyfile(image_path, copy_path)


def _check_destination(destination: Path, state_directory: Path, database_directory: Path) -> None:
    """Refuse a `destination` inside `state_directory` or inside one of its sources."""
    with open_for_reading(database_directory, original_state=state_directory) as connection:
        if not connection:
            raise CamtrapError(f"nothing to back up: {state_directory} holds no catalog")
        sources = [source.directory for source in list_sources(connection)]
    for directory in (state_directory, *sources):
        if directory in destination.parents:
            raise CamtrapError(f"cannot write {destination}: it is inside {directory}")
