"""Reads which frames of an image or video the detector has processed."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from camtrap.db.schema import frames

_SELECT_FRAME_NUMBERS = (
    select(frames.c.media_id, frames.c.number)
    .where(frames.c.media_id.in_(bindparam("media_ids")))
    .order_by(frames.c.media_id, frames.c.number)
)


def read_frame_numbers(connection: Connection, media_ids: Sequence[str]) -> dict[str, list[int]]:
    """Return the ascending frame numbers by media id. Media that are not stored are omitted."""
    frame_numbers = defaultdict[str, list[int]](list)
    for media_id, number in connection.execute(_SELECT_FRAME_NUMBERS, {"media_ids": media_ids}):
        frame_numbers[media_id].append(number)
    return dict(frame_numbers)
