"""The user's corrections to clocks and cameras. Each applies to a fixed set of media."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select

from camtrap.db.invalidation import mark_media_stale
from camtrap.db.schema import corrected, corrections, files, media


@dataclass(frozen=True)
class Correction:
    """A stored correction, as `camtrap correct` lists it."""

    number: int
    """The id that `camtrap correct --undo` takes."""
    files: int
    """The number of images and videos that it applies to."""
    description: str


class CameraMedia(NamedTuple):
    """An image or video, with the location of its primary file."""

    id: str
    captured_at: str | None
    time_source: str | None
    firmware_date: str | None
    is_grayscale: bool
    frame_rate: float | None
    source_id: int
    card: int
    directory: str
    path: str


def list_camera_media(connection: Connection, camera: str) -> list[CameraMedia]:
    """Return the images and videos of `camera`, in no particular order."""
    query = (
        select(
            *media.c[
                "id", "captured_at", "time_source", "firmware_date", "is_grayscale", "frame_rate"
            ],
            *files.c["source_id", "card", "directory", "path"],
        )
        .join(files, files.c.id == media.c.file_id)
        .where(media.c.camera == camera)
    )
    return list(map(CameraMedia._make, connection.execute(query)))


def add_correction(
    connection: Connection,
    media_ids: Sequence[str],
    description: str,
    shift_seconds: int,
    new_camera: str | None,
) -> Correction:
    """Store a correction and mark `media_ids` as stale. The holder of the lock applies it."""
    statement = insert(corrections).values(
        description=description, shift_seconds=shift_seconds, camera=new_camera
    )
    correction_id = connection.execute(statement.returning(corrections.c.id)).scalar_one()
    links = [{"media_id": media_id, "correction_id": correction_id} for media_id in media_ids]
    connection.execute(insert(corrected), links)
    _mark_corrected_media_stale(connection, correction_id)
    return Correction(number=correction_id, files=len(media_ids), description=description)


def remove_correction(connection: Connection, correction_id: int) -> bool:
    """Delete a correction and mark its media as stale. Return whether it existed."""
    _mark_corrected_media_stale(connection, correction_id)
    return bool(connection.execute(delete(corrections).filter_by(id=correction_id)).rowcount)


def list_corrections(connection: Connection) -> list[Correction]:
    """Return the corrections that still apply to any media, the oldest first."""
    query = (
        select(corrections.c.id, corrections.c.description, func.count().label("media_count"))
        .join(corrected)
        .group_by(corrections.c.id)
    )
    return [
        Correction(number=row.id, files=row.media_count, description=row.description)
        for row in connection.execute(query)
    ]


def _mark_corrected_media_stale(connection: Connection, correction_id: int) -> None:
    media_ids = select(corrected.c.media_id).filter_by(correction_id=correction_id)
    mark_media_stale(connection, media.c.id.in_(media_ids))
