"""Queries for a survey's cameras, counts and clock corrections."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from camtrap.db.media_query import MediaQuery, build_conditions
from camtrap.db.schema import corrected, days, files, media
from camtrap.db.stream_sessions import read_stream_sessions
from camtrap.domain.media import EXCLUDED_CAMERA, STATION_CLOCK


class CorrectedTime(NamedTuple):
    """A capture time before and after the user's corrections, in ISO 8601."""

    raw_captured_at: str
    captured_at: str


class MediaFile(NamedTuple):
    """An image or video, with the path of its original."""

    media_id: str
    camera: str
    captured_at: str | None
    path: str


def list_cameras(connection: Connection) -> list[str]:
    """Return the sorted names of the cameras that have media or a stream session."""
    has_media = select(media.c.id).where(media.c.camera == days.c.camera).exists()
    stored = connection.scalars(select(days.c.camera).group_by(days.c.camera).having(has_media))
    return sorted({*stored, *read_stream_sessions(connection)} - {EXCLUDED_CAMERA})


def count_media(connection: Connection, query: MediaQuery) -> int:
    """Count the readable media that `query` selects. `query.cameras` is not supported."""
    statement = select(func.count()).select_from(media).where(*build_conditions(query))
    return connection.scalar(statement) or 0


def find_page_start(
    connection: Connection, camera: str, *, before: str, page_size: int
) -> str | None:
    """Return the `captured_at` that lies `page_size` media before the time `before`.

    Returns:
        None if `camera` has no more than `page_size` earlier media.
    """
    statement = (
        select(media.c.captured_at)
        .where(media.c.camera == camera, media.c.captured_at < before)
        .order_by(media.c.captured_at.desc())
    )
    captured_at: str | None = connection.scalar(statement.offset(page_size).limit(1))
    return captured_at


def read_media_files(connection: Connection, query: MediaQuery) -> Iterator[MediaFile]:
    """Yield the readable media that `query` selects, in order of path."""
    statement = (
        select(media.c.id, media.c.camera, media.c.captured_at, files.c.path)
        .join(files, files.c.id == media.c.file_id)
        .where(*build_conditions(query))
        .order_by(files.c.path, media.c.id)
    )
    for row in connection.execute(statement):
        yield MediaFile(row.id, row.camera, row.captured_at, row.path)


def read_corrected_stream_times(connection: Connection, camera: str) -> list[CorrectedTime]:
    """Return the times of the corrected frames that were saved from the stream of `camera`."""
    statement = select(media.c.raw_captured_at, media.c.captured_at).where(
        media.c.id.in_(select(corrected.c.media_id)),
        # An expression has no index, so SQLite searches the few corrections instead.
        (media.c.camera + "") == camera,
        media.c.time_source == STATION_CLOCK,
    )
    rows = connection.execute(statement)
    return [CorrectedTime(row.raw_captured_at, row.captured_at) for row in rows]
