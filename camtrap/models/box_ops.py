"""Geometry of xyxy box tensors [..., 4]. Leading axes broadcast."""

import torch
from torch import Tensor

_MIN_SIDE = 1e-3


def box_size(boxes: Tensor) -> Tensor:
    """Return width and height [..., 2], never zero."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=_MIN_SIDE)


def box_center(boxes: Tensor) -> Tensor:
    """Return x and y [..., 2]."""
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def box_intersection(first: Tensor, second: Tensor) -> Tensor:
    """Return the area that both boxes cover."""
    top_left = torch.maximum(first[..., :2], second[..., :2])
    bottom_right = torch.minimum(first[..., 2:], second[..., 2:])
    return (bottom_right - top_left).clamp(min=0).prod(-1)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over union."""
    intersection = box_intersection(first, second)
    return intersection / (box_size(first).prod(-1) + box_size(second).prod(-1) - intersection)
