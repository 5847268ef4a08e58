"""Detects a wrong camera clock from the capture times of its media."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Protocol

from camtrap.db.corrections import CameraMedia
from camtrap.domain.media import STATION_CLOCK
from camtrap.utils.text import escape_undecodable

# Digital trail cameras are no older than this, and a recorded stream is no older than camtrap.
_EARLIEST_YEAR = "2003"
_EARLIEST_STREAM_YEAR = "2026"
# It allows for a camera in any time zone.
_MAX_CLOCK_LEAD = timedelta(days=1, hours=2)
_MIN_BACKWARD_JUMP = timedelta(days=1)
_MIN_FORWARD_JUMP = timedelta(days=360)
_MIN_SWAP_EVIDENCE_HOURS = 4
_MIN_SWAP_FRACTION = 0.7
_FACTORY_TIME = re.compile(r"\d{4}-01-01T(00|12):[0-2]")
_FILE_NUMBER = re.compile(r"(\d{1,9})\.\w+$")


class TimedMedia(Protocol):
    """The attributes by which a single capture time is checked."""

    @property
    def captured_at(self) -> str | None:
        """ISO 8601 on the camera's clock."""

    @property
    def time_source(self) -> str | None:
        """Where `captured_at` was read from."""

    @property
    def firmware_date(self) -> str | None:
        """The build date of the camera's firmware, if it records one."""


def get_time_warning(media: TimedMedia) -> str | None:
    """Return why `media.captured_at` cannot be true, or None if it can."""
    if not (captured_at := media.captured_at):
        return None
    is_stream = media.time_source == STATION_CLOCK
    if captured_at < (_EARLIEST_STREAM_YEAR if is_stream else _EARLIEST_YEAR):
        return "too long ago to be true"
    if media.firmware_date and captured_at < media.firmware_date:
        return "before the camera's firmware was made"
    # The second comparison skips the check while the computer's own clock is unset.
    if captured_at > _get_latest_time(time.time() // 60) > _EARLIEST_STREAM_YEAR:
        return "in the future"
    return None


def parse_wall_clock(captured_at: str) -> datetime:
    """Return `captured_at` as a naive time, ignoring any UTC offset."""
    return datetime.fromisoformat(captured_at[:19])


def get_file_sort_key(media: CameraMedia) -> tuple[int, int, str]:
    """Return a key for the order in which a card's files were written: IMG_9 before IMG_10."""
    padded_path = re.sub(r"\d+", lambda digits: digits[0].zfill(20), media.path.casefold())
    return media.source_id, media.card, padded_path


def find_clock_warnings(timed_media: Sequence[CameraMedia]) -> Iterator[str]:
    """Yield the signs of a wrong clock in one camera's media, sorted by `get_file_sort_key`."""
    media_by_warning = defaultdict(list)
    for media in timed_media:
        if warning := get_time_warning(media):
            media_by_warning[warning].append(media)
    for warning, affected in media_by_warning.items():
        yield f"{len(affected):,} dated {warning}, from {_format_media(affected[0])}"
    if jump := _find_jump(timed_media):
        earlier, later = map(_format_media, jump)
        yield f"the time jumps between {earlier} and {later}"
    elif timed_media and _FACTORY_TIME.match(timed_media[0].captured_at or ""):
        first = _format_media(timed_media[0])
        yield f"it starts on New Year's Day, as if it was never set: {first}"
    if _is_day_night_swapped(timed_media):
        yield "infrared at noon and colour at midnight: AM and PM may be swapped"


@lru_cache(1)
def _get_latest_time(_cache_minute: float) -> str:
    return (datetime.now() + _MAX_CLOCK_LEAD).isoformat()


def _find_jump(timed_media: Sequence[CameraMedia]) -> tuple[CameraMedia, CameraMedia] | None:
    """Return the first two consecutively numbered files whose times are implausibly far apart."""
    pairs = [pair for pair in pairwise(timed_media) if _are_consecutive(*pair)]
    jumps = [
        (earlier, later)
        for earlier, later in pairs
        if not -_MIN_BACKWARD_JUMP < _get_time(later) - _get_time(earlier) < _MIN_FORWARD_JUMP
    ]
    # Many jumps mean only that the files were renamed in another order.
    return jumps[0] if 0 < len(jumps) <= max(2, len(pairs) / 100) else None


def _are_consecutive(earlier: CameraMedia, later: CameraMedia) -> bool:
    if (earlier.card, earlier.directory) != (later.card, later.directory):
        return False
    earlier_match = _FILE_NUMBER.search(earlier.path)
    later_match = _FILE_NUMBER.search(later.path)
    return bool(earlier_match and later_match and int(later_match[1]) - int(earlier_match[1]) == 1)


def _is_day_night_swapped(timed_media: Sequence[CameraMedia]) -> bool:
    """Count hours rather than media, so that one long visit is not the whole evidence."""
    hours = {((media.captured_at or "")[:13], media.is_grayscale) for media in timed_media}
    infrared_at_noon = [is_infrared for hour, is_infrared in hours if "10" <= hour[-2:] <= "14"]
    color_at_midnight = [
        not is_infrared for hour, is_infrared in hours if not "02" < hour[-2:] < "22"
    ]
    if len(infrared_at_noon) + len(color_at_midnight) < _MIN_SWAP_EVIDENCE_HOURS:
        return False
    return all(
        sum(flags) >= _MIN_SWAP_FRACTION * len(flags)
        for flags in (infrared_at_noon, color_at_midnight)
    )


def _get_time(media: CameraMedia) -> datetime:
    assert media.captured_at
    return parse_wall_clock(media.captured_at)


def _format_media(media: CameraMedia) -> str:
    return f"{escape_undecodable(media.path)} ({_get_time(media)})"
