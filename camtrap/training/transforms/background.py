"""Replaces the background around an image's objects, or adds an unrelated object to it."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageOps

from camtrap.training.transforms.sample import (
    Sample,
    convert_to_image,
    draw_box_mask,
    generate_noise,
)

_MARGIN_PIXELS = 2
_POSITION_ATTEMPTS = 20


def _use_flat_background(sample: Sample, background: Sample, random: Random) -> Sample:
    color = (random.choice([0, 128, 255]),) * 3
    return _composite_objects(sample, Image.new("RGB", sample.image.size, color))


def _use_noise_background(sample: Sample, background: Sample, random: Random) -> Sample:
    noise = generate_noise((sample.image.height, sample.image.width, 3), random)
    return _composite_objects(sample, convert_to_image(128 + 64 * noise))


def _use_other_background(sample: Sample, background: Sample, random: Random) -> Sample:
    return _composite_objects(sample, background.image.resize(sample.image.size))


def _add_unrelated_object(sample: Sample, background: Sample, random: Random) -> Sample:
    """Paste the center of `background` where it overlaps the boxes least."""
    image, mask = sample.image.copy(), np.asarray(draw_box_mask(sample, _MARGIN_PIXELS))
    width, height = (max(1, round(length * random.uniform(0.15, 0.35))) for length in image.size)
    positions = [
        (random.randint(0, image.width - width), random.randint(0, image.height - height))
        for _ in range(_POSITION_ATTEMPTS)
    ]
    overlaps = [mask[y : y + height, x : x + width].sum() for x, y in positions]
    patch = ImageOps.fit(background.image, (width, height), bleed=0.25)
    image.paste(patch, positions[np.argmin(overlaps)])
    return _composite_objects(sample, image)


def _composite_objects(sample: Sample, background: Image.Image) -> Sample:
    mask = draw_box_mask(sample, _MARGIN_PIXELS)
    return replace(sample, image=Image.composite(sample.image, background, mask))


BACKGROUND_TRANSFORMS: dict[str, Callable[[Sample, Sample, Random], Sample]] = {
    "background blanked": _use_flat_background,
    "background of noise": _use_noise_background,
    "moved to another scene": _use_other_background,
    "unrelated object added": _add_unrelated_object,
}
"""By their names in `evaluate`'s output. The second argument is a sample without objects."""
