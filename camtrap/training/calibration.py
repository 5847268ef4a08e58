"""Measures the int8 ranges and the token salience of the backbone on training images."""

from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from camtrap.models.backbones.dinov2 import Backbone
from camtrap.models.runtimes.calibration import Calibration
from camtrap.models.runtimes.quantization import measure_ranges
from camtrap.models.transform import INPUT_SIZE, ModelInput
from camtrap.training.datasets import PARTITION_COUNT, LabeledImage
from camtrap.training.proposal_head import compute_foreground_mask
from camtrap.training.transforms.photometric import augment_photograph
from camtrap.training.transforms.sample import load_sample

_RANGE_IMAGE_COUNT, _SALIENCE_IMAGE_COUNT = 32, 160
_RIDGE_PENALTY = 100


def calibrate_backbone(
    images: list[LabeledImage], backbone_directory: Path | None, existing: Calibration | None
) -> Calibration:
    """Return `existing`, with whatever it lacks measured on `images`."""
    if existing and existing.salience is not None:
        return existing
    backbone = Backbone(INPUT_SIZE, backbone_directory)
    ranges = existing.ranges if existing else _measure_ranges(backbone, images)
    return Calibration(ranges, _fit_salience(backbone, images))


def _measure_ranges(backbone: Backbone, images: list[LabeledImage]) -> Tensor:
    subset = Random(0).sample(images, min(_RANGE_IMAGE_COUNT, len(images)))
    return measure_ranges(backbone, _stack_images([load_sample(image).image for image in subset]))


def _fit_salience(backbone: Backbone, images: list[LabeledImage]) -> Tensor:
    """Fit a ridge regression in which every image's foreground and background weigh the same."""
    random, boxed = Random(0), [image for image in images if len(image.target.boxes)]
    # Prefer images that are never held out, so that all splits share their cached features.
    photographs = [image for image in boxed if image.camera is None]
    boxed = [image for image in photographs if image.partition < PARTITION_COUNT - 1] or boxed
    gram_matrix, moments = torch.zeros(()), torch.zeros(())
    for image in random.sample(boxed, min(_SALIENCE_IMAGE_COUNT, len(boxed))):
        pixels = _stack_images([augment_photograph(load_sample(image).image, 0.5, random)])
        tokens = torch.nn.functional.pad(
            torch.cat(backbone.extract_layers(pixels)[:-1]), (0, 1), value=1
        )
        is_foreground = compute_foreground_mask(image.target, *backbone.grid)
        fraction = is_foreground.float().mean()
        weighted_tokens = tokens.mT / (torch.where(is_foreground, fraction, 1 - fraction) + 0.02)
        gram_matrix = gram_matrix + weighted_tokens @ tokens
        moments = moments + weighted_tokens @ is_foreground.float()
    penalty = _RIDGE_PENALTY * torch.eye(moments.shape[1])
    salience: Tensor = torch.linalg.solve(gram_matrix + penalty, moments)
    return salience.half().float()


def _stack_images(images: list[Image.Image]) -> Tensor:
    return torch.from_numpy(
        np.stack([ModelInput.from_pixels(np.asarray(image)).full_frame for image in images])
    )
