"""The write lock of a state directory, and other processes' requests to its holder."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from camtrap.errors import CamtrapError

logger = logging.getLogger(__name__)

_LOCK_FILE_NAME = "writer.lock"
_REQUEST_SUFFIX = ".settle"


class StateLockedError(CamtrapError):
    """Another process holds the write lock."""


@contextmanager
def acquire_write_lock(state_directory: Path, timeout_seconds: float = 2) -> Iterator[None]:
    """Create `state_directory` and hold its lock, which the OS releases if the process dies.

    Raises:
        StateLockedError: If another process holds the lock for more than `timeout_seconds`.
    """
    if state_directory.exists() and not state_directory.is_dir():
        raise CamtrapError(f"the state folder {state_directory} is a file")
    state_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(state_directory / _LOCK_FILE_NAME)
    try:
        lock.acquire(timeout=timeout_seconds)
    except Timeout:
        raise StateLockedError(
            f"another camtrap is using {state_directory}: stop it, or give another --state"
        ) from None
    try:
        yield
    finally:
        lock.release()


def has_writer(state_directory: Path) -> bool:
    """Return whether any process holds the write lock. False if the lock file is inaccessible."""
    if not (state_directory / _LOCK_FILE_NAME).exists():
        return False
    try:
        with acquire_write_lock(state_directory, timeout_seconds=0):
            return False
    except StateLockedError:
        return True
    except OSError as error:  # The directory may belong to another user, and be read-only.
        logger.debug("Cannot test the write lock of %s: %s", state_directory, error)
        return False


@contextmanager
def request_finalization(state_directory: Path) -> Iterator[Path]:
    """Yield a request file, which the lock's holder deletes once all earlier rows are final."""
    request_path = state_directory / f"{secrets.token_hex(8)}{_REQUEST_SUFFIX}"
    request_path.touch()
    try:
        yield request_path
    finally:
        request_path.unlink(missing_ok=True)


def list_finalization_requests(state_directory: Path) -> list[Path]:
    """Return the files of the pending `request_finalization` calls."""
    return list(state_directory.glob(f"*{_REQUEST_SUFFIX}"))
