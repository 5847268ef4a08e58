"""Rates, daily activity and timelines, as plain data for the report and the web UI."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camtrap.analysis.effort import Deployment
from camtrap.utils.intervals import Interval, merge_intervals
from camtrap.utils.time import SECONDS_PER_DAY, seconds_to_iso

_BINS_PER_DAY = 96
_TIMELINE_BIN_COUNT = 200
# Of the von Mises kernel: about an hour either way.
_KERNEL_CONCENTRATION = 12


class Sighting(NamedTuple):
    """What the statistics need of an event."""

    name: str
    station: str
    camera: str
    start: int


@dataclass(frozen=True)
class Activity:
    """One species' number of events and stations, and its daily activity."""

    name: str
    events: int
    stations: int
    rate: float | None
    """Events per 100 camera-days, or None without effort."""
    density: list[float]
    """From midnight to midnight, with its peak at 1."""


@dataclass(frozen=True)
class Timeline:
    """One camera's effort and events. Times are fractions of the whole survey's duration."""

    camera: str
    camera_days: float
    surveyed: list[tuple[float, float]]
    events: list[tuple[float, int]]
    """The start and the event count of each bin that has events."""


@dataclass(frozen=True)
class ActivitySummary:
    """A survey's effort, its first and last date, and its species with the commonest first."""

    camera_days: float
    first: str | None
    last: str | None
    species: list[Activity]
    cameras: list[Timeline]


def summarize_activity(
    sightings: Iterable[tuple[str, str, str, int]], deployments: Sequence[Deployment]
) -> ActivitySummary:
    """Summarize `sightings` over the effort of `deployments`.

    Args:
        sightings: `Sighting`s, or plain tuples of the same fields, which are faster to create.
        deployments: The deployments that they belong to.
    """
    names, stations, cameras, starts = list(zip(*sightings, strict=True)) or [(), (), (), ()]
    times = np.array(starts, int)
    camera_days = sum(deployment.camera_days for deployment in deployments)
    start, end = _get_whole_days(deployments)
    return ActivitySummary(
        camera_days=camera_days,
        first=seconds_to_iso(start)[:10] if deployments else None,
        last=seconds_to_iso(end - 1)[:10] if deployments else None,
        species=_summarize_species(names, stations, times, camera_days),
        cameras=_build_timelines(cameras, times, deployments),
    )


def _get_whole_days(deployments: Sequence[Deployment]) -> Interval:
    start = min((deployment.span[0] for deployment in deployments), default=0)
    end = max((deployment.span[1] for deployment in deployments), default=0)
    return start - start % SECONDS_PER_DAY, end - end % SECONDS_PER_DAY + SECONDS_PER_DAY


def _summarize_species(
    names: Sequence[str], stations: Sequence[str], times: NDArray[np.int64], camera_days: float
) -> list[Activity]:
    bins = times % SECONDS_PER_DAY * _BINS_PER_DAY // SECONDS_PER_DAY
    station_counts = Counter(name for name, _ in set(zip(names, stations, strict=True)))
    activities = [
        Activity(
            name=name,
            events=sum(counts),
            stations=station_counts[name],
            rate=100 * sum(counts) / camera_days if camera_days else None,
            density=_estimate_density(counts),
        )
        for name, counts in _build_histograms(names, bins, _BINS_PER_DAY).items()
    ]
    return sorted(activities, key=lambda activity: (-activity.events, activity.name))


def _build_timelines(
    cameras: Sequence[str], times: NDArray[np.int64], deployments: Sequence[Deployment]
) -> list[Timeline]:
    origin, survey_end = _get_whole_days(deployments)
    duration = survey_end - origin
    bins = ((times - origin) * _TIMELINE_BIN_COUNT // duration).clip(0, _TIMELINE_BIN_COUNT - 1)
    histograms = _build_histograms(cameras, bins, _TIMELINE_BIN_COUNT)
    by_camera = defaultdict(list)
    for deployment in deployments:
        by_camera[deployment.camera].append(deployment)
    timelines = []
    for camera, members in by_camera.items():
        surveyed = merge_intervals(interval for member in members for interval in member.surveyed)
        counts = enumerate(histograms.get(camera, []))
        timelines.append(
            Timeline(
                camera=camera,
                camera_days=sum(member.camera_days for member in members),
                surveyed=[
                    ((start - origin) / duration, (end - origin) / duration)
                    for start, end in surveyed
                ],
                events=[(index / _TIMELINE_BIN_COUNT, count) for index, count in counts if count],
            )
        )
    return timelines


def _build_histograms(
    keys: Sequence[str], bins: NDArray[np.int64], bin_count: int
) -> dict[str, list[int]]:
    """Count the occurrences of each bin index, for each distinct key."""
    row_indices = {key: index for index, key in enumerate(set(keys))}
    cells = np.fromiter(map(row_indices.__getitem__, keys), int) * bin_count + bins
    counts = np.bincount(cells, minlength=len(row_indices) * bin_count).reshape(-1, bin_count)
    return dict(zip(row_indices, counts.tolist(), strict=True))


def _estimate_density(counts: list[int]) -> list[float]:
    """Smooth one day's `counts` around the clock, and return the value at each bin edge."""
    edges = np.linspace(0, 2 * np.pi, _BINS_PER_DAY + 1)
    centers = edges[:-1] + np.pi / _BINS_PER_DAY
    density = np.exp(_KERNEL_CONCENTRATION * np.cos(edges[:, None] - centers)) @ counts
    return list((density / density.max()).round(3).tolist())
