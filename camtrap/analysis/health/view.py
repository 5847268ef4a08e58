"""Detects from a camera's thumbnails that it is obstructed, was moved, or is several cameras."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from camtrap.domain.arrays import Floats

# The median fine detail, in the logarithm of brightness. A lens under snow leaves less.
_MIN_DETAIL = 0.006
_MIN_OBSTRUCTED_SAMPLES = 3
# The correlation of fine detail above which two images show one view. At 0.25, the changing
# seasons split each of three real cameras into several.
_SAME_VIEW_CORRELATION = 0.2
_MIN_SAMPLES_PER_VIEW = 5
# The rows of a thumbnail's top and bottom that may hold the camera's text.
_INFO_STRIP_ROWS = 6
_BLUR_SIGMA_PIXELS = 2.5


class ViewSample(NamedTuple):
    """A grayscale thumbnail [height, width], with its time in seconds."""

    time: int
    thumbnail: NDArray[np.uint8]
    is_infrared: bool


def find_view_notices(samples: Sequence[ViewSample]) -> dict[str, str]:
    """Return a message for each kind of notice that applies. `samples` are in order of time."""
    if not samples:
        return {}
    times = np.array([sample.time for sample in samples])
    details = np.stack([_extract_detail(sample.thumbnail) for sample in samples])
    is_infrared = np.array([sample.is_infrared for sample in samples])
    has_detail = np.median(np.abs(details), axis=1) >= _MIN_DETAIL
    notices = {}
    obstruction_index = max(np.flatnonzero(has_detail), default=-1) + 1
    if len(samples) - obstruction_index >= _MIN_OBSTRUCTED_SAMPLES:
        notices["blind"] = (
            f"its pictures have shown nothing since {_format_time(times[obstruction_index])}: "
            "snow, mud or mist on the lens?"
        )
    # Daylight and infrared show one view so differently that they are compared separately.
    for mask in (has_detail & ~is_infrared, has_detail & is_infrared):
        if mask.any():
            notices = _find_view_changes(times[mask], details[mask]) | notices
    return notices


def _find_view_changes(times: NDArray[np.int64], details: Floats) -> dict[str, str]:
    features = np.tanh(details / np.median(np.abs(details), axis=1, keepdims=True))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    # A chain of similar images is one view, since a view changes gradually with the seasons.
    views = _label_components(features @ features.T > _SAME_VIEW_CORRELATION)
    is_established = np.bincount(views)[views] >= _MIN_SAMPLES_PER_VIEW
    times = times[is_established]
    views = views[is_established]
    change_indices = np.flatnonzero(np.diff(views))
    if not len(change_indices):
        return {}
    if len(change_indices) >= len(np.unique(views)) + 2:
        return {
            "mixed": "its pictures alternate between different views, as if of several cameras. "
            "Give each a folder, or tell them apart with a --camera pattern"
        }
    before = _format_time(times[change_indices[-1]])
    after = _format_time(times[change_indices[-1] + 1])
    return {"moved": f"its view changed between {before} and {after}: knocked, moved or swapped?"}


def _extract_detail(thumbnail: NDArray[np.uint8]) -> Floats:
    """Return the flattened high-pass filtered logarithm of brightness."""
    brightness = np.log(thumbnail[_INFO_STRIP_ROWS:-_INFO_STRIP_ROWS].astype(np.float32) + 10)
    blurred = cv2.GaussianBlur(brightness, (0, 0), _BLUR_SIGMA_PIXELS)
    return np.asarray(brightness - blurred, np.float32).ravel()


def _label_components(adjacency: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return, for each node, the lowest index in its connected component."""
    labels = np.arange(len(adjacency))
    while True:
        propagated = np.where(adjacency, labels, len(labels)).min(axis=1)
        if (propagated == labels).all():
            return labels
        labels = propagated


def _format_time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
