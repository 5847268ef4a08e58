"""Derives `detections` and `label_matches` from proposals, predictions and labels.

`resolve_detections` is the only writer of both tables.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exists, insert, literal, select

from camtrap.db.frames import read_frame_numbers
from camtrap.db.mappings import read_mapped_labels
from camtrap.db.predictions import FINAL_CONFIDENCE, PROPOSALS_WITH_PREDICTIONS
from camtrap.db.proposals import build_proposal_join
from camtrap.db.rows import batch_ids, decode_box, encode_box
from camtrap.db.schema import BOX_COLUMNS, detections, label_matches, predictions, proposals
from camtrap.domain.detections import BY_MODEL, Detection
from camtrap.domain.label_resolution import (
    FrameDetection,
    LabelDetection,
    find_nearest_frame,
    resolve_labels,
)
from camtrap.domain.labels import Label

IS_OVERRIDDEN = exists().where(build_proposal_join(label_matches))
"""A condition on `proposals`: a label replaces or removes the proposal."""

_ALL_FRAMES = (0, sys.maxsize)

_DELETE_LABEL_MATCHES = delete(label_matches).where(
    label_matches.c.media_id.in_(bindparam("media_ids"))
)
_DELETE_DETECTIONS = delete(detections).where(
    detections.c.media_id.in_(bindparam("media_ids")),
    detections.c.frame.between(bindparam("first_frame"), bindparam("last_frame")),
)
_SELECT_MODEL_OUTPUT = (
    select(
        *proposals.c["media_id", "frame", "rank", "category", "single_frame_confidence"],
        *proposals.c[BOX_COLUMNS],
        *predictions.c["species", "species_confidence"],
    )
    .select_from(PROPOSALS_WITH_PREDICTIONS)
    .where(proposals.c.media_id.in_(bindparam("media_ids")))
)
_SELECT_PROPOSALS = _SELECT_MODEL_OUTPUT.add_columns(proposals.c.confidence).order_by(
    *proposals.primary_key
)
_SELECT_MODEL_DETECTIONS = _SELECT_MODEL_OUTPUT.add_columns(
    FINAL_CONFIDENCE.label("confidence"), literal(BY_MODEL).label("labelled_by")
).where(
    proposals.c.frame.between(bindparam("first_frame"), bindparam("last_frame")), ~IS_OVERRIDDEN
)
_INSERT_MODEL_DETECTIONS = insert(detections).from_select(
    _SELECT_MODEL_DETECTIONS.selected_columns.keys(), _SELECT_MODEL_DETECTIONS
)


def resolve_detections(
    connection: Connection, media_ids: Iterable[str], *, changed_frames: Collection[int] = ()
) -> None:
    """Rewrite the detections of `media_ids` from their proposals, predictions and labels.

    Args:
        connection: A connection in a write transaction.
        media_ids: The media whose inputs may have changed.
        changed_frames: The frame numbers that have changed, if no label has. It keeps a long
            video from being rewritten for each batch of its frames. By default, all frames.
    """
    frame_range = (min(changed_frames), max(changed_frames)) if changed_frames else _ALL_FRAMES
    for batch in batch_ids(media_ids):
        connection.execute(_DELETE_LABEL_MATCHES, {"media_ids": batch})
        labels = read_mapped_labels(connection, batch)
        if unlabelled_ids := [media_id for media_id in batch if media_id not in labels]:
            _replace_with_proposals(connection, unlabelled_ids, frame_range)
        if labels:
            _apply_labels(connection, labels)


def _replace_with_proposals(
    connection: Connection, media_ids: Sequence[str], frame_range: tuple[int, int]
) -> None:
    """Replace the detections in the inclusive `frame_range` with the proposals not overridden."""
    first_frame, last_frame = frame_range
    parameters = {"media_ids": media_ids, "first_frame": first_frame, "last_frame": last_frame}
    connection.execute(_DELETE_DETECTIONS, parameters)
    connection.execute(_INSERT_MODEL_DETECTIONS, parameters)


def _apply_labels(connection: Connection, labels: Mapping[str, Sequence[Label]]) -> None:
    media_ids = list(labels)
    proposals_by_media = _read_proposals(connection, media_ids)
    match_rows, detection_rows = [], []
    # Labelled media without frames are not stored, for example after they were removed.
    for media_id, frame_numbers in read_frame_numbers(connection, media_ids).items():
        media_proposals = proposals_by_media[media_id]
        resolution = resolve_labels(media_proposals, labels[media_id], min(frame_numbers))
        match_rows += [
            {
                "media_id": media_id,
                "frame": proposal.frame,
                "rank": proposal.detection.rank,
                "name": match.name,
                "label_source": match.label_source,
            }
            for proposal, match in resolution.matches.items()
        ]
        first_rank = 1 + max((proposal.detection.rank for proposal in media_proposals), default=-1)
        for rank, added in enumerate(resolution.added, first_rank):
            frame = find_nearest_frame(frame_numbers, added.frame)
            key = {"media_id": media_id, "frame": frame, "rank": rank}
            detection_rows.append(key | _encode_label_detection(added))
    if match_rows:
        connection.execute(insert(label_matches), match_rows)
    _replace_with_proposals(connection, media_ids, _ALL_FRAMES)
    if detection_rows:
        connection.execute(insert(detections), detection_rows)


def _read_proposals(
    connection: Connection, media_ids: Sequence[str]
) -> defaultdict[str, list[FrameDetection]]:
    """Return each media's proposals, with their predicted species and stage-2 confidence."""
    proposals_by_media = defaultdict[str, list[FrameDetection]](list)
    for row in connection.execute(_SELECT_PROPOSALS, {"media_ids": media_ids}):
        detection = Detection(
            category=row.category,
            confidence=row.confidence,
            single_frame_confidence=row.single_frame_confidence,
            box=decode_box(row),
            species=row.species,
            rank=row.rank,
        )
        proposals_by_media[row.media_id].append(FrameDetection(row.frame, detection))
    return proposals_by_media


def _encode_label_detection(added: LabelDetection) -> dict[str, Any]:
    detection = added.detection
    return {
        "category": detection.category,
        "confidence": detection.confidence,
        "single_frame_confidence": detection.single_frame_confidence,
        "species": detection.species,
        "species_confidence": detection.species_confidence,
        "labelled_by": detection.labelled_by,
        "individuals": detection.individuals,
        "label_scope": added.scope.value,
        **encode_box(detection.box),
    }
