"""Triggers a scanner: on file system events, and whenever a full scan is requested."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from watchfiles import watch

from camtrap.daemon.scanner import Scanner
from camtrap.media.decoding import MEDIA_FILE_PATTERN
from camtrap.sources.directories import is_hidden
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_EVENT_DEBOUNCE_MILLISECONDS = 200
_EVENT_STEP_MILLISECONDS = 100
_EVENT_TIMEOUT_MILLISECONDS = 300
_SHUTDOWN_POLL_SECONDS = 0.5
_MOUNT_POLL_SECONDS = 1
_MAX_SCAN_COOLDOWN_SECONDS = 10
_WATCH_RETRY_SECONDS = 60


class _DirectoryId(NamedTuple):
    device: int
    inode: int


class Watcher:
    """Runs on two threads, so that a long scan does not delay the handling of a new file."""

    def __init__(
        self, scanner: Scanner, *, supervisor: ThreadSupervisor, warn_once: Callable[[str], None]
    ) -> None:
        self.scanner = scanner
        self._directory = scanner.source.directory
        self._supervisor = supervisor
        self._warn_once = warn_once
        self._scan_requested = threading.Event()

    def request_scan(self) -> None:
        """Ask for a full scan, from any thread. Requests that wait are merged into one."""
        self._scan_requested.set()

    def run_requested_scans(self) -> None:
        """Run a full scan after each request, until shutdown."""
        while True:
            self._supervisor.raise_if_stopping()
            if self._scan_requested.wait(_SHUTDOWN_POLL_SECONDS):
                self._scan_requested.clear()
                started_at = time.monotonic()
                self.scanner.scan_source()
                # Copying an SD card requests a scan with every directory that it creates.
                duration = time.monotonic() - started_at
                self._supervisor.sleep(min(duration, _MAX_SCAN_COOLDOWN_SECONDS))

    def watch_directory(self) -> None:
        """Handle file system events until shutdown, through unmounts and watch failures."""
        while True:
            directory_id = _read_directory_id(self._directory)
            retry_at = time.monotonic()
            try:
                if directory_id:
                    self._handle_events(directory_id)
            except (OSError, RuntimeError) as error:
                logger.debug("Watching %s failed: %r", self._directory, error)
                retry_at += _WATCH_RETRY_SECONDS
                if _read_directory_id(self._directory) == directory_id:
                    self._warn_once(
                        f"Cannot watch {self._directory} ({error}); the rescan will find new files."
                    )
            self.request_scan()
            self._wait_for_retry(directory_id, retry_at)
            self._supervisor.raise_if_stopping()

    def _wait_for_retry(self, directory_id: _DirectoryId | None, retry_at: float) -> None:
        """Wait until the directory is replaced or, if it exists, until `retry_at`."""
        while _read_directory_id(self._directory) == directory_id:
            if directory_id and time.monotonic() > retry_at:
                return
            self._supervisor.sleep(_MOUNT_POLL_SECONDS)
            self.scanner.scan_paths()

    def _handle_events(self, directory_id: _DirectoryId) -> None:
        """Return once the directory is replaced. That is polled, since a mount has no event."""
        event_batches = watch(
            self._directory,
            watch_filter=None,
            stop_event=self._supervisor.stopping,
            debounce=_EVENT_DEBOUNCE_MILLISECONDS,
            step=_EVENT_STEP_MILLISECONDS,
            rust_timeout=_EVENT_TIMEOUT_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        for index, events in enumerate(event_batches):
            if _read_directory_id(self._directory) != directory_id:
                return
            paths = {Path(os.path.relpath(path, self._directory)).as_posix() for _, path in events}
            paths = {path for path in paths if not is_hidden(path)}
            media_paths = {path for path in paths if MEDIA_FILE_PATTERN.search(path)}
            # The first scan starts only now, so that no file can arrive between it and the watch.
            if index == 0 or any(map(self._is_directory, paths - media_paths)):
                self.request_scan()
            self.scanner.scan_paths(media_paths)

    def _is_directory(self, path: str) -> bool:
        """Return whether `path` is a directory, or was one at the last scan."""
        return (self._directory / path).is_dir() or any(
            f"{directory}/".startswith(f"{path}/") for directory in self.scanner.known_directories
        )


def _read_directory_id(directory: Path) -> _DirectoryId | None:
    try:
        stat_result = directory.stat()
    except OSError:
        return None
    return _DirectoryId(stat_result.st_dev, stat_result.st_ino)
