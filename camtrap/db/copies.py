"""Queries for media that have several files, and for which of those files are copies."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from camtrap.db.exclusions import Exclusions
from camtrap.db.invalidation import mark_media_stale
from camtrap.db.schema import files, media, sources

_DUPLICATED_IDS = select(files.c.media_id).group_by(files.c.media_id).having(func.count() > 1)


class FileRecord(NamedTuple):
    """A readable file. `is_copy` is None until it has been compared with its duplicates."""

    id: int
    media_id: str
    source_directory: str
    directory: str
    path: str
    stat_signature: str
    camera: str
    card: int
    present: bool
    is_copy: bool | None
    captured_at: str | None
    is_stream: bool

    @property
    def full_path(self) -> Path:
        """The absolute path at which the file was discovered."""
        return Path(self.source_directory, self.path)

    @property
    def card_directory(self) -> tuple[str, str, int]:
        """A key for its directory on one card, since the next card may reuse the path."""
        return self.source_directory, self.directory, self.card


def needs_comparison(connection: Connection, cameras: Container[str]) -> bool:
    """Return whether any duplicate is new, or any of `cameras` holds a copy."""
    query = select(files.c.camera, files.c.is_copy).where(files.c.media_id.in_(_DUPLICATED_IDS))
    rows = connection.execute(query.distinct()).all()
    return any(is_copy is None or (is_copy and camera in cameras) for camera, is_copy in rows)


def read_duplicate_groups(connection: Connection) -> list[list[FileRecord]]:
    """Return the files of each image or video that has more than one."""
    groups = defaultdict(list)
    for file in _read_files(connection, files.c.media_id.in_(_DUPLICATED_IDS)):
        groups[file.media_id].append(file)
    return [group for group in groups.values() if len(group) > 1]


def read_camera_files(connection: Connection, camera: str) -> list[FileRecord]:
    """Return the readable files in the camera's directories, including copies and removed files."""
    in_any_source = files.c.source_id.in_(select(sources.c.id))  # Enables the files_by_card index.
    return _read_files(connection, in_any_source & (files.c.camera == camera))


def update_files(connection: Connection, changed: Sequence[FileRecord]) -> None:
    """Store `is_copy`, and `present` where it is false. Mark the media as stale."""
    statement = update(files).filter_by(
        id=bindparam("file_id"), stat_signature=bindparam("file_signature")
    )
    statement = statement.values(present=files.c.present & bindparam("exists"))
    rows = [
        {
            "file_id": file.id,
            "file_signature": file.stat_signature,
            "is_copy": file.is_copy,
            "exists": file.present,
        }
        for file in changed
    ]
    connection.execute(statement, rows)
    mark_media_stale(connection, media.c.id.in_({file.media_id for file in changed}))


def delete_files(connection: Connection, replacements: Iterable[tuple[FileRecord, int]]) -> None:
    """Delete each file's row. If it is its media's primary file, use the paired file id instead."""
    for file, replacement_id in replacements:
        if connection.scalar(select(files.c.media_id).filter_by(id=replacement_id)):
            connection.execute(
                delete(files).filter_by(id=file.id, stat_signature=file.stat_signature)
            )
            primary = update(media).filter_by(id=file.media_id, file_id=file.id)
            connection.execute(primary.values(file_id=replacement_id, stale=True))


def _read_files(connection: Connection, condition: ColumnElement[bool]) -> list[FileRecord]:
    query = select(
        *files.c["id", "media_id"],
        sources.c.root_directory,
        *files.c["directory", "path", "stat_signature", "camera", "card", "present", "is_copy"],
        files.c.raw_captured_at,
        sources.c.stream,
    ).join_from(files, sources)
    exclusions = Exclusions.from_database(connection)
    rows = connection.execute(query.where(condition, files.c.media_id.is_not(None)))
    records = map(FileRecord._make, rows)
    return [
        file
        for file in records
        if not exclusions.contains_path(file.source_directory, file.directory)
    ]
