"""Runs every check that a camera's stored media allow."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from camtrap.analysis.health.clock import find_clock_warnings, get_file_sort_key, get_time_warning
from camtrap.analysis.health.view import ViewSample, find_view_notices
from camtrap.db.connection import Connection
from camtrap.db.corrections import CameraMedia, list_camera_media
from camtrap.utils.text import escape_undecodable
from memory_store import sample_visit_frames

_MAX_VIEW_SAMPLES = 400
_MIN_DIRECTORY_SWITCHES = 3


class _CardDirectory(NamedTuple):
    source_id: int
    card: int
    directory: str

    def __str__(self) -> str:
        return f"card {self.card} ({escape_undecodable(self.directory) or '.'})"


def check_camera_health(connection: Connection, camera: str) -> dict[str, str]:
    """Return a message for each kind of notice that applies to `camera`."""
    timed_media = [media for media in list_camera_media(connection, camera) if media.captured_at]
    timed_media.sort(key=get_file_sort_key)
    infrared_ids = {media.id for media in timed_media if media.is_grayscale}
    samples = []
    for record in sample_visit_frames(connection, camera, _MAX_VIEW_SAMPLES):
        media_id, _ = record.media_key_range
        samples.append(
            ViewSample(record.time or 0, record.thumbnail, is_infrared=media_id in infrared_ids)
        )
    notices = find_view_notices(samples)
    if warnings := list(find_clock_warnings(timed_media)):
        notices["clock"] = f"check its clock: {'; '.join(warnings)}. `camtrap correct` mends it"
    if overlap := _find_overlap(media for media in timed_media if not get_time_warning(media)):
        notices["overlap"] = overlap
    return notices


def _find_overlap(timed_media: Iterable[CameraMedia]) -> str | None:
    """Report two directories whose images alternate, since a camera fills one at a time."""
    # Some cameras keep their videos in a separate directory.
    images = [media for media in timed_media if media.frame_rate is None]
    images.sort(key=lambda image: image.captured_at or "")
    directories = (_CardDirectory(image.source_id, image.card, image.directory) for image in images)
    switch_counts = Counter(
        (min(earlier, later), max(earlier, later))
        for earlier, later in pairwise(directories)
        if earlier != later
    )
    for (first, second), switch_count in switch_counts.most_common(1):
        if switch_count >= _MIN_DIRECTORY_SWITCHES:
            return (
                f"{first} and {second} overlap in time, as if of different cameras. "
                "`camtrap correct --to-camera` parts them"
            )
    return None
