"""Makes provisional results final, in short transactions between which live frames are stored."""

import logging
import time
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, batched, chain, groupby
from pathlib import Path
from typing import NamedTuple

from camtrap.analysis.health.checks import check_camera_health
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.invalidation import ProvisionalDay, list_provisional_days, mark_day_final
from camtrap.db.statistics import replace_notices
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.options import AlertRule
from camtrap.pipeline.alerts import prepare_alerts
from camtrap.pipeline.change_tracker import ChangeTracker
from camtrap.pipeline.classification import update_classifications
from camtrap.pipeline.copies import resolve_copies
from camtrap.pipeline.persistence import ResultStore
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.scoring import SCORING_BATCH_SIZE, ContextScorer, ScoringResult
from camtrap.pipeline.scoring_executor import FinalScoring, open_final_scoring
from camtrap.utils.progress import Progress
from camtrap.workers.pool import MIN_POOL_FRAMES, WorkerPool
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)


class _FrameBatch(NamedTuple):
    frame_keys: list[str]
    last_day_index: int
    """Of its last frame's day. Once the batch is stored, all earlier days are complete."""


class Finalizer:
    """Scores provisional days against their full memory, then classifies species and alerts."""

    def __init__(
        self,
        state_directory: Path,
        *,
        writer: DatabaseWriter,
        store: ResultStore,
        scorer: ContextScorer,
        changes: ChangeTracker,
        supervisor: ThreadSupervisor,
        worker_pool: WorkerPool,
        mode: RunMode,
        alert_rule: AlertRule | None,
    ) -> None:
        self._state_directory = state_directory
        self._writer = writer
        self._store = store
        self._scorer = scorer
        self._changes = changes
        self._supervisor = supervisor
        self._worker_pool = worker_pool
        self._mode = mode
        self._alert_rule = alert_rule

    def finalize_cameras(self, progress: Progress, cameras: Container[str] | None = None) -> None:
        """Finalize everything stored before the call, for `cameras` or by default for all."""
        resolve_copies(self._state_directory, self._writer, cameras)
        prepare_alerts(self._state_directory, self._alert_rule)
        self._store.refresh_stale_media()
        started_at = time.monotonic()
        days = self._writer.run_with_connection(list_provisional_days)
        if cameras is not None:
            days = [day for day in days if day.camera in cameras]
        days_by_camera = {
            camera: list(group) for camera, group in groupby(days, lambda day: day.camera)
        }
        with open_final_scoring(
            self._state_directory,
            writer=self._writer,
            scorer=self._scorer,
            worker_pool=self._worker_pool if self._should_use_pool(days) else None,
            batch_mode=self._mode.defers_scoring,
        ) as scoring:
            finalized_days = chain.from_iterable(
                self._finalize_days(camera, camera_days, scoring, progress)
                for camera, camera_days in days_by_camera.items()
            )
            for _ in progress.track_items(finalized_days, "Scoring against memory", len(days)):
                pass
        self.update_classifications(progress, cameras)
        prepare_alerts(self._state_directory, self._alert_rule)
        for camera in days_by_camera:
            self._writer.run_transaction(self._scorer.create_final_alerts, camera)
        self._changes.record_finalization(days_by_camera, started_at)
        if days:
            logger.info(
                "Finalized %d days of %d cameras in %.1f s",
                len(days),
                len(days_by_camera),
                time.monotonic() - started_at,
            )

    def update_classifications(
        self, progress: Progress, cameras: Container[str] | None = None
    ) -> None:
        """Make the stored species follow the newest labels, without scoring any frame."""
        update_classifications(
            self._state_directory, self._writer, self._supervisor, progress, cameras
        )

    def _should_use_pool(self, days: Sequence[ProvisionalDay]) -> bool:
        """Return whether processes are worth their startup time and power. `serve` can wait."""
        if not (self._worker_pool.worker_count and self._mode.defers_scoring):
            return False
        frame_counts = (len(self._list_frame_keys(day)) for day in days)
        return self._worker_pool.is_warm or any(
            total >= MIN_POOL_FRAMES for total in accumulate(frame_counts)
        )

    def _finalize_days(
        self, camera: str, days: list[ProvisionalDay], scoring: FinalScoring, progress: Progress
    ) -> Iterator[ProvisionalDay]:
        """Yield each day once it is final. The writer stores while other threads score."""

        def score_batch(batch: _FrameBatch) -> tuple[_FrameBatch, ScoringResult]:
            return batch, scoring.score_frames(camera, batch.frame_keys)

        final_count = 0
        with ThreadPoolExecutor(scoring.thread_count, "final scoring") as executor:
            batches = self._batch_frames(days)
            buffer_size = 2 * scoring.thread_count
            for batch, result in executor.map(score_batch, batches, buffersize=buffer_size):
                completed_days = days[final_count : batch.last_day_index]
                self._writer.run_with_connection(self._store_batch, result, completed_days)
                yield from completed_days
                final_count = batch.last_day_index
        # The last day stays provisional until this is done, so that a kill cannot skip it.
        self._update_health_notices(camera, progress)
        for day in days[final_count:]:
            self._writer.run_with_connection(mark_day_final, day.camera, day.day, day.revision)
            yield day

    def _batch_frames(self, days: Sequence[ProvisionalDay]) -> Iterator[_FrameBatch]:
        indexed_keys = (
            (day_index, frame_key)
            for day_index, day in enumerate(days)
            for frame_key in self._list_frame_keys(day)
        )
        for batch in batched(indexed_keys, SCORING_BATCH_SIZE, strict=False):
            self._supervisor.raise_if_stopping()
            last_day_index, _ = batch[-1]
            yield _FrameBatch([frame_key for _, frame_key in batch], last_day_index)

    def _list_frame_keys(self, day: ProvisionalDay) -> list[str]:
        return self._writer.run_transaction(self._scorer.bank.list_frame_keys, day.camera, day.day)

    def _store_batch(
        self, connection: Connection, result: ScoringResult, completed_days: list[ProvisionalDay]
    ) -> None:
        self._scorer.apply_scoring_result(result)
        for day in completed_days:
            mark_day_final(connection, day.camera, day.day, day.revision)

    def _update_health_notices(self, camera: str, progress: Progress) -> None:
        with open_for_reading(self._state_directory) as connection:
            assert connection
            notices = check_camera_health(connection, camera)
        for message in self._writer.run_with_connection(replace_notices, camera, notices):
            progress.report_message(f"Camera {camera}: {message}")
