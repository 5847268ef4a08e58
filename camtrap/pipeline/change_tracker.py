"""Tells the daemon's threads what the pipeline has changed, without a database query."""

import threading
import time
from collections.abc import Iterable


class ChangeTracker:
    """Thread-safe record of when cameras and labels changed. All times are monotonic."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed_at: dict[str, float] = {}
        self._finalized_at: dict[str, float] = {}
        # An earlier process may have stopped before it applied its last labels.
        self._labels_changed_at: float | None = 0
        self._revision = 0

    def record_camera_change(self, camera: str) -> None:
        """Record that `camera` has new provisional results."""
        with self._lock:
            self._changed_at[camera] = time.monotonic()
            self._revision += 1

    def record_earlier_changes(self, cameras: Iterable[str]) -> None:
        """Record that an earlier process left provisional results for `cameras`."""
        with self._lock:
            for camera in cameras:
                self._changed_at.setdefault(camera, 0)

    def record_finalization(self, cameras: Iterable[str], started_at: float) -> None:
        """Record that all results of `cameras` from before `started_at` are final."""
        with self._lock:
            self._finalized_at |= dict.fromkeys(cameras, started_at)
            self._revision += 1

    def record_label_change(self) -> None:
        """Record a change of labels whose author does not wait for the reclassification."""
        with self._lock:
            self._labels_changed_at = time.monotonic()

    def consume_label_change(self, min_age_seconds: float) -> bool:
        """Clear the last label change if it is old enough, and return whether it was."""
        with self._lock:
            changed_at = self._labels_changed_at
            if changed_at is None or time.monotonic() - changed_at <= min_age_seconds:
                return False
            self._labels_changed_at = None
            return True

    def get_pending_changes(self) -> dict[str, float]:
        """Return the time of the last change of each camera that needs finalization."""
        with self._lock:
            return {
                camera: changed_at
                for camera, changed_at in self._changed_at.items()
                if camera not in self._finalized_at or changed_at > self._finalized_at[camera]
            }

    def get_finalization_time(self, camera: str) -> float | None:
        """Return when the last finalization of `camera` started, if there was one."""
        return self._finalized_at.get(camera)

    def get_revision(self) -> int:
        """Return a counter that increases whenever detections may have been stored."""
        return self._revision
