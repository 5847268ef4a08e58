"""The interface through which the pipeline runs heavy work, wherever that work runs.

A *handler* is a callable that holds expensive state, such as a model, and processes one task per
call. A *worker setup* is a picklable callable that builds the handler in another process.

| Executor                                | Runs the handler                  |
|-----------------------------------------|-----------------------------------|
| `LocalExecutor`                         | on the calling thread             |
| `workers.pool.ProcessExecutor`          | in worker processes on this host  |
| `workers.ray_executor.RayExecutor`      | on a Ray cluster                  |

`run_task` blocks, so the caller's threads set the concurrency: the daemon's supervised threads, or
`ThreadPoolExecutor.map(executor.run_task, tasks, buffersize=...)`.
"""

import threading
from collections.abc import Callable
from typing import Protocol

type Handler[Task, Result] = Callable[[Task], Result]
type WorkerSetup[Task, Result] = Callable[[], Handler[Task, Result]]


class TaskExecutor[Task, Result](Protocol):
    """Runs tasks on a handler. A task whose worker is lost is run again elsewhere."""

    @property
    def concurrency(self) -> int:
        """The number of calling threads that keeps every worker busy."""

    def run_task(self, task: Task) -> Result:
        """Run `task` and return its result. Any number of threads may call this at once."""


class LocalExecutor[Task, Result]:
    """Runs a thread-safe handler on the calling threads, at most `concurrency` at a time."""

    def __init__(self, handler: Handler[Task, Result], *, concurrency: int) -> None:
        self.concurrency = concurrency
        self._handler = handler
        self._slots = threading.Semaphore(concurrency)

    def run_task(self, task: Task) -> Result:
        """Wait for a free slot, and run `task` on this thread."""
        with self._slots:
            return self._handler(task)
