"""Queries for reviewing the model: suppressed boxes, the evidence for a score, and the audit."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, exists, func, select

from camtrap.db.predictions import FINAL_CONFIDENCE, PROPOSALS_WITH_PREDICTIONS
from camtrap.db.proposals import build_proposal_join
from camtrap.db.rows import decode_box
from camtrap.db.schema import (
    BOX_COLUMNS,
    IS_ACTIVE_LABEL,
    detections,
    embeddings,
    labels,
    media,
    proposals,
)
from camtrap.domain.boxes import Box, is_same_box
from camtrap.domain.detections import BY_PERSON
from camtrap.domain.labels import NOT_ANIMALS
from camtrap.domain.media import EXCLUDED_CAMERA

_MAX_SUPPRESSED_COUNT = 500
_MAX_AUDIT_SIZE = 3000


class SuppressedDetection(NamedTuple):
    """A box that would be exported if there were no memory."""

    captured_at: str | None
    media_id: str
    frame: int
    category: str
    x: float
    y: float
    width: float
    height: float

    @property
    def box(self) -> Box:
        """The four coordinates as a `Box`."""
        return Box(self.x, self.y, self.width, self.height)


class ProposalEvidence(NamedTuple):
    """A proposal's confidence at each step, its embedding, and what stage 2 attended to."""

    category: str
    single_frame_confidence: float
    detector_confidence: float
    """After attention to memory."""
    confidence: float
    """After the classifier's adjustment."""
    feature: bytes
    attended: list[list[Any]]
    """For short-term and long-term memory, pairs of a frame key and its attention weight."""


class AuditProgress(NamedTuple):
    """The state of the audit of media in which the model found nothing."""

    checked_count: int
    missed_count: int
    """How many of the checked media contain an animal."""
    next_media_id: str | None


def list_suppressed_detections(
    connection: Connection, camera: str, threshold: float
) -> list[SuppressedDetection]:
    """Return the newest boxes of `camera` that memory has lowered below `threshold`."""
    query = (
        select(media.c.captured_at, *detections.c["media_id", "frame", "category", *BOX_COLUMNS])
        .join_from(media, detections)
        .where(
            media.c.camera == camera,
            detections.c.single_frame_confidence >= threshold,
            detections.c.confidence < threshold,
        )
        .order_by(media.c.captured_at.desc())
        .limit(_MAX_SUPPRESSED_COUNT)
    )
    return list(map(SuppressedDetection._make, connection.execute(query)))


def find_proposal_evidence(
    connection: Connection, media_id: str, frame: int, box: Box
) -> ProposalEvidence | None:
    """Return the proposal that best matches `box`, among those that have an embedding."""
    query = (
        select(proposals, FINAL_CONFIDENCE.label("final_confidence"))
        .add_columns(embeddings.c.feature, embeddings.c.attended)
        .select_from(PROPOSALS_WITH_PREDICTIONS)
        .join(embeddings, build_proposal_join(embeddings))
        .where(proposals.c.media_id == media_id, proposals.c.frame == frame)
    )
    candidates = [row for row in connection.execute(query) if is_same_box(decode_box(row), box)]
    if not candidates:
        return None

    def compute_distance(row: Row[Any]) -> float:
        return sum(abs(first - second) for first, second in zip(decode_box(row), box, strict=True))

    nearest = min(candidates, key=compute_distance)
    return ProposalEvidence(
        category=nearest.category,
        single_frame_confidence=nearest.single_frame_confidence,
        detector_confidence=nearest.confidence,
        confidence=nearest.final_confidence,
        feature=nearest.feature,
        attended=nearest.attended,
    )


def get_audit_progress(connection: Connection, threshold: float) -> AuditProgress:
    """Return how far a person has checked the media without a proposal at `threshold`.

    Ids are hashes, so their order is random but stable. Only the unbroken run from the first id
    counts, since a blank that a person chose to label is not a random sample.
    """
    has_proposal = (
        select(proposals.c.rank)
        .select_from(PROPOSALS_WITH_PREDICTIONS)
        .where(proposals.c.media_id == media.c.id)
        .where(func.max(FINAL_CONFIDENCE, proposals.c.confidence) >= threshold)
        .exists()
    )
    has_label = exists().where(
        labels.c.media_id == media.c.id, labels.c.source == BY_PERSON, IS_ACTIVE_LABEL
    )
    has_animal_label = has_label.where(labels.c.name.not_in(NOT_ANIMALS))
    # The concatenation keeps SQLite from using a camera index, so that it scans in order of id.
    is_included = (media.c.camera + "") != EXCLUDED_CAMERA
    query = select(media.c.id, has_label, has_animal_label).where(~has_proposal, is_included)
    query = query.order_by(media.c.id).limit(_MAX_AUDIT_SIZE)
    checked_count = missed_count = 0
    for media_id, is_checked, is_missed in connection.execute(query):
        if not is_checked:
            return AuditProgress(checked_count, missed_count, media_id)
        checked_count += 1
        if is_missed:
            missed_count += 1
    return AuditProgress(checked_count, missed_count, None)
