"""Trains a dense head on cached backbone features."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, dropout
from torchvision.ops import generalized_box_iou_loss

from camtrap.domain.detections import CATEGORIES
from camtrap.models.box_ops import box_iou
from camtrap.models.proposal_head import CELLS_PER_PATCH, ProposalHead, compute_cell_centers
from camtrap.models.runtimes.base import BackboneRuntime
from camtrap.training.datasets import Target
from camtrap.training.engine import Schedule, optimize_model
from camtrap.training.feature_cache import Example, load_features
from camtrap.training.sampling import SampleKind
from camtrap.utils.progress import Progress

_CHANNEL_DROPOUT = 0.15

_SAMPLING_WEIGHTS = {
    SampleKind.PHOTOGRAPH: 1,
    SampleKind.FRAME: 2,
    SampleKind.AUGMENTED_FRAME: 2,
    SampleKind.SYNTHETIC_FRAME: 0.5,
}
_MODEL_LABELED_WEIGHT = 0.7

# A box whose sides are both shorter than this many patches is ignored.
_MIN_BOX_PATCHES = 0.5

_get_cell_centers = cache(compute_cell_centers)


class CellTargets(NamedTuple):
    """The targets of a dense head. The leading axes are [batch, cells]."""

    boxes: Tensor
    categories: Tensor
    """One-hot for a positive cell, and otherwise zeros."""
    weights: Tensor
    """Zero for a cell that is not positive."""
    is_supervised: Tensor
    """For every category, whether the cell contributes to the classification loss."""


def get_sampling_weight(example: Example) -> float:
    """Return the relative probability with which `example` is drawn into a batch."""
    metadata = example.metadata
    # A single frame cannot distinguish a synthetic distractor from an animal.
    if metadata.distractor_box or not example.target.has_supervision:
        return 0
    weight = _SAMPLING_WEIGHTS[metadata.kind] * metadata.weight
    return weight * _MODEL_LABELED_WEIGHT if metadata.is_model_labeled else weight


def train_dense_head(
    head: ProposalHead,
    examples: Sequence[Example],
    schedule: Schedule,
    runtime: BackboneRuntime,
    title: str,
    progress: Progress,
) -> None:
    """Train `head` in place, on the runtime's device."""
    random, device = Random(schedule.seed), runtime.device
    dtype = torch.bfloat16 if runtime.fast_bfloat16 else torch.float32
    cumulative_weights = list(accumulate(map(get_sampling_weight, examples)))
    head.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_batch_loss() -> Tensor:
        batch = random.choices(examples, cum_weights=cumulative_weights, k=schedule.batch_size)
        patches = load_features([example.features for example in batch], device, dtype)
        batch_size, row_count, column_count, channel_count = patches.shape
        patches *= dropout(patches.new_ones(batch_size, 1, 1, channel_count), _CHANNEL_DROPOUT)
        with torch.autocast(device.type, torch.bfloat16, enabled=runtime.fast_bfloat16):
            logits, boxes = head(patches)
        targets = [example.target for example in batch]
        return _compute_loss(logits, boxes, assign_cells(targets, row_count, column_count, device))

    optimize_model(head, compute_batch_loss, schedule, title, progress)


def compute_foreground_mask(target: Target, row_count: int, column_count: int) -> Tensor:
    """Return, for every patch, whether its center is inside a box."""
    centers, boxes = _get_cell_centers(row_count, column_count)[:, None], torch.tensor(target.boxes)
    return ((centers >= boxes[:, :2]) & (centers <= boxes[:, 2:])).all(-1).any(-1)


def assign_cells(
    targets: Sequence[Target], row_count: int, column_count: int, device: torch.device
) -> CellTargets:
    """Assign every cell to the smallest box near whose center it lies, if any."""
    boxes, categories, is_ignored, is_exhaustive = _pad_targets(targets, device)
    cells = _get_cell_centers(CELLS_PER_PATCH * row_count, CELLS_PER_PATCH * column_count, device)
    patch_size = 1 / boxes.new_tensor([column_count, row_count])
    centers, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    is_ignored |= (sizes < _MIN_BOX_PATCHES * patch_size).all(-1)
    x_distance, y_distance = (
        (cells[:, None, axis] - centers[:, None, :, axis]).abs() for axis in (0, 1)
    )

    def is_within(radii: Tensor) -> Tensor:
        return (x_distance <= radii[:, None, :, 0]) & (y_distance <= radii[:, None, :, 1])

    is_inside = is_within((sizes / 2).maximum(0.6 * patch_size / CELLS_PER_PATCH))
    is_central = is_inside & is_within((0.175 * sizes).maximum(0.7 * patch_size))
    is_central &= ~is_ignored[:, None]
    box_indices = torch.where(is_central, sizes.prod(-1)[:, None], torch.inf).argmin(-1)
    is_positive = is_central.any(-1)
    # A large box has many cells, and would otherwise dominate the small ones.
    cell_counts = torch.zeros_like(sizes[..., 0]).scatter_add_(1, box_indices, is_positive.float())
    weights = is_positive / cell_counts.gather(1, box_indices).clamp(min=1).sqrt()
    is_in_ignored_box = (is_inside & is_ignored[:, None]).float() @ categories > 0
    return CellTargets(
        boxes=boxes.take_along_dim(box_indices[..., None], 1),
        categories=categories.take_along_dim(box_indices[..., None], 1) * is_positive[..., None],
        weights=weights,
        is_supervised=(is_exhaustive[:, None] & ~is_in_ignored_box) | is_positive[..., None],
    )


def _pad_targets(targets: Sequence[Target], device: torch.device) -> tuple[Tensor, ...]:
    """Stack the fields of `targets`, padded with ignored boxes that have no category."""
    shape = len(targets), max(1, *(len(target.boxes) for target in targets))
    boxes = np.zeros((*shape, 4), np.float32)
    categories = np.zeros((*shape, len(CATEGORIES)), np.float32)
    is_ignored = np.ones(shape, bool)
    for index, target in enumerate(targets):
        box_count = len(target.boxes)
        boxes[index, :box_count] = target.boxes
        categories[index, np.arange(box_count), target.categories] = 1
        is_ignored[index, :box_count] = target.is_ignored
    is_exhaustive = np.stack([target.is_exhaustive for target in targets])
    arrays = boxes, categories, is_ignored, is_exhaustive
    return tuple(torch.from_numpy(array).to(device) for array in arrays)


def _compute_loss(logits: Tensor, boxes: Tensor, targets: CellTargets) -> Tensor:
    """Return the quality focal loss, whose target is the box's IoU, plus the GIoU loss."""
    positives = targets.weights.nonzero(as_tuple=True)
    boxes, target_boxes = boxes[positives], targets.boxes[positives]
    quality = targets.categories.clone()
    quality[positives] *= 0.3 + 0.7 * box_iou(boxes.detach(), target_boxes)[:, None]
    focal_loss = binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal_loss = focal_loss * (logits.sigmoid() - quality).square() * targets.is_supervised
    weights = torch.where(targets.weights > 0, 3 * targets.weights, 1)
    box_loss = generalized_box_iou_loss(boxes, target_boxes) * weights[positives]
    total: Tensor = (focal_loss * weights[..., None]).sum() + box_loss.sum()
    return total / weights[positives].sum().clamp(min=len(logits))
