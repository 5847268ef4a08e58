"""The inventory of files on disk, and which image or video each one contains."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, exists, func, select, update

from camtrap.db.connection import build_upsert
from camtrap.db.invalidation import mark_media_for_extraction, mark_media_stale
from camtrap.db.schema import corrected, corrections, files, media, sources
from camtrap.db.sources import select_source_id
from camtrap.domain.detections import ImportedBoxes
from camtrap.domain.media import DiscoveredFile, Media, Unreadable

# Media with more files than this are resolved in the background.
_MAX_INLINE_COPIES = 20

_KEY_COLUMNS = ("source_id", "path", "stat_signature")
# The columns whose values a scan determines without opening the file.
_SCAN_COLUMNS = ("present", "camera", "listed_time", "listed_time_source")

_SELECT_SOURCE_ID = select(sources.c.id).filter_by(root_directory=bindparam("source_directory"))
_SELECT_LAST_CARD = select(func.coalesce(func.max(files.c.card), 0)).filter_by(
    source_id=bindparam("source_id"), camera=bindparam("camera"), present=bindparam("present")
)


def list_known_directories(connection: Connection, source_directory: Path) -> set[str]:
    """Return the relative directories of the source's stored files, including absent files."""
    query = select(files.c.directory).filter_by(source_id=select_source_id(source_directory))
    return set(connection.scalars(query.distinct()))


def list_present_paths(connection: Connection, source_directory: Path, directory: str) -> set[str]:
    """Return the paths that were last seen in the relative `directory`, not its subdirectories."""
    source_id = select_source_id(source_directory)
    query = select(files.c.path).filter_by(source_id=source_id, directory=directory)
    return set(connection.scalars(query.where(files.c.present)))


def has_camera(
    connection: Connection, source_directory: Path, paths: Collection[str], camera: str
) -> bool:
    """Return whether any of `paths` is stored under `camera`."""
    query = select(files.c.camera).filter_by(source_id=select_source_id(source_directory))
    return camera in connection.scalars(query.where(files.c.path.in_(paths))).all()


def list_correction_targets(connection: Connection) -> list[str]:
    """Return the cameras to which corrections move media."""
    return list(filter(None, connection.scalars(select(corrections.c.camera).distinct())))


def rename_correction_target(connection: Connection, old_camera: str, new_camera: str) -> None:
    """Redirect the corrections that move media to `old_camera`, and mark those media as stale."""
    correction_ids = select(corrections.c.id).filter_by(camera=old_camera)
    media_ids = select(corrected.c.media_id).where(corrected.c.correction_id.in_(correction_ids))
    mark_media_stale(connection, media.c.id.in_(media_ids))
    connection.execute(update(corrections).filter_by(camera=old_camera).values(camera=new_camera))


def reconcile_files(
    connection: Connection,
    source_directory: Path,
    paths: Collection[str],
    discovered_files: Iterable[DiscoveredFile],
    first_stage_version: str,
) -> list[DiscoveredFile]:
    """Update the inventory from a scan, and return the files that must be read.

    Media are marked as stale if a file has disappeared, returned, or changed its camera or time.

    Args:
        connection: The writer's connection.
        source_directory: The source to which all paths are relative.
        paths: The paths that were checked.
        discovered_files: Those of `paths` that exist.
        first_stage_version: Media that were stored under another version are read again.
    """
    unread_files = {(file.path, file.stat_signature): file for file in discovered_files}
    updates = []
    stale_media_ids = []
    for row in _read_scan_rows(connection, source_directory, paths, first_stage_version):
        file = unread_files.get((row.path, row.stat_signature))
        if not file and not row.media_id:
            connection.execute(delete(files).where(files.c.id == row.id))
            continue
        if file and not (row.retry or row.is_outdated):
            del unread_files[row.path, row.stat_signature]
        old_values = {name: getattr(row, name) for name in _SCAN_COLUMNS}
        new_values = _build_scan_columns(file) if file else old_values | {"present": False}
        if new_values != old_values:
            updates.append({"file_id": row.id, **new_values})
            stale_media_ids.append(row.media_id)
    if updates:
        connection.execute(update(files).where(files.c.id == bindparam("file_id")), updates)
        mark_media_stale(connection, media.c.id.in_(stale_media_ids))
    return list(unread_files.values())


def record_files(
    connection: Connection, results: Iterable[tuple[DiscoveredFile, Media | Unreadable]]
) -> None:
    """Store the content of each file. A failure never replaces an earlier successful read."""

    @cache
    def get_source_and_card(source_directory: Path, camera: str) -> tuple[int | None, int]:
        parameters = {"source_directory": str(source_directory)}
        source_id = connection.scalar(_SELECT_SOURCE_ID, parameters)
        return source_id, _get_card_number(connection, source_id, camera)

    def build_rows() -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
        """Yield the columns to update on a conflict, and the row."""
        for file, content in results:
            source_id, card = get_source_and_card(file.source, file.camera)
            key = {"source_id": source_id, "path": file.path, "stat_signature": file.stat_signature}
            if isinstance(content, Unreadable) and connection.scalar(
                select(files.c.media_id).filter_by(**key)
            ):
                continue
            updated = _build_scan_columns(file) | _build_content_columns(content)
            inserted = {"directory": file.directory, "size": file.size, "card": card}
            yield tuple(updated), key | updated | inserted

    for updated_columns, group in groupby(build_rows(), itemgetter(0)):
        statement = build_upsert(files, _KEY_COLUMNS, updated_columns)
        connection.execute(statement, [row for _, row in group])


def find_partial_uploads(connection: Connection, file: DiscoveredFile, content: Media) -> list[str]:
    """Return the ids of the videos that were read from this path before its upload was complete."""
    if not content.video:
        return []
    earlier_rows = connection.execute(
        select(media.c.id, media.c.prefix_hash)
        .join(files, files.c.media_id == media.c.id)
        .where(files.c.source_id == select_source_id(file.source), files.c.path == file.path)
        .where(media.c.id != content.id, files.c.size <= file.size)
    )
    return list({row.id for row in earlier_rows if row.prefix_hash in content.video.prefix_hashes})


def transfer_corrections(connection: Connection, partial_id: str, complete_id: str) -> None:
    """Give a complete video the clock and camera corrections of its partial upload.

    The complete video must be stored by the end of the transaction. If another copy of it was
    corrected separately, it keeps only that shift, since the two would add up.
    """
    connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
    shift_ids = select(corrections.c.id).where(corrections.c.shift_seconds != 0)
    is_shift = corrected.c.correction_id.in_(shift_ids)
    transfer = update(corrected).filter_by(media_id=partial_id).prefix_with("OR IGNORE")
    if connection.scalar(select(exists().where(corrected.c.media_id == complete_id, is_shift))):
        transfer = transfer.where(~is_shift)
    connection.execute(transfer.values(media_id=complete_id))


def restore_imported_boxes(connection: Connection, media_id: str, boxes: ImportedBoxes) -> None:
    """Attach `boxes` unless the media already has some, and mark it to be read again with them."""
    without_boxes = update(media).where(media.c.id == media_id, media.c.imported_boxes.is_(None))
    if connection.execute(without_boxes.values(imported_boxes=boxes)).rowcount:
        mark_media_for_extraction(connection, [media_id])


def list_paths_awaiting_boxes(connection: Connection, source_directory: Path) -> set[str]:
    """Return the paths that must be read again before their imported boxes take effect."""
    query = select(files.c.path).join(media, media.c.file_id == files.c.id)
    query = query.where(files.c.source_id == select_source_id(source_directory))
    return set(connection.scalars(query.where(media.c.first_stage == "")))


def defer_if_many_copies(connection: Connection, media_id: str) -> bool:
    """Mark the media as stale if it has many files, and return whether it has.

    Resolving its metadata again for each new file would take quadratic time.
    """
    excess_file = (
        select(files.c.id).filter_by(media_id=media_id).offset(_MAX_INLINE_COPIES).limit(1)
    )
    statement = update(media).where(media.c.id == media_id, excess_file.exists())
    return bool(connection.execute(statement.values(stale=True)).rowcount)


def _read_scan_rows(
    connection: Connection, source_directory: Path, paths: Collection[str], first_stage_version: str
) -> list[Row[*tuple[Any, ...]]]:
    is_outdated = (media.c.file_id == files.c.id) & (
        (media.c.first_stage != first_stage_version) | (media.c.orientation != files.c.orientation)
    )
    query = (
        select(*files.c["id", "path", "stat_signature", "media_id", "retry", *_SCAN_COLUMNS])
        .add_columns(is_outdated.label("is_outdated"))
        .outerjoin(media, media.c.id == files.c.media_id)
        .where(files.c.source_id == select_source_id(source_directory), files.c.path.in_(paths))
    )
    return list(connection.execute(query))


def _build_scan_columns(file: DiscoveredFile) -> dict[str, Any]:
    listed_time = file.listed_time
    return {
        "present": True,
        "camera": file.camera,
        "listed_time": listed_time.timestamp.isoformat() if listed_time else None,
        "listed_time_source": listed_time.source if listed_time else None,
    }


def _build_content_columns(content: Media | Unreadable) -> dict[str, Any]:
    if isinstance(content, Unreadable):
        return {"failure": content.reason, "retry": content.retry}
    tags = content.tags
    return {
        "media_id": content.id,
        "orientation": content.orientation,
        "raw_captured_at": tags.capture_time.timestamp.isoformat() if tags.capture_time else None,
        "time_source": tags.capture_time.source if tags.capture_time else None,
        "sequence_number": tags.sequence_number,
        "sequence_length": tags.sequence_length,
        "temperature_c": tags.temperature_c,
        "firmware_date": tags.firmware_date,
        "failure": None,
        "retry": False,
    }


def _get_card_number(connection: Connection, source_id: int | None, camera: str) -> int:
    """Return the card of a new file: the next one, if all files of the last card are absent."""
    key = {"source_id": source_id, "camera": camera}
    last_present = connection.scalar(_SELECT_LAST_CARD, key | {"present": True}) or 0
    last_absent = connection.scalar(_SELECT_LAST_CARD, key | {"present": False}) or 0
    if last_present >= last_absent:
        return max(1, last_present)
    return last_absent + 1
