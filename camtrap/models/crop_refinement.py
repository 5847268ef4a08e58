"""Selects the proposals that need a crop, and refines them with what the crop shows."""

from typing import NamedTuple

import torch
from torch import Tensor

from camtrap.domain.arrays import Floats, Pixels
from camtrap.models.box_ops import box_intersection, box_iou, box_size
from camtrap.models.proposal_head import Candidates
from camtrap.models.transform import ModelInput

_MAX_REFINED_PROPOSALS = 3
# At 0.12 there were twice as many crops, for under a point of AP on small animals.
_MIN_SCORE = 0.2
_CONFIDENT_SCORE = 0.55

# The longer side of a box, as a fraction of the image. Past the maximum, a crop is no closer.
_TINY_SIDE = 0.12
_MAX_SIDE = 0.18
_MAX_CONTAINED_FRACTION = 0.7

_CROP_LOGIT_WEIGHT = 0.5

# A crop also serves a box whose own would be at least this wide, if it has this much margin.
_MIN_WIDTH_RATIO = 0.6
_MIN_MARGIN = 0.05


class Crop(NamedTuple):
    """A square of the source image, and the proposals that it refines."""

    pixels: Pixels
    window: Floats
    """Normalized xyxy."""
    proposal_indices: list[int]


def select_crops(model_input: ModelInput, proposals: Candidates) -> list[Crop]:
    """Return crops for the uncertain `proposals`. Neighbors share one."""
    crops: list[Crop] = []
    for index in _select_uncertain(proposals):
        box = proposals.boxes[index].numpy()
        pixels, window = model_input.crop_around(box)
        shared = next((crop for crop in crops if _can_share(crop.window, box, window)), None)
        if shared is None:
            crops.append(Crop(pixels, window, [index]))
        else:
            shared.proposal_indices.append(index)
    return crops


def refine_proposal(proposals: Candidates, index: int, cells: Candidates, window: Tensor) -> None:
    """Correct proposal `index` in place, from the `cells` of the crop at `window`."""
    boxes = window[:2].repeat(2) + cells.boxes * box_size(window).repeat(2)
    cells = Candidates(cells.logits, boxes)
    agreement = cells.scores * box_iou(cells.boxes, proposals.boxes[index]).sqrt()
    match = cells[agreement.argmax()[None]]
    box = cells.vote_boxes(match.boxes, match.logits.argmax(1))[0]
    box_weight = match.scores[0] ** 2 / (match.scores[0] ** 2 + 0.3 * proposals.scores[index] ** 2)
    proposals.boxes[index] = torch.lerp(proposals.boxes[index], box, box_weight)
    proposals.logits[index] = torch.lerp(
        proposals.logits[index], match.logits[0], _CROP_LOGIT_WEIGHT
    )


def _can_share(window: Floats, box: Floats, box_window: Floats) -> bool:
    """Return whether the crop at `window` can stand in for the one at `box_window`."""
    sides = window[2:] - window[:2]
    top_left = (box[:2] - _MIN_MARGIN * sides).clip(0)
    bottom_right = (box[2:] + _MIN_MARGIN * sides).clip(max=1)
    contains_box = (top_left >= window[:2]).all() and (bottom_right <= window[2:]).all()
    return bool(contains_box and box_window[2] - box_window[0] >= _MIN_WIDTH_RATIO * sides[0])


def _select_uncertain(proposals: Candidates) -> list[int]:
    """Return the proposals that are weak or tiny, and are not part of a better one."""
    boxes, scores = proposals.boxes, proposals.scores
    longer_side = box_size(boxes).amax(1)
    contained = box_intersection(boxes[:, None], boxes) / box_size(boxes).prod(1, keepdim=True)
    is_selected = (scores > _MIN_SCORE) & (longer_side < _MAX_SIDE)
    is_selected &= contained.tril(-1).amax(1) < _MAX_CONTAINED_FRACTION
    is_selected &= (scores < _CONFIDENT_SCORE) | (longer_side < _TINY_SIDE)
    return list(is_selected.nonzero()[:_MAX_REFINED_PROPOSALS, 0].tolist())
