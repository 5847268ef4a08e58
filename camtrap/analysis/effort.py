"""Each camera's deployments, with the time for which it was surveying."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise, zip_longest

from camtrap.analysis.impossible_times import find_impossible_periods, find_time_range
from camtrap.analysis.uptime import compute_uptime
from camtrap.db.connection import Connection
from camtrap.db.settings import read_activity
from camtrap.db.stream_sessions import read_stream_sessions
from camtrap.db.survey import list_cameras
from camtrap.domain.deployments import DeploymentSpec, DeploymentSpecs, get_last_second
from camtrap.domain.visit_directories import remove_parent_visits
from camtrap.utils.intervals import ALL_TIME, Interval, clip_intervals, find_gaps, merge_intervals
from camtrap.utils.time import SECONDS_PER_DAY, datetime_to_seconds, iso_to_seconds

# An earlier stream session was recorded while the computer's clock was unset.
_EARLIEST_UPTIME = iso_to_seconds("2003-01-01")
# How much time after its start a deployment without an end confirms.
_OPEN_END_SECONDS = 180 * SECONDS_PER_DAY


@dataclass(frozen=True)
class Deployment:
    """One camera at one station for one period. Times are seconds on the camera's clock."""

    id: str
    camera: str
    station: str
    spec: DeploymentSpec
    valid_intervals: list[Interval]
    """The camera's media from these times belong to it."""
    span: Interval
    """From set-up to retrieval."""
    media_range: Interval | None
    """The capture times of its first and last media, both inclusive."""
    planned: list[Interval]
    """`span` without the problem dates and stream outages."""
    surveyed: list[Interval]
    """The part of `planned` whose media are known to have been copied and read."""
    dates_inferred: bool
    """Whether its start or end is only that of its media."""
    shares_sheet_row: bool = False
    """Whether other cameras match its row of the field sheet, and have the row's other days."""

    @property
    def camera_days(self) -> float:
        """Its effort: the length of `surveyed`."""
        return count_days(self.surveyed)

    def clip_to(self, period: Interval) -> Deployment | None:
        """Return the part within `period`, or None if no media of `period` could belong to it."""
        if not (valid_intervals := clip_intervals(self.valid_intervals, *period)):
            return None
        period_start, period_end = period
        span_start, span_end = self.span
        start = min(max(span_start, period_start), period_end)
        return replace(
            self,
            valid_intervals=valid_intervals,
            span=(start, max(start, min(span_end, period_end))),
            planned=clip_intervals(self.planned, *period),
            surveyed=clip_intervals(self.surveyed, *period),
        )


def count_days(intervals: Sequence[Interval]) -> float:
    """Return the total length of the disjoint `intervals`, in days."""
    return sum(end - start for start, end in intervals) / SECONDS_PER_DAY


def group_by_station(deployments: Iterable[Deployment]) -> dict[str, list[Deployment]]:
    """Group `deployments` in their given order, with the stations in order of name."""
    by_station = defaultdict(list)
    for deployment in deployments:
        by_station[deployment.station].append(deployment)
    return dict(sorted(by_station.items()))


def compute_station_effort(deployments: Iterable[Deployment]) -> dict[str, list[Interval]]:
    """Return the intervals in which at least one of each station's cameras was surveying."""
    return {
        station: merge_intervals(interval for member in members for interval in member.surveyed)
        for station, members in group_by_station(deployments).items()
    }


def build_deployments(
    connection: Connection,
    specs: DeploymentSpecs,
    impossible_periods: Mapping[str, list[Interval]] | None = None,
) -> list[Deployment]:
    """Return all deployments by camera and start, including those without media yet.

    Args:
        connection: An open state.
        specs: The user's specifications. A camera that a field sheet omits has no deployment.
        impossible_periods: The result of `find_impossible_periods`, if the caller has it.
    """
    if impossible_periods is None:
        impossible_periods = find_impossible_periods(connection)
    backlog = read_activity(connection).backlog
    sessions = read_stream_sessions(connection)
    by_sheet_row = defaultdict(list)
    for camera, camera_specs in sorted(_assign_specs(list_cameras(connection), specs).items()):
        for spec, next_spec in zip_longest(camera_specs, camera_specs[1:]):
            deployment = _build_deployment(
                connection,
                camera,
                spec,
                next_start=next_spec.start if next_spec else None,
                uptime=compute_uptime(
                    connection, camera, sessions.get(camera, []), spec.utc_offset
                ),
                has_backlog=camera in backlog,
                impossible_periods=impossible_periods.get(camera, []),
            )
            if deployment:
                row_key = spec.camera, spec.name, spec.station, spec.start, spec.end
                by_sheet_row[row_key].append(deployment)
    deployments = [part for row in by_sheet_row.values() for part in _divide_row(row, backlog)]
    deployments.sort(key=lambda deployment: (deployment.camera, deployment.spec.start or ""))
    return _make_ids_distinct(deployments)


def _assign_specs(
    cameras: Sequence[str], specs: DeploymentSpecs
) -> dict[str, list[DeploymentSpec]]:
    """Return the specifications of `cameras`, and of specified cameras that have no media yet."""
    by_camera = {camera: specs.get_deployments(camera) for camera in cameras}
    for camera in {spec.camera for spec in specs.settings}.difference(cameras):
        if remove_parent_visits(camera) not in cameras and not specs.get_listed(camera):
            by_camera[camera] = specs.get_deployments(camera)
    matched_rows = {row for camera in cameras for row in specs.find_rows(camera)}
    for row in sorted(set(specs.sheet) - matched_rows, key=lambda spec: spec.start or ""):
        stations = {other.station for other in specs.sheet if other.camera == row.camera}
        name = f"{row.station}/{row.camera}" if len(stations) > 1 else row.camera
        by_camera.setdefault(name, []).append(row)
    if specs.sheet:
        return by_camera
    return {camera: listed or [DeploymentSpec(camera)] for camera, listed in by_camera.items()}


def _build_deployment(
    connection: Connection,
    camera: str,
    spec: DeploymentSpec,
    *,
    next_start: str | None,
    uptime: list[Interval],
    has_backlog: bool,
    impossible_periods: list[Interval],
) -> Deployment | None:
    """Return None if neither `spec` nor any media or stream session gives it a start."""
    now = datetime_to_seconds(datetime.now()) or 0
    valid_start = iso_to_seconds(spec.start) if spec.start else ALL_TIME[0]
    valid_end = get_last_second(spec.end) + 1 if spec.end else ALL_TIME[1]
    if next_start:
        valid_end = min(valid_end, iso_to_seconds(next_start))
    excluded = _drop_confirmed_periods(impossible_periods, spec, now)
    media_range = _find_media_range(connection, camera, find_gaps(excluded, valid_start, valid_end))

    # The times at which the camera is known to have been running.
    active_times = list(media_range or ())
    uptime_start = valid_start if spec.start else _EARLIEST_UPTIME
    for interval in clip_intervals(uptime, uptime_start, valid_end):
        active_times += interval
    if not (active_times or spec.start):
        return None

    start = _parse_effort_time(spec.start) if spec.start else min(active_times)
    end = _parse_effort_time(spec.end) if spec.end else max(active_times, default=start)
    if next_start and spec.end:
        end = min(end, _parse_effort_time(next_start))
    problems = [_parse_problem(since, until) for since, until in spec.problems]
    outages = find_gaps(uptime, start, end) if uptime else []
    planned = find_gaps([*problems, *outages], start, end)
    if has_backlog and not uptime:
        surveyed = clip_intervals(planned, *media_range) if media_range else []
    elif not active_times:
        surveyed = []
    elif end > now:  # It has not been retrieved, so nothing is known past its last card.
        surveyed = clip_intervals(planned, start, max(active_times))
    else:
        surveyed = planned
    return Deployment(
        id=spec.name or camera,
        camera=camera,
        station=spec.station or camera,
        spec=spec,
        valid_intervals=find_gaps([*problems, *excluded], valid_start, valid_end),
        span=(start, max(start, end)),
        media_range=media_range,
        planned=planned,
        surveyed=surveyed,
        dates_inferred=not (uptime or (spec.start and spec.end)),
    )


def _find_media_range(
    connection: Connection, camera: str, periods: Sequence[Interval]
) -> Interval | None:
    if not (time_range := find_time_range(connection, camera, periods)):
        return None
    first, last = time_range
    return iso_to_seconds(first), iso_to_seconds(last)


def _parse_effort_time(text: str) -> int:
    """Read a date without a time as noon, so that it counts as half a day, as in camtrapR."""
    if "T" in text:
        return iso_to_seconds(text)
    return iso_to_seconds(text) + SECONDS_PER_DAY // 2


def _parse_problem(since: str, until: str) -> Interval:
    """Return a problem's interval. If `until` is a date without a time, its whole day is lost."""
    if "T" in until:
        return iso_to_seconds(since), iso_to_seconds(until)
    return iso_to_seconds(since), iso_to_seconds(until) + SECONDS_PER_DAY


def _drop_confirmed_periods(
    impossible_periods: list[Interval], spec: DeploymentSpec, now: int
) -> list[Interval]:
    """Return `impossible_periods` without the past days that the dates of `spec` confirm."""
    if not spec.start:
        return impossible_periods
    start = iso_to_seconds(spec.start)
    end = get_last_second(spec.end) + 1 if spec.end else ALL_TIME[1]
    if end > now:
        end = min(start + _OPEN_END_SECONDS, now + 2 * SECONDS_PER_DAY)
    before = clip_intervals(impossible_periods, ALL_TIME[0], start)
    after = clip_intervals(impossible_periods, end, ALL_TIME[1])
    return merge_intervals([*before, *after])


def _divide_row(deployments: list[Deployment], backlog: Container[str]) -> list[Deployment]:
    """Divide one sheet row's days among the cameras that match it, so that each day counts once.

    Each camera gets the time from its first image to the next camera's first image. One that is
    in `backlog` keeps its own `surveyed`, since some of its files are not read yet.
    """
    spec = deployments[0].spec
    if len(deployments) == 1 or not spec.has_dates:
        return deployments
    members = [deployment for deployment in deployments if deployment.media_range]
    if len(members) <= 1:
        return members or deployments[:1]
    members.sort(key=lambda member: member.media_range or member.span)
    start = min(member.span[0] for member in members)
    end = max(member.span[1] for member in members)
    planned = merge_intervals(interval for member in members for interval in member.planned)
    surveyed = merge_intervals(interval for member in members for interval in member.surveyed)
    first_times = [member.media_range[0] for member in members[1:] if member.media_range]
    boundaries = [start, *(min(max(time, start), end) for time in first_times), end]
    return [
        replace(
            member,
            station=member.spec.station or spec.camera,
            span=span,
            planned=clip_intervals(planned, *span),
            surveyed=clip_intervals(
                member.surveyed if member.camera in backlog else surveyed, *span
            ),
            shares_sheet_row=True,
        )
        for member, span in zip(members, pairwise(boundaries), strict=True)
    ]


def _make_ids_distinct(deployments: Sequence[Deployment]) -> list[Deployment]:
    """Append `_1`, `_2` and so on to an id that several of `deployments` have."""
    totals = Counter(deployment.id for deployment in deployments)
    numbers = Counter[str]()
    distinct = []
    for deployment in deployments:
        if totals[deployment.id] == 1:
            distinct.append(deployment)
        else:
            numbers[deployment.id] += 1
            distinct.append(replace(deployment, id=f"{deployment.id}_{numbers[deployment.id]}"))
    return distinct
