"""The thread that groups extraction results into transactions."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import TYPE_CHECKING, NamedTuple

from camtrap.daemon.queue import IngestQueue
from camtrap.utils.progress import Progress
from camtrap.workers.supervisor import ThreadSupervisor

if TYPE_CHECKING:
    from camtrap.pipeline.extraction import ExtractionResult

logger = logging.getLogger(__name__)

_MAX_COMMIT_DELAY_SECONDS = 1
_RATE_WINDOW_SECONDS = 60
_SHUTDOWN_POLL_SECONDS = 0.5


class _PendingResults(NamedTuple):
    results: list[ExtractionResult]
    is_live: bool


class _Commit(NamedTuple):
    committed_at: float
    file_count: int


class Committer:
    """Stores results in batches of about `batch_size` frames, and live ones without delay."""

    def __init__(
        self,
        *,
        queue: IngestQueue,
        store_results: Callable[[list[ExtractionResult]], None],
        batch_size: int,
        supervisor: ThreadSupervisor,
        progress: Progress,
    ) -> None:
        self._queue = queue
        self._store_results = store_results
        self._batch_size = batch_size
        self._supervisor = supervisor
        self._progress = progress
        self._pending = Queue[_PendingResults](batch_size)
        self._recent_commits = deque[_Commit]()
        self._committed_count = 0

    def enqueue_results(self, results: list[ExtractionResult], *, is_live: bool) -> None:
        """Submit `results` from any thread, blocking while the buffer is full."""
        while True:
            self._supervisor.raise_if_stopping()
            with suppress(Full):
                self._pending.put(
                    _PendingResults(results, is_live=is_live), timeout=_SHUTDOWN_POLL_SECONDS
                )
                return

    def get_files_per_minute(self) -> int:
        """Return the number of files committed in the last minute."""
        cutoff = time.monotonic() - _RATE_WINDOW_SECONDS
        commits = list(self._recent_commits)
        return sum(commit.file_count for commit in commits if commit.committed_at > cutoff)

    def run(self) -> None:
        """Commit results until shutdown, showing progress while the queue is long."""
        while True:
            batch = self._collect_batch()
            if len(self._queue) <= self._batch_size:
                self._commit_batch(batch)
            else:
                self._commit_with_progress(batch)

    def _commit_with_progress(self, first_batch: list[ExtractionResult]) -> None:
        initial_count = self._committed_count

        def get_total() -> int:
            return self._committed_count - initial_count + len(self._queue)

        results = self._commit_until_drained(first_batch)
        for _ in self._progress.track_items(results, "Detecting", get_total):
            pass

    def _commit_until_drained(self, batch: list[ExtractionResult]) -> Iterator[ExtractionResult]:
        while True:
            self._commit_batch(batch)
            yield from batch
            if not self._queue:
                return
            batch = self._collect_batch()

    def _collect_batch(self) -> list[ExtractionResult]:
        """Wait for results until the batch is full, is due, or holds every unfinished file."""
        batch: list[ExtractionResult] = []
        frame_count = 0
        deadline = 0.0
        while frame_count < self._batch_size:
            self._supervisor.raise_if_stopping()
            try:
                pending = self._pending.get(timeout=self._get_timeout(len(batch), deadline))
            except Empty:
                if batch:
                    break
                continue
            if pending.is_live:
                deadline = 0
            elif not batch:
                deadline = time.monotonic() + _MAX_COMMIT_DELAY_SECONDS
            batch += pending.results
            frame_count += sum(max(1, len(result.frames)) for result in pending.results)
        return batch

    def _get_timeout(self, collected_count: int, deadline: float) -> float:
        if not collected_count:
            return _SHUTDOWN_POLL_SECONDS
        if collected_count >= len(self._queue):
            return 0
        return max(0, deadline - time.monotonic())

    def _commit_batch(self, batch: list[ExtractionResult]) -> None:
        started_at = time.monotonic()
        self._store_results(batch)
        self._queue.mark_finished([result.file for result in batch])
        now = time.monotonic()
        self._committed_count += len(batch)
        self._recent_commits.append(_Commit(now, len(batch)))
        while self._recent_commits[0].committed_at < now - _RATE_WINDOW_SECONDS:
            self._recent_commits.popleft()
        logger.debug(
            "Committed %d files in %.3f s; %d remain",
            len(batch),
            now - started_at,
            len(self._queue),
        )
