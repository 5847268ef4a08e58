"""Lists the images and videos in a source directory."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from camtrap.domain.media import DiscoveredFile
from camtrap.media.decoding import MEDIA_FILE_PATTERN, VIDEO_FILE_PATTERN, compute_stat_signature

QUIET_SECONDS = 1.5
"""A file that was modified more recently than this may still be being written."""

_JPEG_END_MARKER = b"\xff\xd9"
_UNSUPPORTED_MEDIA = re.compile(r"\.(tiff?|bmp|webp|heic|mpe?g|mts|flv|tlv|h26[45])$", re.I)
_HIDDEN_NAME = re.compile(
    r"\.|(@eaDir|#recycle|\$recycle\.bin|__MACOSX|System Volume Information)$", re.I
)


@dataclass
class ScanWarnings:
    """What a walk skipped.

    Attributes:
        other_media: The number of files of each unsupported format, by upper-case extension.
        problems: A message for each directory that could not be listed.
    """

    unsupported_formats: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)


def walk_source(
    source: Path, warnings: ScanWarnings, is_excluded: Callable[[Path], bool] = lambda _: False
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each directory that holds media, with the stat signature of each of its files by path.

    All paths are relative to `source`. Links are followed, and each directory is visited once.
    """
    visited_paths = set()

    def record_error(error: OSError) -> None:
        warnings.problems.append(f"Cannot list {error.filename}: {error.strerror}")

    for directory, subdirectories, names in os.walk(source, onerror=record_error, followlinks=True):
        real_path = os.path.realpath(directory)
        if real_path in visited_paths or is_excluded(Path(directory)):
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        subdirectories[:] = _sort_visible_names(subdirectories)
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(source).parts)
        stat_signatures = {}
        for name in _sort_visible_names(names):
            if MEDIA_FILE_PATTERN.search(name):
                stat_signature = read_stat_signature(f"{directory}{os.sep}{name}")
                if stat_signature is not None:
                    stat_signatures[prefix + name] = stat_signature
            elif extension := _UNSUPPORTED_MEDIA.search(name):
                warnings.unsupported_formats[extension[1].upper()] += 1
        if stat_signatures:
            yield prefix.removesuffix("/"), stat_signatures


def read_stat_signature(path: str | Path) -> str | None:
    """Return None if there is no such file, or "" for a broken link, whose decoding reports why."""
    try:
        return compute_stat_signature(os.stat(path))
    except OSError:
        return "" if os.path.lexists(path) else None


def parse_modified_ns(stat_signature: str) -> int:
    """Return the modification time in a non-empty signature, in nanoseconds since the epoch."""
    return int(stat_signature.split(":")[1])


def is_hidden(path: str) -> bool:
    """Return whether any component of the relative `path` is a dot file or a system directory."""
    return any(_HIDDEN_NAME.match(name) for name in path.split("/"))


def is_being_written(file: DiscoveredFile) -> bool:
    """Return whether `file` was just modified, unless it is a JPEG that has its end marker."""
    if not file.stat_signature:
        return False
    age_seconds = time.time() - parse_modified_ns(file.stat_signature) / 1e9
    if abs(age_seconds) >= QUIET_SECONDS:
        return False
    if file.size <= len(_JPEG_END_MARKER) or VIDEO_FILE_PATTERN.search(file.path):
        return True
    try:
        with (file.source / file.path).open("rb") as image_file:
            image_file.seek(file.size - len(_JPEG_END_MARKER))
            return image_file.read(len(_JPEG_END_MARKER)) != _JPEG_END_MARKER
    except OSError:  # The writer may have locked it. Decoding reports an error that persists.
        return True


def _sort_visible_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not _HIDDEN_NAME.match(name))
