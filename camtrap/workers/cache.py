"""A stale-while-revalidate cache for a value that is slow to compute."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable

logger = logging.getLogger(__name__)

_DEFAULT_TIMEOUT_SECONDS = 0.06

# A read does not wait at all if the previous refresh took this long.
_SLOW_REFRESH_SECONDS = 1

# The cooldown as a multiple of the refresh's duration, so that polling cannot starve the detector.
_COOLDOWN_FACTOR = 2
_NICE_INCREMENT = 5


class BackgroundCache[T]:
    """Holds one value, which a read refreshes on a background thread. It is idle without reads."""

    def __init__(self, compute_value: Callable[[], T], initial_value: T) -> None:
        self._compute_value = compute_value
        self._value = initial_value
        self._condition = threading.Condition()
        self._is_refreshing = False
        self._required_revision = 1
        self._value_revision = 0
        self._cooldown_end = 0.0
        self._last_refresh_seconds = 0.0
        self._failure: Exception | None = None

    def invalidate(self) -> None:
        """Mark the value as outdated, and let the next read refresh it without a cooldown."""
        with self._condition:
            self._required_revision += 1
            self._cooldown_end = 0

    def __call__(self, timeout_seconds: float = _DEFAULT_TIMEOUT_SECONDS) -> tuple[T, bool]:
        """Return the latest value, and whether it was computed after the last `invalidate`.

        If the last refresh failed, its exception is raised once instead.

        Args:
            timeout_seconds: How long to wait for a refresh that this call starts.
        """
        with self._condition:
            if not self._is_refreshing and time.monotonic() >= self._cooldown_end:
                self._is_refreshing = True
                threading.Thread(target=self._refresh, name="cache-refresh", daemon=True).start()
                if self._last_refresh_seconds < _SLOW_REFRESH_SECONDS:
                    self._condition.wait_for(lambda: not self._is_refreshing, timeout_seconds)
            if failure := self._failure:
                self._failure = None
                raise failure
            return self._value, self._value_revision == self._required_revision

    def _refresh(self) -> None:
        started_at = time.monotonic()
        revision = self._required_revision
        value = self._value
        failure = None
        if sys.platform == "linux" and self._last_refresh_seconds > _DEFAULT_TIMEOUT_SECONDS:
            os.nice(_NICE_INCREMENT)  # On Linux this affects only the calling thread.
        try:
            value = self._compute_value()
        except Exception as error:  # The next read raises it.
            logger.debug("A cache refresh failed", exc_info=True)
            failure = error
        with self._condition:
            self._value = value
            self._failure = failure
            self._is_refreshing = False
            if failure is None:
                self._value_revision = revision
            self._cooldown_end = time.monotonic()
            self._last_refresh_seconds = self._cooldown_end - started_at
            if revision == self._required_revision:
                self._cooldown_end += _COOLDOWN_FACTOR * self._last_refresh_seconds
            self._condition.notify_all()
