"""Wires the daemon's threads around a pipeline. No other module of the daemon sees the pipeline."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from camtrap.config import Config
from camtrap.daemon.activity import ActivityPublisher
from camtrap.daemon.app import Daemon, ThreadSpec
from camtrap.daemon.batch_run import BatchRun
from camtrap.daemon.committer import Committer
from camtrap.daemon.finalization_scheduler import FinalizationScheduler
from camtrap.daemon.housekeeping import (
    PeriodicJob,
    create_monitoring_jobs,
    create_retention_job,
    create_serving_jobs,
)
from camtrap.daemon.local_extraction import LocalExtraction
from camtrap.daemon.pooled_extraction import PooledExtraction
from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.recorder import Recorder
from camtrap.daemon.retention import Retention
from camtrap.daemon.scan_report import ScanReporter
from camtrap.daemon.scanner import Scanner
from camtrap.daemon.streams import list_stream_sources, register_streams, start_recorders
from camtrap.daemon.watcher import Watcher
from camtrap.daemon.webhook import WebhookSender
from camtrap.db.invalidation import list_provisional_days
from camtrap.domain.media import Source
from camtrap.pipeline.alerts import prepare_alerts
from camtrap.pipeline.extraction import ImportedBoxesByFile
from camtrap.pipeline.factory import Pipeline
from camtrap.pipeline.scoring import SCORING_BATCH_SIZE
from camtrap.pipeline.source_selection import SourceSelection
from camtrap.sources.camera_names import CameraResolver
from camtrap.utils.progress import Progress
from camtrap.utils.warning_reporter import WarningReporter
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)


def build_daemon(
    pipeline: Pipeline,
    selection: SourceSelection,
    progress: Progress,
    imported_boxes: ImportedBoxesByFile | None = None,
) -> Daemon:
    """Build the daemon that feeds `selection` to `pipeline` in its run mode. Start no thread."""
    config, writer, supervisor = pipeline.config, pipeline.writer, pipeline.supervisor
    imported_boxes = imported_boxes or {}
    warn_once = WarningReporter(progress).warn_once
    queue = IngestQueue()

    recorders = [
        Recorder(
            settings,
            queue=queue,
            supervisor=supervisor,
            progress=progress,
            warn_once=warn_once,
            get_pause_reason=lambda: writer.pause_reason,
        )
        for settings in register_streams(selection.streams, config, writer, progress)
    ]
    # This follows `register_streams`, which may rename cameras.
    provisional_days = writer.run_using_reserve(list_provisional_days)
    pipeline.changes.record_earlier_changes(day.camera for day in provisional_days)

    build_scanner = partial(_build_scanner, pipeline, queue, progress, warn_once)
    directory_scanners = list(map(build_scanner, selection.directories))
    stream_sources = list_stream_sources(config.state, writer, recorders)
    stream_scanners = list(map(build_scanner, stream_sources))
    scanners = [*directory_scanners, *stream_scanners]
    watchers = []
    if pipeline.mode.is_continuous:
        watchers = [
            Watcher(scanner, supervisor=supervisor, warn_once=warn_once)
            for scanner in directory_scanners
        ]

    committer = Committer(
        queue=queue,
        store_results=pipeline.store.store_extraction_results,
        batch_size=SCORING_BATCH_SIZE,
        supervisor=supervisor,
        progress=progress,
    )
    webhook = None
    if config.alerts:
        webhook = WebhookSender(
            config.alerts.webhook,
            writer=writer,
            supervisor=supervisor,
            progress=progress,
            get_revision=pipeline.changes.get_revision,
        )
    activity = ActivityPublisher(
        writer=writer,
        queue=queue,
        scanners=directory_scanners,
        recorders=recorders,
        webhook=webhook,
        get_files_per_minute=committer.get_files_per_minute,
    )
    scheduler = FinalizationScheduler(
        config.state,
        finalizer=pipeline.finalizer,
        changes=pipeline.changes,
        writer=writer,
        queue=queue,
        watchers=watchers,
        activity=activity,
        progress=progress,
        source_directories={scanner.source.directory for scanner in scanners},
        idle_seconds=config.settle_after_seconds,
    )

    early_jobs = []
    if recorders:
        retention = Retention(config, writer, progress)
        early_jobs.append(create_retention_job(config, retention=retention, recorders=recorders))
    jobs = create_monitoring_jobs(
        config.state, activity=activity, writer=writer, supervisor=supervisor, warn_once=warn_once
    )
    threads = _build_ingest_threads(pipeline, queue, committer, warn_once, imported_boxes)
    if pipeline.mode.is_continuous:
        jobs += create_serving_jobs(
            config,
            activity=activity,
            scheduler=scheduler,
            watchers=watchers,
            webhook=webhook,
            writer=writer,
            queue=queue,
        )
        threads += _build_source_threads(watchers, recorders, stream_scanners, supervisor)
    else:
        batch_run = BatchRun(
            scanners=scanners,
            queue=queue,
            scheduler=scheduler,
            writer=writer,
            webhook=webhook,
            supervisor=supervisor,
            imported_boxes=imported_boxes,
        )
        threads.append(ThreadSpec("batch run", batch_run.run))

    _log_settings(config, selection.directories, recorders)
    return Daemon(
        supervisor=supervisor,
        writer=writer,
        activity=activity,
        scanners=scanners,
        early_threads=_build_job_threads(early_jobs, supervisor),
        threads=[*_build_job_threads(jobs, supervisor), *threads],
        interrupt_callbacks=[
            *(recorder.interrupt_decoder for recorder in recorders),
            queue.close,
            pipeline.worker_pool.shutdown,
        ],
    )


def _build_scanner(
    pipeline: Pipeline,
    queue: IngestQueue,
    progress: Progress,
    warn_once: Callable[[str], None],
    source: Source,
) -> Scanner:
    config = pipeline.config
    reporter = None
    if not source.is_stream:
        reporter = ScanReporter(source, progress=progress, warn_once=warn_once)
    return Scanner(
        source,
        writer=pipeline.writer,
        queue=queue,
        supervisor=pipeline.supervisor,
        reporter=reporter,
        create_resolver=lambda distinct_cameras: CameraResolver(
            source,
            config.camera_directories,
            file_times=config.file_times,
            distinct_cameras=distinct_cameras,
        ),
        refresh_stale_media=pipeline.store.refresh_stale_media,
        before_enqueue=partial(prepare_alerts, config.state, config.alert_rule),
        embedding_version=pipeline.detector.proposer.version,
        retry_unreadable=pipeline.mode.is_continuous and not source.is_stream,
    )


def _build_ingest_threads(
    pipeline: Pipeline,
    queue: IngestQueue,
    committer: Committer,
    warn_once: Callable[[str], None],
    imported_boxes: ImportedBoxesByFile,
) -> list[ThreadSpec]:
    threads = [ThreadSpec("committer", committer.run)]
    pooled_extraction = None
    if not pipeline.uses_ray:
        pooled_extraction = PooledExtraction(
            pipeline.config,
            pipeline.detector.proposer,
            local_extractor=pipeline.extractor,
            worker_pool=pipeline.worker_pool,
            queue=queue,
            supervisor=pipeline.supervisor,
            enqueue_results=lambda results, is_live: committer.enqueue_results(
                results, is_live=is_live
            ),
            warn_once=warn_once,
            imported_boxes=imported_boxes,
            keep_workers=pipeline.mode.defers_scoring,
        )
        if pooled_extraction.is_available:
            threads.append(ThreadSpec("pool dispatcher", pooled_extraction.run))
    ingest = LocalExtraction(
        queue=queue,
        extractor=pipeline.extractor,
        committer=committer,
        supervisor=pipeline.supervisor,
        imported_boxes=imported_boxes,
        is_pool_active=lambda: pooled_extraction is not None and pooled_extraction.is_active,
    )
    for index in range(pipeline.extractor.thread_count):
        threads.append(ThreadSpec(f"extraction {index}", ingest.extract_all_files))
    if pipeline.mode.is_continuous:
        threads.append(ThreadSpec("live extraction", ingest.extract_live_files))
    return threads


def _build_source_threads(
    watchers: Sequence[Watcher],
    recorders: Sequence[Recorder],
    stream_scanners: Sequence[Scanner],
    supervisor: ThreadSupervisor,
) -> list[ThreadSpec]:
    start_streams = partial(start_recorders, recorders, stream_scanners, supervisor)
    threads = [ThreadSpec("streams", start_streams)]
    for index, watcher in enumerate(watchers):
        threads.append(ThreadSpec(f"scanner {index}", watcher.run_requested_scans))
        threads.append(ThreadSpec(f"watcher {index}", watcher.watch_directory))
    return threads


def _build_job_threads(
    jobs: Iterable[PeriodicJob], supervisor: ThreadSupervisor
) -> list[ThreadSpec]:
    return [ThreadSpec(job.name, partial(job.run, supervisor)) for job in jobs]


def _log_settings(config: Config, sources: Iterable[Source], recorders: Iterable[Recorder]) -> None:
    """Log named settings only, since a stream's or the webhook's address may be a secret."""
    logger.info(
        "Sources: directories=%s streams=%s",
        [str(source.directory) for source in sources],
        [recorder.camera for recorder in recorders],
    )
    logger.info(
        "Settings: min_confidence=%g rescan_seconds=%g settle_after_seconds=%g gate=%s "
        "file_times=%s stream_gigabytes=%g alerts.on=%s",
        config.min_confidence,
        config.rescan_seconds,
        config.settle_after_seconds,
        config.gate,
        config.file_times,
        config.stream_gigabytes,
        config.alerts.on if config.alerts else None,
    )
