"""Thread lifecycle: start, cooperative shutdown, failure propagation and stall detection."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

_STALL_TIMEOUT_SECONDS = 300
_SHUTDOWN_TIMEOUT_SECONDS = 20


class ShutdownRequestedError(Exception):
    """Unwinds a thread after shutdown has been requested. It is not a failure."""


class ThreadSupervisor:
    """A group of threads that stop together.

    Attributes:
        stopping: Set to request shutdown. The failure of any thread sets it.
    """

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._first_failure: BaseException | None = None
        self._operation_starts: dict[int, float] = {}

    def start(self, name: str, target: Callable[[], object]) -> None:
        """Run `target` on a new thread. If it raises, all threads stop and `join` re-raises."""
        # A daemon thread, since one that blocks on an unreachable network share may never return.
        thread = threading.Thread(target=self._run_target, args=(target,), name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def raise_if_stopping(self) -> None:
        """Raise ShutdownRequested if shutdown has been requested."""
        if self.stopping.is_set():
            raise ShutdownRequestedError

    def sleep(self, seconds: float = 0) -> None:
        """Sleep for `seconds`, or raise ShutdownRequested as soon as shutdown is requested."""
        if self.stopping.wait(seconds):
            raise ShutdownRequestedError

    def join(self) -> None:
        """Request shutdown, wait a bounded time for the threads, and re-raise the first failure."""
        self.stopping.set()
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                logger.warning("Thread %s is still running after the shutdown timeout", thread.name)
        if self._first_failure:
            raise self._first_failure

    @contextmanager
    def monitor_operation(self) -> Iterator[None]:
        """Mark a block that should be short. While it overruns, `is_stalled` is true."""
        thread_id = threading.get_ident()
        self._operation_starts[thread_id] = time.monotonic()
        try:
            yield
        finally:
            del self._operation_starts[thread_id]

    @property
    def is_stalled(self) -> bool:
        """Whether a monitored operation has exceeded the stall timeout."""
        starts = list(self._operation_starts.values())
        return any(time.monotonic() - start > _STALL_TIMEOUT_SECONDS for start in starts)

    def _run_target(self, target: Callable[[], object]) -> None:
        try:
            target()
        except ShutdownRequestedError:
            pass
        except BaseException as error:
            self._first_failure = self._first_failure or error
            self.stopping.set()
            logger.exception("Thread %s failed", threading.current_thread().name)
