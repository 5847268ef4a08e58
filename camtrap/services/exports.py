"""Brings a state up to date, and then opens one consistent snapshot of it to read or export."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from camtrap.analysis.caveats import Caveats, find_backlog_caveats, find_deployment_caveats
from camtrap.analysis.options import EventOptions, ExportOptions, QueryFilter
from camtrap.analysis.survey import Survey
from camtrap.config import Config
from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    REPAIR_ADVICE,
    copy_database,
    is_outdated,
    is_state_read_only,
    migrate_state,
    open_for_reading,
    open_for_writing,
)
from camtrap.db.deployments import has_deployment_changes, save_deployment_specs
from camtrap.db.recovery.integrity import check_integrity
from camtrap.db.results import list_source_directories
from camtrap.db.state_paths import STREAMS_DIRECTORY
from camtrap.domain.deployments import SpecsByOrigin
from camtrap.domain.options import ExportKind
from camtrap.errors import CamtrapError
from camtrap.exporters.registry import DIRECTORY_EXPORTS, write_export
from camtrap.exporters.tables import Table, build_effort_table
from camtrap.importers.deployments import read_configured_deployments
from camtrap.media.decoding import MEDIA_FILE_PATTERN
from camtrap.pipeline.upgrade import has_legacy_cameras, upgrade_state
from camtrap.services.finalization import ensure_finalized, needs_finalization
from camtrap.services.recovery import may_indicate_damage
from camtrap.utils.files import check_writable
from camtrap.utils.progress import Progress
from camtrap.utils.scratch import create_scratch_directory

logger = logging.getLogger(__name__)

_DATABASE_NAME = re.compile(r"camtrap\.(schema-\d+\.)?sqlite")


@dataclass(frozen=True)
class PreparedState:
    """A state that is migrated and finalized, and that stores the configured deployments."""

    config: Config
    database_directory: Path
    """`config.state`, or a directory with a temporary copy of its database."""
    media_directory: Path
    """The directory against which the paths of saved stream frames are resolved."""
    notes: tuple[str, ...]
    """Warnings about the state or the field sheet, which apply to every export."""


def export_survey(
    kind: ExportKind, path: Path, config: Config, options: ExportOptions, progress: Progress
) -> list[str]:
    """Write an export to `path`, from the intact rows if the database is damaged.

    Returns:
        The warnings that its reader should see.
    """
    check_writable(path, is_directory=kind in DIRECTORY_EXPORTS)
    if MEDIA_FILE_PATTERN.search(path.name) or _DATABASE_NAME.match(path.resolve().name):
        raise CamtrapError(
            f"will not write {path}: that is the name of a picture or of the catalog"
        )
    try:
        with prepare_state(config, progress) as state:
            return _export_state(kind, path, state, options)
    except Exception as error:
        if not may_indicate_damage(error):
            raise
        if not (report := check_integrity(config.state)).damaged_tables:
            raise
        logger.warning("Exporting the intact rows of %s", config.state, exc_info=True)
    damage_note = f"{report.format_damage(config.state)} {REPAIR_ADVICE}"
    with _prepare_salvaged_state(config, progress, damage_note) as state:
        return _export_state(kind, path, state, options)


def summarize_effort(config: Config, progress: Progress) -> Table:
    """Return the effort of each deployment, with the caveats of the media outside them."""
    with prepare_state(config, progress) as state, open_survey(state) as survey:
        caveats = _find_state_caveats(state, survey) + find_deployment_caveats(survey)
        return replace(build_effort_table(survey), caveats=caveats)


def save_deployments(config: Config, specs: SpecsByOrigin) -> None:
    """Store `specs` and the configured zones, without writing if they are already stored."""
    upgrade_state(config, Progress())
    with open_for_reading(config.state) as connection:
        has_changes = (
            has_deployment_changes(connection, specs, config) if connection else bool(specs)
        )
    if has_changes:
        config.state.mkdir(parents=True, exist_ok=True)
        with open_for_writing(config.state) as connection:
            save_deployment_specs(connection, specs, config)
            connection.commit()


@contextmanager
def prepare_state(config: Config, progress: Progress) -> Iterator[PreparedState]:
    """Perform the writes that an export needs: on a temporary copy, if the state is read-only."""
    if not (is_state_read_only(config.state) and _needs_update(config)):
        yield _update_state(config, config.state, progress)
        return
    progress.report_message(
        f"{config.state} is read-only, so a temporary copy is brought up to date."
    )
    with create_scratch_directory() as scratch_directory:
        copy_database(config.state, scratch_directory / DATABASE_FILE_NAME)
        migrate_state(scratch_directory, original_state=config.state)
        yield _update_state(config, scratch_directory, progress)


@contextmanager
def open_survey(
    state: PreparedState,
    query_filter: QueryFilter | None = None,
    event_options: EventOptions | None = None,
) -> Iterator[Survey]:
    """Open `state` for reading only, or raise CamtrapError if it has no database."""
    with open_for_reading(
        state.database_directory, original_state=state.media_directory
    ) as connection:
        if not connection:
            raise _create_empty_state_error(state.config)
        yield Survey(connection, state.config, query_filter, event_options)


def _export_state(
    kind: ExportKind, path: Path, state: PreparedState, options: ExportOptions
) -> list[str]:
    with open_survey(state, options.query_filter, options.events) as survey:
        if not (source_directories := list_source_directories(survey.connection)):
            raise _create_empty_state_error(state.config)
        if kind is ExportKind.IMAGES:
            _check_outside_sources(path, source_directories)
        state_caveats = _find_state_caveats(state, survey)
        caveats = write_export(kind, survey, path, options.rendering, state_caveats)
    return caveats.format_messages()


def _check_outside_sources(path: Path, source_directories: Sequence[str]) -> None:
    for directory in source_directories:
        if path.resolve().is_relative_to(directory):
            raise CamtrapError(
                f"will not write {path}: the copies would be read as part of {directory}"
            )


def _find_state_caveats(state: PreparedState, survey: Survey) -> Caveats:
    return find_backlog_caveats(survey) + Caveats(notes=state.notes)


def _create_empty_state_error(config: Config) -> CamtrapError:
    return CamtrapError(f"nothing to export: no picture has been read into {config.state}")


@contextmanager
def _prepare_salvaged_state(
    config: Config, progress: Progress, damage_note: str
) -> Iterator[PreparedState]:
    from camtrap.db.recovery.rebuild import rebuild_database

    with create_scratch_directory() as scratch_directory:
        warnings = rebuild_database(config.state, scratch_directory)
        state = _update_state(config, scratch_directory, progress)
        salvage_notes = damage_note, "This export was made from its intact rows.", *warnings
        yield replace(state, notes=state.notes + salvage_notes)


def _needs_update(config: Config) -> bool:
    if is_outdated(config.state) or has_legacy_cameras(config.state):
        return True
    with open_for_reading(config.state) as connection:
        return connection is not None and (
            needs_finalization(connection)
            or has_deployment_changes(connection, read_configured_deployments(config), config)
        )


def _update_state(config: Config, database_directory: Path, progress: Progress) -> PreparedState:
    working_config = config.model_copy(update={"state": database_directory})
    media_directory = config.state
    if database_directory != config.state and has_legacy_cameras(database_directory):
        # The upgrade renames stream directories whose names reveal a URL, so it gets links.
        media_directory = database_directory
        links_directory = database_directory / STREAMS_DIRECTORY
        links_directory.mkdir()
        for directory in config.state.glob(f"{STREAMS_DIRECTORY}/*"):
            (links_directory / directory.name).symlink_to(directory, target_is_directory=True)
    upgrade_state(working_config, progress)
    # Saving deployments can invalidate days, so finalization comes last.
    sheet_warnings: list[str] = []
    save_deployments(working_config, read_configured_deployments(config, warnings=sheet_warnings))
    ensure_finalized(working_config, progress)
    return PreparedState(config, database_directory, media_directory, tuple(sheet_warnings))
