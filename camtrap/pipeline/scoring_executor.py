"""Runs stage 2 for finalization: in worker processes if there are any, and otherwise locally."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from camtrap.db.connection import open_for_reading
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.options import Context
from camtrap.models.context_rcnn import Scorer
from camtrap.models.runtimes.selection import CPU_CORE_COUNT
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.scoring import ContextScorer, ScoringResult
from camtrap.workers.executor import LocalExecutor, TaskExecutor
from camtrap.workers.pool import ProcessExecutor, WorkerPool
from memory_store import ContextWindow, MemoryBank

# More threads would only wait for the writer, which loads their input, and hold it in memory.
_MAX_LOCAL_THREADS = min(CPU_CORE_COUNT, 3)
_TASK_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class ScoringTask:
    """A batch of one camera's frames.

    Attributes:
        rewrite_count: The memory bank's count when the task was created. A worker drops its cached
            indexes when it changes.
    """

    camera: str
    frame_keys: list[str]
    rewrite_count: int


class FinalScoring:
    """Scores frames for one pass over the days that were provisional before the pass began.

    A worker's cached index can miss later frames, but those invalidate their days again.

    Attributes:
        thread_count: The number of calling threads that keeps the executor busy.
    """

    def __init__(
        self,
        executor: TaskExecutor[ScoringTask, ScoringResult],
        *,
        writer: DatabaseWriter,
        bank: MemoryBank,
    ) -> None:
        self.thread_count = executor.concurrency
        self._executor = executor
        self._writer = writer
        self._bank = bank

    def score_frames(self, camera: str, frame_keys: Sequence[str]) -> ScoringResult:
        """Score the frames against memory, without storing the result. It is thread-safe."""
        # Read on the writer's thread, so that it never counts an uncommitted rewrite.
        rewrite_count = self._writer.run_transaction(lambda: self._bank.rewrite_count)
        return self._executor.run_task(ScoringTask(camera, list(frame_keys), rewrite_count))


@contextmanager
def open_final_scoring(
    state_directory: Path,
    *,
    writer: DatabaseWriter,
    scorer: ContextScorer,
    worker_pool: WorkerPool | None,
    batch_mode: bool,
) -> Iterator[FinalScoring]:
    """Yield the scoring for one pass, which holds the pool's workers until it ends.

    Args:
        state_directory: Where a worker opens the database.
        writer: Loads the input of local tasks.
        scorer: Runs local tasks. A worker builds a read-only copy of it.
        worker_pool: None if the pass is too short to be worth starting processes.
        batch_mode: Whether local scoring may use several threads, since no live frame is waiting.
    """

    def score_locally(task: ScoringTask) -> ScoringResult:
        return scorer.score_input(
            writer.run_transaction(scorer.load_final_input, task.camera, task.frame_keys)
        )

    setup = partial(
        _WorkerHandler,
        state_directory,
        embedding_version=scorer.bank.version,
        model=scorer.model,
        context=scorer.context,
        window=scorer.window,
    )
    with ExitStack() as stack:
        workers = stack.enter_context(worker_pool.acquire_workers()) if worker_pool else []
        executor = ProcessExecutor(
            workers,
            setup,
            fallback=LocalExecutor(
                score_locally, concurrency=_MAX_LOCAL_THREADS if batch_mode else 1
            ),
            get_timeout_seconds=lambda _: _TASK_TIMEOUT_SECONDS,
        )
        yield FinalScoring(executor, writer=writer, bank=scorer.bank)


class _WorkerHandler:
    """Loads the input and scores it in a worker process, which only reads the database."""

    def __init__(
        self,
        state_directory: Path,
        *,
        embedding_version: str,
        model: Scorer,
        context: Context,
        window: ContextWindow,
    ) -> None:
        self._resources = ExitStack()  # Open for as long as the worker keeps this handler.
        connection = self._resources.enter_context(open_for_reading(state_directory))
        assert connection is not None
        self._connection = connection
        self._rewrite_count = 0
        bank = MemoryBank(connection, embedding_version)
        self._scorer = ContextScorer(
            connection, bank=bank, model=model, context=context, mode=RunMode(), window=window
        )
        connection.commit()

    def __call__(self, task: ScoringTask) -> ScoringResult:
        if task.rewrite_count != self._rewrite_count:
            self._rewrite_count = task.rewrite_count
            self._scorer.bank.drop_indexes()
        scoring_input = self._scorer.load_final_input(task.camera, task.frame_keys)
        self._connection.commit()  # An open snapshot would keep the WAL from being reused.
        return self._scorer.score_input(replace(scoring_input, rewrite_count=task.rewrite_count))
