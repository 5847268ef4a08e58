"""A typed description of which media to read, and its translation to SQL."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, exists, func, select

from camtrap.db.relation_labels import HAS_RELATION_LABEL
from camtrap.db.schema import detections, files, labels, media
from camtrap.utils.intervals import Interval
from camtrap.utils.time import seconds_to_iso

FILE_CAMERA = func.coalesce(media.c.camera, files.c.camera)
"""The camera of a row of `files`. An unreadable file has no row in `media`."""


@dataclass(frozen=True, kw_only=True)
class MediaQuery:
    """Selects the media that satisfy every field that is set. The default selects all."""

    media_ids: Collection[str] | None = None
    camera: str | None = None
    """One camera. Unlike `cameras`, it uses the index on `media` and excludes unreadable files."""
    cameras: Collection[str] | None = None
    period: Interval | None = None
    """Capture times in seconds. It excludes media without a time."""
    captured_from: str | None = None
    """An inclusive lower bound on the stored `captured_at`, for paging."""
    captured_before: str | None = None
    """An exclusive upper bound on the stored `captured_at`, for paging."""
    include_untimed: bool = False
    """Whether media without a time satisfy `captured_from` and `captured_before`."""
    untimed_only: bool = False
    is_alert_pending: bool = False
    has_labels: bool = False
    has_relation_labels: bool = False
    has_detections: bool = False
    """Whether a detection must reach the threshold. A few other media may be selected too."""
    detected_names: Sequence[Collection[str]] = ()
    """As `has_detections`, once for each collection of alternative species or categories."""


def build_conditions(query: MediaQuery, threshold: float = 0) -> list[ColumnElement[bool]]:
    """Translate `query` to conditions on `media`. Only `query.cameras` needs `files` joined."""
    return [
        *_build_identity_conditions(query),
        *_build_time_conditions(query),
        *_build_content_conditions(query, threshold),
    ]


def _build_identity_conditions(query: MediaQuery) -> Iterator[ColumnElement[bool]]:
    if query.media_ids is not None:
        yield media.c.id.in_(query.media_ids)
    if query.camera is not None:
        yield media.c.camera == query.camera
    if query.cameras is not None:
        yield FILE_CAMERA.in_(query.cameras)


def _build_time_conditions(query: MediaQuery) -> Iterator[ColumnElement[bool]]:
    captured_at = media.c.captured_at
    bounds = []
    if query.captured_from is not None:
        bounds.append(captured_at >= query.captured_from)
    if query.captured_before is not None:
        bounds.append(captured_at < query.captured_before)
    if bounds and query.include_untimed:
        yield and_(*bounds) | captured_at.is_(None)
    else:
        yield from bounds
    if query.period is not None:
        start, end = query.period
        yield captured_at >= seconds_to_iso(start)
        yield captured_at < seconds_to_iso(end)
    if query.untimed_only:
        yield captured_at.is_(None)


def _build_content_conditions(query: MediaQuery, threshold: float) -> Iterator[ColumnElement[bool]]:
    if query.is_alert_pending:
        yield media.c.alert_pending
    if query.has_labels:
        yield media.c.id.in_(select(labels.c.media_id))
    if query.has_relation_labels:
        yield HAS_RELATION_LABEL
    has_detection = exists().where(
        detections.c.media_id == media.c.id, detections.c.confidence >= threshold
    )
    for names in query.detected_names:
        yield has_detection.where(
            detections.c.species.in_(names) | detections.c.category.in_(names)
        )
    if query.has_detections:
        yield has_detection
