"""An image with its target, and the array helpers that the transforms share."""

from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from camtrap.domain.arrays import Floats
from camtrap.domain.media import Frame, Unreadable
from camtrap.errors import CamtrapError
from camtrap.media.decoding import decode_file
from camtrap.training.datasets import LabeledImage, Target


@dataclass(frozen=True)
class Sample:
    """A decoded image and its boxes."""

    image: Image.Image
    target: Target

    @property
    def pixel_scale(self) -> Floats:
        """[4]: the factors that convert a box from fractions to pixels."""
        return np.array(self.image.size * 2, np.float32)


def load_sample(image: LabeledImage) -> Sample:
    """Decode `image` at the resolution that the pipeline uses."""
    *_, frame = decode_file(image.path)
    if isinstance(frame, Unreadable):
        raise CamtrapError(f"{image.path}: {frame.reason}")
    assert isinstance(frame, Frame)
    return Sample(Image.fromarray(frame.pixels), image.target)


def convert_to_image(values: np.ndarray) -> Image.Image:
    """Round and clip `values` to an 8-bit image."""
    return Image.fromarray((values + 0.5).clip(0, 255).astype(np.uint8))


def compute_areas(boxes: Floats) -> Floats:
    """Return the area of every box in `boxes` [n, 4]."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def draw_box_mask(sample: Sample, margin: float) -> Image.Image:
    """Return a mask that is 255 inside the boxes and within `margin` pixels of them."""
    mask = Image.new("L", sample.image.size)
    padding = np.array([-margin, -margin, margin, margin])
    for box in sample.target.boxes * sample.pixel_scale + padding:
        ImageDraw.Draw(mask).rectangle(box.tolist(), 255)
    return mask


def generate_noise(shape: tuple[int, ...], random: Random) -> Floats:
    """Return standard normal noise."""
    return np.random.default_rng(random.getrandbits(32)).standard_normal(shape, np.float32)


def generate_smooth_noise(size: tuple[int, int], cell_count: int, random: Random) -> Floats:
    """Return noise [height, width], interpolated from `cell_count` values along either side."""
    coarse_noise = Image.fromarray(generate_noise((cell_count, cell_count), random))
    return np.asarray(coarse_noise.resize(size, Image.Resampling.BICUBIC))


def sample_log_uniform(low: float, high: float, random: Random) -> float:
    """Return a value from `low` to `high` whose logarithm is uniformly distributed."""
    return float(low * (high / low) ** random.random())
