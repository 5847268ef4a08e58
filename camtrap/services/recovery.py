"""Repairs a damaged state and removes the temporary files of killed jobs, before a run starts."""

import logging
import math
import tempfile
from collections.abc import Callable
from datetime import date
from pathlib import Path

from camtrap.config import Config
from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    DamagedDatabaseError,
    check_state_writable,
    has_database,
)
from camtrap.db.disk_usage import check_local_filesystem
from camtrap.db.recovery.integrity import QUICK_CHECK_SECONDS, check_integrity
from camtrap.db.state_paths import STREAMS_DIRECTORY
from camtrap.errors import CamtrapError
from camtrap.pipeline.upgrade import lock_for_upgrade, migrate_with_backup
from camtrap.utils.progress import Progress
from camtrap.utils.scratch import create_scratch_directory, remove_leftovers, remove_path

logger = logging.getLogger(__name__)

_ARCHIVE_PREFIX = "damaged-"
_REPORT_NAME = "repair.txt"


def run_with_recovery(config: Config, progress: Progress, job: Callable[[], object]) -> None:
    """Prepare the state and call `job`. If that fails on damage, repair it and call `job` again."""
    try:
        _prepare_state(config.state, progress)
        job()
    except Exception as error:
        if not may_indicate_damage(error):
            raise
        logger.warning("Checking the database for damage after an error", exc_info=True)
        with lock_for_upgrade(config.state):
            if not _repair_if_damaged(config.state, progress, math.inf):
                raise
        job()


def may_indicate_damage(error: Exception) -> bool:
    """Return False for a user error or an I/O error. A damaged value can raise anything else."""
    is_explained = isinstance(error, CamtrapError | OSError)
    return isinstance(error, DamagedDatabaseError) or not is_explained


def read_repair_reports(state_directory: Path) -> list[str]:
    """Return the report of each repair whose damaged file has not been deleted."""
    paths = sorted(state_directory.glob(f"{_ARCHIVE_PREFIX}*/{_REPORT_NAME}"))
    return [path.read_text("utf-8", "replace").strip() for path in paths]


def _prepare_state(state_directory: Path, progress: Progress) -> None:
    if not has_database(state_directory):
        return
    check_local_filesystem(state_directory)
    check_state_writable(state_directory)
    with lock_for_upgrade(state_directory):
        _remove_state_leftovers(state_directory)
        _repair_if_damaged(state_directory, progress, QUICK_CHECK_SECONDS)
        migrate_with_backup(state_directory, progress)


def _remove_state_leftovers(state_directory: Path) -> None:
    remove_leftovers(state_directory)
    remove_leftovers(Path(tempfile.gettempdir()))
    # Only the holder of the write lock serves downloads and saves stream images.
    for pattern in (".download-*", f"{STREAMS_DIRECTORY}/*/*/.partial-*"):
        for path in list(state_directory.glob(pattern)):
            remove_path(path)


def _repair_if_damaged(
    state_directory: Path, progress: Progress, check_timeout_seconds: float
) -> bool:
    """Return whether there was damage. The caller holds the write lock."""
    report = check_integrity(state_directory, check_timeout_seconds)
    if not report.damaged_tables:
        return False
    from camtrap.db.recovery.rebuild import rebuild_database, replace_database

    progress.report_message(f"{report.format_damage(state_directory)} Repairing it.")
    with create_scratch_directory(state_directory) as scratch:
        warnings = rebuild_database(state_directory, scratch)
        archive = Path(
            tempfile.mkdtemp(prefix=f"{_ARCHIVE_PREFIX}{date.today()}-", dir=state_directory)
        )
        archive.chmod(state_directory.stat().st_mode)
        summary = f"The database was repaired. The damaged file is kept in {archive.name}."
        message = " ".join([summary, *warnings])
        (archive / _REPORT_NAME).write_text(f"{message}\n", "utf-8")
        replace_database(state_directory, scratch / DATABASE_FILE_NAME, archive)
    progress.report_message(message)
    return True
