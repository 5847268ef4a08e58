"""Starts and stops the threads of `run` and `serve`."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from camtrap.daemon.activity import ActivityPublisher
from camtrap.daemon.scanner import Scanner
from camtrap.db.writer import DatabaseWriter
from camtrap.workers.supervisor import ShutdownRequestedError, ThreadSupervisor

logger = logging.getLogger(__name__)

# The main thread wakes at this interval, since a blocked thread runs no signal handler.
_SIGNAL_POLL_SECONDS = 2


class ThreadSpec(NamedTuple):
    """A thread that has not been started."""

    name: str
    target: Callable[[], object]


class Daemon:
    """The lifecycle of a set of threads. `build_daemon` decides which those are."""

    def __init__(
        self,
        *,
        supervisor: ThreadSupervisor,
        writer: DatabaseWriter,
        activity: ActivityPublisher,
        scanners: Sequence[Scanner],
        early_threads: Sequence[ThreadSpec],
        threads: Sequence[ThreadSpec],
        interrupt_callbacks: Sequence[Callable[[], None]],
    ) -> None:
        """Initialize a daemon without starting it.

        Args:
            supervisor: Runs the threads.
            writer: Tells whether writes are paused.
            activity: Stores the last state at shutdown.
            scanners: Their sources are registered at the start.
            early_threads: Started before any write that waits for disk space.
            threads: Started once the sources are registered.
            interrupt_callbacks: Wake the threads that are blocked, at shutdown.
        """
        self._supervisor = supervisor
        self._writer = writer
        self._activity = activity
        self._scanners = scanners
        self._early_threads = early_threads
        self._threads = threads
        self._interrupt_callbacks = interrupt_callbacks

    def run(self) -> None:
        """Start, wait until the work is done or interrupted, and stop."""
        try:
            self.start()
            self.wait_for_shutdown()
        finally:
            self.stop()

    def start(self) -> None:
        """Register the sources and start the threads. Call `stop` even if this raises."""
        for thread in self._early_threads:
            self._supervisor.start(thread.name, thread.target)
        for scanner in self._scanners:
            scanner.register_source()
        for thread in self._threads:
            self._supervisor.start(thread.name, thread.target)
        logger.info("Daemon started with %d threads", len(self._early_threads) + len(self._threads))

    def wait_for_shutdown(self) -> None:
        """Block until a thread fails or signals that the work is done."""
        while not self._supervisor.stopping.wait(_SIGNAL_POLL_SECONDS):
            pass

    def stop(self) -> None:
        """Stop the threads and store the last state. Raise the error of a thread that failed."""
        logger.info("Daemon stopping")
        self._supervisor.stopping.set()
        for interrupt in self._interrupt_callbacks:
            interrupt()
        self._supervisor.join()
        if not self._writer.pause_reason:
            with suppress(ShutdownRequestedError):  # The writer has paused, and has reported why.
                self._activity.store_sessions()
                self._activity.store_activity(is_stopped=True)
        logger.info("Daemon stopped")

    def get_health_error(self) -> str | None:
        """Return what keeps the entire daemon from working, as `/healthz` shows it."""
        if self._writer.pause_reason:
            return f"paused: {self._writer.pause_reason}"
        return "stuck" if self._supervisor.is_stalled else None
