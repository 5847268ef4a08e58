"""Renders a `Status` in the Prometheus text format. The metric names are a released format."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from camtrap.db.statistics import NOTICE_KINDS, CameraSummary
from camtrap.db.stream_sessions import StreamSummary
from camtrap.services.status import Status

METRICS_CONTENT_TYPE = CONTENT_TYPE_LATEST


class _MetricSpec[T](NamedTuple):
    name: str
    help_text: str
    get_value: Callable[[T], float | None]
    """None omits the sample."""


_STATUS_GAUGES: list[_MetricSpec[Status]] = [
    _MetricSpec(
        "camtrap_files_per_minute",
        "Files stored in the last minute.",
        lambda status: status.files_per_minute,
    ),
    _MetricSpec(
        "camtrap_disk_free_bytes",
        "Free space on the disk of the state directory.",
        lambda status: status.disk.free_bytes,
    ),
    _MetricSpec(
        "camtrap_disk_days_left",
        "Days until that disk is full.",
        lambda status: status.disk.days_left,
    ),
    _MetricSpec(
        "camtrap_alerts_waiting",
        "Alerts that are not delivered yet.",
        lambda status: status.alerts_waiting,
    ),
    _MetricSpec(
        "camtrap_alerts_refused",
        "Alerts that the webhook refused permanently.",
        lambda status: sum(refusal.alert_count for refusal in status.refused_alerts),
    ),
    _MetricSpec(
        "camtrap_problems",
        "Unavailable directories, and a failing webhook.",
        lambda status: len(status.problems),
    ),
]
_CAMERA_GAUGES: list[_MetricSpec[CameraSummary]] = [
    _MetricSpec("camtrap_frames", "Images and videos stored.", lambda camera: camera.frames),
    _MetricSpec(
        "camtrap_animal_frames",
        "Images and videos with an animal.",
        lambda camera: camera.animal_frames,
    ),
    _MetricSpec(
        "camtrap_provisional_frames",
        "Images and videos whose result is not final.",
        lambda camera: camera.provisional,
    ),
    _MetricSpec(
        "camtrap_unreadable_files",
        "Files that could not be read.",
        lambda camera: camera.unreadable,
    ),
    _MetricSpec(
        "camtrap_backlog_files", "Files queued for reading.", lambda camera: camera.backlog
    ),
    _MetricSpec(
        "camtrap_last_frame_timestamp_seconds",
        "When a frame was last stored.",
        lambda camera: camera.last_read,
    ),
]
_STREAM_COUNTERS: list[_MetricSpec[StreamSummary]] = [
    _MetricSpec(
        "camtrap_stream_frames",
        "Frames decoded, whether or not they passed the gate.",
        lambda stream: stream.frames,
    ),
    _MetricSpec(
        "camtrap_stream_saved", "Frames that passed the gate.", lambda stream: stream.saved
    ),
    _MetricSpec(
        "camtrap_stream_dropped",
        "Frames that passed the gate and were dropped for lack of time or disk space.",
        lambda stream: stream.dropped,
    ),
    _MetricSpec(
        "camtrap_stream_watched_seconds",
        "Time for which the stream was received.",
        lambda stream: stream.watched_seconds,
    ),
    _MetricSpec(
        "camtrap_stream_outage_seconds",
        "Total duration of the outages that have ended.",
        lambda stream: stream.outage_seconds,
    ),
]


class _FixedCollector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def render_metrics(status: Status, *, healthy: bool) -> bytes:
    """Return the body of `/metrics`. `healthy` is whether `/healthz` would return 200."""
    help_text = "1 unless the daemon is starting, paused or stalled."
    metrics = [
        GaugeMetricFamily("camtrap_healthy", help_text, healthy),
        *_build_status_gauges(status),
        *_build_camera_gauges(status),
        *_build_stream_counters(status),
        _build_notice_gauge(status),
    ]
    return generate_latest(_FixedCollector(metrics))


def _build_status_gauges(status: Status) -> Iterator[Metric]:
    for spec in _STATUS_GAUGES:
        if (value := spec.get_value(status)) is not None:
            yield GaugeMetricFamily(spec.name, spec.help_text, value)


def _build_camera_gauges(status: Status) -> Iterator[Metric]:
    for spec in _CAMERA_GAUGES:
        gauge = GaugeMetricFamily(spec.name, spec.help_text, labels=["camera"])
        for summary in status.cameras:
            if (value := spec.get_value(summary)) is not None:
                gauge.add_metric([summary.camera], value)
        yield gauge


def _build_stream_counters(status: Status) -> Iterator[Metric]:
    for spec in _STREAM_COUNTERS:
        counter = CounterMetricFamily(spec.name, spec.help_text, labels=["camera"])
        for summary in status.cameras:
            if summary.stream and (value := spec.get_value(summary.stream)) is not None:
                counter.add_metric([summary.camera], value)
        yield counter
    counter = CounterMetricFamily(
        "camtrap_stream_deleted", "Saved images that retention has deleted.", labels=["camera"]
    )
    for totals in status.deletions:
        counter.add_metric([totals.camera], totals.image_count)
    yield counter


def _build_notice_gauge(status: Status) -> Metric:
    help_text = "1 while `camtrap status` reports this health warning for the camera."
    gauge = GaugeMetricFamily("camtrap_notice", help_text, labels=["camera", "kind"])
    for summary in status.cameras:
        for kind in NOTICE_KINDS:
            gauge.add_metric([summary.camera, kind], kind in summary.notices)
    return gauge
