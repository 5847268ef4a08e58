"""How often two species occur together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from camtrap.analysis.events import Event


class Cooccurrence(NamedTuple):
    """The statistics of one pair of species, whose names are in alphabetical order."""

    species: str
    other_species: str
    media_count: int
    """Images and videos that show both."""
    event_count: int
    """Pairs of their events at one station that are less than the event gap apart."""
    station_count: int
    """Stations that have events of both, at any time."""


class CooccurrenceCounter:
    """Accumulates one station at a time, so that a survey's events need not all be in memory."""

    def __init__(self, gap_seconds: float) -> None:
        self._gap_seconds = gap_seconds
        self._media_counts = Counter[tuple[str, str]]()
        self._event_counts = Counter[tuple[str, str]]()
        self._stations = defaultdict[str, set[str]](set)

    def add_station(self, station: str, events: Sequence[Event]) -> None:
        """Count all `events` of `station`, which must be in order of start."""
        for event in events:
            self._stations[event.name].add(station)
        for earlier, later in _find_close_events(events, self._gap_seconds):
            pair = min(earlier.name, later.name), max(earlier.name, later.name)
            self._event_counts[pair] += 1
            self._media_counts[pair] += len(_get_media_ids(earlier) & _get_media_ids(later))

    def list_pairs(self) -> list[Cooccurrence]:
        """Return each pair of species that shares a station, in order of name."""
        return [
            Cooccurrence(
                species,
                other_species,
                media_count=self._media_counts[species, other_species],
                event_count=self._event_counts[species, other_species],
                station_count=len(shared_stations),
            )
            for species, other_species in combinations(sorted(self._stations), 2)
            if (shared_stations := self._stations[species] & self._stations[other_species])
        ]


def _find_close_events(
    events: Sequence[Event], gap_seconds: float
) -> Iterator[tuple[Event, Event]]:
    """Yield the pairs of different species that are less than `gap_seconds` apart."""
    recent: list[Event] = []
    for event in events:
        recent = [earlier for earlier in recent if event.start - earlier.end < gap_seconds]
        yield from ((earlier, event) for earlier in recent if earlier.name != event.name)
        recent.append(event)


def _get_media_ids(event: Event) -> set[str]:
    return {record.media_id for record in event.records}
