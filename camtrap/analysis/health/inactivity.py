"""Detects cameras from which media should have arrived by now."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median_low

from camtrap.analysis.health.clock import parse_wall_clock
from camtrap.db.statistics import CameraSummary

# An image that was read this soon after its capture came from a camera that uploads.
_MAX_UPLOAD_DELAY = timedelta(days=1)
# Cards are collected on a round that takes days, so their timeout is this many times longer.
_CARD_TIMEOUT_FACTOR = 5


def find_inactive_cameras(
    cameras: Sequence[CameraSummary],
    stream_errors: Mapping[str, str | None],
    timeout_hours: float,
    *,
    running: bool,
) -> dict[str, str]:
    """Return a message for each inactive camera.

    Args:
        cameras: All cameras of the survey.
        stream_errors: For each stream that is being recorded, its error or None.
        timeout_hours: How long a camera that uploads may send nothing.
        running: Whether the daemon is running.
    """
    timeout = timedelta(hours=timeout_hours)
    messages = {}
    for summary in cameras:
        if summary.camera in stream_errors:
            message = _check_stream(summary, stream_errors[summary.camera])
        elif running and summary.stream:
            message = "its stream is not being watched: give `serve` its address"
        else:
            message = _check_files(summary, cameras, timeout, running=running)
        if message:
            messages[summary.camera] = message
    return messages


def _check_stream(summary: CameraSummary, error: str | None) -> str | None:
    if not error:
        return None
    since = f" since {summary.stream.last_seen}" if summary.stream else ""
    return f"its stream is down{since}: {error}"


def _check_files(
    summary: CameraSummary, cameras: Sequence[CameraSummary], timeout: timedelta, *, running: bool
) -> str | None:
    """Compare a camera that uploads with the present, and any other with its contemporaries."""
    if not (summary.last and summary.last_read):
        return None
    last_capture = parse_wall_clock(summary.last)
    if (
        running
        and abs(datetime.fromtimestamp(summary.last_read) - last_capture) < _MAX_UPLOAD_DELAY
    ):
        if time.time() - summary.last_read > timeout.total_seconds():
            return f"nothing has come since {last_capture}: a flat battery?"
        return None
    other_ends = [
        other.last
        for other in cameras
        if other.first
        and other.last
        and other.last != summary.last
        and other.first <= summary.last
        and other.last >= (summary.first or "")
    ]
    if not other_ends:
        return None
    median_end = median_low(other_ends)
    if parse_wall_clock(median_end) - last_capture <= _CARD_TIMEOUT_FACTOR * timeout:
        return None
    return (
        f"its pictures end on {last_capture:%Y-%m-%d}, while other cameras' go on to "
        f"{median_end[:10]}: a flat battery or a full card?"
    )
