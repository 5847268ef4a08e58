"""Reads and writes the rows of images and videos, and keeps their sequences in step."""

import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from camtrap.db.connection import build_upsert
from camtrap.db.detections import resolve_detections
from camtrap.db.invalidation import encode_day
from camtrap.db.media_metadata import ResolvedMetadata
from camtrap.db.proposals import delete_proposals
from camtrap.db.schema import files, frames, media
from camtrap.db.sequences import Capture, update_sequences
from camtrap.domain.media import Media

type FrameOffsets = Mapping[int, float | None]
"""For the number of each processed frame, its offset into the video in seconds."""

# The last packet of an unfinished upload may be truncated, and so differ from the complete one.
_UNRELIABLE_PACKET_COUNT = 2

_SELECT_MEDIA = select(media).where(media.c.id == bindparam("media_id"))
_SELECT_CAPTURES = select(*media.c["id", "camera", "captured_at", "seconds"]).where(
    media.c.id.in_(bindparam("media_ids"))
)


class NewMedia(NamedTuple):
    """An image or video that stage 1 has processed."""

    media: Media
    frame_offsets: FrameOffsets
    columns: dict[str, Any]
    """Further values of its row, including those from `build_metadata_columns`."""


def get_media(connection: Connection, media_id: str) -> Row[Any] | None:
    """Return the row of `media_id`, or None if it is not stored."""
    return connection.execute(_SELECT_MEDIA, {"media_id": media_id}).first()


def get_media_by_ids(connection: Connection, media_ids: Sequence[str]) -> dict[str, Row[Any]]:
    """Return the rows of those of `media_ids` that are stored."""
    query = select(media).where(media.c.id.in_(media_ids))
    return {row.id: row for row in connection.execute(query)}


def get_frame_offsets(connection: Connection, media_id: str) -> FrameOffsets:
    """Return the processed frames of `media_id`. The offset of an image's frame is None."""
    rows = connection.execute(select(frames).filter_by(media_id=media_id))
    return {row.number: row.offset_seconds for row in rows}


def build_metadata_columns(metadata: ResolvedMetadata, day: int | None) -> dict[str, Any]:
    """Return the values of a media row that depend on its files and corrections."""
    return {
        "file_id": metadata.file_id,
        "camera": metadata.camera,
        "day": encode_day(day),
        **metadata.tags,
        "captured_at": metadata.captured_at,
        "stale": False,
    }


def store_media(
    connection: Connection, new_media: Sequence[NewMedia], *, alert_pending: bool
) -> None:
    """Insert or replace media with their frames. Replaced media lose their proposals.

    Args:
        connection: A connection in a write transaction.
        new_media: The media to store.
        alert_pending: Whether they may raise alerts. Ignored for media that are already stored.
    """
    if not new_media:
        return
    old_captures = _read_captures(connection, [item.media.id for item in new_media])
    if replaced_ids := list(old_captures):
        connection.execute(delete(frames).where(frames.c.media_id.in_(replaced_ids)))
        delete_proposals(connection, replaced_ids)
        resolve_detections(connection, replaced_ids)

    values_by_id = {item.media.id: _encode_header(item.media) | item.columns for item in new_media}
    initial_values = {"read_at": time.time(), "alert_pending": alert_pending}
    # Images and videos have different columns, and one statement takes rows of one shape.
    for column_names, group in groupby(values_by_id.items(), lambda item: tuple(item[1])):
        rows = [{"id": media_id, **initial_values, **values} for media_id, values in group]
        connection.execute(build_upsert(media, ("id",), column_names), rows)
    frame_rows = [
        {"media_id": item.media.id, "number": number, "offset_seconds": offset_seconds}
        for item in new_media
        for number, offset_seconds in item.frame_offsets.items()
    ]
    connection.execute(insert(frames), frame_rows)
    new_captures = [
        Capture(values["camera"], values["captured_at"], values.get("seconds"))
        for values in values_by_id.values()
    ]
    update_sequences(connection, [*old_captures.values(), *new_captures])


def update_media(connection: Connection, media_id: str, columns: dict[str, Any]) -> None:
    """Apply `columns`, from `build_metadata_columns`, to a stored image or video."""
    old_capture = _read_captures(connection, [media_id])[media_id]
    connection.execute(update(media).filter_by(id=media_id).values(columns))
    new_capture = old_capture._replace(camera=columns["camera"], captured_at=columns["captured_at"])
    if new_capture != old_capture:
        update_sequences(connection, [old_capture, new_capture])


def remove_media(connection: Connection, media_id: str) -> None:
    """Delete an image or video with its files and model output. Its labels remain."""
    old_captures = _read_captures(connection, [media_id])
    connection.execute(delete(files).filter_by(media_id=media_id))
    connection.execute(delete(media).filter_by(id=media_id))
    update_sequences(connection, old_captures.values())


def _read_captures(connection: Connection, media_ids: Sequence[str]) -> dict[str, Capture]:
    rows = connection.execute(_SELECT_CAPTURES, {"media_ids": media_ids})
    return {row.id: Capture(row.camera, row.captured_at, row.seconds) for row in rows}


def _encode_header(header: Media) -> dict[str, Any]:
    values = {"width": header.width, "height": header.height, "orientation": header.orientation}
    if not (video := header.video):
        return values
    reliable_hashes = video.prefix_hashes[:-_UNRELIABLE_PACKET_COUNT] or video.prefix_hashes[:1]
    return {
        **values,
        "frame_rate": video.frame_rate,
        "seconds": video.duration_seconds,
        "prefix_hash": reliable_hashes[-1],
    }
