"""Finds the regions of images and videos that may show a person."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import CompoundSelect, Connection, func, select, union_all

from camtrap.db.detections import IS_OVERRIDDEN
from camtrap.db.frames import read_frame_numbers
from camtrap.db.mappings import read_mapped_labels
from camtrap.db.predictions import FINAL_CONFIDENCE, PROPOSALS_WITH_PREDICTIONS
from camtrap.db.rows import decode_box
from camtrap.db.schema import BOX_COLUMNS, detections, media, proposals
from camtrap.domain.boxes import Box
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.domain.label_resolution import find_nearest_frame
from camtrap.domain.labels import Label

WHOLE_FRAME = Box(0, 0, 1, 1)

_MIN_PERSON_CONFIDENCE = 0.1

# A box that memory has suppressed is private only at this multiple of the minimum confidence.
_SINGLE_FRAME_DIVISOR = 3

type Region = tuple[int, Box]
"""A frame number and a box in that frame."""


def find_private_regions(
    connection: Connection, media_ids: Sequence[str], threshold: float = DEFAULT_THRESHOLD
) -> dict[str, list[Region]]:
    """Return the regions to blur, by media id. Media without any are omitted.

    A person box is private whatever it is labelled. A frame that is labelled as a person, and has
    fewer confident person boxes than the label counts, is private as a whole.

    Args:
        connection: A connection to the state.
        media_ids: The media to examine.
        threshold: The export's minimum confidence. A lower one makes more boxes private.
    """
    regions = defaultdict[str, list[Region]](list)
    confident_counts = Counter[tuple[str, int]]()
    query = _build_person_box_query(media_ids, min(threshold, _MIN_PERSON_CONFIDENCE))
    for row in connection.execute(query):
        regions[row.media_id].append((row.frame, decode_box(row)))
        if row.is_confident:
            confident_counts[row.media_id, row.frame] += 1

    # Labels and imported boxes are read directly, because either may be absent from `detections`.
    person_labels = _read_person_labels(connection, media_ids)
    imported_boxes = _read_imported_person_boxes(connection, media_ids)
    frame_numbers = read_frame_numbers(connection, [*person_labels, *imported_boxes])
    for media_id, numbers in frame_numbers.items():
        boxes = imported_boxes.get(media_id, [])
        for label in person_labels.get(media_id, []):
            if label.box:
                boxes.append((label.frame, label.box))
            else:
                regions[media_id] += [
                    (number, WHOLE_FRAME)
                    for number in numbers
                    if confident_counts[media_id, number] < (label.count or 1)
                ]
        regions[media_id] += [(find_nearest_frame(numbers, frame), box) for frame, box in boxes]
    return dict(regions)


def _build_person_box_query(
    media_ids: Sequence[str], min_confidence: float
) -> CompoundSelect[*tuple[Any, ...]]:
    """Select the person proposals, overridden or not, and the person boxes from labels."""
    column_names = ("media_id", "frame", "rank", *BOX_COLUMNS)
    highest_confidence = func.max(
        FINAL_CONFIDENCE,
        proposals.c.confidence,
        proposals.c.single_frame_confidence / _SINGLE_FRAME_DIVISOR,
    )
    is_confident = ~IS_OVERRIDDEN & (FINAL_CONFIDENCE >= DEFAULT_THRESHOLD)
    from_proposals = (
        select(*(proposals.c[name].label(name) for name in column_names))
        .add_columns(is_confident.label("is_confident"))
        .select_from(PROPOSALS_WITH_PREDICTIONS)
        .where(proposals.c.media_id.in_(media_ids), proposals.c.category == "person")
        .where(highest_confidence >= min_confidence)
    )
    from_labels = (
        select(*detections.c[column_names], detections.c.confidence >= DEFAULT_THRESHOLD)
        .where(detections.c.media_id.in_(media_ids), detections.c.category == "person")
        .where(detections.c.label_scope.is_not(None), detections.c.x.is_not(None))
    )
    return union_all(from_proposals, from_labels).order_by("media_id", "frame", "rank")


def _read_person_labels(connection: Connection, media_ids: Sequence[str]) -> dict[str, list[Label]]:
    person_labels = defaultdict[str, list[Label]](list)
    for media_id, labels in read_mapped_labels(connection, media_ids).items():
        for label in labels:
            if label.name == "person":
                person_labels[media_id].append(label)
    return person_labels


def _read_imported_person_boxes(
    connection: Connection, media_ids: Sequence[str]
) -> dict[str, list[Region]]:
    query = select(media.c.id, media.c.imported_boxes).where(
        media.c.id.in_(media_ids), media.c.imported_boxes.is_not(None)
    )
    regions = defaultdict[str, list[Region]](list)
    for media_id, imported_boxes in connection.execute(query):
        for imported in imported_boxes:
            if imported.category == "person" and imported.confidence >= DEFAULT_THRESHOLD:
                regions[media_id].append((imported.frame_number, imported.box))
    return regions
