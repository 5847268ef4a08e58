"""Decides which camera took an image that is in the directories of several cameras."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

from camtrap.db.copies import FileRecord

_NUMBERED_NAME = re.compile(r"(?P<number>\d{1,9})(?P<extension>\.\w+)$")


class _NumberedFile(NamedTuple):
    series: tuple[object, ...]
    """Its directory and extension: a camera may number images and videos separately."""
    captured_at: str
    number: int
    media_id: str


@dataclass(frozen=True)
class _Profile:
    camera: str
    is_declared: bool
    media_ids: set[str]
    exclusive_fraction: float
    """Of its media, those that no other camera has."""
    series: list[list[_NumberedFile]]
    """Each in order of capture time."""
    copy_flags: dict[str, bool | None]
    """The last decision on each of its shared media, or None where there was none."""
    file_times: tuple[int, ...]
    """The earliest modification time and change time of its shared files."""


class OriginalSelector:
    """Compares cameras by the contents of their directories, not by the order of reading."""

    def __init__(
        self,
        *,
        read_files: Callable[[str], list[FileRecord]],
        shared_media_ids: Collection[str],
        is_declared: Callable[[str], bool],
    ) -> None:
        """Initialize a selector for one snapshot of the database.

        Args:
            read_files: Returns all files of a camera.
            shared_media_ids: The media that have files in more than one camera.
            is_declared: Whether the field sheet or the settings list a camera.
        """
        self._read_files = read_files
        self._is_declared = is_declared
        self._shared_media_ids = shared_media_ids
        self._get_profile = cache(self._build_profile)
        self._select_from_pair = cache(self._compare_pair)

    def select_camera(self, cameras: Collection[str]) -> str:
        """Return the one of `cameras` whose files are the originals."""
        return reduce(self._select_from_pair, sorted(cameras))

    def _compare_pair(self, first_camera: str, second_camera: str) -> str:
        first, second = self._get_profile(first_camera), self._get_profile(second_camera)
        return second_camera if _rank(second, first) > _rank(first, second) else first_camera

    def _build_profile(self, camera: str) -> _Profile:
        files = self._read_files(camera)
        media_ids = {file.media_id for file in files}
        shared = [file for file in files if file.media_id in self._shared_media_ids]
        numbered = sorted(
            _NumberedFile(
                series=(*file.card_directory, match["extension"]),
                captured_at=file.captured_at or "",
                number=int(match["number"]),
                media_id=file.media_id,
            )
            for file in files
            if (match := _NUMBERED_NAME.search(file.path))
        )
        times = (map(int, file.stat_signature.split(":")[1:]) for file in shared)
        return _Profile(
            camera=camera,
            is_declared=self._is_declared(camera) or any(file.is_stream for file in files),
            media_ids=media_ids,
            exclusive_fraction=1 - len({file.media_id for file in shared}) / len(media_ids),
            series=[list(series) for _, series in groupby(numbered, attrgetter("series"))],
            copy_flags={file.media_id: file.is_copy for file in shared},
            file_times=tuple(map(min, zip(*times, strict=False))),
        )


def _rank(profile: _Profile, other: _Profile) -> tuple[object, ...]:
    """Return the evidence that `profile` has the originals, strongest first."""
    is_merged = profile.exclusive_fraction < 0.5 and _interrupts_numbering(profile, other)
    return (
        profile.is_declared,
        not is_merged,
        profile.exclusive_fraction > 0,
        _continues_numbering(profile, other),
        profile.exclusive_fraction,
        not _is_named_after(profile.camera, other.camera),
        _was_selected(profile, other),
        [-time for time in profile.file_times],
        len(profile.media_ids),
    )


def _continues_numbering(profile: _Profile, other: _Profile) -> bool:
    """Return whether only `profile` has the image just before or after a shared one."""
    return any(
        (earlier.media_id in other.media_ids) != (later.media_id in other.media_ids)
        for earlier, later in _find_consecutive(profile.series)
    )


def _interrupts_numbering(profile: _Profile, other: _Profile) -> bool:
    """Return whether `profile` has other images between two that `other` numbers consecutively."""
    positions = {
        (file.media_id, file.number): (series_index, index)
        for series_index, series in enumerate(profile.series)
        for index, file in enumerate(series)
    }
    for pair in _find_consecutive(other.series):
        earlier, later = (positions.get((file.media_id, file.number)) for file in pair)
        if not (earlier and later):
            continue
        (earlier_series, earlier_index), (later_series, later_index) = earlier, later
        if earlier_series == later_series and later_index - earlier_index > 1:
            between = profile.series[earlier_series][earlier_index + 1]
            if between.media_id not in other.media_ids:
                return True
    return False


def _find_consecutive(
    all_series: Sequence[Sequence[_NumberedFile]],
) -> list[tuple[_NumberedFile, _NumberedFile]]:
    pairs = (pair for series in all_series for pair in pairwise(series))
    return [(earlier, later) for earlier, later in pairs if later.number - earlier.number == 1]


def _was_selected(profile: _Profile, other: _Profile) -> bool:
    """Return whether `profile` won all shared media, which retagging its files cannot change."""
    shared_ids = profile.copy_flags.keys() & other.copy_flags.keys()
    return all(profile.copy_flags[key] is False and other.copy_flags[key] for key in shared_ids)


def _is_named_after(camera: str, other_camera: str) -> bool:
    """Return whether `camera` extends the other name, as `north - Copy` does `north`."""
    words, other_words = (Counter(re.findall(r"[^\W_]+", name)) for name in (camera, other_camera))
    return words > other_words
