"""Removes a frame's objects, using pixels from other frames of its camera."""

from itertools import islice

import numpy as np
from PIL import Image, ImageFilter

from camtrap.training.transforms.sample import Sample, convert_to_image, draw_box_mask

_MARGIN_PIXELS = 12
"""The border around a box that is also replaced, for tails and shadows."""

_MAX_BORDER_DIFFERENCE = 22
"""The mean absolute difference around the boxes above which the seam is visible."""

_MAX_REFERENCES = 16


def remove_objects(sample: Sample, references: list[Sample]) -> Sample | None:
    """Return `sample` as a blank, or None if none of the first `references` matches it."""
    if not len(sample.target.boxes):
        return sample
    hole = np.asarray(draw_box_mask(sample, _MARGIN_PIXELS)) > 0
    border = np.flatnonzero((np.asarray(draw_box_mask(sample, 2 * _MARGIN_PIXELS)) > 0) & ~hole)
    if not len(border):
        return None
    border_pixels = np.asarray(sample.image).reshape(-1, 3)[border].astype(np.float32)

    def compute_difference(reference: Sample) -> np.ndarray:
        return np.asarray(border_pixels - np.asarray(reference.image).reshape(-1, 3)[border])

    def is_occluded(reference: Sample) -> bool:
        boxes = (reference.target.boxes * reference.pixel_scale).astype(int)
        return any(hole[top:bottom, left:right].any() for left, top, right, bottom in boxes)

    usable = islice((item for item in references if not is_occluded(item)), _MAX_REFERENCES)
    best = min(usable, key=lambda item: abs(compute_difference(item)).mean(), default=None)
    if best is None or abs(compute_difference(best)).mean() > _MAX_BORDER_DIFFERENCE:
        return None
    background = convert_to_image(np.asarray(best.image) + compute_difference(best).mean(0))
    mask = draw_box_mask(sample, _MARGIN_PIXELS * 0.7).filter(ImageFilter.GaussianBlur(3))
    return Sample(Image.composite(background, sample.image, mask), sample.target.remove_boxes())
