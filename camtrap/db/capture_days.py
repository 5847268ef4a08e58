"""Queries for the days on which each camera took images."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from camtrap.db.schema import NO_DAY, media
from camtrap.domain.media import EXCLUDED_CAMERA
from camtrap.utils.time import SECONDS_PER_DAY


class CaptureDay(NamedTuple):
    """One camera-day. All but `day` and `media_count` describe its earliest image or video."""

    day: int
    media_count: int
    captured_at: str
    time_source: str | None
    firmware_date: str | None
    read_at: float


def read_capture_days(connection: Connection) -> dict[str, list[CaptureDay]]:
    """Return each camera's days in order, reading one row of `media` for each day."""
    camera_days = (
        select(media.c.camera, media.c.day, func.count().label("media_count"))
        .where(media.c.camera != EXCLUDED_CAMERA, media.c.day != NO_DAY)
        .group_by(media.c.camera, media.c.day)
        .subquery()
    )
    candidate = media.alias()
    earliest_id = (
        select(candidate.c.id)
        .where(candidate.c.camera == camera_days.c.camera)
        .where(
            candidate.c.captured_at >= func.date(camera_days.c.day * SECONDS_PER_DAY, "unixepoch")
        )
        .order_by(candidate.c.captured_at)
        .limit(1)
        .scalar_subquery()
    )
    query = select(camera_days, *media.c["captured_at", "time_source", "firmware_date", "read_at"])
    query = query.join_from(camera_days, media, media.c.id == earliest_id)
    days_by_camera = defaultdict(list)
    for camera, *values in connection.execute(query):
        days_by_camera[camera].append(CaptureDay._make(values))
    return {camera: sorted(days) for camera, days in days_by_camera.items()}


def read_time_range(
    connection: Connection, camera: str, start: str, end: str
) -> tuple[str, str] | None:
    """Return the camera's first and last capture time from `start` up to but excluding `end`."""
    in_range = media.c.camera == camera, media.c.captured_at >= start, media.c.captured_at < end
    first, last = (
        connection.scalar(select(aggregate(media.c.captured_at)).where(*in_range))
        for aggregate in (func.min, func.max)
    )
    return (first, last) if first and last else None
