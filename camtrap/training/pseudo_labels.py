"""Predicts boxes for the images that have only an image-level label, or none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.ops import box_iou, roi_align

from camtrap.domain.detections import CATEGORIES
from camtrap.models.box_ops import box_intersection, box_size
from camtrap.models.proposal_head import CELLS_PER_PATCH, Candidates, ProposalHead
from camtrap.models.transform import ModelInput
from camtrap.training.datasets import ANIMAL_INDEX, LabeledImage, Target
from camtrap.training.feature_cache import FeatureCache
from camtrap.training.parallel import map_in_threads
from camtrap.training.transforms.sample import load_sample

# Thresholds on the dense head's score. A box below the first is background. A box above the last
# is a positive, as is the best box above the second of a category that the image is labeled with.
_IGNORED_SCORE, _LABELED_SCORE, _POSITIVE_SCORE = 0.2, 0.3, 0.5

# A box is a static object if boxes on this many other days match it in position and pixels.
_STATIC_DAY_COUNT, _STATIC_IOU, _STATIC_CORRELATION = 2, 0.7, 0.85
_CROP_PIXELS = 12


class Prediction(NamedTuple):
    """The teacher's boxes for one image, best first."""

    candidates: Candidates
    crops: Tensor
    """[boxes, pixels]: the grayscale content of every box, with zero mean and unit norm."""


def predict_boxes(
    images: Sequence[LabeledImage], teacher: ProposalHead, cache: FeatureCache
) -> Iterator[Prediction]:
    """Run `teacher` on `images`, averaging its output with that for the flipped image."""

    def predict_batch(batch: Sequence[LabeledImage]) -> list[Prediction]:
        pixels = np.stack(
            [
                ModelInput.from_pixels(np.asarray(load_sample(item).image)).full_frame
                for item in batch
            ]
        )
        patches, flipped_patches = cache(pixels), cache(pixels[:, :, ::-1])
        outputs = zip(
            teacher.predict_candidates(patches),
            teacher.predict_candidates(flipped_patches),
            strict=True,
        )
        predictions = []
        for image, (cells, flipped_cells) in zip(pixels, outputs, strict=True):
            candidates = _average_cells(
                cells, flipped_cells, CELLS_PER_PATCH * patches.shape[2]
            ).select_top()
            candidates = candidates[candidates.scores >= _IGNORED_SCORE]
            predictions.append(Prediction(candidates, _crop_boxes(image, candidates.boxes)))
        return predictions

    batches = batched(images, cache.runtime.batch_size, strict=False)
    return chain.from_iterable(map_in_threads(predict_batch, batches, cache.thread_count))


def assign_pseudo_labels(
    images: Sequence[LabeledImage], predictions: Sequence[Prediction]
) -> list[LabeledImage]:
    """Return one camera's `images` with model-labeled targets.

    An image without a confident box or a static object stays unsupervised: it may be a miss.
    """
    static_masks = _find_static_boxes(images, predictions)
    return [
        replace(
            image,
            target=_build_target(image.labels, prediction.candidates, is_static),
            is_model_labeled=True,
        )
        for image, prediction, is_static in zip(images, predictions, static_masks, strict=True)
    ]


def _average_cells(cells: Candidates, flipped_cells: Candidates, column_count: int) -> Candidates:
    restored = flipped_cells[torch.arange(len(cells.boxes)).view(-1, column_count).flip(1).ravel()]
    left, top, right, bottom = restored.boxes.unbind(1)
    boxes = torch.stack([1 - right, top, 1 - left, bottom], 1)
    return Candidates((cells.logits + restored.logits) / 2, (cells.boxes + boxes) / 2)


def _crop_boxes(pixels: np.ndarray, boxes: Tensor) -> Tensor:
    green = torch.from_numpy(pixels[..., 1]).float()
    pixel_boxes = boxes * torch.tensor(green.shape[::-1] * 2)
    crops = roi_align(green[None, None], [pixel_boxes], _CROP_PIXELS, aligned=True).flatten(1)
    return normalize(crops - crops.mean(1, keepdim=True))


def _find_static_boxes(
    images: Sequence[LabeledImage], predictions: Sequence[Prediction]
) -> Iterator[Tensor]:
    """Yield, for every image, which of its boxes recur unchanged on other days."""
    days = torch.tensor([item.time.toordinal() if item.time else 0 for item in images])
    all_days = days.repeat_interleave(torch.tensor([len(item.crops) for item in predictions]))
    all_boxes = torch.cat([prediction.candidates.boxes for prediction in predictions])
    all_crops = torch.cat([prediction.crops for prediction in predictions])
    for image, day, (candidates, crops) in zip(images, days, predictions, strict=True):
        is_match = box_iou(candidates.boxes, all_boxes) >= _STATIC_IOU
        is_match &= (crops @ all_crops.T >= _STATIC_CORRELATION) & (all_days != day)
        day_counts = torch.tensor([len(all_days[mask].unique()) for mask in is_match])
        yield (day_counts >= _STATIC_DAY_COUNT) & bool(image.camera and image.time)


def _build_target(labels: frozenset[str], candidates: Candidates, is_static: Tensor) -> Target:
    candidates = candidates[~is_static]
    boxes, scores, categories = candidates.boxes, candidates.scores, candidates.logits.argmax(1)
    is_positive = torch.zeros(len(boxes), dtype=torch.bool)
    for index, category in enumerate(CATEGORIES):
        is_category = categories == index
        if category in labels or not labels:
            is_positive |= is_category & (scores >= _POSITIVE_SCORE)
        if category in labels:
            is_positive[(is_category & (scores >= _LABELED_SCORE)).nonzero()[:1]] = True
    # A box inside a better positive is usually a part of that object.
    containment = box_intersection(boxes[:, None], boxes) / box_size(boxes).prod(1, keepdim=True)
    is_nested = ((containment.tril(-1) > 0.7) & is_positive).any(1)
    is_exhaustive = np.isin(range(len(CATEGORIES)), categories[is_positive])
    is_exhaustive[ANIMAL_INDEX] |= bool(is_static.any()) and "animal" not in labels
    is_ignored = ~is_positive | is_nested
    target = Target(boxes.numpy(), categories.numpy(), is_ignored.numpy(), is_exhaustive)
    return target.select_boxes((is_positive | ~is_nested).numpy())
