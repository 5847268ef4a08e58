"""Flips, crops and mosaics, including the partial views that camera traps often capture."""

from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageOps

from camtrap.domain.arrays import Floats
from camtrap.domain.detections import CATEGORIES
from camtrap.models.transform import INPUT_SIZE
from camtrap.training.datasets import ANIMAL_INDEX, Target, concatenate_targets
from camtrap.training.transforms.sample import Sample, compute_areas

_BACKGROUND_ATTEMPTS = 30
_SUBJECT_CATEGORIES = (ANIMAL_INDEX, CATEGORIES.index("person"))


def flip_sample(sample: Sample) -> Sample:
    """Flip horizontally."""
    boxes = sample.target.boxes.copy()
    boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return Sample(ImageOps.mirror(sample.image), replace(sample.target, boxes=boxes))


def flip_randomly(sample: Sample, random: Random) -> Sample:
    """Flip horizontally with probability 0.5."""
    return flip_sample(sample) if random.random() < 0.5 else sample


def crop_randomly(sample: Sample, scale: float, random: Random) -> Sample:
    """Crop a window whose sides are `scale` times the image's."""
    return _crop_window(sample, _sample_window(scale, random))


def crop_near_object(sample: Sample, random: Random) -> Sample:
    """Crop a window of random scale and aspect ratio that contains a point of a random object."""
    size = random.uniform(0.4, 1) * np.array([random.uniform(0.8, 1.2), random.uniform(0.8, 1.2)])
    size = size.clip(max=1)
    boxes = sample.target.boxes[~sample.target.is_ignored].tolist() or [[0, 0, 1, 1]]
    left, top, right, bottom = random.choice(boxes)
    point = np.array([random.uniform(left, right), random.uniform(top, bottom)])
    start = (point - size * [random.random(), random.random()]).clip(0, 1 - size)
    return _crop_window(sample, np.concatenate([start, start + size]).astype(np.float32))


def crop_legs(sample: Sample, random: Random) -> Sample | None:
    """Crop the lower part of the largest animal or person, as a low camera sees it."""
    if not (box := _find_largest_subject(sample.target)):
        return None
    left, top, right, bottom = box
    y = top + (bottom - top) * random.uniform(0.4, 0.7)
    scale = min(1 - y, (bottom - y) / random.uniform(0.4, 0.8))
    if scale < 0.3 or bottom > 0.97:
        return None
    x = min(max((left + right) / 2 - scale * random.uniform(0.3, 0.7), 0), 1 - scale)
    return _crop_window(sample, _create_window(x, y, scale))


def crop_at_edge(sample: Sample, random: Random) -> Sample | None:
    """Crop so that only a part of the largest animal or person is left at the image's edge."""
    if not (box := _find_largest_subject(sample.target)):
        return None
    left, top, right, bottom = box
    if left < 1 - right:
        sample, left, right = flip_sample(sample), 1 - right, 1 - left
    edge = left + (right - left) * random.uniform(0.18, 0.45)
    # A window much shorter than the subject might show only an empty corner of its box.
    min_scale = max(0.3, 0.75 * (bottom - top))
    if edge < min_scale:
        return None
    scale = random.uniform(min_scale, edge)
    y = min(max((top + bottom) / 2 - scale * random.uniform(0.3, 0.7), 0), 1 - scale)
    return _crop_window(sample, _create_window(edge - scale, y, scale))


def crop_inside_object(sample: Sample, random: Random) -> Sample | None:
    """Crop a window that the largest animal or person fills."""
    if not (box := _find_largest_subject(sample.target)):
        return None
    left, top, right, bottom = box
    scale = min(right - left, bottom - top) * random.uniform(0.35, 0.7)
    if scale < 0.18:
        return None
    x = left + (right - left - scale) * random.uniform(0.3, 0.7)
    y = top + (bottom - top - scale) * random.uniform(0.3, 0.7)
    return _crop_window(sample, _create_window(x, y, scale))


def crop_background(sample: Sample, random: Random) -> Sample | None:
    """Crop the largest window found that has no animal and few other objects."""
    for scale in np.linspace(0.95, 0.28, _BACKGROUND_ATTEMPTS):
        window = _sample_window(scale, random)
        target = crop_target(sample.target, window)
        if ANIMAL_INDEX not in target.categories and compute_areas(target.boxes).sum() < 0.08:
            return _crop_window(sample, window)
    return None


def build_mosaic(samples: list[Sample], side_count: int) -> Sample:
    """Tile `side_count` x `side_count` samples into an image of twice INPUT_SIZE."""
    width, height = (2 * length // side_count for length in INPUT_SIZE)
    image = Image.new("RGB", (width * side_count, height * side_count))
    targets = []
    for index, sample in enumerate(samples):
        row, column = divmod(index, side_count)
        image.paste(sample.image.resize((width, height)), (column * width, row * height))
        boxes = (sample.target.boxes + np.array([column, row] * 2, np.float32)) / side_count
        targets.append(replace(sample.target, boxes=boxes.astype(np.float32)))
    return Sample(image, concatenate_targets(targets))


def crop_target(target: Target, window: Floats) -> Target:
    """Return the boxes as fractions of the box `window`. Those mostly outside it are ignored."""
    unclipped = (target.boxes - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
    boxes = unclipped.clip(0, 1)
    areas = compute_areas(boxes)
    is_truncated = (areas < 0.2 * compute_areas(unclipped)) & (areas < 0.3)
    cropped = replace(target, boxes=boxes, is_ignored=target.is_ignored | is_truncated)
    return cropped.select_boxes(areas > 0)


def _create_window(x: float, y: float, scale: float) -> Floats:
    return np.array([x, y, x + scale, y + scale], np.float32)


def _sample_window(scale: float, random: Random) -> Floats:
    return _create_window(random.uniform(0, 1 - scale), random.uniform(0, 1 - scale), scale)


def _crop_window(sample: Sample, window: Floats) -> Sample:
    left, top, right, bottom = (window.clip(0, 1) * sample.pixel_scale).tolist()
    image = sample.image.resize(sample.image.size, box=(left, top, right, bottom))
    return Sample(image, crop_target(sample.target, window))


def _find_largest_subject(target: Target) -> list[float] | None:
    for category in _SUBJECT_CATEGORIES:
        boxes = target.boxes[(target.categories == category) & ~target.is_ignored]
        if len(boxes):
            return list(boxes[compute_areas(boxes).argmax()].tolist())
    return None
