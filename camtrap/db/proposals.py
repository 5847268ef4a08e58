"""Stores the output of stage 2: each frame's proposals, and their embeddings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.rows import batch_ids, encode_box
from camtrap.db.schema import embeddings, label_matches, media, predictions, proposals
from camtrap.domain.arrays import Floats
from camtrap.domain.boxes import Box
from camtrap.domain.detections import DEFAULT_THRESHOLD, Detection, ProposalSource

MIN_CLASSIFICATION_CONFIDENCE = 0.05
"""The confidence from which a proposal is given to the species classifier."""

# Stage 1 keeps an imported box as it is, but for rounding to float32.
_CORNER_TOLERANCE = 1e-5

_PROPOSAL_TABLES = (proposals, embeddings, predictions, label_matches)
_DELETE_BY_FRAME = [
    delete(table).filter_by(media_id=bindparam("media_id"), frame=bindparam("frame"))
    for table in _PROPOSAL_TABLES
]
_INSERT_PROPOSAL = insert(proposals)
_INSERT_EMBEDDING = insert(embeddings)
_SELECT_IMPORTED_BOXES = select(media.c.id, media.c.imported_boxes).where(
    media.c.id.in_(bindparam("media_ids")), media.c.imported_boxes.is_not(None)
)
_RAISE_PEAK_CONFIDENCE = (
    update(media)
    .filter_by(id=bindparam("media_id"))
    .values(peak_confidence=func.max(media.c.peak_confidence, bindparam("confidence")))
)


class ProposalKey(NamedTuple):
    """The primary key of a proposal."""

    media_id: str
    frame: int
    rank: int


class ProposalEmbedding(NamedTuple):
    """A proposal's stage-1 feature, and the evidence for its stage-2 score."""

    rank: int
    feature: bytes
    """Little-endian float16."""
    attended: object
    """For short-term and long-term memory, the frames with the highest attention weights."""


@dataclass(frozen=True)
class FrameProposals:
    """The output of stage 2 for one frame."""

    media_id: str
    frame: int
    detections: Sequence[Detection]
    static_ranks: Collection[int] = ()
    embeddings: Sequence[ProposalEmbedding] = ()
    stage_one_boxes: Floats | None = None
    """[proposals, 4] by rank, xyxy. They identify the proposals that were imported."""


def needs_embedding(detection: Detection) -> bool:
    """Return whether `detection` may be classified, or be reviewed as suppressed by memory."""
    return (
        detection.confidence >= MIN_CLASSIFICATION_CONFIDENCE
        or detection.single_frame_confidence >= DEFAULT_THRESHOLD
    )


def build_proposal_join(table: Table) -> ColumnElement[bool]:
    """Return the condition that joins `table` to `proposals` by their key."""
    return (
        (table.c.media_id == proposals.c.media_id)
        & (table.c.frame == proposals.c.frame)
        & (table.c.rank == proposals.c.rank)
    )


def store_proposals(connection: Connection, frames: Sequence[FrameProposals]) -> None:
    """Replace the proposals of `frames`, and delete the rows that refer to the old ones.

    The caller must call `resolve_detections` for their media before it commits.
    """
    if not frames:
        return
    frame_keys = [{"media_id": frame.media_id, "frame": frame.frame} for frame in frames]
    for statement in _DELETE_BY_FRAME:
        connection.execute(statement, frame_keys)

    imported_boxes = _read_imported_boxes(connection, {frame.media_id for frame in frames})
    proposal_rows = [
        _encode_proposal(frame, detection, imported_boxes.get(frame.media_id, ()))
        for frame in frames
        for detection in frame.detections
    ]
    if proposal_rows:
        connection.execute(_INSERT_PROPOSAL, proposal_rows)
        _raise_peak_confidences(connection, frames)

    embedding_rows = [
        _encode_embedding(frame, embedding) for frame in frames for embedding in frame.embeddings
    ]
    if embedding_rows:
        connection.execute(_INSERT_EMBEDDING, embedding_rows)


def delete_proposals(connection: Connection, media_ids: Iterable[str]) -> None:
    """Delete the proposals of `media_ids`, and the rows that refer to them."""
    for batch in batch_ids(media_ids):
        for table in _PROPOSAL_TABLES:
            connection.execute(delete(table).where(table.c.media_id.in_(batch)))


def _read_imported_boxes(connection: Connection, media_ids: Iterable[str]) -> dict[str, list[Box]]:
    boxes = defaultdict[str, list[Box]](list)
    for batch in batch_ids(media_ids):
        for row in connection.execute(_SELECT_IMPORTED_BOXES, {"media_ids": batch}):
            boxes[row.id] = [imported.box for imported in row.imported_boxes]
    return boxes


def _find_source(frame: FrameProposals, rank: int, imported_boxes: Sequence[Box]) -> ProposalSource:
    if not imported_boxes or frame.stage_one_boxes is None:
        return ProposalSource.CAMTRAP
    imported_corners = np.array(imported_boxes)
    imported_corners[:, 2:] += imported_corners[:, :2]
    differences = np.abs(imported_corners.clip(0, 1) - frame.stage_one_boxes[rank].clip(0, 1))
    is_imported = (differences < _CORNER_TOLERANCE).all(axis=1).any()
    return ProposalSource.IMPORTED if is_imported else ProposalSource.CAMTRAP


def _encode_proposal(
    frame: FrameProposals, detection: Detection, imported_boxes: Sequence[Box]
) -> dict[str, Any]:
    return {
        "media_id": frame.media_id,
        "frame": frame.frame,
        "rank": detection.rank,
        "source": _find_source(frame, detection.rank, imported_boxes).value,
        "category": detection.category,
        "confidence": detection.confidence,
        "single_frame_confidence": detection.single_frame_confidence,
        "static": detection.rank in frame.static_ranks,
        **encode_box(detection.box),
    }


def _encode_embedding(frame: FrameProposals, embedding: ProposalEmbedding) -> dict[str, Any]:
    return {
        "media_id": frame.media_id,
        "frame": frame.frame,
        "rank": embedding.rank,
        "feature": embedding.feature,
        "attended": embedding.attended,
    }


def _raise_peak_confidences(connection: Connection, frames: Sequence[FrameProposals]) -> None:
    peaks = defaultdict[str, float](float)
    for frame in frames:
        for detection in frame.detections:
            peaks[frame.media_id] = max(
                peaks[frame.media_id], detection.confidence, detection.single_frame_confidence
            )
    rows = [{"media_id": media_id, "confidence": peak} for media_id, peak in peaks.items()]
    connection.execute(_RAISE_PEAK_CONFIDENCE, rows)
