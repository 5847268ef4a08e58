"""The daemon's activity, and the counts and health of each camera."""

import logging
from dataclasses import dataclass, field, replace

from camtrap.analysis.health.inactivity import find_inactive_cameras
from camtrap.analysis.impossible_times import drop_impossible_times
from camtrap.config import Config
from camtrap.db.alerts import RefusedAlerts, count_pending_alerts, summarize_refusals
from camtrap.db.connection import REPAIR_ADVICE, Connection, is_outdated, open_for_reading
from camtrap.db.disk_usage import DiskUsage, forecast_disk_usage
from camtrap.db.exclusions import Exclusions
from camtrap.db.locks import has_writer
from camtrap.db.recovery.integrity import check_integrity
from camtrap.db.retention import DeletionTotals, read_deletion_totals
from camtrap.db.settings import (
    DaemonActivity,
    read_activity,
    read_run_settings,
    read_scoring_settings,
)
from camtrap.db.sources import list_sources
from camtrap.db.static_objects import find_unconfirmed_objects
from camtrap.db.statistics import CameraSummary, summarize_cameras
from camtrap.domain.options import Context
from camtrap.services.recovery import may_indicate_damage, read_repair_reports

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    """One consistent view of a state. `status_report` maps it to the released JSON keys."""

    state: str
    running: bool
    disk: DiskUsage
    context: str = Context.FULL
    runtime: str | None = None
    backlog: int = 0
    """Files that were discovered but are not read yet."""
    files_per_minute: int = 0
    media_count: int = 0
    provisional_count: int = 0
    unreadable_count: int = 0
    objects_to_confirm: int = 0
    alerts_waiting: int = 0
    refused_alerts: list[RefusedAlerts] = field(default_factory=list)
    deletions: list[DeletionTotals] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    cameras: list[CameraSummary] = field(default_factory=list)
    damaged_tables: list[str] = field(default_factory=list)
    is_fully_checked: bool = False
    """Whether every page of the database was checked for damage."""


def get_checked_status(config: Config, check_timeout_seconds: float) -> Status:
    """Return the status with damage, repairs and a pending upgrade among its `problems`."""
    state_directory = config.state
    problems = []
    report = check_integrity(state_directory, check_timeout_seconds)
    try:
        status = get_status(config)
        if is_outdated(state_directory):
            problems.append(
                "An older camtrap wrote this state. The next run or export upgrades it."
            )
    except Exception as error:
        if not report.is_complete and may_indicate_damage(error):
            report = check_integrity(state_directory)
        if not report.damaged_tables:
            raise
        logger.warning("Cannot read the status of the damaged database", exc_info=True)
        status = Status(
            state=str(state_directory),
            running=has_writer(state_directory),
            disk=forecast_disk_usage(None, state_directory),
        )
    if report.damaged_tables:
        problems.append(f"{report.format_damage(state_directory)} {REPAIR_ADVICE}")
    return replace(
        status,
        problems=[*problems, *read_repair_reports(state_directory), *status.problems],
        damaged_tables=report.damaged_tables,
        is_fully_checked=report.is_complete,
    )


def get_status(config: Config) -> Status:
    """Return the status without checking the database for damage."""
    running = config.state.exists() and has_writer(config.state)
    with open_for_reading(config.state) as connection:
        disk = forecast_disk_usage(connection, config.state)
        if connection is None:
            return Status(state=str(config.state), running=running, disk=disk)
        activity = read_activity(connection)
        if not running:
            activity = DaemonActivity(backlog=activity.backlog)
        cameras = _summarize_cameras(connection, config, activity, running=running)
        return Status(
            state=str(config.state),
            running=running,
            disk=disk,
            context=read_scoring_settings(connection).context.value,
            runtime=read_run_settings(connection).runtime_name,
            backlog=sum(summary.backlog for summary in cameras),
            files_per_minute=activity.files_per_minute,
            media_count=sum(summary.frames for summary in cameras),
            provisional_count=sum(summary.provisional for summary in cameras),
            unreadable_count=sum(summary.unreadable for summary in cameras),
            objects_to_confirm=len(find_unconfirmed_objects(connection, config.min_confidence)),
            alerts_waiting=count_pending_alerts(connection),
            refused_alerts=summarize_refusals(connection),
            deletions=read_deletion_totals(connection),
            problems=activity.problems,
            sources=[str(source.directory) for source in list_sources(connection)],
            excluded=sorted(map(str, Exclusions.from_database(connection).directories)),
            cameras=cameras,
        )


def _summarize_cameras(
    connection: Connection, config: Config, activity: DaemonActivity, *, running: bool
) -> list[CameraSummary]:
    """Return the cameras' counts, with a `silent` warning for each inactive camera."""
    # A stream camera is listed even before it has stored a frame.
    backlog = dict.fromkeys(activity.stream_errors, 0) | dict(activity.backlog)
    cameras = summarize_cameras(connection, config.min_confidence, backlog)
    cameras = drop_impossible_times(connection, cameras)
    warnings = find_inactive_cameras(
        cameras, activity.stream_errors, config.silent_after_hours, running=running
    )
    return [
        replace(summary, notices=summary.notices | {"silent": warnings[summary.camera]})
        if summary.camera in warnings
        else summary
        for summary in cameras
    ]
