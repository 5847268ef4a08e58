"""Finds the days on which a camera's clock cannot have been right."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from camtrap.analysis.health.clock import get_time_warning
from camtrap.db.capture_days import CaptureDay, read_capture_days, read_time_range
from camtrap.db.connection import Connection
from camtrap.db.statistics import CameraSummary
from camtrap.utils.intervals import ALL_TIME, Interval, find_gaps, merge_intervals
from camtrap.utils.time import SECONDS_PER_DAY, iso_to_seconds, seconds_to_iso

# Less than a year, so that a clock that is wrong by one year starts a cluster of its own.
_CLUSTER_GAP_DAYS = 300
_RESET_GAP_DAYS = 30
_FAR_DAYS = 2 * 365
_LONE_DAY_COUNT = 2
_LONE_MEDIA_COUNT = 3
_MINOR_FRACTION = 0.1
_LIVE_SECONDS = 7 * SECONDS_PER_DAY
_FACTORY_TIME = re.compile(r"\d{4}-01-01T00:[0-2]")


class _Assessment(Enum):
    TRUSTED = auto()
    OUTLIER = auto()
    SUSPECT = auto()
    """An outlier unless a trusted cluster of any camera is near it."""


@dataclass(frozen=True)
class _Cluster:
    """Days of one camera with no long gap between them."""

    days: Sequence[CaptureDay]

    @property
    def media_count(self) -> int:
        return sum(day.media_count for day in self.days)

    @property
    def is_reset(self) -> bool:
        """Whether it starts on 1 January, as a clock does that has lost power."""
        return self.days[0].captured_at[5:10] == "01-01" and not self.is_live

    @property
    def is_live(self) -> bool:
        """Whether it was read soon after its capture, so that the computer's clock confirms it."""
        return any(
            abs(day.read_at - day.day * SECONDS_PER_DAY) < _LIVE_SECONDS for day in self.days
        )

    def is_far_from(self, others: Sequence[_Cluster]) -> bool:
        """Return whether there are `others`, and all are over _FAR_DAYS away."""
        first, last = self.days[0].day, self.days[-1].day
        distances = (max(other.days[0].day - last, first - other.days[-1].day) for other in others)
        return bool(others) and all(distance > _FAR_DAYS for distance in distances)


def find_impossible_periods(connection: Connection) -> dict[str, list[Interval]]:
    """Return, by camera, the whole days whose times are impossible or far from all others."""
    impossible_days: dict[str, list[CaptureDay]] = {}
    trusted = []
    suspects = []
    for camera, days in read_capture_days(connection).items():
        impossible_days[camera] = [day for day in days if get_time_warning(day)]
        clusters = _split_into_clusters([day for day in days if not get_time_warning(day)])
        for cluster, assessment in _assess_clusters(clusters):
            if assessment is _Assessment.TRUSTED:
                trusted.append(cluster)
            elif assessment is _Assessment.OUTLIER:
                impossible_days[camera] += cluster.days
            else:
                suspects.append((camera, cluster))
    if suspects and not trusted:
        trusted = [max((cluster for _, cluster in suspects), key=_rank_suspect)]
    for camera, cluster in suspects:
        if cluster.is_far_from(trusted):
            impossible_days[camera] += cluster.days
    return {
        camera: merge_intervals(
            (day.day * SECONDS_PER_DAY, (day.day + 1) * SECONDS_PER_DAY) for day in days
        )
        for camera, days in impossible_days.items()
        if days
    }


def get_outlier_warning(
    captured_at: str | None, impossible_periods: Sequence[Interval]
) -> str | None:
    """Return a `time_warning` if `captured_at` is in one of its camera's `impossible_periods`."""
    if not (captured_at and impossible_periods):
        return None
    seconds = iso_to_seconds(captured_at)
    if any(start <= seconds < end for start, end in impossible_periods):
        return "out of line with the survey's other dates"
    return None


def find_time_range(
    connection: Connection, camera: str, periods: Sequence[Interval]
) -> tuple[str, str] | None:
    """Return the camera's first and last capture time within the sorted `periods`."""

    def find_first_range(ordered_periods: Iterable[Interval]) -> tuple[str, str] | None:
        for start, end in ordered_periods:
            bounds = seconds_to_iso(start), seconds_to_iso(end)
            if time_range := read_time_range(connection, camera, *bounds):
                return time_range
        return None

    earliest = find_first_range(periods)
    latest = find_first_range(reversed(periods))
    return (earliest[0], latest[1]) if earliest and latest else None


def drop_impossible_times(
    connection: Connection, summaries: Sequence[CameraSummary]
) -> list[CameraSummary]:
    """Return `summaries` with `first` and `last` taken from possible times only."""
    impossible_periods = find_impossible_periods(connection)
    corrected = []
    for summary in summaries:
        if periods := impossible_periods.get(summary.camera):
            time_range = find_time_range(connection, summary.camera, find_gaps(periods, *ALL_TIME))
            first, last = time_range or (None, None)
            corrected.append(replace(summary, first=first, last=last))
        else:
            corrected.append(summary)
    return corrected


def _split_into_clusters(days: Sequence[CaptureDay]) -> list[_Cluster]:
    clusters: list[list[CaptureDay]] = []
    for day in days:
        # A clock may also have been reset to the start of the survey's own year.
        is_reset = clusters and _FACTORY_TIME.match(clusters[-1][0].captured_at)
        max_gap_days = _RESET_GAP_DAYS if is_reset else _CLUSTER_GAP_DAYS
        if not clusters or day.day - clusters[-1][-1].day > max_gap_days:
            clusters.append([])
        clusters[-1].append(day)
    return list(map(_Cluster, clusters))


def _assess_clusters(clusters: Sequence[_Cluster]) -> Iterator[tuple[_Cluster, _Assessment]]:
    """Assess one camera's `clusters`.

    A suspect cluster that is the only one and no reset is omitted: nothing contradicts the camera's
    clock, but it cannot vouch for another camera's either.
    """
    if not clusters:
        return
    main = max(reversed(clusters), key=_rank_main)
    media_count = sum(cluster.media_count for cluster in clusters)
    for cluster in clusters:
        if cluster.is_live:
            yield cluster, _Assessment.TRUSTED
        elif cluster is not main and _is_outlier(cluster, main):
            yield cluster, _Assessment.OUTLIER
        elif not _is_suspect(cluster, media_count):
            yield cluster, _Assessment.TRUSTED
        elif len(clusters) > 1 or cluster.is_reset:
            yield cluster, _Assessment.SUSPECT


def _rank_main(cluster: _Cluster) -> tuple[bool, int, int]:
    return not cluster.is_reset, len(cluster.days), cluster.media_count


def _rank_suspect(cluster: _Cluster) -> tuple[bool, int, int]:
    return not cluster.is_reset, cluster.media_count, cluster.days[0].day


def _is_outlier(cluster: _Cluster, main: _Cluster) -> bool:
    """Return whether the camera's own `main` cluster is enough to rule `cluster` out."""
    is_small = 2 * cluster.media_count <= main.media_count or cluster.is_far_from([main])
    return cluster.is_reset or (len(cluster.days) <= _LONE_DAY_COUNT and is_small)


def _is_suspect(cluster: _Cluster, camera_media_count: int) -> bool:
    """Return whether `cluster` counts only if the survey has other images from about that time."""
    is_lone = len(cluster.days) == 1 and cluster.media_count <= _LONE_MEDIA_COUNT
    is_minor = cluster.media_count < _MINOR_FRACTION * camera_media_count
    return cluster.is_reset or is_lone or is_minor
