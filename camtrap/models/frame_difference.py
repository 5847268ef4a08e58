"""How the region under a box differs between a frame and the camera's other frames."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from camtrap.domain.arrays import Floats
from camtrap.models.box_ops import box_center, box_size

DIFFERENCE_FEATURE_COUNT = 10

# Twelve samples each way, of which the middle eight lie in the box and the rest around it.
_STEPS = (torch.arange(12) - 5.5) / 8
_GRID = torch.cartesian_prod(_STEPS, _STEPS)
_SAMPLE_OFFSETS = _GRID[_GRID.abs().amax(1).argsort(stable=True)]
_INSIDE_COUNT = 64
_MIN_BOX_SIDE = 0.03

# In log brightness: about what sensor noise and JPEG leave on a thumbnail.
_NOISE_LEVEL = 0.01
_CORRELATION_POLE = 1.02


class RegionComparison(NamedTuple):
    """How one box's region compares with each of several other frames. Each array is [others]."""

    change_ratio: Floats
    """The difference inside the box, divided by the difference around it."""
    inside_correlation: Floats
    frame_correlation: Floats


def compute_frame_difference(boxes: Tensor, thumbnails: Tensor, other_thumbnails: Tensor) -> Tensor:
    """Return [frames, boxes, others, DIFFERENCE_FEATURE_COUNT].

    Args:
        boxes: [frames, boxes, 4], normalized xyxy.
        thumbnails: [frames, height, width].
        other_thumbnails: [frames, others, height, width].
    """
    # On a logarithmic scale, another exposure is only an offset.
    images = torch.cat([thumbnails[:, None], other_thumbnails], 1).float().add_(10).log_()
    sides = box_size(boxes).clamp(min=_MIN_BOX_SIDE)
    points = box_center(boxes)[:, :, None] + _SAMPLE_OFFSETS * sides[:, :, None]
    samples = grid_sample(images, 2 * points - 1, padding_mode="border", align_corners=False)
    samples = samples.transpose(1, 2).flatten(0, 1)
    inside = samples[..., :_INSIDE_COUNT]
    difference = samples[:, :1] - samples[:, 1:]
    difference = difference - difference[..., _INSIDE_COUNT:].mean(-1, keepdim=True)
    inside_change = _compute_rms(difference[..., :_INSIDE_COUNT])
    surround_change = _compute_rms(difference[..., _INSIDE_COUNT:])
    contrast = _compute_rms(inside[:, :1] - inside[:, :1].mean(-1, keepdim=True))
    frame_correlation = _compute_stretched_correlation(images[:, :, 5:-5:2, ::2].flatten(2))
    features = [
        inside_change.log() + 2.5,
        (inside_change / surround_change).log(),
        (inside_change / contrast).log(),
        _compute_stretched_correlation(inside),
        _compute_stretched_correlation(samples[..., _INSIDE_COUNT:]),
        frame_correlation.repeat_interleave(boxes.shape[1], 0),
    ]
    stacked = torch.cat([torch.stack(features, -1), _compute_change_extent(difference)], -1)
    return stacked.reshape(*boxes.shape[:2], -1, DIFFERENCE_FEATURE_COUNT)


def compare_region(
    box: Floats, thumbnail: NDArray[np.uint8], other_thumbnails: NDArray[np.uint8]
) -> RegionComparison:
    """Return some features of `compute_frame_difference` for one box, without their scaling."""
    features = compute_frame_difference(
        torch.tensor(box)[None, None],
        torch.tensor(thumbnail)[None],
        torch.tensor(other_thumbnails)[None],
    )[0, 0].numpy()
    _, log_ratio, _, inside, _, frame, *_ = features.T
    return RegionComparison(
        change_ratio=np.exp(log_ratio),
        inside_correlation=_CORRELATION_POLE - np.exp(-2 * inside),
        frame_correlation=_CORRELATION_POLE - np.exp(-2 * frame),
    )


def _compute_change_extent(difference: Tensor) -> Tensor:
    """Return the center and the spread of the change, in x and y and in units of the box's size."""
    energy = (difference - _compute_median(difference)).square()
    energy = (energy - 2 * _compute_median(energy)).clamp(min=0).sqrt() + 1e-4
    weights = energy / energy.sum(-1, keepdim=True)
    center = weights @ _SAMPLE_OFFSETS
    spread = (weights @ _SAMPLE_OFFSETS.square() - center.square()).clamp(min=0).sqrt()
    return torch.cat([6 * center, 10 * spread - 3], -1)


def _compute_median(values: Tensor) -> Tensor:
    """Return the lower median, as `torch.median` does in several times as long."""
    return torch.from_numpy(np.sort(values.numpy())[..., (values.shape[-1] - 1) // 2, None])


def _compute_rms(values: Tensor) -> Tensor:
    return (values.square().mean(-1) + _NOISE_LEVEL**2).sqrt()


def _compute_stretched_correlation(samples: Tensor) -> Tensor:
    """Return the first frame's correlation with each other frame, stretched where it nears 1."""
    samples = samples - samples.mean(-1, keepdim=True)
    samples = samples / _compute_rms(samples)[..., None]
    return -(_CORRELATION_POLE - (samples[:, :1] * samples[:, 1:]).mean(-1)).log() / 2
