"""Detection histories, the input to occupancy models."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from camtrap.analysis.activity import Sighting
from camtrap.analysis.effort import Deployment, compute_station_effort
from camtrap.utils.intervals import bin_intervals
from camtrap.utils.time import SECONDS_PER_DAY


@dataclass(frozen=True)
class DetectionHistory:
    """Matrices of stations by occasions. None marks an occasion without effort."""

    first_day: int
    """The day on which the first occasion starts, counted from 1970."""
    occasion_count: int
    effort_days: Mapping[str, list[float | None]]
    """By station, the days surveyed in each occasion."""
    detections: Mapping[str, Mapping[str, list[bool | None]]]
    """By species and station, whether an event started in each occasion."""


def get_day_range(deployments: Sequence[Deployment]) -> range:
    """Return the days from the first set-up to the last retrieval, counted from 1970."""
    start = min(deployment.span[0] for deployment in deployments)
    end = max(start, *map(_get_last_second, deployments))
    return range(start // SECONDS_PER_DAY, end // SECONDS_PER_DAY + 1)


def build_detection_history(
    sightings: Iterable[Sighting],
    deployments: Sequence[Deployment],
    days: range,
    occasion_days: int,
) -> DetectionHistory:
    """Divide `days` into occasions of `occasion_days`, of which the last may be shorter."""
    origin = days.start * SECONDS_PER_DAY
    occasion_seconds = occasion_days * SECONDS_PER_DAY
    occasions = range(ceil(len(days) / occasion_days))
    effort_days = {}
    for station, intervals in compute_station_effort(deployments).items():
        seconds = bin_intervals(intervals, origin, occasion_seconds)
        effort_days[station] = [
            seconds[occasion] / SECONDS_PER_DAY if occasion in seconds else None
            for occasion in occasions
        ]
    occupied = defaultdict(set)
    for sighting in sightings:
        occupied[sighting.name].add(
            (sighting.station, (sighting.start - origin) // occasion_seconds)
        )
    detections = {
        species: {
            station: [
                None if effort is None else (station, occasion) in occupied[species]
                for occasion, effort in enumerate(efforts)
            ]
            for station, efforts in effort_days.items()
        }
        for species in sorted(occupied)
    }
    return DetectionHistory(days.start, len(occasions), effort_days, detections)


def _get_last_second(deployment: Deployment) -> int:
    """Return the retrieval time, or the second before it if the deployment was clipped there."""
    _, span_end = deployment.span
    if not deployment.valid_intervals:
        return span_end
    _, valid_end = deployment.valid_intervals[-1]
    return min(span_end, valid_end - 1)
