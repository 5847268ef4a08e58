"""Reads samples of a camera's frames without a bank, from any connection."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from memory_store.records import FrameRecord
from memory_store.sampling import LONG_TERM_GAP_SECONDS
from memory_store.schema import memory
from memory_store.serialization import decode_record


def sample_visit_frames(connection: Connection, camera: str, limit: int) -> list[FrameRecord]:
    """Return up to `limit` frames in order of time: one an hour at most, spread over all hours."""
    timed = select(memory).where(memory.c.camera == camera, memory.c.time.is_not(None))
    hourly = connection.execute(
        timed.with_only_columns(func.max(memory.c.time), memory.c.frame)
        .group_by(memory.c.time // LONG_TERM_GAP_SECONDS)
        .order_by(memory.c.time)
    ).all()
    # The newest quarter are all taken, so that a change of view is noticed soon.
    older, newest = hourly[: -limit // 4], hourly[-limit // 4 :]
    stride = len(older) // (limit - len(newest)) + 1
    frame_keys = [row.frame for row in (*older[::stride], *newest)]
    query = timed.where(memory.c.frame.in_(frame_keys)).order_by(memory.c.time)
    return list(map(decode_record, connection.execute(query)))


def sample_frames(
    connection: Connection, camera: str, version: str, limit: int
) -> Iterator[FrameRecord]:
    """Return the `limit` frames whose hashes sort first, which is a stable random sample."""
    has_version = (memory.c.version + "") == version  # An expression, so that the key is used.
    query = select(memory).where(memory.c.camera == camera, has_version)
    return map(decode_record, connection.execute(query.order_by(memory.c.frame).limit(limit)))
