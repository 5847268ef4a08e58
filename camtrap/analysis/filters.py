"""The one filter implementation, shared by the exports, `camtrap.api` and the web API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from camtrap.analysis.effort import Deployment
from camtrap.analysis.options import QueryFilter
from camtrap.db.connection import Connection
from camtrap.db.results import MediaResult
from camtrap.db.species import SpeciesNameResolver
from camtrap.db.survey import list_cameras
from camtrap.domain.detections import BY_PERSON, Detection
from camtrap.domain.label_resolution import get_category
from camtrap.domain.labels import NOT_SPECIES
from camtrap.errors import CamtrapError
from camtrap.utils.intervals import ALL_TIME, Interval
from camtrap.utils.text import normalize_name

_CATEGORIES = (*NOT_SPECIES, "unreadable")
_CATEGORIES_WITHOUT_DETECTIONS = ("blank", "unreadable")

# It is called for every event and result, with few distinct names.
_normalize_location = lru_cache(4096)(normalize_name)


class FilterableEvent(Protocol):
    """The attributes of an event that a filter reads."""

    @property
    def name(self) -> str:
        """Its species, or else its category."""

    @property
    def category(self) -> str:
        """`animal`, `person` or `vehicle`."""

    @property
    def camera(self) -> str:
        """The camera that took its best frame."""

    @property
    def station(self) -> str | None:
        """None if it is part of no deployment."""

    @property
    def start(self) -> int | None:
        """In seconds on the camera's clock. None or 0 if it has no time."""

    @property
    def checked(self) -> bool:
        """Whether a person has labelled any of its records."""


@dataclass(frozen=True, kw_only=True)
class SurveyFilter:
    """A `QueryFilter` with its names resolved. An empty set restricts nothing."""

    cameras: frozenset[str]
    """The requested cameras, and those that were ever at a requested station."""
    locations: frozenset[str]
    """The normalized names of the requested cameras and stations."""
    categories: frozenset[str]
    species: frozenset[str]
    period: Interval
    min_confidence: float | None
    checked_only: bool

    @property
    def restricts_content(self) -> bool:
        """Whether it restricts what media show, rather than only where and when."""
        return bool(self.categories or self.species or self.checked_only)

    @property
    def required_names(self) -> list[frozenset[str]]:
        """A value for `MediaQuery.detected_names` that skips most media that cannot match."""
        return [
            names
            for names in (self.species, self.categories)
            if names and names.isdisjoint(_CATEGORIES_WITHOUT_DETECTIONS)
        ]

    def includes_camera(self, camera: str) -> bool:
        """Return whether `camera` matches at any time."""
        return not self.cameras or camera in self.cameras

    def matches_location(self, camera: str, station: str | None = None) -> bool:
        """Return whether `camera` matches while it is at `station`, as it may have been moved."""
        if not self.locations:
            return True
        return camera in self.cameras and (
            _normalize_location(camera) in self.locations
            or _normalize_location(station or "") in self.locations
        )

    def matches_time(self, seconds: int | None) -> bool:
        """Return whether `seconds` is in the period. No time matches only if there is no period."""
        if self.period == ALL_TIME:
            return True
        start, end = self.period
        return seconds is not None and seconds != 0 and start <= seconds < end

    def matches_event(self, event: FilterableEvent) -> bool:
        """Match a whole event by its start, so that consecutive periods never share an event.

        `min_confidence` is not applied here: it selects the detections that events are formed of.
        """
        return (
            self.matches_time(event.start)
            and (not self.locations or self.matches_location(event.camera, event.station))
            and self._matches_content(
                event.category, event.name, is_checked=self.checked_only and event.checked
            )
        )

    def matches_detection(self, detection: Detection) -> bool:
        """Match the category, species and label source of `detection`."""
        is_checked = detection.labelled_by == BY_PERSON
        return self._matches_content(detection.category, detection.name, is_checked=is_checked)

    def matches_label(self, name: str, labelled_by: str) -> bool:
        """Match a label by its source and by `name`, to which mappings have been applied."""
        return self._matches_content(get_category(name), name, is_checked=labelled_by == BY_PERSON)

    def filter_result(self, result: MediaResult) -> MediaResult | None:
        """Return `result` with only its matching detections, or None if nothing of it matches."""
        if not result.detections:
            category = "unreadable" if result.failure else "blank"
            is_checked = result.blank_by == BY_PERSON
            matches = self._matches_content(category, category, is_checked=is_checked)
            return result if matches else None
        frames = [
            frame._replace(detections=list(filter(self.matches_detection, frame.detections)))
            for frame in result.frames
        ]
        return result._replace(frames=frames) if any(frame.detections for frame in frames) else None

    def select_deployments(self, deployments: Iterable[Deployment]) -> list[Deployment]:
        """Return the matching `deployments`, clipped to the period."""
        return [
            clipped
            for deployment in deployments
            if self.matches_location(deployment.camera, deployment.station)
            and (clipped := deployment.clip_to(self.period))
        ]

    def changes_events(self, deployments: Iterable[Deployment], default_threshold: float) -> bool:
        """Return whether events must be formed again, because unfiltered ones have other records.

        That is so at another threshold, and if only some of a station's cameras match.
        """
        if self.min_confidence not in (None, default_threshold):
            return True
        matching_stations, other_stations = set(), set()
        for deployment in deployments:
            if self.matches_location(deployment.camera, deployment.station):
                matching_stations.add(deployment.station)
            else:
                other_stations.add(deployment.station)
        return not matching_stations.isdisjoint(other_stations)

    def _matches_content(self, category: str, name: str, *, is_checked: bool) -> bool:
        return (
            (not self.categories or category in self.categories)
            and (not self.species or name in self.species)
            and (is_checked or not self.checked_only)
        )


def resolve_filter(
    connection: Connection, query_filter: QueryFilter, deployments: Sequence[Deployment]
) -> SurveyFilter:
    """Resolve the names in `query_filter` to their stored spelling, so `Red_fox` is `red fox`.

    Args:
        connection: An open state.
        query_filter: The filter as the user spelled it.
        deployments: All deployments. They are read only if `query_filter.camera` is set.

    Raises:
        CamtrapError: If a category, species, camera or station is unknown.
    """
    resolver = SpeciesNameResolver(connection)
    return SurveyFilter(
        categories=_resolve_categories(resolver, query_filter.category),
        species=frozenset(_resolve_species(resolver, name) for name in query_filter.species),
        cameras=_resolve_cameras(connection, query_filter.camera, deployments),
        locations=frozenset(map(normalize_name, query_filter.camera)),
        period=query_filter.period,
        min_confidence=query_filter.min_confidence,
        checked_only=query_filter.checked,
    )


def _resolve_categories(resolver: SpeciesNameResolver, names: Iterable[str]) -> frozenset[str]:
    categories = frozenset(resolver.find_name(name) or normalize_name(name) for name in names)
    if unknown := categories.difference(_CATEGORIES):
        raise CamtrapError(f"{min(unknown)} is not one of {', '.join(_CATEGORIES)}")
    return categories


def _resolve_species(resolver: SpeciesNameResolver, name: str) -> str:
    if not (species := resolver.find_name(name)):
        raise CamtrapError(f"there is no species {name}: `camtrap species` lists them")
    return species


def _resolve_cameras(
    connection: Connection, requested_names: Sequence[str], deployments: Sequence[Deployment]
) -> frozenset[str]:
    """Return the cameras with each name or at a station of that name, preferring exact matches."""
    if not requested_names:
        return frozenset()
    aliases = [(camera, camera) for camera in list_cameras(connection)]
    aliases += [(deployment.station, deployment.camera) for deployment in deployments]
    cameras: set[str] = set()
    for requested in requested_names:
        matches = {camera for name, camera in aliases if name == requested}
        if not matches:
            normalized = normalize_name(requested)
            matches = {camera for name, camera in aliases if normalize_name(name) == normalized}
        if not matches:
            raise CamtrapError(f"there is no camera {requested}: `camtrap status` lists them")
        cameras |= matches
    return frozenset(cameras)
