"""Wires the processing components. `run`, `serve`, `evaluate` and exports all get them here."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from camtrap.config import Config
from camtrap.db.connection import Connection, check_state_writable, open_for_writing
from camtrap.db.deployments import save_deployment_specs
from camtrap.db.disk_usage import check_local_filesystem
from camtrap.db.invalidation import invalidate_all_days
from camtrap.db.settings import (
    RunSettings,
    ScoringSettings,
    WindowSettings,
    read_scoring_settings,
    write_run_settings,
    write_scoring_settings,
)
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.options import Context
from camtrap.importers.deployments import read_configured_deployments
from camtrap.models.context_rcnn import Proposer, Scorer
from camtrap.models.runtimes.selection import CPU_CORE_COUNT, select_runtime
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline.change_tracker import ChangeTracker
from camtrap.pipeline.executors.local import open_local_extractor
from camtrap.pipeline.executors.ray import open_ray_extractor
from camtrap.pipeline.extraction import Extractor
from camtrap.pipeline.finalization import Finalizer
from camtrap.pipeline.persistence import ResultStore
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.scoring import FULL_WINDOW, ContextScorer
from camtrap.pipeline.upgrade import lock_for_upgrade, migrate_with_backup
from camtrap.utils.progress import Progress
from camtrap.utils.warning_reporter import WarningReporter
from camtrap.workers.pool import WorkerPool
from camtrap.workers.supervisor import ThreadSupervisor
from memory_store import ContextWindow, MemoryBank

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Detector:
    """The two stages of the model."""

    proposer: Proposer
    scorer: Scorer

    @classmethod
    def load(cls, config: Config) -> Detector:
        """Load the configured weights, and the backbone on the best runtime for the device."""
        weights = DetectorWeights.load(config.weights)
        runtime = select_runtime(config.device, config.backbone, weights.first_stage.calibration)
        return cls(Proposer(weights.first_stage, runtime), Scorer(weights.second_stage))


@dataclass(frozen=True, kw_only=True)
class Components:
    """Everything after stage 1. None of it needs the backbone or reads an image's pixels."""

    supervisor: ThreadSupervisor
    writer: DatabaseWriter
    worker_pool: WorkerPool
    changes: ChangeTracker
    scorer: ContextScorer
    store: ResultStore
    finalizer: Finalizer


@dataclass(frozen=True, kw_only=True)
class Pipeline(Components):
    """The components with stage 1, for the code that wires or drives them. No component gets it."""

    config: Config
    mode: RunMode
    detector: Detector
    extractor: Extractor
    uses_ray: bool

    def use_context(self, context: Context, window: ContextWindow = FULL_WINDOW) -> None:
        """Switch the memory for an evaluation, and invalidate the scores that differ in it."""
        self.scorer.switch_context(context, window)
        self.writer.run_with_connection(_store_scoring_settings, self.scorer)


@contextmanager
def open_components(
    config: Config,
    progress: Progress,
    *,
    mode: RunMode,
    model: Scorer,
    embedding_version: str,
    context: Context | None = None,
) -> Iterator[Components]:
    """Wire the components on a migrated state, whose write lock the caller holds.

    Args:
        config: The settings.
        progress: Receives the warnings.
        mode: How the components will be used.
        model: Stage 2.
        embedding_version: Of the stage-1 features that the memory bank uses.
        context: By default, the context of the stored scores.
    """
    supervisor = ThreadSupervisor()
    worker_pool = WorkerPool(cpu_count=CPU_CORE_COUNT)
    changes = ChangeTracker()
    alert_rule = config.alert_rule
    with ExitStack() as stack:
        connection = stack.enter_context(open_for_writing(config.state))
        bank = MemoryBank(connection, embedding_version)
        writer = DatabaseWriter(
            connection, config.state, supervisor, progress, on_rollback=bank.drop_indexes
        )
        stack.enter_context(closing(writer))
        stack.callback(worker_pool.shutdown)
        scorer = ContextScorer(
            connection,
            bank=bank,
            model=model,
            context=context or read_scoring_settings(connection).context,
            mode=mode,
            alert_rule=alert_rule,
        )
        store = ResultStore(
            writer=writer,
            scorer=scorer,
            changes=changes,
            supervisor=supervisor,
            warn_once=WarningReporter(progress).warn_once,
            are_alerts_enabled=alert_rule is not None,
        )
        finalizer = Finalizer(
            config.state,
            writer=writer,
            store=store,
            scorer=scorer,
            changes=changes,
            supervisor=supervisor,
            worker_pool=worker_pool,
            mode=mode,
            alert_rule=alert_rule,
        )
        stack.callback(supervisor.stopping.set)  # Ends any wait for disk space.
        yield Components(
            supervisor=supervisor,
            writer=writer,
            worker_pool=worker_pool,
            changes=changes,
            scorer=scorer,
            store=store,
            finalizer=finalizer,
        )


@contextmanager
def open_pipeline(
    config: Config,
    progress: Progress,
    detector: Detector | None = None,
    *,
    mode: RunMode | None = None,
    ray_address: str | None = None,
) -> Iterator[Pipeline]:
    """Lock and migrate the state, load the model, and store the settings of this run.

    Args:
        config: The settings.
        progress: Receives the messages.
        detector: By default, it is loaded as `config` says.
        mode: By default, a finite run whose provisional results are complete.
        ray_address: The Ray cluster that runs stage 1, instead of this machine.
    """
    mode = mode or RunMode()
    check_local_filesystem(config.state)
    check_state_writable(config.state)
    with lock_for_upgrade(config.state), ExitStack() as stack:
        migrate_with_backup(config.state, progress)
        detector = detector or Detector.load(config)
        proposer = detector.proposer
        components = stack.enter_context(
            open_components(
                config,
                progress,
                mode=mode,
                model=detector.scorer,
                embedding_version=proposer.version,
                context=config.context,
            )
        )
        supervisor = components.supervisor
        extractor = stack.enter_context(
            open_ray_extractor(ray_address, config, proposer, supervisor=supervisor)
            if ray_address
            else open_local_extractor(config, proposer, supervisor=supervisor)
        )
        _store_run_settings(config, components, extractor.name, progress)
        progress.report_message(
            f"Running on {extractor.name}, with context {components.scorer.context}."
        )
        logger.info(
            "Model: first_stage=%s second_stage=%s; %s; %d extraction threads, %d pool workers",
            proposer.version,
            detector.scorer.version,
            mode,
            extractor.thread_count,
            components.worker_pool.worker_count,
        )
        yield Pipeline(
            config=config,
            mode=mode,
            detector=detector,
            extractor=extractor,
            uses_ray=bool(ray_address),
            supervisor=supervisor,
            writer=components.writer,
            worker_pool=components.worker_pool,
            changes=components.changes,
            scorer=components.scorer,
            store=components.store,
            finalizer=components.finalizer,
        )


def _store_run_settings(
    config: Config, components: Components, runtime_name: str, progress: Progress
) -> None:
    """Store the settings even on a full disk, which retention can free only after this."""
    warnings: list[str] = []
    deployments = read_configured_deployments(config, warnings=warnings)
    for warning in warnings:
        progress.report_message(warning)

    def store_settings(connection: Connection) -> None:
        _store_scoring_settings(connection, components.scorer)
        save_deployment_specs(connection, deployments, config)
        write_run_settings(connection, RunSettings(runtime_name, config.min_confidence))

    components.writer.run_using_reserve(store_settings)


def _store_scoring_settings(connection: Connection, scorer: ContextScorer) -> None:
    window = scorer.window
    settings = ScoringSettings(
        context=scorer.context,
        first_stage_version=scorer.bank.version,
        second_stage_version=scorer.model.version,
        window=WindowSettings(
            include_future=window.future,
            short_term_seconds=window.short_term,
            long_term_seconds=window.long_term,
        ),
    )
    stored_settings = read_scoring_settings(connection)
    if stored_settings != settings:
        logger.info("Invalidating all scores: %s replaces %s", settings, stored_settings)
        invalidate_all_days(connection)
        write_scoring_settings(connection, settings)
