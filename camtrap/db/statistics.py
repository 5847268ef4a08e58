"""Per-camera counts and health notices, as `camtrap status` shows them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, delete, exists, func, insert, select

from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.results import is_provisional
from camtrap.db.schema import detections, files, media, notices
from camtrap.db.settings import CAMERA_COUNTS, CachedCameraCounts, CameraCounts
from camtrap.db.stream_sessions import StreamSummary, summarize_streams
from camtrap.domain.media import EXCLUDED_CAMERA

NOTICE_KINDS = ("silent", "blind", "moved", "mixed", "overlap", "clock")


@dataclass(frozen=True)
class CameraSummary:
    """The status of one camera. The field names are the keys of `camtrap status --json`."""

    camera: str
    frames: int = 0
    """The number of images and videos."""
    animal_frames: int = 0
    blank_frames: int = 0
    provisional: int = 0
    first: str | None = None
    """The earliest capture time."""
    last: str | None = None
    last_read: float | None = None
    """The Unix time at which the newest image or video was stored."""
    unreadable: int = 0
    backlog: int = 0
    stream: StreamSummary | None = None
    notices: dict[str, str] = field(default_factory=dict)
    """A message for each of NOTICE_KINDS that applies."""


def summarize_cameras(
    connection: Connection, threshold: float, backlog: Mapping[str, int]
) -> list[CameraSummary]:
    """Return, sorted by name, each camera that has media, unreadable files, a backlog or a stream.

    Args:
        connection: Is only read.
        threshold: The lowest confidence that counts as a detection.
        backlog: The number of unread files, by camera.
    """
    summaries = {
        camera: CameraSummary(camera, **counts)
        for camera, (_, counts) in compute_camera_counts(connection, threshold).items()
        if counts["frames"]
    }
    unreadable_counts = _count_unreadable_files(connection)
    streams = summarize_streams(connection)
    notices_by_camera = _read_notices(connection)
    cameras = {*summaries, *unreadable_counts, *backlog, *streams} - {EXCLUDED_CAMERA}
    return [
        replace(
            summaries.get(camera) or CameraSummary(camera),
            unreadable=unreadable_counts.get(camera, 0),
            backlog=backlog.get(camera, 0),
            stream=streams.get(camera),
            notices=notices_by_camera.get(camera, {}),
        )
        for camera in sorted(cameras)
    ]


def compute_camera_counts(connection: Connection, threshold: float) -> CachedCameraCounts:
    """Return the cache key and counts of each camera, reusing valid entries of the stored cache."""
    cached = CAMERA_COUNTS.read_value(connection)
    entries = {}
    for camera, revision in get_camera_revisions(connection).items():
        cache_key = [threshold, *revision]
        cached_key, counts = cached.get(camera, (None, None))
        if counts is None or cached_key != cache_key or counts["provisional"]:
            counts = _count_media(connection, camera, threshold)
        entries[camera] = cache_key, counts
    return entries


def store_camera_counts(connection: Connection, entries: CachedCameraCounts) -> None:
    """Replace the cache with the result of `compute_camera_counts`."""
    CAMERA_COUNTS.write_value(connection, entries)


def replace_notices(connection: Connection, camera: str, messages: Mapping[str, str]) -> list[str]:
    """Store `messages`, which are keyed by kind, and return those of a kind that is new."""
    deletion = delete(notices).filter_by(camera=camera).returning(notices.c.kind)
    previous_kinds = set(connection.scalars(deletion))
    for kind, message in messages.items():
        connection.execute(insert(notices).values(camera=camera, kind=kind, message=message))
    return [message for kind, message in messages.items() if kind not in previous_kinds]


def _count_media(connection: Connection, camera: str, threshold: float) -> CameraCounts:
    has_detection = exists().where(
        detections.c.media_id == media.c.id,
        detections.c.category != "blank",
        detections.c.confidence >= threshold,
    )
    has_animal = has_detection.where(detections.c.category == "animal")
    query = select(
        func.count().label("media_count"),
        func.count().filter(has_animal).label("animal_count"),
        func.count().filter(~has_detection).label("blank_count"),
        func.count().filter(is_provisional).label("provisional_count"),
        func.min(media.c.captured_at).label("first_captured_at"),
        func.max(media.c.captured_at).label("last_captured_at"),
        func.max(media.c.read_at).label("last_read_at"),
    )
    row = connection.execute(query.where(media.c.camera == camera)).one()
    return CameraCounts(
        frames=row.media_count,
        animal_frames=row.animal_count,
        blank_frames=row.blank_count,
        provisional=row.provisional_count,
        first=row.first_captured_at,
        last=row.last_captured_at,
        last_read=row.last_read_at,
    )


def _count_unreadable_files(connection: Connection) -> dict[str, int]:
    query = select(files.c.camera, func.count()).where(files.c.media_id.is_(None))
    return dict(connection.execute(query.group_by(files.c.camera)).all())


def _read_notices(connection: Connection) -> dict[str, dict[str, str]]:
    messages = defaultdict[str, dict[str, str]](dict)
    for row in connection.execute(select(notices)):
        messages[row.camera][row.kind] = row.message
    return messages
