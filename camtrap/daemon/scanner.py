"""Finds the new, changed and missing files of one source directory, and enqueues the unread."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched
from pathlib import Path

from camtrap.analysis.visit_aliases import find_distinct_cameras
from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.scan_report import ScanReporter
from camtrap.db.connection import Connection
from camtrap.db.exclusions import Exclusions
from camtrap.db.files import (
    has_camera,
    list_correction_targets,
    list_known_directories,
    list_paths_awaiting_boxes,
    list_present_paths,
    reconcile_files,
    rename_correction_target,
)
from camtrap.db.sources import save_source
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.media import DiscoveredFile, Source
from camtrap.domain.visit_directories import remove_parent_visits
from camtrap.sources.camera_names import CameraResolver
from camtrap.sources.directories import (
    ScanWarnings,
    is_being_written,
    read_stat_signature,
    walk_source,
)
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_PATHS_PER_TRANSACTION = 1000

_Signatures = Mapping[str, str]
"""The stat signature of each file, by its path relative to the source."""


class Scanner:
    """Keeps the database and the queue consistent with one source. A full scan is authoritative.

    One thread may call `scan_source` while another calls `scan_paths`.
    """

    def __init__(
        self,
        source: Source,
        *,
        writer: DatabaseWriter,
        queue: IngestQueue,
        supervisor: ThreadSupervisor,
        reporter: ScanReporter | None,
        create_resolver: Callable[[frozenset[str]], CameraResolver],
        refresh_stale_media: Callable[[], None],
        before_enqueue: Callable[[], None],
        embedding_version: str,
        retry_unreadable: bool,
    ) -> None:
        """Initialize a scanner for one source directory.

        Args:
            source: The directory to scan.
            writer: Runs the transactions.
            queue: Receives the unread files.
            supervisor: Signals shutdown.
            reporter: None for a stream's directory, which the user does not manage.
            create_resolver: Given the cameras that must stay distinct, returns the resolver that
                assigns a camera to each path.
            refresh_stale_media: Updates the media whose files have moved or disappeared.
            before_enqueue: Called outside any transaction, before files are enqueued.
            embedding_version: Files stored under another version are enqueued again.
            retry_unreadable: Whether each scan enqueues files that failed with an I/O error.
        """
        self.source = source
        self.exclusions = Exclusions(frozenset())
        self.known_directories: set[str] = set()
        self._writer = writer
        self._queue = queue
        self._supervisor = supervisor
        self._reporter = reporter
        self._create_resolver = create_resolver
        self._refresh_stale_media = refresh_stale_media
        self._before_enqueue = before_enqueue
        self._embedding_version = embedding_version
        self._retry_unreadable = retry_unreadable
        self._resolver = create_resolver(frozenset())
        self._is_first_scan = True
        # A scan skips each directory whose listing still has this hash.
        self._listing_hashes: dict[str, int] = {}
        self._enqueued_files: set[DiscoveredFile] = set()
        self._twice_enqueued_files: set[DiscoveredFile] = set()
        self._paths_seen_during_scan: set[str] = set()
        self._incomplete_paths: set[str] = set()
        self._incomplete_paths_lock = threading.Lock()

    @property
    def is_unavailable(self) -> bool:
        """Whether the last scan found the source unmounted or emptied."""
        return self._reporter is not None and self._reporter.is_unavailable

    def register_source(self) -> None:
        """Store the source, before the first scan. This waits while the disk is full."""
        self._refresh_resolver()
        self._writer.run_with_connection(save_source, self.source)

    def clear_history(self) -> None:
        """Make the next scan compare every file, and enqueue those that were enqueued before."""
        self._is_first_scan = True
        self._listing_hashes = {}
        self._enqueued_files = set()
        self._twice_enqueued_files = set()

    def scan_source(self) -> bool:
        """Scan the entire source. Return whether any file is left to read."""
        started_at = time.monotonic()
        self._paths_seen_during_scan = set()
        self._refresh_exclusions()
        self._refresh_resolver()
        warnings = ScanWarnings()
        listing_hashes, changed_listings = self._list_directories(warnings)
        # An empty source is an unmounted card or share, which says nothing about its files.
        is_empty = not listing_hashes
        if not is_empty and listing_hashes.keys() != self.known_directories:
            changed_listings |= {path: {} for path in self._list_removed(listing_hashes.keys())}
            self.known_directories = set(listing_hashes)

        unread_files = []
        file_counts = Counter[str]()
        for directory, signatures in changed_listings.items():
            files = self._describe_files(signatures)
            file_counts.update(file.camera for file in files.values())
            if unread_in_directory := self._reconcile_directory(directory, files):
                unread_files += unread_in_directory
                del listing_hashes[directory]  # It is compared again until all of it is read.
        if not is_empty:
            self._listing_hashes = listing_hashes

        self._report_scan(warnings, file_counts, is_empty=is_empty)
        self._refresh_stale_media()
        logger.log(
            logging.INFO if self._is_first_scan or unread_files else logging.DEBUG,
            "Scanned %s in %.1f s: %d directories changed, %d files are unread",
            self.source.directory,
            time.monotonic() - started_at,
            len(changed_listings),
            len(unread_files),
        )
        just_arrived = not self._is_first_scan
        self._is_first_scan = False
        return self._enqueue_files(unread_files, just_arrived=just_arrived)

    def scan_paths(self, paths: Iterable[str] = ()) -> bool:
        """Scan `paths` and the files that were being written. Return whether any is unread."""
        with self._incomplete_paths_lock:
            candidates = sorted({*paths, *self._incomplete_paths})
            self._incomplete_paths = set()
        included = [path for path in candidates if not self._is_excluded(path)]
        if not included:
            return False
        self._paths_seen_during_scan.update(included)
        signatures = {
            path: signature
            for path in included
            if (signature := read_stat_signature(self.source.directory / path)) is not None
        }
        files = self._describe_files(signatures)
        unread_files = self._reconcile_paths(included, files, is_full_scan=False)
        has_unread_files = self._enqueue_files(unread_files, just_arrived=True)
        self._refresh_stale_media()
        return has_unread_files

    def _refresh_exclusions(self) -> None:
        exclusions = self._writer.run_with_connection(Exclusions.from_database)
        if exclusions != self.exclusions:
            self.exclusions = exclusions
            self._listing_hashes = {}

    def _refresh_resolver(self) -> None:
        resolver = self._create_resolver(self._writer.run_with_connection(find_distinct_cameras))
        if resolver.distinct_cameras != self._resolver.distinct_cameras:
            self._resolver = resolver
            self._listing_hashes = {}

    def _list_directories(
        self, warnings: ScanWarnings
    ) -> tuple[dict[str, int], dict[str, _Signatures]]:
        """Return the hash of each directory's listing, and the listings that have changed."""
        listing_hashes = {}
        changed_listings: dict[str, _Signatures] = {}
        listings = walk_source(self.source.directory, warnings, self.exclusions.contains_path)
        for directory, signatures in listings:
            self._supervisor.raise_if_stopping()
            listing_hashes[directory] = hash(tuple(signatures.items()))
            if listing_hashes[directory] != self._listing_hashes.get(directory):
                changed_listings[directory] = signatures
        return listing_hashes, changed_listings

    def _list_removed(self, present_directories: Iterable[str]) -> list[str]:
        stored = self._writer.run_with_connection(list_known_directories, self.source.directory)
        missing = stored.difference(present_directories)
        return [directory for directory in missing if not self._is_excluded(directory)]

    def _is_excluded(self, path: str) -> bool:
        return self.exclusions.contains_path(self.source.directory, path)

    def _describe_files(self, signatures: _Signatures) -> dict[str, DiscoveredFile]:
        return {
            path: self._resolver.describe_file(path, signature)
            for path, signature in signatures.items()
        }

    def _reconcile_directory(
        self, directory: str, files: Mapping[str, DiscoveredFile]
    ) -> list[DiscoveredFile]:
        stored_paths = self._writer.run_with_connection(
            list_present_paths, self.source.directory, directory
        )
        missing_paths = stored_paths - files.keys()
        return self._reconcile_paths([*files, *missing_paths], files, is_full_scan=True)

    def _reconcile_paths(
        self, paths: list[str], files: Mapping[str, DiscoveredFile], *, is_full_scan: bool
    ) -> list[DiscoveredFile]:
        """Record that of `paths` only `files` exist, and return those that must be read."""

        def reconcile_batch(connection: Connection, batch: Sequence[str]) -> list[DiscoveredFile]:
            if is_full_scan:
                # What `scan_paths` has seen since the scan began is newer than the scan's listing.
                batch = [path for path in batch if path not in self._paths_seen_during_scan]
            present_files = [files[path] for path in batch if path in files]
            directory = self.source.directory
            _rename_correction_targets(connection, directory, present_files)
            return reconcile_files(
                connection, directory, list(batch), present_files, self._embedding_version
            )

        unread_files = []
        for batch in batched(paths, _PATHS_PER_TRANSACTION, strict=False):
            unread_files += self._writer.run_with_connection(reconcile_batch, batch)
        return unread_files

    def _enqueue_files(self, unread_files: list[DiscoveredFile], *, just_arrived: bool) -> bool:
        """Enqueue the complete files. Return whether any was enqueued or is being written."""
        self._allow_second_read(unread_files)
        new_files = [file for file in unread_files if file not in self._enqueued_files]
        incomplete_paths = {file.path for file in new_files if is_being_written(file)}
        complete_files = [file for file in new_files if file.path not in incomplete_paths]
        with self._incomplete_paths_lock:
            self._incomplete_paths |= incomplete_paths
        if not self._retry_unreadable:
            self._enqueued_files.update(complete_files)
        if complete_files:
            self._before_enqueue()
        self._queue.enqueue_files(complete_files, just_arrived=just_arrived)
        return bool(new_files)

    def _allow_second_read(self, unread_files: list[DiscoveredFile]) -> None:
        """Permit another read of a completed video, which inherits imported boxes when stored."""
        repeated = self._enqueued_files.intersection(unread_files) - self._twice_enqueued_files
        if repeated:
            paths = self._writer.run_with_connection(
                list_paths_awaiting_boxes, self.source.directory
            )
            repeated = {file for file in repeated if file.path in paths}
            self._enqueued_files -= repeated
            self._twice_enqueued_files |= repeated

    def _report_scan(
        self, warnings: ScanWarnings, file_counts: Mapping[str, int], *, is_empty: bool
    ) -> None:
        if not self._reporter:
            return
        if self.exclusions.contains_path(self.source.directory):
            self._reporter.report_exclusion()
            return
        had_files = bool(self.known_directories)
        self._reporter.report_scan(warnings, is_empty=is_empty, had_files=had_files)
        if self._is_first_scan:
            self._reporter.report_cameras(file_counts, self._resolver.unmatched_path)


def _rename_correction_targets(
    connection: Connection, source_directory: Path, files: list[DiscoveredFile]
) -> None:
    """Redirect corrections to a camera whose name is about to lose its visit directories."""
    for old_name in list_correction_targets(connection):
        if (new_name := remove_parent_visits(old_name)) != old_name:
            paths = [file.path for file in files if file.camera == new_name]
            if has_camera(connection, source_directory, paths, old_name):
                rename_correction_target(connection, old_name, new_name)
