"""Worker processes for a long job on a large machine, whose cores one interpreter cannot fill."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import psutil

from camtrap.workers.executor import Handler, TaskExecutor, WorkerSetup
from camtrap.workers.process import WorkerCrashedError, WorkerProcess

logger = logging.getLogger(__name__)

MIN_POOL_FRAMES = 2000
"""Starting the workers takes about as long as one process needs for this many frames."""

_MIN_WORKERS = 3
_MAX_WORKERS = 24
_BYTES_PER_WORKER = 2e9
_SETUP_TIMEOUT_SECONDS = 300


class WorkerLostError(Exception):
    """The worker crashed, timed out or was shut down before it finished its task."""


class Worker:
    """A process that keeps one handler between tasks. Use it from one thread at a time.

    Attributes:
        is_lost: Whether it has failed or been killed. A lost worker is never restarted, since the
            cause may be a shortage of memory.
    """

    def __init__(self) -> None:
        self.process = WorkerProcess()
        self.is_lost = False

    def install_handler(self, setup: WorkerSetup[Any, Any]) -> None:
        """Replace the worker's handler with the one that `setup` builds in its process."""
        self._call_remotely(_install_handler, setup, _SETUP_TIMEOUT_SECONDS)

    def run_task(self, task: object, *, timeout_seconds: float) -> Any:
        """Return the handler's result for `task`, or raise WorkerLostError."""
        return self._call_remotely(_run_handler, task, timeout_seconds)

    def _call_remotely(
        self, function: Callable[[Any], Iterator[Any]], argument: object, timeout_seconds: float
    ) -> Any:
        if self.is_lost:
            raise WorkerLostError("it was shut down")
        try:
            return next(
                self.process.call_generator(function, argument, timeout_seconds=timeout_seconds)
            )
        except (WorkerCrashedError, TimeoutError) as error:
            self.is_lost = True
            raise WorkerLostError(str(error)) from error


class WorkerPool:
    """The machine's worker processes, which serve one job at a time and start on first use.

    Attributes:
        is_warm: Whether the processes are still running from the last job.
    """

    def __init__(self, *, cpu_count: int) -> None:
        self.is_warm = False
        self._workers = [Worker() for _ in range(get_max_workers(cpu_count))]
        self._job_lock = threading.Lock()

    @property
    def worker_count(self) -> int:
        """The number of workers that are not lost."""
        return len(self._list_usable_workers())

    @contextmanager
    def acquire_workers(self, *, keep_alive: bool = False) -> Iterator[list[Worker]]:
        """Yield the usable workers, or an empty list while another job holds them.

        Args:
            keep_alive: Whether the processes keep running afterwards, for the next job.
        """
        if not self._job_lock.acquire(blocking=False):
            yield []
            return
        try:
            yield self._list_usable_workers()
        finally:
            self.is_warm = keep_alive
            if not keep_alive:
                for worker in self._workers:
                    worker.process.close()
            self._job_lock.release()

    def shutdown(self) -> None:
        """Kill every worker permanently. Any thread may call this."""
        for worker in self._workers:
            worker.is_lost = True
            worker.process.interrupt()
        with self.acquire_workers():
            pass  # Releasing closes the processes. A job that holds them does so when it ends.

    def _list_usable_workers(self) -> list[Worker]:
        return [worker for worker in self._workers if not worker.is_lost]


class ProcessExecutor[Task, Result]:
    """Runs each task on an idle worker, and on `fallback` if there is none or it is lost."""

    def __init__(
        self,
        workers: Sequence[Worker],
        setup: WorkerSetup[Task, Result],
        *,
        fallback: TaskExecutor[Task, Result],
        get_timeout_seconds: Callable[[Task], float],
    ) -> None:
        self.concurrency = max(len(workers), fallback.concurrency)
        self._setup = setup
        self._fallback = fallback
        self._get_timeout_seconds = get_timeout_seconds
        self._uninitialized_workers = set(workers)
        self._idle_workers = SimpleQueue[Worker]()
        for worker in workers:
            self._idle_workers.put(worker)

    def initialize_workers(self) -> None:
        """Set up the workers now instead of on their first task. Call it before any `run_task`.

        Raises:
            WorkerLostError: If a worker's setup fails.
        """
        for worker in list(self._uninitialized_workers):
            self._initialize_once(worker)

    def run_task(self, task: Task) -> Result:
        """Run `task` in a worker process if possible, and otherwise on the fallback."""
        try:
            worker = self._idle_workers.get_nowait()
        except Empty:
            return self._fallback.run_task(task)
        try:
            self._initialize_once(worker)
            result: Result = worker.run_task(task, timeout_seconds=self._get_timeout_seconds(task))
        except WorkerLostError as error:
            logger.warning("A pool worker was lost (%s); its task is run in this process", error)
        else:
            self._idle_workers.put(worker)
            return result
        return self._fallback.run_task(task)

    def _initialize_once(self, worker: Worker) -> None:
        if worker in self._uninitialized_workers:
            self._uninitialized_workers.remove(worker)
            worker.install_handler(self._setup)


def get_max_workers(cpu_count: int) -> int:
    """Return the pool size, which is 0 if too few workers fit to be worth starting.

    One core is left for the database writer, and half of the free memory for other programs.
    """
    memory_limit = int(psutil.virtual_memory().available / 2 / _BYTES_PER_WORKER)
    count = min(cpu_count - 1, memory_limit, _MAX_WORKERS)
    return count if count >= _MIN_WORKERS else 0


# Set in a worker's process only.
_handler: Handler[Any, Any] | None = None


def _install_handler(setup: WorkerSetup[Any, Any]) -> Iterator[bool]:
    global _handler
    _handler = setup()
    yield True


def _run_handler(task: object) -> Iterator[Any]:
    assert _handler is not None
    yield _handler(task)
