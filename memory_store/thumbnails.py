"""Reads the thumbnail of a single stored frame."""

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select

from memory_store.schema import memory

_THUMBNAIL = select(memory.c.thumbnail, memory.c.thumbnail_rows).filter_by(
    camera=bindparam("camera"), frame=bindparam("frame")
)


def read_thumbnail(connection: Connection, camera: str, frame: str) -> NDArray[np.uint8] | None:
    """Return the grayscale pixels [height, width], or None if `frame` is not stored."""
    row = connection.execute(_THUMBNAIL, {"camera": camera, "frame": frame}).first()
    return np.frombuffer(row.thumbnail, np.uint8).reshape(row.thumbnail_rows, -1) if row else None
