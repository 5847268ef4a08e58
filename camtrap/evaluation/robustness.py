"""Measures how often a confident detection is lost when its background changes."""

from collections import Counter
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import box_convert, box_iou

from camtrap.config import Config
from camtrap.domain.detections import CATEGORIES
from camtrap.errors import CamtrapError
from camtrap.models.context_features import ContextFeatures
from camtrap.models.transform import ModelInput
from camtrap.pipeline.factory import Detector
from camtrap.training.datasets import Dataset, HoldOut, LabeledImage
from camtrap.training.parallel import map_in_threads
from camtrap.training.transforms.background import BACKGROUND_TRANSFORMS
from camtrap.training.transforms.geometric import crop_background
from camtrap.training.transforms.sample import Sample, load_sample
from camtrap.utils.progress import Progress
from memory_store import MemoryContext

HIGH_CONFIDENCE = 0.8

_MAX_IMAGES = 200
_MAX_BACKGROUNDS = 40


class FlipRates(NamedTuple):
    """How many true detections of HIGH_CONFIDENCE were tested, and what became of them."""

    detection_count: int
    rates: dict[str, float]
    """For every transform, the percentage that fell below the threshold."""


def measure_flip_rates(
    dataset: Dataset, selection: HoldOut, config: Config, progress: Progress
) -> FlipRates:
    """Score the selected images without memory, on backgrounds from all of `dataset`."""
    images = [image for image in selection.select_from(dataset) if len(image.target.boxes)]
    if not images:
        raise CamtrapError(f"--out-of-context needs boxes, and {dataset.name} has none")
    images = Random(0).sample(images, min(_MAX_IMAGES, len(images)))
    backgrounds, detector = _collect_backgrounds(dataset), Detector.load(config)

    def count_flips(image: LabeledImage) -> tuple[int, Counter[str]]:
        sample, random = load_sample(image), Random(image.path.name)
        is_tested = (_score_targets(sample, detector) >= HIGH_CONFIDENCE) & ~image.target.is_ignored
        flip_counts = Counter[str]()
        if not is_tested.any():
            return 0, flip_counts
        choices = [crop for group, crop in backgrounds if group != image.group]
        for name, transform in BACKGROUND_TRANSFORMS.items():
            transformed = transform(sample, random.choice(choices or [backgrounds[0][1]]), random)
            confidences = _score_targets(transformed, detector)[is_tested]
            flip_counts[name] = int((confidences < config.min_confidence).sum())
        return int(is_tested.sum()), flip_counts

    outcomes = map_in_threads(count_flips, images, detector.proposer.runtime.worker_count)
    total, flips = 0, Counter[str]()
    for count, flip_counts in progress.track_items(outcomes, "Changing the context", len(images)):
        total += count
        flips += flip_counts
    if not total:
        raise CamtrapError(f"no box in {dataset.name} was found with confidence {HIGH_CONFIDENCE}")
    return FlipRates(total, {name: 100 * flips[name] / total for name in BACKGROUND_TRANSFORMS})


def _collect_backgrounds(dataset: Dataset) -> list[tuple[str, Sample]]:
    """Return crops without objects, with the group of the image that they come from."""
    random = Random(0)
    images = [image for image in dataset.images if image.target.has_supervision]
    images = random.sample(images, min(10 * _MAX_BACKGROUNDS, len(images)))
    crops = ((image.group, crop_background(load_sample(image), random)) for image in images)
    blanks = ((group, crop) for group, crop in crops if crop and not len(crop.target.boxes))
    if not (backgrounds := list(islice(blanks, _MAX_BACKGROUNDS))):
        raise CamtrapError(f"no image in {dataset.name} has enough background to move objects to")
    return backgrounds


def _score_targets(sample: Sample, detector: Detector) -> np.ndarray:
    """Return, for every target box, the confidence of the best detection that matches it."""
    [proposals] = detector.proposer([ModelInput.from_pixels(np.asarray(sample.image))])
    context = MemoryContext.without_memory(proposals.to_record("", None))
    [detections] = detector.scorer([ContextFeatures.from_memory(context)])
    boxes = torch.tensor([detection.box for detection in detections]).reshape(-1, 4)
    ious = box_iou(torch.tensor(sample.target.boxes), box_convert(boxes, "xywh", "xyxy")).numpy()
    categories = [CATEGORIES.index(detection.category) for detection in detections]
    is_match = (ious >= 0.5) & (sample.target.categories[:, None] == categories)
    confidences = np.where(is_match, [detection.confidence for detection in detections], 0)
    return np.asarray(confidences.max(1, initial=0))
