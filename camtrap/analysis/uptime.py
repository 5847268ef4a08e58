"""When a stream camera was being recorded, on the camera's clock."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from camtrap.db.connection import Connection
from camtrap.db.stream_sessions import StreamSession
from camtrap.db.survey import read_corrected_stream_times
from camtrap.utils.intervals import Interval
from camtrap.utils.time import iso_to_seconds


class _ClockShift(NamedTuple):
    timestamp: float
    """The Unix time at which a corrected frame was saved."""
    shift_seconds: int


def compute_uptime(
    connection: Connection, camera: str, sessions: Sequence[StreamSession], utc_offset: str | None
) -> list[Interval]:
    """Convert `sessions` from Unix time to the clock of `camera`.

    A session is shifted by the correction of the frames that it saved. Without `utc_offset`, the
    computer's time zone applies.
    """
    if not sessions:
        return []
    fixed_offset = datetime.strptime(utc_offset, "%z").utcoffset() if utc_offset else None
    shifts = sorted(
        _ClockShift(
            datetime.fromisoformat(times.raw_captured_at).timestamp(),
            iso_to_seconds(times.captured_at) - iso_to_seconds(times.raw_captured_at),
        )
        for times in read_corrected_stream_times(connection, camera)
    )
    intervals = []
    for session in sessions:
        if fixed_offset is None:
            offset_seconds = float(time.localtime(session.start).tm_gmtoff)
        else:
            offset_seconds = fixed_offset.total_seconds()
        index = bisect_left(shifts, session.start - 1, key=lambda shift: shift.timestamp)
        if index < len(shifts) and shifts[index].timestamp <= session.end + 1:
            offset_seconds += shifts[index].shift_seconds
        start = int(session.start + offset_seconds)
        intervals.append((start, int(session.end + offset_seconds) + 1))
    return intervals
