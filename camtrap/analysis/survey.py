"""A filtered, read-only view of a state: its deployments, results and events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from camtrap.analysis.effort import Deployment, build_deployments, group_by_station
from camtrap.analysis.events import (
    Event,
    Record,
    build_events,
    build_records,
    read_records_around,
    reset_first_elapsed,
)
from camtrap.analysis.filters import resolve_filter
from camtrap.analysis.impossible_times import find_impossible_periods
from camtrap.analysis.options import EventOptions, QueryFilter
from camtrap.config import Config
from camtrap.db.connection import Connection
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.media_query import MediaQuery
from camtrap.db.results import MediaResult, read_file_results, read_media_results
from camtrap.db.survey import list_cameras
from camtrap.utils.intervals import ALL_TIME, Interval, clip_intervals, find_gaps
from camtrap.utils.time import seconds_to_iso


class StationEvents(NamedTuple):
    """One station's events, in order of start."""

    station: str
    events: list[Event]


class _DeployedRange(NamedTuple):
    """A valid interval in ISO 8601, to which `captured_at` compares without being parsed."""

    start: str
    end: str
    deployment: Deployment


class Survey:
    """One snapshot of a state, seen through a filter. Reading it has no side effects.

    `analysis.caveats` reports what its results and events leave out.
    """

    def __init__(
        self,
        connection: Connection,
        config: Config,
        query_filter: QueryFilter | None = None,
        event_options: EventOptions | None = None,
    ) -> None:
        """Resolve `query_filter`, and raise CamtrapError if it has an unknown name."""
        self.connection = connection
        self.config = config
        self.query_filter = query_filter or QueryFilter()
        self.event_options = event_options or EventOptions()
        min_confidence = self.query_filter.min_confidence
        self.threshold = config.min_confidence if min_confidence is None else min_confidence
        self._specs = read_deployment_specs(connection)
        self._get_deployed_ranges = cache(self._build_deployed_ranges)
        self._get_default_offset = cache(self._find_default_offset)
        # Building deployments counts every camera-day, and only station names need them here.
        deployments = self.all_deployments if self.query_filter.camera else []
        self.filter = resolve_filter(connection, self.query_filter, deployments)

    @cached_property
    def cameras(self) -> list[str]:
        """The sorted names of the matching cameras."""
        return sorted(self.filter.cameras) or list_cameras(self.connection)

    @cached_property
    def impossible_periods(self) -> dict[str, list[Interval]]:
        """By camera, the days on which its clock cannot have been right."""
        return find_impossible_periods(self.connection)

    @cached_property
    def all_deployments(self) -> list[Deployment]:
        """Every deployment, whatever the filter."""
        return build_deployments(self.connection, self._specs, self.impossible_periods)

    @cached_property
    def unclipped_deployments(self) -> list[Deployment]:
        """The deployments of the matching cameras and stations, whatever the period."""
        return [
            deployment
            for deployment in self.all_deployments
            if self.filter.matches_location(deployment.camera, deployment.station)
        ]

    @cached_property
    def deployments(self) -> list[Deployment]:
        """The matching deployments, clipped to the period."""
        return self.filter.select_deployments(self.all_deployments)

    def restrict_query(self, query: MediaQuery) -> MediaQuery:
        """Return `query` with the filter's cameras and period in place of its own."""
        period = None if self.filter.period == ALL_TIME else self.filter.period
        cameras = sorted(self.filter.cameras) or None
        return replace(query, cameras=cameras, period=period)

    def read_results(
        self, *, every_copy: bool = False, threshold: float | None = None
    ) -> Iterator[MediaResult]:
        """Yield the matching results in order of path, whether or not a deployment holds them.

        Args:
            every_copy: Whether to yield each file of duplicated media, not only the original.
            threshold: A minimum confidence to use instead of `self.threshold`.
        """
        query = self.restrict_query(MediaQuery(detected_names=self.filter.required_names))
        threshold = self.threshold if threshold is None else threshold
        results = read_file_results(self.connection, threshold, query, every_copy=every_copy)
        return self._filter_content(self._filter_location(results))

    def read_deployment_results(self, deployment: Deployment) -> Iterator[MediaResult]:
        """Yield the matching results of `deployment`, in order of time."""
        for interval in deployment.valid_intervals:
            query = MediaQuery(
                camera=deployment.camera, period=interval, detected_names=self.filter.required_names
            )
            yield from self._filter_content(
                read_media_results(self.connection, self.threshold, query)
            )

    def read_results_with_detections(self, query: MediaQuery) -> Iterator[MediaResult]:
        """Yield the results of `query` in order of time, filtered by location and period only."""
        query = self.restrict_query(replace(query, has_detections=True))
        return self._filter_location(read_media_results(self.connection, self.threshold, query))

    def read_station_events(self) -> Iterator[StationEvents]:
        """Yield the matching events of one station at a time, in order of the station's name."""
        for station, deployments in group_by_station(self.unclipped_deployments).items():
            events = filter(self.filter.matches_event, self.read_events(deployments))
            yield StationEvents(station, list(events))

    def read_events(self, deployments: Sequence[Deployment]) -> list[Event]:
        """Return the whole events of one station that start in the period, whatever their species.

        Args:
            deployments: The station's deployments, which must not be clipped to the period.
        """
        read_records = partial(self._read_deployment_records, deployments)
        gap_seconds = self.event_options.gap_seconds
        events = self._build_events(
            read_records_around(read_records, self.filter.period, gap_seconds)
        )
        return reset_first_elapsed(
            event for event in events if self.filter.matches_time(event.start)
        )

    def read_undeployed_events(self, camera: str) -> list[Event]:
        """Return the unfiltered events of the media of `camera` that no deployment holds.

        No export has them, but they are reviewed too. Each record without a time is one event.
        """
        records = [
            record
            for period in self.find_undeployed_periods(camera, ALL_TIME)
            for record in self._read_records(MediaQuery(camera=camera, period=period), None)
        ]
        untimed = self._read_records(MediaQuery(camera=camera, untimed_only=True), None)
        return self._build_events(records) + [Event(record.name, [record], 0) for record in untimed]

    def find_undeployed_periods(self, camera: str, period: Interval) -> list[Interval]:
        """Return the parts of `period` in which no deployment holds the media of `camera`."""
        valid_intervals = [
            interval
            for deployment in self.all_deployments
            if deployment.camera == camera
            for interval in deployment.valid_intervals
        ]
        return find_gaps(valid_intervals, *period)

    def find_deployment(self, result: MediaResult) -> Deployment | None:
        """Return the unclipped deployment that holds `result`, if there is one."""
        captured_at = result.captured_at or ""
        for start, end, deployment in self._get_deployed_ranges(result.camera):
            if start <= captured_at < end:
                return deployment
        return None

    def format_capture_time(self, result: MediaResult, deployment: Deployment | None) -> str | None:
        """Return `captured_at` with the UTC offset of the file, `deployment` or camera, if any."""
        captured_at = result.captured_at
        if not captured_at or captured_at[19:]:
            return captured_at or None
        if deployment:
            return captured_at + (deployment.spec.utc_offset or "")
        return captured_at + self._get_default_offset(result.camera)

    def _build_events(self, records: Sequence[Record]) -> list[Event]:
        options = self.event_options
        return build_events(records, options.gap_seconds, options.independence)

    def _read_deployment_records(
        self, deployments: Sequence[Deployment], period: Interval
    ) -> list[Record]:
        records: list[Record] = []
        for deployment in deployments:
            for interval in clip_intervals(deployment.valid_intervals, *period):
                query = MediaQuery(camera=deployment.camera, period=interval)
                records += self._read_records(query, deployment)
        return records

    def _read_records(self, query: MediaQuery, deployment: Deployment | None) -> Iterator[Record]:
        query = replace(query, has_detections=True)
        for result in read_media_results(self.connection, self.threshold, query):
            yield from build_records(result, deployment)

    def _filter_location(self, results: Iterator[MediaResult]) -> Iterator[MediaResult]:
        return filter(self._matches_location, results) if self.filter.locations else results

    def _filter_content(self, results: Iterator[MediaResult]) -> Iterator[MediaResult]:
        if not self.filter.restricts_content:
            return results
        return filter(None, map(self.filter.filter_result, results))

    def _matches_location(self, result: MediaResult) -> bool:
        deployment = self.find_deployment(result)
        return self.filter.matches_location(
            result.camera, deployment.station if deployment else None
        )

    def _build_deployed_ranges(self, camera: str) -> list[_DeployedRange]:
        return [
            _DeployedRange(seconds_to_iso(start), seconds_to_iso(end), deployment)
            for deployment in self.all_deployments
            if deployment.camera == camera
            for start, end in deployment.valid_intervals
        ]

    def _find_default_offset(self, camera: str) -> str:
        offsets = (
            spec.utc_offset for spec in self._specs.get_deployments(camera) if spec.utc_offset
        )
        return next(offsets, "")
