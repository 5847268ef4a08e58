"""A rotating log file that several processes share, and whose failures harm nothing else."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

MAX_LOG_BYTES = 2_000_000
BACKUP_COUNT = 3

_MAX_PENDING_RECORDS = 200


class LogFileHandler(RotatingFileHandler):
    """Keeps the newest records in memory while the file cannot be written, as on a full disk.

    The file is open only during a write, so that no process keeps appending to a file that another
    has rotated. Its directory is never created.
    """

    def __init__(self, path: Path, *, can_write: Callable[[], bool]) -> None:
        super().__init__(
            path,
            maxBytes=MAX_LOG_BYTES,
            backupCount=BACKUP_COUNT,
            encoding="utf-8",
            errors="backslashreplace",
            delay=True,
        )
        self._can_write = can_write
        self._pending_records = deque[logging.LogRecord](maxlen=_MAX_PENDING_RECORDS)

    def emit(self, record: logging.LogRecord) -> None:
        """Write the pending records and then `record`, or keep them for the next call."""
        self._pending_records.append(record)
        with suppress(OSError):  # There is nowhere left to report it.
            if self._can_write():
                self._write_pending_records()

    def _write_pending_records(self) -> None:
        while self._pending_records:
            line = f"{self.format(self._pending_records[0])}\n"
            with self._open() as file:
                file.write(line)
                is_full = file.tell() >= self.maxBytes
            self._pending_records.popleft()
            if is_full:
                self.doRollover()
