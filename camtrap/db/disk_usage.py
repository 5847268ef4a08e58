"""Checks the file system of the state directory, and forecasts when it will be full."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from camtrap.db.settings import FREE_SPACE_SAMPLES
from camtrap.errors import CamtrapError
from camtrap.utils.time import SECONDS_PER_DAY

_WARNING_DAYS = 14
_SAMPLE_INTERVAL_SECONDS = 3600
_MIN_TREND_SECONDS = SECONDS_PER_DAY / 4
_MAX_TREND_SECONDS = 7 * SECONDS_PER_DAY

# The smaller of these two is left free, so that the system, `status` and exports still work.
_RESERVE_BYTES = 200e6
_RESERVE_FRACTION = 0.02

# In multiples of the reserve.
_NEARLY_FULL_USABLE_SPACE = 5
_CLEANUP_START_FREE_SPACE = 1.25
_CLEANUP_TARGET_FREE_SPACE = 1.5

_NETWORK_FILESYSTEMS = (
    "nfs", "cifs", "smb", "afp", "sshfs", "dav", "rclone", "ceph", "gluster", "gvfs"
)  # fmt: skip


@dataclass(frozen=True)
class DiskUsage:
    """The state of the disk. The field names are keys of `camtrap status --json`."""

    free_bytes: int
    days_left: float | None = None
    """At the rate of the last week, if that is known and the disk is filling."""
    warning: str | None = None


class _Sample(NamedTuple):
    timestamp: float
    usable_bytes: float


def get_usable_bytes(directory: Path) -> float:
    """Return the free bytes beyond the reserve, which is negative once the reserve is in use."""
    usage = shutil.disk_usage(directory)
    return usage.free - _get_reserve_bytes(usage.total)


def is_disk_full(state_directory: Path) -> bool:
    """Return whether only the reserve is free."""
    return get_usable_bytes(state_directory) <= 0


def get_space_deficit(state_directory: Path) -> float:
    """Return how many bytes to free so that writing does not pause, or 0 if there is no need."""
    usage = shutil.disk_usage(state_directory)
    reserve_bytes = _get_reserve_bytes(usage.total)
    if usage.free >= _CLEANUP_START_FREE_SPACE * reserve_bytes:
        return 0
    return _CLEANUP_TARGET_FREE_SPACE * reserve_bytes - usage.free


def record_free_space(connection: Connection, usable_bytes: float) -> None:
    """Append a sample unless the last one is under an hour old, and drop those over a week old."""
    now = time.time()
    samples = _read_recent_samples(connection)
    if not samples or now - samples[-1].timestamp >= _SAMPLE_INTERVAL_SECONDS:
        FREE_SPACE_SAMPLES.write_value(connection, [*samples, _Sample(now, usable_bytes)])


def forecast_disk_usage(connection: Connection | None, state_directory: Path) -> DiskUsage:
    """Return the free space, with a forecast if `connection` has samples.

    If `state_directory` does not exist, its nearest existing ancestor is measured.
    """
    directory = next(path for path in (state_directory, *state_directory.parents) if path.exists())
    free_bytes = shutil.disk_usage(directory).free
    usable_bytes = get_usable_bytes(directory)
    if usable_bytes <= 0:
        return DiskUsage(free_bytes, 0, "The disk is full: nothing is stored until there is room.")
    days_left = _estimate_days_left(connection, usable_bytes) if connection else None
    warning = None
    if days_left is not None and days_left < _WARNING_DAYS:
        warning = f"The disk will be full in about {days_left:.0f} days."
    elif usable_bytes < _NEARLY_FULL_USABLE_SPACE * (free_bytes - usable_bytes):
        warning = f"The disk is nearly full: {free_bytes / 1e6:,.0f} MB are free."
    return DiskUsage(free_bytes, days_left, warning)


def check_local_filesystem(state_directory: Path) -> None:
    """Raise CamtrapError on a network share, which lacks the shared memory that a WAL needs."""
    import psutil

    mounts = [
        mount
        for mount in psutil.disk_partitions(all=True)
        if state_directory.is_relative_to(mount.mountpoint)
    ]
    # Of two mounts on one directory, the later hides the earlier.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    is_remote = mount and (
        any(name in mount.fstype for name in _NETWORK_FILESYSTEMS) or "remote" in mount.opts
    )
    if is_remote or state_directory.drive.startswith("\\\\"):
        raise CamtrapError(
            f"the state folder {state_directory} is on a network share, where a database is not "
            "safe: give a --state on a local disk"
        )


def _get_reserve_bytes(total_bytes: float) -> float:
    return min(_RESERVE_BYTES, _RESERVE_FRACTION * total_bytes)


def _read_recent_samples(connection: Connection) -> list[_Sample]:
    now = time.time()
    samples = map(_Sample._make, FREE_SPACE_SAMPLES.read_value(connection))
    return [sample for sample in samples if 0 <= now - sample.timestamp < _MAX_TREND_SECONDS]


def _estimate_days_left(connection: Connection, usable_bytes: float) -> float | None:
    """Extrapolate linearly from the oldest recent sample."""
    samples = _read_recent_samples(connection)
    if not samples:
        return None
    elapsed_seconds = time.time() - samples[0].timestamp
    consumed_bytes = samples[0].usable_bytes - usable_bytes
    if elapsed_seconds <= _MIN_TREND_SECONDS or consumed_bytes <= 0:
        return None
    return round(usable_bytes / consumed_bytes * elapsed_seconds / SECONDS_PER_DAY, 1)
