"""Derives a file's camera, and optionally its time, from its path."""

import unicodedata
from collections.abc import Container, Mapping
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from camtrap.domain.media import FILE_MODIFIED, CaptureTime, DiscoveredFile, Source
from camtrap.domain.visit_directories import remove_parent_visits, strip_visit_directories
from camtrap.sources.directories import parse_modified_ns
from camtrap.sources.path_patterns import PathPattern, is_pattern
from camtrap.utils.text import escape_undecodable

_DIRECTORY_CACHE_SIZE = 64


class _DirectoryCamera(NamedTuple):
    name: str
    is_configured: bool


class CameraResolver:
    """Describes the files of one source without opening them.

    Attributes:
        unmatched: The latest path that did not match the source's pattern, if any.
    """

    def __init__(
        self,
        source: Source,
        configured_cameras: Mapping[Path, str],
        *,
        file_times: bool,
        distinct_cameras: Container[str] = (),
    ) -> None:
        """Initialize the resolver.

        Args:
            source: Its `camera` may be a name or a path pattern.
            configured_cameras: The camera of each directory that the configuration names.
            file_times: Whether the modification time is the fallback for the capture time.
            distinct_cameras: Names from which visit directories are not removed.
        """
        self.distinct_cameras = distinct_cameras
        self.unmatched_path: str | None = None
        self._source = source
        self._configured_cameras = configured_cameras
        self._use_file_times = file_times
        self._pattern: PathPattern | None = None
        if source.camera and is_pattern(source.camera) and not source.is_stream:
            self._pattern = PathPattern(source.camera)
        self._get_directory_camera = lru_cache(_DIRECTORY_CACHE_SIZE)(self._resolve_directory)

    def describe_file(self, path: str, stat_signature: str) -> DiscoveredFile:
        """Return the record for `path`, which is relative to the source."""
        camera, is_configured = self._get_directory_camera(path.rpartition("/")[0])
        listed_time = None
        if self._pattern:
            match = self._pattern.match_path(path)
            if match is None:
                self.unmatched_path = path
            else:
                listed_time = match.time
                if match.camera and not is_configured:
                    camera = _normalize_camera_name(match.camera)
        if listed_time is None and self._use_file_times and stat_signature:
            modified_seconds = max(0, parse_modified_ns(stat_signature) // 10**9)
            listed_time = CaptureTime(datetime.fromtimestamp(modified_seconds), FILE_MODIFIED)
        return DiscoveredFile(self._source.directory, path, camera, stat_signature, listed_time)

    def _resolve_directory(self, relative_directory: str) -> _DirectoryCamera:
        if self._source.camera and not self._pattern:
            return _DirectoryCamera(self._source.camera, is_configured=True)
        directory = self._source.directory / relative_directory
        for ancestor in (directory, *directory.parents):
            if ancestor in self._configured_cameras:
                return _DirectoryCamera(self._configured_cameras[ancestor], is_configured=True)
        name = _infer_camera_name(self._source.directory, directory)
        if name not in self.distinct_cameras:
            name = remove_parent_visits(name)
        return _DirectoryCamera(name, is_configured=False)


def _infer_camera_name(source_directory: Path, directory: Path) -> str:
    camera_directory = Path(strip_visit_directories(directory.as_posix()))
    if source_directory in camera_directory.parents:
        name = camera_directory.relative_to(source_directory).as_posix()
    else:
        name = camera_directory.name
    return _normalize_camera_name(name or directory.name or "camera")


def _normalize_camera_name(name: str) -> str:
    return unicodedata.normalize("NFC", escape_undecodable(name))
