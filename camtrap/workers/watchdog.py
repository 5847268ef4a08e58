"""Enforces timeouts on blocking operations with one thread, however many operations there are."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Watchdog:
    """Calls `on_timeout` once, when an operation first overruns its timeout.

    Attributes:
        has_expired: True from just before `on_timeout` is called.
    """

    def __init__(self, on_timeout: Callable[[], object]) -> None:
        self.has_expired = False
        self._on_timeout = on_timeout
        self._condition = threading.Condition()
        self._deadline = math.inf
        self._wake_time = math.inf
        self._is_closed = False
        self._thread: threading.Thread | None = None

    @contextmanager
    def limit_duration(self, timeout_seconds: float) -> Iterator[None]:
        """Apply `timeout_seconds` to the block. Only one block may be active at a time."""
        with self._condition:
            self._deadline = time.monotonic() + timeout_seconds
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="watchdog", daemon=True)
                self._thread.start()
            elif self._deadline < self._wake_time:  # Otherwise it wakes in time unprompted.
                self._condition.notify()
        try:
            yield
        finally:
            with self._condition:
                self._deadline = math.inf

    def close(self) -> None:
        """Stop the thread without calling `on_timeout`."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _run(self) -> None:
        with self._condition:
            while not self._is_closed:
                remaining_seconds = self._deadline - time.monotonic()
                if remaining_seconds <= 0:
                    self.has_expired = True
                    self._on_timeout()
                    return
                self._wake_time = self._deadline
                self._condition.wait(None if remaining_seconds == math.inf else remaining_seconds)
