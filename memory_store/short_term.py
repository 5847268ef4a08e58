"""Finds the frames just before and after one, however many its day holds."""

from sqlalchemy import Connection, bindparam, select, tuple_

from memory_store.records import FrameRecord
from memory_store.sampling import SHORT_TERM_FRAMES, ContextWindow
from memory_store.schema import memory

_TIME = memory.c.time
_KEY = memory.c.frame
_POSITION = tuple_(bindparam("time"), bindparam("frame"))
_KEYS = (
    select(_KEY)
    .where(memory.c.camera == bindparam("camera"), memory.c.version == bindparam("version"))
    .limit(SHORT_TERM_FRAMES)
)
_DESCENDING = _KEYS.order_by(_TIME.desc(), _KEY.desc())
_ASCENDING = _KEYS.order_by(_TIME, _KEY)
_EARLIER = _DESCENDING.where(tuple_(_TIME, _KEY) < _POSITION, bindparam("start") <= _TIME)
_LATER = _ASCENDING.where(tuple_(_TIME, _KEY) > _POSITION, bindparam("end") >= _TIME)
_EARLIER_IN_VIDEO = _DESCENDING.where(
    _TIME.is_(None), bindparam("frame") > _KEY, bindparam("start") <= _KEY
)
_LATER_IN_VIDEO = _ASCENDING.where(
    _TIME.is_(None), bindparam("frame") < _KEY, bindparam("end") > _KEY
)


def find_short_term_frames(
    connection: Connection, camera: str, version: str, record: FrameRecord, window: ContextWindow
) -> list[str]:
    """Return the keys of the nearest earlier frames, and then of the nearest later ones."""
    if window.short_term is None:
        return []
    parameters: dict[str, object] = {
        "camera": camera,
        "version": version,
        "frame": record.frame_key,
    }
    if record.time is None:
        earlier, later = _EARLIER_IN_VIDEO, _LATER_IN_VIDEO
        parameters["start"], parameters["end"] = record.media_key_range
    else:
        earlier, later = _EARLIER, _LATER
        start, end = window.get_time_range(record.time, window.short_term)
        parameters |= {"time": record.time, "start": start, "end": end}
    keys = list(connection.scalars(earlier, parameters))
    if window.future:
        keys += connection.scalars(later, parameters)
    return keys
