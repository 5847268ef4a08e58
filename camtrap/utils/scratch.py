"""Temporary files and directories, and the removal of those that a killed process left behind.

Each job has a random token and holds a lock on `.partial-TOKEN.lock` while `.partial-TOKEN*` or
`.old-TOKEN` exists. The system releases that lock when the process dies.
"""

import errno
import logging
import os
import re
import secrets
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)

_LEFTOVER_NAME = re.compile(r"\.(?:partial|old)-(?P<token>[0-9a-f]{16})(?:\.[^.]+)?")

# Releases up to 0.3.0 took no lock, so only age shows that their job has ended.
_UNLOCKED_MIN_AGE_SECONDS = 3600
_SCAN_INTERVAL_SECONDS = 600


@contextmanager
def reserve_partial_path(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused hidden path in `directory`, and delete whatever is there on exit."""
    _remove_leftovers_once(directory, time.monotonic() // _SCAN_INTERVAL_SECONDS)
    if not directory.is_dir():  # FileLock would create it.
        raise FileNotFoundError(errno.ENOENT, "No such directory", str(directory))
    token = secrets.token_hex(8)
    partial_path = directory / f".partial-{token}{suffix}"
    lock_path = _get_lock_path(directory, token)
    try:
        with FileLock(lock_path):
            try:
                yield partial_path
            finally:
                _restore_replaced_directory(directory, token)
                remove_path(partial_path)
    finally:
        remove_path(lock_path)


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private temporary directory in `parent`, by default in the system's."""
    with reserve_partial_path(parent or Path(tempfile.gettempdir()).resolve()) as directory:
        directory.mkdir(mode=0o700)
        yield directory


def replace_directory(partial_path: Path, destination: Path) -> None:
    """Move `partial_path`, from `reserve_partial_path`, over the directory `destination`."""
    if destination.exists():
        # The old directory keeps its name, so that it can be restored after a kill.
        holder = partial_path.with_name(partial_path.name.replace("partial", "old"))
        holder.mkdir()
        destination.rename(holder / destination.name)
    partial_path.rename(destination)


def remove_leftovers(directory: Path, min_age_seconds: float = _UNLOCKED_MIN_AGE_SECONDS) -> None:
    """Remove the temporary files of dead processes from `directory`, logging I/O errors.

    Args:
        directory: Its subdirectories are not searched.
        min_age_seconds: Files without a lock file are kept if they were modified more recently.
    """
    paths_by_token = defaultdict[str, list[Path]](list)
    with _log_os_errors(directory):
        for name in os.listdir(directory):
            if match := _LEFTOVER_NAME.fullmatch(name):
                paths_by_token[match["token"]].append(directory / name)
    unlocked_paths = []
    for token, paths in paths_by_token.items():
        with _log_os_errors(directory), suppress(Timeout):  # A live process holds its lock.
            if (lock_path := _get_lock_path(directory, token)).exists():
                with FileLock(lock_path, timeout=0):
                    _restore_replaced_directory(directory, token)
                    for path in set(paths) - {lock_path}:
                        logger.info("Removing %s, which a killed process left", path)
                        remove_path(path)
                remove_path(lock_path)
            else:
                unlocked_paths += paths
    with _log_os_errors(directory):
        _remove_unlocked_leftovers(unlocked_paths, min_age_seconds)


def remove_path(path: Path) -> None:
    """Remove a file or a directory tree if it exists, without raising I/O errors."""
    with _log_os_errors(path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


@contextmanager
def _log_os_errors(path: Path) -> Iterator[None]:
    """Log and suppress an OSError, because a failed cleanup must not fail the job."""
    try:
        yield
    except FileNotFoundError:
        pass  # There is nothing to clean up.
    except OSError as error:
        logger.warning("Cannot clean up %s: %s", path, error)


@lru_cache(256)
def _remove_leftovers_once(directory: Path, interval_index: float) -> None:
    """Scan once per interval, since a scan per written file would take quadratic time."""
    remove_leftovers(directory)


def _get_lock_path(directory: Path, token: str) -> Path:
    return directory / f".partial-{token}.lock"


def _restore_replaced_directory(directory: Path, token: str) -> None:
    """Undo an incomplete `replace_directory`, or delete the old directory of a complete one."""
    holder = directory / f".old-{token}"
    if holder.is_dir() and (directory / f".partial-{token}").exists():
        for old_directory in holder.iterdir():
            destination = directory / old_directory.name
            old_directory.rename(
                _get_recovery_path(holder) if destination.exists() else destination
            )
    remove_path(holder)


def _remove_unlocked_leftovers(paths: list[Path], min_age_seconds: float) -> None:
    # An `.old-*` directory whose replacement is still beside it may be the only copy of an export.
    has_incomplete_replacement = any(
        path.name.startswith(".partial-") and path.is_dir() for path in paths
    )
    for path in sorted(paths):
        modified_at = max(entry.lstat().st_mtime for entry in (path, *path.rglob("*")))
        if min_age_seconds and time.time() - modified_at < min_age_seconds:
            continue
        if path.name.startswith(".old-") and has_incomplete_replacement:
            logger.warning("Recovering %s as %s", path, _get_recovery_path(path))
            path.rename(_get_recovery_path(path))
        else:
            remove_path(path)


def _get_recovery_path(old_path: Path) -> Path:
    return old_path.with_name(old_path.name.replace(".old-", "recovered-"))
