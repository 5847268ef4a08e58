"""Every periodic job of the daemon.

Intervals are measured on the monotonic clock, so that setting the system clock stalls no job.
Each job has a thread, since a write waits while the disk is full and retention must continue.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from camtrap.config import Config
from camtrap.daemon.activity import ActivityPublisher
from camtrap.daemon.finalization_scheduler import FinalizationScheduler
from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.recorder import Recorder
from camtrap.daemon.retention import Retention
from camtrap.daemon.systemd import notify_systemd
from camtrap.daemon.watcher import Watcher
from camtrap.daemon.webhook import WebhookSender
from camtrap.db.connection import open_for_reading
from camtrap.db.disk_usage import (
    forecast_disk_usage,
    get_space_deficit,
    get_usable_bytes,
    record_free_space,
)
from camtrap.db.retention import list_retryable_images
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.media import DiscoveredFile
from camtrap.pipeline.source_selection import get_stream_directory
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_ACTIVITY_SECONDS = 1
_ALERT_SECONDS = 0.5
_DISK_FORECAST_SECONDS = 600
_FINALIZATION_SECONDS = 0.5
_RETENTION_CHECK_SECONDS = 1
_RETENTION_SECONDS = 600
_LOW_DISK_RETENTION_SECONDS = 5
_STREAM_SESSION_SECONDS = 20
_WATCHDOG_SECONDS = 2

# Retention also runs whenever the streams have saved this fraction of `stream_gigabytes`.
_RETENTION_GROWTH_FRACTION = 0.01


@dataclass(frozen=True)
class PeriodicJob:
    """An action that repeats `interval_seconds` after each time that it has finished."""

    name: str
    interval_seconds: float
    action: Callable[[], object]
    initial_delay_seconds: float = 0

    def run(self, supervisor: ThreadSupervisor) -> None:
        """Repeat the action until shutdown."""
        if self.initial_delay_seconds:
            supervisor.sleep(self.initial_delay_seconds)
        while True:
            self.action()
            supervisor.sleep(self.interval_seconds)


def create_monitoring_jobs(
    state_directory: Path,
    *,
    activity: ActivityPublisher,
    writer: DatabaseWriter,
    supervisor: ThreadSupervisor,
    warn_once: Callable[[str], None],
) -> list[PeriodicJob]:
    """Return the jobs that both `run` and `serve` need."""
    check_disk = partial(_check_disk, state_directory, writer, warn_once)
    return [
        PeriodicJob("activity", _ACTIVITY_SECONDS, activity.store_activity),
        PeriodicJob("disk forecast", _DISK_FORECAST_SECONDS, check_disk),
        PeriodicJob("watchdog", _WATCHDOG_SECONDS, partial(_notify_watchdog, supervisor)),
    ]


def create_serving_jobs(
    config: Config,
    *,
    activity: ActivityPublisher,
    scheduler: FinalizationScheduler,
    watchers: Sequence[Watcher],
    webhook: WebhookSender | None,
    writer: DatabaseWriter,
    queue: IngestQueue,
) -> list[PeriodicJob]:
    """Return the further jobs of `serve`."""

    def rescan_sources() -> None:
        for watcher in watchers:
            watcher.request_scan()
        _retry_stream_images(config.state, writer, queue)

    rescan_seconds = config.rescan_seconds
    jobs = [
        PeriodicJob("stream sessions", _STREAM_SESSION_SECONDS, activity.store_sessions),
        PeriodicJob("rescan", rescan_seconds, rescan_sources, initial_delay_seconds=rescan_seconds),
        PeriodicJob("finalization", _FINALIZATION_SECONDS, scheduler.run_due_work),
    ]
    if webhook:
        jobs.append(PeriodicJob("alerts", _ALERT_SECONDS, webhook.deliver_if_due))
    return jobs


def create_retention_job(
    config: Config, *, retention: Retention, recorders: Sequence[Recorder]
) -> PeriodicJob:
    """Return the job that runs `retention` on a schedule, and early if the streams save much."""
    max_growth_bytes = _RETENTION_GROWTH_FRACTION * config.stream_gigabytes * 1e9
    enforced_bytes = 0
    enforced_at = -math.inf

    def enforce_if_due() -> None:
        nonlocal enforced_bytes, enforced_at
        saved_bytes = sum(recorder.saved_bytes for recorder in recorders)
        is_disk_low = get_space_deficit(config.state) > 0
        interval_seconds = _LOW_DISK_RETENTION_SECONDS if is_disk_low else _RETENTION_SECONDS
        has_grown = saved_bytes - enforced_bytes > max_growth_bytes
        if has_grown or time.monotonic() - enforced_at >= interval_seconds:
            retention.enforce_limits()
            enforced_bytes = saved_bytes
            enforced_at = time.monotonic()

    return PeriodicJob("retention", _RETENTION_CHECK_SECONDS, enforce_if_due)


def _check_disk(
    state_directory: Path, writer: DatabaseWriter, warn_once: Callable[[str], None]
) -> None:
    usable_bytes = get_usable_bytes(state_directory)
    logger.debug("%d bytes of disk space are usable", usable_bytes)
    writer.run_with_connection(record_free_space, usable_bytes)
    with open_for_reading(state_directory) as connection:
        warning = forecast_disk_usage(connection, state_directory).warning
    if warning:
        warn_once(warning)


def _notify_watchdog(supervisor: ThreadSupervisor) -> None:
    if supervisor.is_stalled:
        logger.error("An operation has stalled, so systemd's watchdog is not notified")
    else:
        notify_systemd("READY=1\nWATCHDOG=1")


def _retry_stream_images(state_directory: Path, writer: DatabaseWriter, queue: IngestQueue) -> None:
    """Enqueue the saved images whose read failed temporarily. No watcher covers those."""
    files = [
        DiscoveredFile(get_stream_directory(state_directory, camera), path, camera, signature)
        for camera, path, signature in writer.run_with_connection(list_retryable_images)
    ]
    if files:
        logger.info("Retrying %d stream images that could not be read", len(files))
        queue.enqueue_files(files, just_arrived=False)
