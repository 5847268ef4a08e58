"""Stores each camera's sequences: runs of media that are close in time, whatever they show.

A sequence is stored as a time range, and a media belongs to the range that contains its capture
time. Joining or splitting sequences therefore never rewrites their media, and the stored rows
depend only on the current cameras and times, not on the order of arrival.
"""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from camtrap.db.rows import batch_ids
from camtrap.db.schema import CAPTURE_SECONDS, media, sequences
from camtrap.domain.sequences import SEQUENCE_GAP_SECONDS, split_by_gap, split_into_sequences
from camtrap.utils.time import iso_to_seconds

# Changes this close together share their queries. It must exceed SEQUENCE_GAP_SECONDS + 1.
_UPDATE_GAP_SECONDS = 6 * 3600

_MIN_SECONDS = iso_to_seconds("0001-01-01T00:00:00")
_MAX_SECONDS = iso_to_seconds("9999-12-31T23:59:59")

_IS_OF_CAMERA = sequences.c.camera == bindparam("camera")
_PREVIOUS_START = select(func.max(sequences.c.start_seconds)).where(
    _IS_OF_CAMERA, sequences.c.start_seconds < bindparam("start")
)
_DELETE_SEQUENCES = (
    delete(sequences)
    .where(
        _IS_OF_CAMERA,
        sequences.c.start_seconds.between(
            func.coalesce(_PREVIOUS_START.correlate(None).scalar_subquery(), bindparam("start")),
            bindparam("end"),
        ),
    )
    .returning(sequences.c.start_seconds, sequences.c.end_seconds)
)
_INSERT_SEQUENCE = insert(sequences)
_SELECT_MAX_DURATION = select(func.max(media.c.seconds)).where(
    media.c.camera == bindparam("camera"), media.c.seconds.is_not(None)
)
_SELECT_MEDIA_RANGES = select(
    CAPTURE_SECONDS, CAPTURE_SECONDS + func.coalesce(media.c.seconds, 0)
).where(
    media.c.camera == bindparam("camera"),
    # Text is compared so that the index applies. "~" sorts after any UTC offset.
    media.c.captured_at.between(
        func.strftime("%Y-%m-%dT%H:%M:%S", bindparam("start"), "unixepoch"),
        func.strftime("%Y-%m-%dT%H:%M:%S~", bindparam("end"), "unixepoch"),
    ),
)


class Capture(NamedTuple):
    """The properties of an image or video that determine its sequence."""

    camera: str
    captured_at: str | None
    duration_seconds: float | None


class MediaSequence(NamedTuple):
    """One sequence. Its times are seconds since 1970 on the camera's corrected clock."""

    camera: str
    start_seconds: int
    end_seconds: float


class _TimeRange(NamedTuple):
    start: float
    end: float


_get_start = attrgetter("start")
_get_end = attrgetter("end")


def get_media_sequences(
    connection: Connection, media_ids: Iterable[str]
) -> dict[str, MediaSequence]:
    """Return the sequence by media id. Media without a capture time stand alone and are omitted."""
    candidates = sequences.alias()
    latest_start = select(func.max(candidates.c.start_seconds)).where(
        candidates.c.camera == media.c.camera, candidates.c.start_seconds <= CAPTURE_SECONDS
    )
    query = select(media.c.id, sequences).where(
        sequences.c.camera == media.c.camera,
        sequences.c.start_seconds == latest_start.scalar_subquery(),
    )
    return {
        row.id: MediaSequence(row.camera, row.start_seconds, row.end_seconds)
        for batch in batch_ids(media_ids)
        for row in connection.execute(query.where(media.c.id.in_(batch)))
    }


def update_sequences(connection: Connection, changes: Iterable[Capture]) -> None:
    """Update the sequences around `changes`, after `media` has been written.

    Args:
        connection: A connection in a write transaction.
        changes: Every capture that was added or removed. For moved media, the old and the new.
    """
    ranges_by_camera = defaultdict[str, list[_TimeRange]](list)
    for capture in changes:
        if capture.captured_at:
            start = iso_to_seconds(capture.captured_at)
            end = start + (capture.duration_seconds or 0)
            ranges_by_camera[capture.camera].append(_TimeRange(start, end))
    for camera, ranges in ranges_by_camera.items():
        for group in split_by_gap(
            sorted(ranges), _UPDATE_GAP_SECONDS, get_start=_get_start, get_end=_get_end
        ):
            _update_range(connection, camera, _merge_ranges(group))


def rebuild_sequences(connection: Connection) -> None:
    """Compute all sequences from `media`."""
    connection.execute(delete(sequences))
    rows = connection.execute(select(*media.c["camera", "captured_at", "seconds"])).all()
    update_sequences(connection, map(Capture._make, rows))


def _update_range(connection: Connection, camera: str, changed: _TimeRange) -> None:
    """Group the media near `changed`, with the rest of the sequences that they were in.

    The cost does not depend on the length of those sequences.
    """
    window = _TimeRange(
        changed.start - SEQUENCE_GAP_SECONDS - 1, changed.end + SEQUENCE_GAP_SECONDS
    )
    ranges = _read_media_ranges(connection, camera, window)
    parameters = {"camera": camera, "start": changed.start, "end": window.end}
    for start, end in connection.execute(_DELETE_SEQUENCES, parameters).all():
        # Where a sequence is cut here, one of the media in `ranges` continues it.
        if start < changed.start:
            ranges.append(_TimeRange(start, max(start, min(end, window.start))))
        if end > window.end:
            ranges.append(_TimeRange(window.end, end))
    groups = split_into_sequences(sorted(ranges), get_start=_get_start, get_end=_get_end)
    rows = [
        {"camera": camera, "start_seconds": int(start), "end_seconds": end}
        for start, end in map(_merge_ranges, groups)
    ]
    if rows:
        connection.execute(_INSERT_SEQUENCE, rows)


def _read_media_ranges(connection: Connection, camera: str, window: _TimeRange) -> list[_TimeRange]:
    """Return the time ranges of the media that overlap `window`."""
    max_duration = connection.scalar(_SELECT_MAX_DURATION, {"camera": camera}) or 0
    parameters = {
        "camera": camera,
        "start": max(window.start - max_duration, _MIN_SECONDS),
        "end": min(window.end, _MAX_SECONDS),
    }
    rows = connection.execute(_SELECT_MEDIA_RANGES, parameters)
    return [_TimeRange(start, end) for start, end in rows if end >= window.start]


def _merge_ranges(sorted_ranges: list[_TimeRange]) -> _TimeRange:
    return _TimeRange(sorted_ranges[0].start, max(map(_get_end, sorted_ranges)))
