"""Tracks which derived data is out of date.

| Derived data | Is out of date while | Updated by |
|---|---|---|
| Stage-1 rows | `media.first_stage` is not the embedding version | ingest |
| Camera and capture time | `media.stale` is set | `refresh_stale_media` |
| Final scores | a day's two revisions differ | finalization |
| Species head | the training fingerprint is not the trained one | `update_classifications` |
| Predictions | a camera's classification fingerprint differs | `update_classifications` |
| Cached counts and events | `get_camera_revisions` differs from the cache's key | their readers |

Detections and sequences are never out of date: they change in the transaction of their inputs.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, literal, select, update
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.rows import batch_ids
from camtrap.db.schema import NO_DAY, cameras, days, media
from camtrap.db.settings import LABEL_REVISION, read_scoring_settings
from camtrap.domain.media import EXCLUDED_CAMERA

IS_PROVISIONAL_DAY = days.c.revision != days.c.finalized_revision
"""A condition on `days`: the day has changed since it was last finalized."""

# Increment it when the classification rules change, so that stored predictions are recomputed.
_CLASSIFIER_VERSION = 2

_DAYS_WITH_CAMERAS = days.outerjoin(cameras, cameras.c.camera == days.c.camera)


class ProvisionalDay(NamedTuple):
    """A camera-day that awaits final scoring."""

    camera: str
    day: int | None
    """Days since 1970, or None for the media without a capture time."""
    revision: int


def mark_media_for_extraction(connection: Connection, media_ids: Iterable[str]) -> None:
    """Have the next scan run stage 1 on `media_ids` again."""
    for batch in batch_ids(media_ids):
        connection.execute(update(media).where(media.c.id.in_(batch)).values(first_stage=""))


def mark_media_stale(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Have the camera and capture time of the matching media resolved again."""
    connection.execute(update(media).where(condition).values(stale=True))


def list_stale_media(connection: Connection, limit: int) -> list[str]:
    """Return the ids of up to `limit` media whose camera and capture time are out of date."""
    return list(connection.scalars(select(media.c.id).filter_by(stale=True).limit(limit)))


def encode_day(day: int | None) -> int:
    """Return the stored value of `day`, which is `NO_DAY` for None."""
    return NO_DAY if day is None else day


def invalidate_days(
    connection: Connection, camera: str, changed_days: Iterable[int | None], before: int, after: int
) -> None:
    """Make provisional the days around `changed_days`, and the media without a capture time.

    Args:
        connection: A connection in a write transaction.
        camera: The camera whose media have changed.
        changed_days: The days on which they have.
        before: How many earlier days depend on a changed day.
        after: How many later days depend on it.
    """
    is_of_camera = days.c.camera == camera
    for day in map(encode_day, changed_days):
        row = {"camera": camera, "day": day, "revision": 0, "finalized_revision": 0}
        connection.execute(insert(days).on_conflict_do_nothing(), row)
        _invalidate_where(connection, is_of_camera, days.c.day.between(day - before, day + after))
        _invalidate_where(connection, is_of_camera, days.c.day == NO_DAY)


def invalidate_camera(connection: Connection, camera: str) -> None:
    """Make every day of `camera` provisional."""
    _invalidate_where(connection, days.c.camera == camera)


def invalidate_all_days(connection: Connection) -> None:
    """Make every day of every camera provisional."""
    _invalidate_where(connection)


def add_missing_days(connection: Connection) -> None:
    """Add a row to `days` for each camera-day that has media but no row."""
    query = select(media.c.camera, media.c.day, literal(0), literal(0)).distinct()
    query = query.where(media.c.camera != EXCLUDED_CAMERA)
    connection.execute(insert(days).prefix_with("OR IGNORE").from_select(days.c.keys(), query))


def list_provisional_days(connection: Connection) -> list[ProvisionalDay]:
    """Return the days that await final scoring, ordered by camera and day."""
    query = select(days).where(IS_PROVISIONAL_DAY).order_by(days.c.camera, days.c.day)
    return [
        ProvisionalDay(row.camera, None if row.day == NO_DAY else row.day, row.revision)
        for row in connection.execute(query)
    ]


def mark_day_final(connection: Connection, camera: str, day: int | None, revision: int) -> None:
    """Record that `revision` of a day was scored. A later revision keeps the day provisional."""
    statement = update(days).filter_by(camera=camera, day=encode_day(day))
    connection.execute(statement.values(finalized_revision=revision))


def increment_label_revision(connection: Connection) -> None:
    """Record a change to the training data of the species head."""
    LABEL_REVISION.write_value(connection, LABEL_REVISION.read_value(connection) + 1)


def get_training_fingerprint(connection: Connection) -> str | None:
    """Return a value that changes whenever the head must be retrained, or None without labels."""
    if not (label_revision := LABEL_REVISION.read_value(connection)):
        return None
    scoring = read_scoring_settings(connection)
    return (
        f"{label_revision} {scoring.first_stage_version} {scoring.second_stage_version} "
        f"{scoring.context} v{_CLASSIFIER_VERSION}"
    )


def list_unclassified_cameras(connection: Connection) -> dict[str, str]:
    """Return the cameras with outdated predictions, and the fingerprint to record for each."""
    if not (training_fingerprint := get_training_fingerprint(connection)):
        return {}
    query = select(
        days.c.camera, func.sum(days.c.finalized_revision), cameras.c.classification_fingerprint
    )
    query = query.select_from(_DAYS_WITH_CAMERAS).group_by(days.c.camera)
    fingerprints = {}
    for camera, finalized_revision, stored_fingerprint in connection.execute(query):
        fingerprint = f"{training_fingerprint} {finalized_revision}"
        if fingerprint != stored_fingerprint:
            fingerprints[camera] = fingerprint
    return fingerprints


def list_cameras_with_current_labels(connection: Connection) -> set[str]:
    """Return the cameras that were classified after the last change to the labels."""
    prefix = f"{get_training_fingerprint(connection)} "
    rows = connection.execute(select(cameras.c.camera, cameras.c.classification_fingerprint))
    return {camera for camera, fingerprint in rows if (fingerprint or "").startswith(prefix)}


def mark_camera_classified(connection: Connection, camera: str, fingerprint: str) -> None:
    """Record that `camera` was classified, at a fingerprint from `list_unclassified_cameras`."""
    increment_camera_revision(connection, camera)
    connection.execute(
        update(cameras).filter_by(camera=camera).values(classification_fingerprint=fingerprint)
    )


def increment_camera_revision(connection: Connection, camera: str) -> None:
    """Record that labels or predictions have changed the detections of `camera`."""
    statement = insert(cameras).values(camera=camera, revision=1)
    connection.execute(
        statement.on_conflict_do_update(["camera"], set_={"revision": cameras.c.revision + 1})
    )


def increment_media_camera_revisions(connection: Connection, media_ids: Iterable[str]) -> None:
    """Increment the revision of each camera that has one of `media_ids`."""
    changed_cameras = set[str]()
    for batch in batch_ids(media_ids):
        query = select(media.c.camera).where(media.c.id.in_(batch)).distinct()
        changed_cameras.update(connection.scalars(query))
    for camera in sorted(changed_cameras):
        increment_camera_revision(connection, camera)


def get_camera_revisions(connection: Connection) -> dict[str, tuple[int, ...]]:
    """Return for each camera a cache key that changes whenever its detections do."""
    query = select(
        days.c.camera,
        func.sum(days.c.revision),
        func.sum(days.c.finalized_revision),
        func.coalesce(func.max(cameras.c.revision), 0),
    )
    rows = connection.execute(query.select_from(_DAYS_WITH_CAMERAS).group_by(days.c.camera))
    return {camera: tuple(revisions) for camera, *revisions in rows}


def _invalidate_where(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    connection.execute(update(days).where(*conditions).values(revision=days.c.revision + 1))
