"""Explains a detection's confidence by the frames that the attention heads weighted most."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from camtrap.config import Config
from camtrap.db.connection import Connection
from camtrap.db.results import MediaResult
from camtrap.db.review import ProposalEvidence, find_proposal_evidence
from camtrap.domain.boxes import Box
from camtrap.domain.media import parse_frame_key
from camtrap.services.media import NotFoundError, find_media_result, get_media_result
from camtrap.services.survey_index import open_existing_database
from camtrap.utils.time import iso_to_seconds


@dataclass(frozen=True)
class AttendedFrame:
    """A frame of the memory bank that contributed to a score."""

    result: MediaResult
    frame: int
    weight: float
    """The mean over the attention heads."""
    seconds_earlier: int | None
    """Negative for a later frame, and None if either frame has no time."""


@dataclass(frozen=True)
class Explanation:
    """A box's confidence after each stage, and the frames behind the change."""

    category: str
    single_frame_confidence: float
    detector_confidence: float
    """After attention, and before the labels of other frames were applied."""
    confidence: float
    short_term: list[AttendedFrame]
    long_term: list[AttendedFrame]


def explain_detection(config: Config, media_id: str, frame: int, box: Box) -> Explanation:
    """Explain the model's box that is nearest to `box`.

    Raises:
        NotFoundError: If the media does not exist, or the model has no box there.
    """
    with open_existing_database(config.state) as connection:
        captured_at = get_media_result(connection, media_id).captured_at
        stored = get_embedding_at(connection, media_id, frame, box)
        short_term, long_term = stored.attended
        return Explanation(
            category=stored.category,
            single_frame_confidence=stored.single_frame_confidence,
            detector_confidence=stored.detector_confidence,
            confidence=stored.confidence,
            short_term=_load_attended_frames(connection, short_term, captured_at),
            long_term=_load_attended_frames(connection, long_term, captured_at),
        )


def get_embedding_at(
    connection: Connection, media_id: str, frame: int, box: Box
) -> ProposalEvidence:
    """Return the model's box that is nearest to `box`, or raise NotFoundError if none overlaps."""
    stored = find_proposal_evidence(connection, media_id, frame, box)
    if stored is None:
        raise NotFoundError(f"the model has no box at {list(box)} in frame {frame}")
    return stored


def _load_attended_frames(
    connection: Connection, weights: Iterable[Sequence[Any]], captured_at: str | None
) -> list[AttendedFrame]:
    """Resolve (frame key, weight) pairs, omitting media that were removed since the scoring."""
    frames = []
    for frame_key, weight in weights:
        media_id, frame = parse_frame_key(frame_key)
        result = find_media_result(connection, media_id)
        if result is None:
            continue
        seconds_earlier = None
        if captured_at and result.captured_at:
            seconds_earlier = iso_to_seconds(captured_at) - iso_to_seconds(result.captured_at)
        frames.append(AttendedFrame(result, frame, weight, seconds_earlier))
    return frames
