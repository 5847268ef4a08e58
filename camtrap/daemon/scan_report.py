"""Tells the user what the scans of one source directory have found."""

from collections.abc import Callable, Mapping

from camtrap.domain.media import Source
from camtrap.sources.directories import ScanWarnings
from camtrap.utils.progress import Progress


class ScanReporter:
    """Reports each finding once, and each change of the source's availability."""

    def __init__(
        self, source: Source, *, progress: Progress, warn_once: Callable[[str], None]
    ) -> None:
        self._source = source
        self._directory = source.directory
        self._progress = progress
        self._warn_once = warn_once
        self.is_unavailable = False

    def report_exclusion(self) -> None:
        """Report that the entire source is excluded."""
        self._warn_once(f"{self._directory} is excluded: `camtrap exclude --undo` takes it in.")

    def report_scan(self, warnings: ScanWarnings, *, is_empty: bool, had_files: bool) -> None:
        """Report the outcome of a scan.

        Args:
            warnings: What the scan could not read.
            is_empty: Whether the scan found no media file.
            had_files: Whether this or an earlier scan found any.
        """
        self._set_availability(is_unavailable=is_empty and (had_files or bool(warnings.problems)))
        if not self.is_unavailable:
            for problem in warnings.problems:
                self._warn_once(problem)
        for format_name in warnings.unsupported_formats:
            self._warn_once(
                f"{format_name} files in {self._directory} are left out: "
                "camtrap cannot read that format."
            )
        if is_empty and not self.is_unavailable:
            self._warn_once(f"There are no pictures in {self._directory}")

    def report_cameras(self, file_counts: Mapping[str, int], unmatched_path: str | None) -> None:
        """Report each camera's file count, and a path that the camera pattern does not match."""
        if unmatched_path:
            self._warn_once(
                f"Some files, such as {unmatched_path}, do not fit {self._source.camera}. "
                "They go by their folders."
            )
        for camera, file_count in file_counts.items():
            self._warn_once(f"Camera {camera}, files: {file_count:,} in {self._directory}")

    def _set_availability(self, *, is_unavailable: bool) -> None:
        if is_unavailable == self.is_unavailable:
            return
        self.is_unavailable = is_unavailable
        if is_unavailable:
            self._progress.report_message(
                f"{self._directory} is away or empty: waiting for it, with its answers kept."
            )
        else:
            self._progress.report_message(f"{self._directory} is back.")
