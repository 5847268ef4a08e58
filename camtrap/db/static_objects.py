"""Objects that resemble animals in every frame but never move, until a person labels them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, func, select, true, tuple_

from camtrap.db.detections import IS_OVERRIDDEN
from camtrap.db.predictions import FINAL_CONFIDENCE, PROPOSALS_WITH_PREDICTIONS
from camtrap.db.proposals import build_proposal_join
from camtrap.db.rows import decode_box
from camtrap.db.schema import BOX_COLUMNS, files, label_matches, media, proposals
from camtrap.domain.boxes import Box, is_same_box
from camtrap.domain.media import EXCLUDED_CAMERA

# Boxes are grouped on this grid in SQL, so that a rock in 100,000 frames is a few rows.
_GRID_SIZE = 50
_GRID_CELL = [func.round(proposals.c[name] * _GRID_SIZE) for name in BOX_COLUMNS]
_IS_STATIC = proposals.c.static == true()
_ID_PREFIX_LENGTH = 6


@dataclass
class StaticObject:
    """All static boxes of one category in one position of one camera."""

    id: str
    camera: str
    category: str
    box: Box
    """In the example frame, which has the highest single-frame confidence."""
    media_id: str
    frame: int
    path: str
    frame_count: int = 0
    """Frames in which it is neither labelled nor exported."""
    is_dismissed: bool = False
    cells: list[tuple[float, ...]] = field(default_factory=list)


def find_unconfirmed_objects(connection: Connection, threshold: float) -> list[StaticObject]:
    """Return the objects that are below `threshold` in some frame and were not labelled blank."""
    groups = defaultdict[tuple[str, str], list[StaticObject]](list)
    for row in connection.execute(_build_cell_query(threshold)):
        box = decode_box(row)
        group = groups[row.camera, row.category]
        static_object = next((other for other in group if is_same_box(other.box, box)), None)
        if static_object is None:
            static_object = StaticObject(
                id=f"{row.media_id[:_ID_PREFIX_LENGTH]}-{row.rank}",
                camera=row.camera,
                category=row.category,
                box=box,
                media_id=row.media_id,
                frame=row.frame,
                path=row.path,
            )
            group.append(static_object)
        static_object.frame_count += row.suppressed_count
        static_object.is_dismissed |= row.blank_count > 0
        static_object.cells.append((row.cell_x, row.cell_y, row.cell_width, row.cell_height))
    return [
        static_object
        for group in groups.values()
        for static_object in group
        if static_object.frame_count and not static_object.is_dismissed
    ]


def get_unlabelled_boxes(
    connection: Connection, static_object: StaticObject
) -> list[tuple[str, int, Box]]:
    """Return the media id, frame number and box of each unlabelled proposal of `static_object`."""
    query = (
        select(*proposals.c["media_id", "frame", *BOX_COLUMNS])
        .join_from(proposals, media)
        .where(_IS_STATIC, ~IS_OVERRIDDEN, proposals.c.category == static_object.category)
        .where(media.c.camera == static_object.camera, tuple_(*_GRID_CELL).in_(static_object.cells))
    )
    return [(row.media_id, row.frame, decode_box(row)) for row in connection.execute(query)]


def describe_unconfirmed_count(object_count: int) -> str:
    """Return the sentence with which `status` and the exports report unconfirmed objects."""
    return (
        f"Objects that look like animals but never move, and are left out: {object_count:,}. "
        "`camtrap confirm` lists them."
    )


def _build_cell_query(threshold: float) -> Select[*tuple[Any, ...]]:
    """Select, for each grid cell with static proposals, their counts and the clearest of them."""
    is_suppressed = label_matches.c.media_id.is_(None) & (threshold > FINAL_CONFIDENCE)
    is_blank = label_matches.c.name == "blank"
    # SQLite takes the ungrouped columns from the row that has the maximum.
    max_confidence = func.max(proposals.c.single_frame_confidence)
    cell_columns = [
        cell.label(f"cell_{name}") for name, cell in zip(BOX_COLUMNS, _GRID_CELL, strict=True)
    ]
    return (
        select(media.c.camera, files.c.path, max_confidence, *cell_columns)
        .add_columns(*proposals.c["category", "media_id", "frame", "rank", *BOX_COLUMNS])
        .add_columns(func.count().filter(is_suppressed).label("suppressed_count"))
        .add_columns(func.count().filter(is_blank).label("blank_count"))
        .select_from(PROPOSALS_WITH_PREDICTIONS)
        .outerjoin(label_matches, build_proposal_join(label_matches))
        .join(media, media.c.id == proposals.c.media_id)
        .join(files, files.c.id == media.c.file_id)
        .where(_IS_STATIC, media.c.camera != EXCLUDED_CAMERA)
        .group_by(media.c.camera, proposals.c.category, *_GRID_CELL)
        .order_by(media.c.camera, max_confidence.desc(), proposals.c.media_id)
    )
