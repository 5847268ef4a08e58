"""Serializes the lock holder's transactions on one thread, and retries them on a full disk."""

import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Concatenate

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from camtrap.db.connection import get_driver, get_primary_error_code
from camtrap.db.disk_usage import is_disk_full
from camtrap.utils.progress import Progress
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 2
_DISK_FULL_REASON = "its disk is full"
_TRANSIENT_ERROR_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY)


class _PausedError(Exception):
    """The job was not committed, and must be retried."""


class DatabaseWriter:
    """Runs each job as one transaction. The writer thread starts with the first job.

    Attributes:
        pause_reason: Why writes currently fail, or None if they succeed.
    """

    def __init__(
        self,
        connection: Connection,
        state_directory: Path,
        supervisor: ThreadSupervisor,
        progress: Progress,
        *,
        on_rollback: Callable[[], None] = lambda: None,
    ) -> None:
        """Initialize a writer that uses `connection` exclusively.

        Args:
            connection: From `open_for_writing`.
            state_directory: Its file system is checked for free space before each job.
            supervisor: Detects a stalled job, and interrupts the wait between retries.
            progress: Receives a message when writing pauses or resumes.
            on_rollback: Called on the writer thread after a job fails, to drop caches of its rows.
        """
        self._connection = connection
        self._state_directory = state_directory
        self._supervisor = supervisor
        self._progress = progress
        self._on_rollback = on_rollback
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="writer")
        self.pause_reason: str | None = None

    def run_transaction[**P, T](self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job` and return its result once committed. Block and retry on a transient error."""
        return self._run_with_retries(partial(job, *args, **kwargs), use_reserve=False)

    def run_with_connection[**P, T](
        self, job: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `run_transaction` with the connection as the first argument of `job`."""
        return self.run_transaction(job, self._connection, *args, **kwargs)

    def run_using_reserve[**P, T](
        self, job: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run_with_connection`, for a small `job` that may use the reserved disk space."""
        bound_job = partial(job, self._connection, *args, **kwargs)
        return self._run_with_retries(bound_job, use_reserve=True)

    def close(self) -> None:
        """Wait for the submitted jobs and stop the thread. The connection stays open."""
        self._executor.shutdown()

    def _run_with_retries[T](self, job: Callable[[], T], *, use_reserve: bool) -> T:
        """Wait in the caller's thread, so that a paused job blocks none that uses the reserve."""
        while True:
            with suppress(_PausedError):
                return self._executor.submit(self._attempt, job, use_reserve=use_reserve).result()
            self._supervisor.sleep(_RETRY_INTERVAL_SECONDS)

    def _attempt[T](self, job: Callable[[], T], *, use_reserve: bool) -> T:
        is_full = is_disk_full(self._state_directory)
        if is_full and not use_reserve:
            self._pause(_DISK_FULL_REASON)
            raise _PausedError
        driver = get_driver(self._connection)
        change_count = driver.total_changes
        try:
            result = self._commit(job)
        except OperationalError as error:
            if get_primary_error_code(error.orig) not in _TRANSIENT_ERROR_CODES:
                raise
            logger.debug("A transaction failed and will be retried: %s", error.orig)
            self._pause(str(error.orig))
            raise _PausedError from error
        # A job that only read is no evidence that writes succeed again.
        has_written = driver.total_changes > change_count
        is_resolved = not is_full and (has_written or self.pause_reason == _DISK_FULL_REASON)
        if self.pause_reason and is_resolved:
            self.pause_reason = None
            self._progress.report_message("There is room again: going on.")
        return result

    def _pause(self, reason: str) -> None:
        if not self.pause_reason:
            self._progress.report_message(
                f"Paused: cannot write to {self._state_directory}: {reason}. "
                "Make room, and the work goes on by itself."
            )
        self.pause_reason = reason

    def _commit[T](self, job: Callable[[], T]) -> T:
        try:
            with self._supervisor.monitor_operation():
                result = job()
                self._connection.commit()
        except BaseException:
            self._connection.rollback()
            # After a failed commit, SQLAlchemy's rollback does not reach the driver.
            self._connection.connection.rollback()
            self._on_rollback()
            raise
        return result
