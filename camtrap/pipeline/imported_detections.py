"""Matches another detector's boxes to files. They are stored, and merged at each extraction."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from camtrap.db.imported_boxes import clear_imported_boxes
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.domain.media import Source
from camtrap.errors import CamtrapError
from camtrap.importers.capture_times import compare_times
from camtrap.importers.directory_conflicts import DirectoryChecker
from camtrap.importers.megadetector import BoxEntry, read_batch_boxes
from camtrap.importers.path_index import IndexedPath, PathIndex
from camtrap.media.originals import read_media
from camtrap.sources.directories import ScanWarnings, walk_source
from camtrap.utils.progress import Progress
from camtrap.workers.process import WorkerProcess

_MAX_LISTED_ENTRIES = 50
_YEAR_SAMPLE_SIZE = 10


@dataclass(frozen=True)
class ImportedDetections:
    """The content of a MegaDetector batch file, matched to the files of some sources."""

    path: Path
    boxes_by_file: dict[tuple[Path, str], list[ImportedBox]]
    """By source directory and relative path. An empty list withdraws an earlier import."""
    skipped_counts: dict[str, int]
    """The number of unusable boxes, by reason."""
    unmatched: list[str]
    """A message for each entry that matches no file, or several."""

    def format_summary(self) -> list[str]:
        """Return lines that say which of the file's boxes are used, and why the others are not."""
        file_count = sum(1 for boxes in self.boxes_by_file.values() if boxes)
        lines = [f"{self.path} has boxes for {file_count:,} files."]
        lines += [f"Not used: {count:,} {reason}." for reason, count in self.skipped_counts.items()]
        lines += [f"Not used: {message}" for message in self.unmatched[:_MAX_LISTED_ENTRIES]]
        if len(self.unmatched) > _MAX_LISTED_ENTRIES:
            lines.append(f"{len(self.unmatched):,} entries in all are not used.")
        return lines


def read_imported_detections(path: Path, sources: Iterable[Source]) -> ImportedDetections:
    """Read the batch file at `path`, and match its entries to the files in `sources`.

    Raises:
        CamtrapError: If no entry matches a file.
    """
    entries, skipped_counts = read_batch_boxes(path)
    files = [
        IndexedPath(str(source.directory), relative_path, (source.directory, relative_path))
        for source in sources
        for _, signatures in walk_source(source.directory, ScanWarnings())
        for relative_path in signatures
    ]
    boxes_by_file = defaultdict[tuple[Path, str], list[ImportedBox]](list)
    unmatched = []
    matches = PathIndex(files).find_paths([entry.file for entry in entries])
    with closing(WorkerProcess()) as decoder:
        checker = _EntryChecker(files, decoder)
        for entry, candidates in zip(entries, matches, strict=True):
            try:
                file = checker.select_file(entry, candidates)
            except ValueError as error:
                unmatched.append(f"{entry.file}: {error}")
            else:
                boxes_by_file[file.key] += entry.boxes
    if not boxes_by_file:
        example = f" ({unmatched[0]})" if unmatched else ""
        raise CamtrapError(f"none of the files in {path} is in these folders{example}")
    return ImportedDetections(path, dict(boxes_by_file), skipped_counts, unmatched)


def withdraw_boxes(sources: Iterable[Source], writer: DatabaseWriter, progress: Progress) -> None:
    """Withdraw the imported boxes of `sources`. The next scan reads those files again."""
    paths = writer.run_with_connection(
        clear_imported_boxes, [source.directory for source in sources]
    )
    progress.report_message(f"Withdrew the imported boxes of {len(paths):,} files.")
    if missing_paths := [path for path in paths if not path.exists()]:
        progress.report_message(
            f"{len(missing_paths):,} of them, such as {missing_paths[0]}, keep their detections "
            "until the original can be read again."
        )


class _EntryChecker:
    """Compares entries with files that may not be stored yet, reading their times on demand."""

    def __init__(self, files: list[IndexedPath], decoder: WorkerProcess) -> None:
        self._decoder = decoder
        self._files_by_directory = defaultdict[tuple[str, str], list[IndexedPath]](list)
        for file in files:
            self._files_by_directory[file.source, file.directory].append(file)
        self._directory_checker = DirectoryChecker(files, self._sample_years)

    def select_file(self, entry: BoxEntry, candidates: list[IndexedPath]) -> IndexedPath:
        """Return the one candidate that `entry` does not contradict, or raise ValueError."""
        accepted = []
        reason = "no such file"
        for file in candidates:
            try:
                self._check_candidate(entry, file)
            except ValueError as error:
                reason = str(error)
            else:
                accepted.append(file)
        if len(accepted) != 1:
            raise ValueError("several files fit" if accepted else reason)
        return accepted[0]

    def _check_candidate(self, entry: BoxEntry, file: IndexedPath) -> None:
        time_matches = False
        if entry.capture_time:
            capture_times, duration_seconds = self._read_times(file)
            time_matches = compare_times(entry.capture_time, capture_times, duration_seconds)
        checker = self._directory_checker
        if conflict := checker.find_conflict(entry.file, file, time_matches=time_matches):
            raise ValueError(conflict)

    def _read_times(self, file: IndexedPath) -> tuple[list[datetime], float]:
        """Return the file's capture time, if it has one, and its duration in seconds."""
        header = read_media(Path(file.source, file.path), self._decoder)
        if not (header and header.tags.capture_time):
            return [], 0
        return [
            header.tags.capture_time.timestamp
        ], header.video.duration_seconds if header.video else 0

    def _sample_years(self, source: str, directory: str) -> set[int]:
        files = sorted(self._files_by_directory[source, directory], key=lambda file: file.path)
        step = len(files) // _YEAR_SAMPLE_SIZE + 1
        years = set[int]()
        for file in {*files[::step], files[-1]}:
            capture_times, _ = self._read_times(file)
            years.update(capture_time.year for capture_time in capture_times)
        return years
