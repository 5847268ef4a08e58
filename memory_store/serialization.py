"""Converts between frame records and rows of the `memory` table."""

from typing import Any

import numpy as np
from sqlalchemy import Row

from memory_store.records import FrameRecord


def encode_record(record: FrameRecord) -> dict[str, Any]:
    """Return the column values of `record`, without its camera and version."""
    return {
        "frame": record.frame_key,
        "time": record.time,
        "count": len(record.boxes),
        "lasting": record.long_term_count,
        "boxes": record.boxes.astype("<f4").tobytes(),
        "logits": record.logits.astype("<f4").tobytes(),
        "features": record.features.astype("<f2").tobytes(),
        "thumbnail": record.thumbnail.tobytes(),
        "thumbnail_rows": len(record.thumbnail),
    }


def decode_record(row: Row[Any]) -> FrameRecord:
    """Return the record in `row`. Its arrays are read-only views of the row's bytes."""
    count = row._mapping["count"]  # `row.count` is the tuple method.
    return FrameRecord(
        frame_key=row.frame,
        time=row.time,
        boxes=np.frombuffer(row.boxes, "<f4").reshape(count, -1),
        logits=np.frombuffer(row.logits, "<f4").reshape(count, -1),
        features=np.frombuffer(row.features, "<f2").reshape(count, -1),
        long_term_count=row.lasting,
        thumbnail=np.frombuffer(row.thumbnail, np.uint8).reshape(row.thumbnail_rows, -1),
    )
