"""Conversions between domain values and table rows, and batching of query parameters."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

from sqlalchemy import Row

from camtrap.db.schema import BOX_COLUMNS
from camtrap.domain.boxes import Box
from camtrap.domain.labels import Label

# Far below SQLite's limit on the number of bound parameters.
_ID_BATCH_SIZE = 500


def batch_ids(ids: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Split `ids` into batches that fit one `IN` clause."""
    return batched(ids, _ID_BATCH_SIZE, strict=False)


def encode_box(box: Box | None) -> dict[str, float | None]:
    """Return the values of `BOX_COLUMNS`, which are all NULL if `box` is None."""
    if box is None:
        return dict.fromkeys(BOX_COLUMNS)
    x, y, width, height = box
    return {"x": x, "y": y, "width": width, "height": height}


def decode_box(row: Row[*tuple[Any, ...]]) -> Box:
    """Return the box of a row whose `BOX_COLUMNS` are not NULL."""
    return Box(row.x, row.y, row.width, row.height)


def decode_optional_box(row: Row[*tuple[Any, ...]]) -> Box | None:
    """Return the box of a row, or None if its `BOX_COLUMNS` are NULL."""
    return None if row.x is None else decode_box(row)


def encode_label(media_id: str, label: Label) -> dict[str, Any]:
    """Return a row of `labels`, without its action."""
    return {
        "media_id": media_id,
        "name": label.name,
        "source": label.source,
        "count": label.count,
        "confidence": label.confidence,
        "frame": label.frame,
        **encode_box(label.box),
    }


def decode_label(row: Row[*tuple[Any, ...]]) -> Label:
    """Convert a row of `labels`."""
    return Label(
        name=row.name,
        source=row.source,
        count=row._mapping["count"],  # `row.count` is the method of a tuple.
        confidence=row.confidence,
        frame=row.frame,
        box=decode_optional_box(row),
    )
