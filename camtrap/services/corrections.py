"""Corrects clocks and cameras, and excludes directories.

No image is read again, and every change can be undone.
"""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from camtrap.analysis.health.clock import get_file_sort_key, parse_wall_clock
from camtrap.config import Config
from camtrap.db import corrections as stored_corrections
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.corrections import (
    CameraMedia,
    Correction,
    add_correction,
    list_camera_media,
    remove_correction,
)
from camtrap.db.exclusions import Exclusions, set_excluded
from camtrap.db.sources import list_sources
from camtrap.errors import CamtrapError
from camtrap.importers.path_index import find_suffix_matches
from camtrap.services.finalization import commit_and_report, ensure_finalized, open_transaction
from camtrap.utils.progress import Progress
from camtrap.utils.text import escape_undecodable
from camtrap.utils.time import parse_time_shift, parse_user_time


@dataclass(frozen=True)
class MediaSelection:
    """A range of one camera's files, by path, by time or both. Each range is inclusive."""

    camera: str
    first_file: str | None = None
    last_file: str | None = None
    since: str | None = None
    until: str | None = None
    card: int | None = None
    """Selects the Nth SD card that was read at the same path."""


def correct_media(
    config: Config,
    selection: MediaSelection,
    progress: Progress,
    *,
    shift: str | None = None,
    starts_at: str | None = None,
    new_camera: str | None = None,
) -> Correction:
    """Store and apply a correction of the capture times, the camera or both.

    Args:
        config: Selects the state.
        selection: The files to correct.
        progress: Receives the description of the correction as soon as it is stored.
        shift: A duration to add, such as `-1d 30m`.
        starts_at: The true time of the first selected file, as an alternative to `shift`.
        new_camera: The camera to assign the files to.
    """
    new_camera = escape_undecodable(new_camera or "").strip() or None
    if (shift and starts_at) or not (shift or starts_at or new_camera):
        raise CamtrapError("give one of --shift and --starts-at, or --to-camera")
    offset = parse_time_shift(shift) if shift else timedelta()
    true_start = parse_user_time(starts_at, whole_day=None) if starts_at else None
    ensure_finalized(config, progress)
    with _commit_and_finalize(config, progress) as connection:
        rows = _select_media(connection, selection)
        changes = [f"moved to the camera {new_camera}"] if new_camera else []
        if shift or true_start:
            first_timed = next((row for row in rows if row.captured_at), None)
            if not (first_timed and first_timed.captured_at):
                raise CamtrapError("none of those files has a time to correct")
            old_time = parse_wall_clock(first_timed.captured_at)
            if true_start:
                offset = true_start - old_time
            new_time = _shift_time(old_time, offset)
            changes.append(f"{first_timed.path} goes from {old_time} to {new_time}")
        description = escape_undecodable(
            f"{selection.camera}, {rows[0].path} to {rows[-1].path}: {'; '.join(changes)}"
        )
        media_ids = [row.id for row in rows]
        shift_seconds = round(offset.total_seconds())
        correction = add_correction(connection, media_ids, description, shift_seconds, new_camera)
        message = (
            f"{format_correction(correction)}. It is stored in {config.state}: "
            f"`camtrap correct --undo {correction.number}` takes it back."
        )
        commit_and_report(connection, progress, message)
        return correction


def format_correction(correction: Correction) -> str:
    """Return one line with the correction's number, file count and description."""
    return (
        f"Correction {correction.number}, of {correction.files:,} files: {correction.description}"
    )


def undo_correction(config: Config, number: int, progress: Progress) -> None:
    """Delete correction `number`, and recompute the times and cameras of its files."""
    with _commit_and_finalize(config, progress) as connection:
        if not remove_correction(connection, number):
            raise CamtrapError(f"there is no correction {number}: `camtrap correct` lists them")
        commit_and_report(connection, progress, f"Took back correction {number} in {config.state}")


def list_corrections(config: Config) -> list[Correction]:
    """Return the stored corrections, oldest first. A state that does not exist has none."""
    with open_for_reading(config.state) as connection:
        return stored_corrections.list_corrections(connection) if connection else []


def exclude_directory(config: Config, directory: Path, *, undo: bool, progress: Progress) -> int:
    """Exclude `directory`, or include it again if `undo`. Return its number of stored files."""
    directory = directory.expanduser().resolve()
    with _commit_and_finalize(config, progress) as connection:
        if undo and directory not in Exclusions.from_database(connection).directories:
            raise CamtrapError(
                f"{directory} is not excluded: `camtrap status` lists those that are"
            )
        is_in_source = directory.is_dir() and any(
            directory.is_relative_to(source.directory) for source in list_sources(connection)
        )
        file_count = set_excluded(connection, directory, excluded=not undo)
        if not (undo or file_count or is_in_source):
            raise CamtrapError(f"{directory} is no folder that {config.state} reads")
        message = f"{'Took back' if undo else 'Left out'} {file_count:,} files in {config.state}"
        commit_and_report(connection, progress, message)
        return file_count


@contextmanager
def _commit_and_finalize(config: Config, progress: Progress) -> Iterator[Connection]:
    """Yield a transaction, and after its commit update the results that depend on it."""
    with open_transaction(config, progress) as connection:
        yield connection
    try:
        ensure_finalized(config, progress, notify_daemon=True)
    except BaseException:
        progress.report_message(
            "The change is stored, so do not repeat it. The next export applies it."
        )
        raise


def _select_media(connection: Connection, selection: MediaSelection) -> list[CameraMedia]:
    """Return the selected media in file order, or raise CamtrapError."""
    camera = unicodedata.normalize("NFC", selection.camera)
    rows = sorted(list_camera_media(connection, camera), key=get_file_sort_key) if camera else []
    if not rows:
        raise CamtrapError(f"there is no camera {selection.camera}: `camtrap status` lists them")
    rows = [row for row in rows if selection.card in (None, row.card)]
    first_index = _find_file_index(rows, selection.first_file) if selection.first_file else 0
    last_index = _find_file_index(rows, selection.last_file) if selection.last_file else len(rows)
    rows = rows[first_index : last_index + 1]
    if selection.since or selection.until:
        since = datetime.min
        until = datetime.max
        if selection.since:
            since = parse_user_time(selection.since, whole_day="start")
        if selection.until:
            until = parse_user_time(selection.until, whole_day="end")
        rows = [
            row
            for row in rows
            if row.captured_at and since <= parse_wall_clock(row.captured_at) <= until
        ]
    if not rows:
        raise CamtrapError(f"no file of {selection.camera} is in that range")
    return rows


def _find_file_index(rows: list[CameraMedia], path: str) -> int:
    """Return the index of the one row that `path` denotes, or raise CamtrapError."""
    indices = find_suffix_matches(path.strip(), (row.path for row in rows))
    if not indices:
        raise CamtrapError(f"the camera has no file {path}")
    if len(indices) > 1:
        examples = [
            f"{escape_undecodable(rows[index].path)} on card {rows[index].card}"
            for index in indices[:2]
        ]
        raise CamtrapError(f"{path} could be {' or '.join(examples)}: add its folder, or --card")
    return indices[0]


def _shift_time(time: datetime, offset: timedelta) -> datetime:
    try:
        return time + offset
    except OverflowError:
        raise CamtrapError(f"a shift of {offset} would take {time} out of the calendar") from None
