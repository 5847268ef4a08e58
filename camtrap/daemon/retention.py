"""Retention: the only code that deletes images saved from streams. Their results are kept."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from camtrap.config import Config
from camtrap.db.connection import open_for_reading
from camtrap.db.disk_usage import get_space_deficit
from camtrap.db.retention import (
    RetentionCandidate,
    get_stream_usage,
    list_retention_candidates,
    record_deletions,
)
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.pipeline.source_selection import get_stream_directory
from camtrap.utils.progress import Progress

logger = logging.getLogger(__name__)

# Usage is reduced to this fraction of the limit, so that the next frame does not exceed it again.
_TARGET_FRACTION = 0.95
_BATCH_SIZE = 500
_REPORT_INTERVAL_SECONDS = 3600


def compute_share(usages: Collection[int], limit_bytes: float) -> float:
    """Return one stream's share: an equal part of `limit_bytes`, plus what others leave unused.

    The result is infinite if the sum of `usages` is within `limit_bytes`.
    """
    for index, usage in enumerate(sorted(usages)):
        share = limit_bytes / (len(usages) - index)
        if usage > share:
            return share
        limit_bytes -= usage
    return math.inf


class Retention:
    """Unlinks files before it records their deletion, so that it works on a full disk."""

    def __init__(self, config: Config, writer: DatabaseWriter, progress: Progress) -> None:
        self._config = config
        self._writer = writer
        self._progress = progress
        # An image below this peak confidence is a certain blank: it has no marginal detection.
        self._blank_limit = min(config.min_confidence, DEFAULT_THRESHOLD) / 2
        self._report_due_at = defaultdict[tuple[str, str], float](lambda: -math.inf)

    def enforce_limits(self) -> None:
        """Keep the streams within `stream_gigabytes`, then free a full disk of certain blanks."""
        limit_bytes = self._config.stream_gigabytes * 1e9
        usages = self._read_usages()
        if sum(usages.values()) > limit_bytes:
            share = compute_share(usages.values(), _TARGET_FRACTION * limit_bytes)
            reason = f"stream_gigabytes = {self._config.stream_gigabytes:g} is exceeded"
            for camera, usage in usages.items():
                self._delete_images(camera, usage - share, math.inf, reason)
        if deficit := get_space_deficit(self._config.state):
            for camera in sorted(usages, key=usages.__getitem__, reverse=True):
                deficit -= self._delete_images(
                    camera, deficit, self._blank_limit, "the disk is nearly full"
                )

    def _read_usages(self) -> dict[str, int]:
        with open_for_reading(self._config.state) as connection:
            assert connection
            return get_stream_usage(connection)

    def _delete_images(
        self, camera: str, byte_count: float, confidence_limit: float, reason: str
    ) -> int:
        """Delete `byte_count` bytes of images below `confidence_limit`. Return the bytes freed."""
        deleted: list[RetentionCandidate] = []
        freed_bytes = 0
        threshold = self._config.min_confidence
        while freed_bytes < byte_count:
            selected = self._select_batch(camera, byte_count - freed_bytes, confidence_limit)
            batch = [image for image in selected if self._unlink_image(camera, image)]
            if not batch:
                break
            self._writer.run_using_reserve(record_deletions, camera, batch, threshold)
            deleted += batch
            freed_bytes += sum(image.size for image in batch)
        if deleted:
            detection_count = sum(image.peak_confidence >= threshold for image in deleted)
            logger.info(
                "Camera %s: deleted %d images (%d with detections, %d bytes), because %s",
                camera,
                len(deleted),
                detection_count,
                freed_bytes,
                reason,
            )
            self._report_throttled(
                camera,
                "detections" if detection_count else "blanks",
                f"deleted {len(deleted):,} saved images, {detection_count:,} of them with "
                f"detections, because {reason}. `camtrap status` shows the totals.",
            )
        return freed_bytes

    def _select_batch(
        self, camera: str, byte_count: float, confidence_limit: float
    ) -> list[RetentionCandidate]:
        with open_for_reading(self._config.state) as connection:
            assert connection
            images = list_retention_candidates(connection, camera, self._blank_limit, _BATCH_SIZE)
        batch = []
        for image in images:
            if byte_count > 0 and image.peak_confidence < confidence_limit:
                batch.append(image)
                byte_count -= image.size
        return batch

    def _unlink_image(self, camera: str, image: RetentionCandidate) -> bool:
        path = get_stream_directory(self._config.state, camera) / image.path
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            self._report_throttled(
                camera, "error", f"retention cannot delete {path}: {error.strerror}."
            )
            return False
        with suppress(OSError):  # The directory still holds other images.
            path.parent.rmdir()
        return True

    def _report_throttled(self, camera: str, kind: str, message: str) -> None:
        """Print `message`, at most once an hour for each `camera` and `kind`."""
        if (now := time.monotonic()) >= self._report_due_at[camera, kind]:
            self._report_due_at[camera, kind] = now + _REPORT_INTERVAL_SECONDS
            self._progress.report_message(f"Camera {camera}: {message}")
