"""Noisy copies of frame records, from which stage 2 learns when a repeated object is an animal."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from camtrap.domain.arrays import Floats
from camtrap.training.datasets import Target
from camtrap.training.sampling import SampleMetadata
from memory_store import SECONDS_PER_DAY, FrameRecord

_STAY_PROBABILITY, _RETURN_PROBABILITY = 0.1, 0.03
_STATIC_PROBABILITY, _FEEDER_PROBABILITY = 0.2, 0.45


@dataclass(frozen=True)
class LabeledRecord:
    """The stage-1 output for a sample, with its target."""

    record: FrameRecord
    target: Target
    metadata: SampleMetadata


def simulate_fixed_position(
    labeled: LabeledRecord, random: Generator
) -> tuple[LabeledRecord, list[FrameRecord]]:
    """Return a frame with its new target, and other frames with objects at the same positions.

    An object that is unchanged for hours is a resting animal, and one that is unchanged for days
    is a distractor. If the features repeat but the pixels do not, as at a feeder, it is an animal.
    """
    draw, boxes = random.random(), labeled.target.boxes
    is_feeder = draw > 1 - _FEEDER_PROBABILITY and len(boxes) > 0
    spans_days = draw < _STATIC_PROBABILITY or (is_feeder and random.random() < 0.7)
    record, *copies = _repeat_record(labeled.record, random, spans_days=spans_days)
    labeled = replace(labeled, record=record)
    if is_feeder:
        return labeled, _vary_box_contents(copies, record.thumbnail, boxes, random)
    if spans_days:
        metadata = replace(labeled.metadata, distractor_box=(0, 0, 1, 1))
        return LabeledRecord(record, labeled.target.remove_boxes(), metadata), copies
    return labeled, copies


def generate_repeats(records: list[FrameRecord], random: Generator) -> list[FrameRecord]:
    """Return noisy copies of some `records`, as if their animals had stayed or returned.

    Without them, stage 2 learns that whatever repeats is background, and suppresses grazing cattle.
    """
    copies: list[FrameRecord] = []
    for record in records:
        draw = random.random()
        if record.time is None or draw >= _STAY_PROBABILITY + _RETURN_PROBABILITY:
            continue
        if draw < _STAY_PROBABILITY:
            radius_seconds = np.exp(random.uniform(np.log(2), np.log(SECONDS_PER_DAY / 2)))
            similarity, max_count = random.uniform(0.9, 0.995), 40 if radius_seconds > 3600 else 10
        else:
            radius_seconds, similarity, max_count = (
                20 * SECONDS_PER_DAY,
                random.uniform(0.8, 0.98),
                10,
            )
        offsets = random.uniform(-radius_seconds, radius_seconds, random.integers(2, max_count))
        for offset in offsets:
            copy = replace(
                record, frame_key=f"copy{len(copies):09}", time=record.time + int(offset)
            )
            copies.append(_add_noise(copy, similarity, random))
    return copies


def _repeat_record(
    record: FrameRecord, random: Generator, *, spans_days: bool
) -> list[FrameRecord]:
    """Return `record` and its noisy copies: over days, within one day, or without times."""
    has_times = spans_days or random.random() < 0.8
    if spans_days:
        similarity = 1 - np.exp(random.uniform(-7, -3))
        radius_seconds, copy_count = (
            SECONDS_PER_DAY * random.uniform(3, 20),
            random.integers(12, 30),
        )
    else:
        similarity = 1 - np.exp(random.uniform(-7, -2.3))
        radius_seconds = SECONDS_PER_DAY * random.uniform(0.02, 0.5)
        copy_count = random.integers(1, 30 if has_times else 12)
    burst_times = random.uniform(-20, 20, random.choice([0, 0, 2, 6]))
    times = np.append(random.uniform(-radius_seconds, radius_seconds, copy_count), burst_times)
    copies = (
        replace(record, frame_key=f"copy{index:09}", time=int(time) if has_times else None)
        for index, time in enumerate(times)
    )
    original = replace(record, time=0 if has_times else None)
    return [original, *(_add_noise(copy, similarity, random) for copy in copies)]


def _vary_box_contents(
    copies: list[FrameRecord], thumbnail: NDArray[np.uint8], boxes: Floats, random: Generator
) -> list[FrameRecord]:
    """Give all `copies` the same background inside `boxes`, or every one a different animal."""
    if random.random() < 0.5:
        background = _shuffle_regions(thumbnail, boxes, random)
        logit_offset = np.float32(random.uniform(0, 3))
        copies = [
            replace(copy, thumbnail=background, logits=copy.logits - logit_offset)
            for copy in copies
        ]
    else:
        copies = [
            replace(copy, thumbnail=_shuffle_regions(thumbnail, boxes, random)) for copy in copies
        ]
    return [_add_noise(copy, 0.999, random) for copy in copies]


def _shuffle_regions(
    thumbnail: NDArray[np.uint8], boxes: Floats, random: Generator
) -> NDArray[np.uint8]:
    """Replace a vertical strip of every box with pixels from elsewhere in `thumbnail`."""
    result = thumbnail.copy()
    shifted = np.roll(thumbnail, random.integers(8, 40, 2) * random.choice([-1, 1], 2), (0, 1))
    for left, top, right, bottom in boxes * (thumbnail.shape[::-1] * 2):
        width = (right - left) * random.uniform(0.15, 1)
        start = random.uniform(left, max(left, right - width))
        strip = np.s_[int(top) : int(bottom) + 1, int(start) : int(start + width) + 2]
        result[strip] = shifted[strip]
    return result


def _add_noise(record: FrameRecord, similarity: float, random: Generator) -> FrameRecord:
    """Perturb `record` so that its features have about this cosine `similarity` to the old."""
    sigma = np.sqrt((1 / similarity**2 - 1) / record.features.shape[1])
    features = record.features + random.normal(0, sigma, record.features.shape)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    sizes = np.tile(record.boxes[:, 2:] - record.boxes[:, :2], 2)
    boxes = record.boxes + sizes * random.normal(0, 0.5 * (1 - similarity), sizes.shape)
    logits = record.logits + random.normal(0, 0.1 + 2 * (1 - similarity), record.logits.shape)
    noise = random.normal(0.5, 0.3 + 25 * (1 - similarity), record.thumbnail.shape)
    thumbnail = record.thumbnail * random.uniform(0.85, 1.15) + noise
    return replace(
        record,
        boxes=boxes.astype(np.float32),
        logits=logits.astype(np.float32),
        features=features.astype(np.float16),
        thumbnail=thumbnail.clip(0, 255).astype(np.uint8),
    )
