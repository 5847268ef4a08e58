"""Keeps memory from removing, in silence, a box that is clear in its own frame.

Stage 2 learns that whatever stays in one position for days is background. That is also true of an
animal on a nest or in a den, so each clear box that it suppresses is compared with the camera's
other frames again. One that came and went, or changes its pose, is restored. One that never moves
stays suppressed and is flagged as static, for a person to confirm.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap.domain.boxes import compute_area, compute_array_iou, compute_intersection_area
from camtrap.domain.detections import DEFAULT_THRESHOLD, Detection
from camtrap.models.frame_difference import compare_region
from memory_store import MemoryContext

CLEAR_CONFIDENCE = 0.7
"""The single-frame confidence from which a box is never removed in silence."""

_SUPPRESSED_BELOW = 0.5
_RESTORED_CONFIDENCE = DEFAULT_THRESHOLD + 0.05
_MAX_SHARED_FRACTION = 0.5

# One frame is no evidence: a passing animal can hide a rock.
_MIN_FRAME_COUNT = 2
_MIN_IOU = 0.5

# Feature similarity. In a training camera's other frames, a rock stays above the first value
# through changes of light, and a passing animal rarely reaches it.
_PRESENT_SIMILARITY, _ABSENT_SIMILARITY = 0.75, 0.6

# Thumbnail correlations: of the whole frame, and inside the box.
_SAME_VIEW_CORRELATION = 0.5
_ABSENT_CORRELATION, _SAME_POSE_CORRELATION = 0.6, 0.98
_POSE_CHANGE_RATIO = 2


class _Motion(Enum):
    TRANSIENT = auto()
    RESTING = auto()
    STATIC = auto()


class ReviewedDetections(NamedTuple):
    """One frame's detections, and the ranks of those that are static."""

    detections: list[Detection]
    static_ranks: list[int]


def restore_clear_detections(
    detections: list[Detection], memory: MemoryContext
) -> ReviewedDetections:
    """Restore or flag each of one frame's clear boxes that stage 2 has suppressed."""
    reviewed, static_ranks = list(detections), []
    for index, detection in enumerate(detections):
        if (
            detection.single_frame_confidence < CLEAR_CONFIDENCE
            or detection.confidence >= _SUPPRESSED_BELOW
            or _is_duplicate(detection, reviewed)
        ):
            continue
        match _classify_motion(detection.rank, memory):
            case _Motion.STATIC:
                static_ranks.append(detection.rank)
            case _Motion.RESTING:
                reviewed[index] = detection._replace(confidence=detection.single_frame_confidence)
            case _Motion.TRANSIENT:
                confidence = max(detection.confidence, _RESTORED_CONFIDENCE)
                reviewed[index] = detection._replace(confidence=confidence)
    return ReviewedDetections(reviewed, static_ranks)


def _is_duplicate(detection: Detection, detections: list[Detection]) -> bool:
    """Return whether a more confident, exported box covers the same object."""
    if detection.box is None:
        return False
    area = compute_area(detection.box)
    return any(
        compute_intersection_area(detection.box, other.box) > _MAX_SHARED_FRACTION * area
        for other in detections
        if other.box
        and other.confidence > detection.confidence
        and other.confidence >= DEFAULT_THRESHOLD
    )


def _classify_motion(rank: int, memory: MemoryContext) -> _Motion:
    """Compare proposal `rank` with the same region of the camera's background frames."""
    if len(memory.background.thumbnails) < _MIN_FRAME_COUNT:
        return _Motion.TRANSIENT
    similarity = _compute_similarity(rank, memory)
    is_present = similarity >= _PRESENT_SIMILARITY
    if is_present.sum() < _MIN_FRAME_COUNT:
        return _Motion.TRANSIENT
    proposals, times = memory.frame.entries, memory.background.entries.times[:, 0]
    seen_times = np.append(times[is_present], proposals.times[rank])
    is_absent = similarity < _ABSENT_SIMILARITY
    is_absent_before = is_absent & (times < seen_times.min())
    is_absent_after = is_absent & (times > seen_times.max())
    # One unbroken stay needs no comparable light. A rock that only daylight shows has gaps.
    is_unbroken = not (is_absent & ~is_absent_before & ~is_absent_after).any()
    if is_unbroken and is_absent_before.any() and is_absent_after.any():
        return _Motion.RESTING
    region = compare_region(
        proposals.boxes[rank], memory.frame.thumbnail, memory.background.thumbnails
    )
    is_same_view = region.frame_correlation > _SAME_VIEW_CORRELATION
    has_changed = is_same_view & (
        (is_absent & (region.inside_correlation < _ABSENT_CORRELATION))
        | (
            (region.change_ratio > _POSE_CHANGE_RATIO)
            & (region.inside_correlation < _SAME_POSE_CORRELATION)
        )
    )
    if has_changed.sum() < _MIN_FRAME_COUNT:
        return _Motion.STATIC
    # A fallen branch also arrives, but it never leaves and never moves again.
    return _Motion.STATIC if is_absent_before[has_changed].all() else _Motion.RESTING


def _compute_similarity(rank: int, memory: MemoryContext) -> NDArray[np.float32]:
    """Return, for each background frame, the best similarity of a proposal in the same position."""
    proposals, others = memory.frame.entries, memory.background.entries
    iou = compute_array_iou(proposals.boxes[rank], others.boxes)
    similarity = others.features.astype(np.float32) @ proposals.features[rank].astype(np.float32)
    best: NDArray[np.float32] = np.where(iou >= _MIN_IOU, similarity, -1).max(axis=1)
    return best
