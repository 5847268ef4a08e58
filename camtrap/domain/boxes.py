"""The box type and its geometry.

A `Box` is always x, y, width and height, as fractions of the upright image. Only the model's
arrays and tensors, and the memory bank, hold corners (xyxy), and their docstrings say so.
"""

from collections.abc import Sequence
from typing import NamedTuple

from camtrap.domain.arrays import Floats

SAME_BOX_IOU = 0.5


class Box(NamedTuple):
    """A rectangle, from the top left of the upright image and in fractions of its size."""

    x: float
    y: float
    width: float
    height: float


def box_from_corners(corners: Sequence[float]) -> Box:
    """Convert left, top, right and bottom to a `Box`."""
    left, top, right, bottom = corners
    return Box(left, top, right - left, bottom - top)


def compute_area(box: Box) -> float:
    """Return the fraction of the image that `box` covers."""
    return box[2] * box[3]


def compute_intersection_area(first: Box, second: Box) -> float:
    """Return the fraction of the image that both boxes cover."""
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    return max(0, width) * max(0, height)


def is_same_box(first: Box | None, second: Box | None) -> bool:
    """Return whether both boxes exist and their intersection over union is at least 0.5."""
    if not (first and second):
        return False
    intersection = compute_intersection_area(first, second)
    union = compute_area(first) + compute_area(second) - intersection
    return intersection >= SAME_BOX_IOU * union


def compute_array_iou(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union of xyxy arrays [..., 4], whose leading axes broadcast."""
    top_left = first[..., :2].clip(min=second[..., :2])
    bottom_right = first[..., 2:].clip(max=second[..., 2:])
    intersection = (bottom_right - top_left).clip(min=0).prod(-1)
    first_area = (first[..., 2:] - first[..., :2]).prod(-1)
    second_area = (second[..., 2:] - second[..., :2]).prod(-1)
    iou: Floats = intersection / (first_area + second_area - intersection).clip(min=1e-12)
    return iou
