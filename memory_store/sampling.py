"""Selects the frames with which a frame is compared. Only their times decide."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memory_store.records import SECONDS_PER_DAY

WINDOW_DAYS = 30
SHORT_TERM_FRAMES = 4
"""On each side of the frame."""
SHORT_TERM_SECONDS = 60
LONG_TERM_GAP_SECONDS = 3600
"""Nearest neighbors come from further away than this. Without the gap, an animal that stays would
be all of its own neighbors."""

_EVENLY_SPACED_COUNT = 10
_SAME_HOUR_COUNT = 4
_DAY_PENALTY_SECONDS = 300


@dataclass(frozen=True)
class ContextWindow:
    """How many seconds from a frame each memory extends, and whether also into the future."""

    future: bool
    short_term: int | None = SHORT_TERM_SECONDS
    long_term: int = WINDOW_DAYS * SECONDS_PER_DAY
    deployment_starts: tuple[int, ...] = ()
    """Sorted times at which the camera was deployed again. Neither memory crosses one."""

    def get_time_range(self, time: int, radius_seconds: int) -> tuple[int, int]:
        """Return the inclusive range around `time`, clipped to its deployment."""
        start = time - radius_seconds
        end = time + radius_seconds if self.future else time
        next_index = bisect_right(self.deployment_starts, time)
        if next_index > 0:
            start = max(start, self.deployment_starts[next_index - 1])
        if next_index < len(self.deployment_starts):
            end = min(end, self.deployment_starts[next_index] - 1)
        return start, end


def select_background_frames(
    times: NDArray[np.float64], time: int, window: ContextWindow
) -> list[int]:
    """Return the indices in the sorted `times` of frames that show what is usually there.

    They are the neighboring visits and the same hour on other days, whose light is similar, and
    a sample of the whole window, which separates what is always there from what often comes.
    """
    first, last = window.get_time_range(time, window.long_term)
    start = int(times.searchsorted(first))
    candidates = times[start : times.searchsorted(last, "right")]
    if not len(candidates):
        return []
    gaps = np.array([SHORT_TERM_SECONDS, LONG_TERM_GAP_SECONDS])
    previous_visits = candidates.searchsorted(time - gaps) - 1
    next_visits = candidates.searchsorted(time + gaps, "right")
    same_hour = _select_same_hour(candidates, time)
    evenly_spaced = _find_nearest(
        candidates, np.linspace(candidates[0], candidates[-1], _EVENLY_SPACED_COUNT)
    )
    indices = np.unique(np.concatenate([previous_visits, next_visits, same_hour, evenly_spaced]))
    indices = indices[(indices >= 0) & (indices < len(candidates))]
    indices = indices[np.abs(candidates[indices] - time) > SHORT_TERM_SECONDS]
    return list((start + indices).tolist())


def select_evenly_spaced(frame_count: int) -> list[int]:
    """Return the indices of the background frames for a frame that has no time."""
    sample_size = _EVENLY_SPACED_COUNT + 2 * _SAME_HOUR_COUNT
    return sorted(set(np.linspace(0, frame_count - 1, sample_size).astype(int).tolist()))


def _select_same_hour(times: NDArray[np.float64], time: int) -> NDArray[np.intp]:
    day_offsets = np.delete(np.arange(-WINDOW_DAYS, WINDOW_DAYS + 1, dtype=float), WINDOW_DAYS)
    targets = time + SECONDS_PER_DAY * day_offsets
    nearest = _find_nearest(times, targets)
    mismatch = np.abs(times[nearest] - targets) + _DAY_PENALTY_SECONDS * np.abs(day_offsets)
    return nearest[np.argsort(mismatch, kind="stable")[:_SAME_HOUR_COUNT]]


def _find_nearest(times: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.intp]:
    after = times.searchsorted(targets).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    return np.where(targets - times[before] <= times[after] - targets, before, after)
