"""What the reader of a survey's results should know: what they leave out, and what is uncertain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from camtrap.analysis.effort import Deployment
from camtrap.analysis.events import UNCLASSIFIED, Event
from camtrap.analysis.survey import Survey
from camtrap.db.media_query import MediaQuery
from camtrap.db.settings import read_activity
from camtrap.db.survey import count_media
from camtrap.utils.intervals import ALL_TIME, Interval, clip_intervals
from camtrap.utils.time import SECONDS_PER_DAY, seconds_to_iso

# Effort that continues for longer after the last image suggests a card that was not copied.
_MAX_TRAILING_EFFORT_SECONDS = 14 * SECONDS_PER_DAY


@dataclass(frozen=True)
class Caveats:
    """Immutable warnings about one export. `+` concatenates them."""

    left_out: Mapping[str, int] = field(default_factory=dict)
    """The number of omitted files by reason. A reason completes "Left out: 3 files ..."."""
    notes: tuple[str, ...] = ()

    def __add__(self, other: Caveats) -> Caveats:
        left_out = dict(self.left_out)
        for reason, count in other.left_out.items():
            left_out[reason] = left_out.get(reason, 0) + count
        return Caveats(left_out, self.notes + other.notes)

    @classmethod
    def from_count(cls, reason: str, file_count: int) -> Caveats:
        """Report `file_count` files as left out for `reason`, unless there are none."""
        return cls({reason: file_count} if file_count else {})

    @classmethod
    def from_names(cls, message: str, names: Iterable[str]) -> Caveats:
        """Report `message` followed by `names`, unless there are none."""
        listing = ", ".join(names)
        return cls(notes=(f"{message}: {listing}.",) if listing else ())

    def format_messages(self) -> list[str]:
        """Return one sentence for each reason, followed by the notes."""
        omissions = [
            f"Left out: {count:,} files {reason}." for reason, count in self.left_out.items()
        ]
        return [*omissions, *self.notes]


def find_backlog_caveats(survey: Survey) -> Caveats:
    """Return the caveat of every export: the files that were discovered but not read."""
    backlog = read_activity(survey.connection).backlog
    return Caveats.from_count("that are not read yet", sum(backlog.values()))


def find_period_caveats(survey: Survey) -> Caveats:
    """Return the caveats of an export of media, which needs their times only to filter them."""
    return Caveats() if survey.filter.period == ALL_TIME else _find_untimed(survey)


def find_effort_caveats(survey: Survey) -> Caveats:
    """Return the caveats of `survey.deployments`."""
    impossible_count = sum(
        _count_impossible(survey, camera, ALL_TIME) + _count_out_of_calendar(survey, camera)
        for camera in survey.cameras
        if camera in survey.impossible_periods
    )
    caveats = Caveats.from_count(
        "with an impossible time, which `camtrap correct` can mend", impossible_count
    )
    deployments = survey.unclipped_deployments
    if shared_ids := [deployment.id for deployment in deployments if deployment.shares_sheet_row]:
        note = (
            "Several cameras match one row of the field sheet, whose days are divided among "
            f"them: {', '.join(shared_ids)}. If they are different cameras, give each its own row."
        )
        caveats += Caveats(notes=(note,))
    return caveats


def find_deployment_caveats(survey: Survey) -> Caveats:
    """Return the caveats of an export that holds only the media of `survey.deployments`."""
    deployments = survey.deployments
    caveats = _find_untimed(survey) + find_effort_caveats(survey)
    for camera in survey.cameras:
        caveats += _find_undeployed(survey, camera)
    caveats += Caveats.from_names(
        "Effort is guessed from the first and last picture, and so is too short, for",
        (deployment.id for deployment in deployments if deployment.dates_inferred),
    )
    caveats += Caveats.from_names(
        "Time that is not copied or read yet does not count as effort for",
        (deployment.id for deployment in deployments if deployment.surveyed != deployment.planned),
    )
    return caveats + Caveats.from_names(
        "Are all the cards in? Effort runs on for over two weeks past the last picture of",
        (deployment.id for deployment in deployments if _has_trailing_effort(deployment)),
    )


def count_unclassified(events: Iterable[Event]) -> int:
    """Count the animal events that have no species."""
    return sum(event.name == UNCLASSIFIED for event in events)


def find_event_caveats(survey: Survey, unclassified_counts: Mapping[str, int]) -> Caveats:
    """Return the caveats of an export of events, given `count_unclassified` for each station."""
    return find_deployment_caveats(survey) + Caveats.from_names(
        "Animal events without a species",
        (f"{count:,} at {station}" for station, count in unclassified_counts.items() if count),
    )


def _find_untimed(survey: Survey) -> Caveats:
    queries = (MediaQuery(camera=camera, untimed_only=True) for camera in survey.cameras)
    untimed_count = sum(count_media(survey.connection, query) for query in queries)
    return Caveats.from_count("without a time", untimed_count)


def _find_undeployed(survey: Survey, camera: str) -> Caveats:
    period = survey.filter.period
    deployments = [deployment for deployment in survey.deployments if deployment.camera == camera]
    valid_intervals = [
        interval for deployment in deployments for interval in deployment.valid_intervals
    ]
    undeployed_count = (
        _count_in_periods(survey, camera, [period])
        - _count_impossible(survey, camera, period)
        - _count_in_periods(survey, camera, valid_intervals)
    )
    if deployments:
        reason = f"of {camera}, outside its deployments, or within its problem dates"
    else:
        reason = f"of {camera}, which has no deployment"
    return Caveats.from_count(reason, undeployed_count)


def _count_impossible(survey: Survey, camera: str, period: Interval) -> int:
    """Count the media in `period` that have an impossible time which no deployment confirms."""
    return sum(
        _count_in_periods(survey, camera, survey.find_undeployed_periods(camera, impossible))
        for impossible in clip_intervals(survey.impossible_periods.get(camera, []), *period)
    )


def _count_out_of_calendar(survey: Survey, camera: str) -> int:
    start, end = map(seconds_to_iso, ALL_TIME)
    before = count_media(survey.connection, MediaQuery(camera=camera, captured_before=start))
    return before + count_media(survey.connection, MediaQuery(camera=camera, captured_from=end))


def _count_in_periods(survey: Survey, camera: str, periods: Iterable[Interval]) -> int:
    queries = (MediaQuery(camera=camera, period=period) for period in periods)
    return sum(count_media(survey.connection, query) for query in queries)


def _has_trailing_effort(deployment: Deployment) -> bool:
    if not (deployment.media_range and deployment.surveyed):
        return False
    _, last_capture = deployment.media_range
    _, effort_end = deployment.surveyed[-1]
    return effort_end - last_capture > _MAX_TRAILING_EFFORT_SECONDS
