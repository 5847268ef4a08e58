"""Decides when the daemon finalizes: on request, and whenever a camera has become idle."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from camtrap.daemon.activity import ActivityPublisher
from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.watcher import Watcher
from camtrap.db.exclusions import Exclusions
from camtrap.db.locks import list_finalization_requests
from camtrap.db.writer import DatabaseWriter
from camtrap.pipeline.change_tracker import ChangeTracker
from camtrap.pipeline.copies import delete_missing_sources
from camtrap.utils.progress import Progress

if TYPE_CHECKING:
    from camtrap.pipeline.finalization import Finalizer

logger = logging.getLogger(__name__)

# A camera that keeps delivering is finalized at this interval, even if it is never idle.
_MAX_INTERVAL_SECONDS = 3600

# Each frame of a stream invalidates a month. Waiting this many times as long as the finalization
# took keeps it from draining a battery.
_COOLDOWN_FACTOR = 20

_LABEL_DEBOUNCE_SECONDS = 1.5


class FinalizationScheduler:
    """Calls the finalizer. All its methods run on one thread."""

    def __init__(
        self,
        state_directory: Path,
        *,
        finalizer: Finalizer,
        changes: ChangeTracker,
        writer: DatabaseWriter,
        queue: IngestQueue,
        watchers: Sequence[Watcher],
        activity: ActivityPublisher,
        progress: Progress,
        source_directories: set[Path],
        idle_seconds: float,
    ) -> None:
        self._state_directory = state_directory
        self._finalizer = finalizer
        self._changes = changes
        self._writer = writer
        self._queue = queue
        self._watchers = watchers
        self._activity = activity
        self._progress = progress
        self._source_directories = source_directories
        self._idle_seconds = idle_seconds
        self._started_at = time.monotonic()
        self._cooldown_ends_at: dict[str, float] = {}

    def finalize_all(self) -> None:
        """Finalize every camera, and delete the records of sources that were renamed."""
        self._finalizer.finalize_cameras(self._progress)
        delete_missing_sources(self._writer, self._source_directories)

    def handle_requests(self) -> None:
        """Serve the commands that stored a correction or an exclusion, or need final results."""
        requests = list_finalization_requests(self._state_directory)
        if not requests:
            return
        logger.info("Finalizing at the request of another command")
        self._apply_exclusions()
        self.finalize_all()
        self._activity.store_sessions()
        self._activity.store_activity()
        for request in requests:
            request.unlink(missing_ok=True)

    def run_due_work(self) -> None:
        """Handle requests, then either apply changed labels or finalize one camera that is due."""
        self.handle_requests()
        if self._changes.consume_label_change(_LABEL_DEBOUNCE_SECONDS):
            self._finalizer.update_classifications(Progress())
        elif camera := self._find_due_camera():
            started_at = time.monotonic()
            self._finalizer.finalize_cameras(self._progress, {camera})
            self._changes.record_finalization([camera], started_at)
            ended_at = time.monotonic()
            self._cooldown_ends_at[camera] = ended_at + _COOLDOWN_FACTOR * (ended_at - started_at)

    def _find_due_camera(self) -> str | None:
        busy_cameras = self._queue.count_by_camera()
        now = time.monotonic()
        for camera, changed_at in self._changes.get_pending_changes().items():
            if camera in busy_cameras or now < self._cooldown_ends_at.get(camera, 0):
                continue
            finalized_at = self._changes.get_finalization_time(camera) or self._started_at
            if now - changed_at >= self._idle_seconds or now - finalized_at > _MAX_INTERVAL_SECONDS:
                return camera
        return None

    def _apply_exclusions(self) -> None:
        exclusions = self._writer.run_with_connection(Exclusions.from_database)
        if exclusions.directories:
            self._queue.discard_bulk_files(
                lambda file: exclusions.contains_path(file.source, file.path)
            )
        for watcher in self._watchers:
            if watcher.scanner.exclusions != exclusions:
                watcher.request_scan()
