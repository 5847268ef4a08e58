"""The model's inputs for one frame: the full frame, crops, and a thumbnail for the memory bank."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from camtrap.domain.arrays import Floats, Pixels
from camtrap.domain.detections import Detection

INPUT_SIZE = (392, 280)
"""Every frame is stretched to this width and height: 28 x 20 patches, between 4:3 and 16:9."""
CROP_SIZE = (154, 154)
THUMBNAIL_SIZE = (84, 60)

_CROP_TO_BOX_RATIO = 2.3
_MIN_CROP_FRACTION = 0.17

cv2.setNumThreads(1)  # Every core already has an image of its own.


@dataclass(frozen=True)
class ModelInput:
    """One frame, ready for stage 1."""

    source_image: Pixels
    """As it was decoded, for crops."""
    full_frame: Pixels
    """Of INPUT_SIZE."""
    imported_detections: Sequence[Detection] = ()
    """What another detector found in it."""

    @staticmethod
    def from_pixels(pixels: Pixels, imported_detections: Sequence[Detection] = ()) -> ModelInput:
        """Resize a decoded frame."""
        return ModelInput(pixels, resize_image(pixels, INPUT_SIZE), imported_detections)

    def make_thumbnail(self) -> NDArray[np.uint8]:
        """Return the frame in grayscale: [height, width] of THUMBNAIL_SIZE."""
        gray = np.asarray(cv2.cvtColor(self.full_frame, cv2.COLOR_RGB2GRAY), np.uint8)
        return resize_image(gray, THUMBNAIL_SIZE)

    def crop_around(self, box: Floats) -> tuple[Pixels, Floats]:
        """Return an unstretched square around `box`, and its window. Both are normalized xyxy."""
        size = np.array(self.source_image.shape[1::-1])
        longer_side = ((box[2:] - box[:2]) * size).max()
        side = max(_CROP_TO_BOX_RATIO * longer_side, _MIN_CROP_FRACTION * np.sqrt(size.prod()))
        side = int(np.clip(side, 1, size.min()))
        top_left = ((box[:2] + box[2:]) * size / 2 - side / 2).round().astype(int)
        left, top = top_left.clip(0, size - side)
        window = np.array([left, top, left + side, top + side]) / np.tile(size, 2)
        square = self.source_image[top : top + side, left : left + side]
        return resize_image(square, CROP_SIZE), window.astype(np.float32)


def resize_image(pixels: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Stretch `pixels` to `size`, which is a width and a height."""
    width, height = size
    # Averaging by an integer factor is so much faster that two steps take a third of the time.
    if 2 * width < pixels.shape[1] < 4 * width and 2 * height < pixels.shape[0] < 4 * height:
        doubled = (2 * width, 2 * height)
        pixels = np.asarray(cv2.resize(pixels, doubled, interpolation=cv2.INTER_LINEAR))
    is_shrinking = pixels.shape[1] >= width and pixels.shape[0] >= height
    method = cv2.INTER_AREA if is_shrinking else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method))
