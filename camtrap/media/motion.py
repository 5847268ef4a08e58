"""Decides from a thumbnail whether a video frame has enough motion to run the detector on it.

A rejection cascade after Wolf and Bileschi (2006): color, then texture, then position, each
compared with a running background model.
"""

import math

import cv2
import numpy as np

from camtrap.domain.arrays import Floats, Pixels

THUMBNAIL_SIZE = (80, 60)
MOTION_THRESHOLD = 1

# In log lightness: about three gray levels, which is above a codec's flicker.
_MIN_DIFFERENCE = 0.02
_NOISE_MULTIPLIER = 4

# Time constants of the exponential moving averages.
_BACKGROUND_SECONDS = 3
_NOISE_SECONDS = 15

cv2.setNumThreads(1)


class MotionDetector:
    """Tracks the background and the per-pixel noise level of one video or stream."""

    def __init__(self) -> None:
        width, height = THUMBNAIL_SIZE
        self._background: Floats | None = None
        self._noise_level = np.zeros((height, width), np.float32)

    def score_frame(self, thumbnail: Pixels, elapsed_seconds: float) -> float:
        """Update the model, and return at least MOTION_THRESHOLD if an object has appeared.

        Args:
            thumbnail: RGB pixels of THUMBNAIL_SIZE.
            elapsed_seconds: The time since the previous call.
        """
        features = _compute_features(thumbnail)
        if self._background is None:
            self._background = features
            return math.inf
        difference = features - self._background
        self._background += _compute_update_rate(elapsed_seconds, _BACKGROUND_SECONDS) * difference
        noise_update_rate = _compute_update_rate(elapsed_seconds, _NOISE_SECONDS)

        # Color: a uniform difference is only a change of exposure or white balance.
        difference -= np.median(difference[::3, ::3], axis=(0, 1))
        max_difference = float(np.abs(difference).max())
        if max_difference < _MIN_DIFFERENCE / 2:
            self._noise_level *= 1 - noise_update_rate
            return max_difference / _MIN_DIFFERENCE

        # Texture: a cloud's shadow varies smoothly, and an animal has edges.
        edges = difference - cv2.GaussianBlur(difference, (0, 0), 2)
        magnitude = cv2.blur(np.linalg.norm(edges, axis=2), (2, 2))

        # Position: leaves, water and the printed clock always move. The noise level rises at a
        # limited rate, so that a passing animal does not mask the next one.
        local_noise = cv2.dilate(self._noise_level, np.ones((3, 3), np.uint8))
        thresholds = _MIN_DIFFERENCE + _NOISE_MULTIPLIER * local_noise
        target_noise = np.minimum(magnitude, 2 * self._noise_level + _MIN_DIFFERENCE)
        self._noise_level += noise_update_rate * (target_noise - self._noise_level)
        return float((magnitude / thresholds).max())


def _compute_features(thumbnail: Pixels) -> Floats:
    """Return log lightness and relative chroma, so that illumination only offsets channel 0."""
    lab = np.asarray(cv2.cvtColor(thumbnail.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
    lightness = lab[..., :1] + 16
    return np.concatenate([np.log(lightness), 0.5 * lab[..., 1:] / lightness], axis=2)


def _compute_update_rate(elapsed_seconds: float, time_constant_seconds: float) -> float:
    return 1 - math.exp(-elapsed_seconds / time_constant_seconds)
