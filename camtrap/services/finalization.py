"""Gets final results for another command, whether or not a daemon is running."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from camtrap.config import Config
from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    Connection,
    is_state_read_only,
    open_for_reading,
    open_for_writing,
)
from camtrap.db.disk_usage import is_disk_full
from camtrap.db.invalidation import (
    list_provisional_days,
    list_stale_media,
    list_unclassified_cameras,
)
from camtrap.db.locks import StateLockedError, acquire_write_lock, has_writer, request_finalization
from camtrap.db.settings import ScoringSettings, read_scoring_settings
from camtrap.db.writer import DatabaseWriter
from camtrap.errors import CamtrapError
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.upgrade import upgrade_state
from camtrap.utils.progress import Progress
from camtrap.workers.supervisor import ThreadSupervisor

_LOCK_POLL_SECONDS = 0.1


@contextmanager
def open_transaction(config: Config, progress: Progress | None = None) -> Iterator[Connection]:
    """Open a write transaction without the state's lock, and commit it unless the body raises."""
    if not (config.state / DATABASE_FILE_NAME).exists():
        raise CamtrapError(f"no picture has been read into {config.state}")
    upgrade_state(config, progress or Progress())
    with open_for_writing(config.state) as connection:
        yield connection
        connection.commit()


def commit_and_report(connection: Connection, progress: Progress, message: str) -> None:
    """Commit and print `message` with SIGINT deferred, so that no stored change goes unreported."""
    with _defer_interrupts():
        connection.commit()
        progress.report_message(message)


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received_signals: list[int] = []
    previous_handler = signal.signal(
        signal.SIGINT, lambda number, _: received_signals.append(number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if received_signals:
            signal.raise_signal(signal.SIGINT)


def ensure_finalized(
    config: Config, progress: Progress, *, notify_daemon: bool = False, require_species: bool = True
) -> None:
    """Finalize all stored results, in this process or by a request to the running daemon.

    It returns with results still provisional if the state is read-only or its disk is full.

    Args:
        config: The settings.
        progress: Receives the messages.
        notify_daemon: Whether a running daemon gets a request even if no result is provisional.
        require_species: Whether species must follow the newest labels too.
    """
    if is_state_read_only(config.state):
        return
    upgrade_state(config, progress)
    is_unscored = is_pending = False
    with open_for_reading(config.state) as connection:
        if connection:
            is_unscored = _has_unscored_media(connection)
            is_pending = is_unscored or (require_species and needs_finalization(connection))
    if not (is_pending or (notify_daemon and has_writer(config.state))):
        return
    if is_unscored and not is_disk_full(config.state):
        progress.report_message("Scoring the newest frames against memory first.")
    if not _finalize_or_wait(config, progress):
        progress.report_message("The disk is full, so the newest answers stay provisional.")


def needs_finalization(connection: Connection) -> bool:
    """Return whether any score is provisional, or any species is older than the labels."""
    return _has_unscored_media(connection) or bool(list_unclassified_cameras(connection))


def _has_unscored_media(connection: Connection) -> bool:
    return bool(list_provisional_days(connection) or list_stale_media(connection, 1))


def _finalize_or_wait(config: Config, progress: Progress) -> bool:
    """Finalize unless the lock's holder does so first. Return False if the disk is full."""
    if is_disk_full(config.state):
        return False
    with request_finalization(config.state) as request:
        while request.exists() and not is_disk_full(config.state):
            try:
                with acquire_write_lock(config.state, timeout_seconds=0):
                    _finalize_locally(config, progress)
                    return True
            except StateLockedError:
                time.sleep(_LOCK_POLL_SECONDS)
    return not is_disk_full(config.state)


def _finalize_locally(config: Config, progress: Progress) -> None:
    # It loads faiss, which a command with nothing pending never needs.
    from camtrap.pipeline.classification import update_classifications

    with open_for_reading(config.state) as connection:
        assert connection
        is_unscored = _has_unscored_media(connection)
        stored_settings = read_scoring_settings(connection)
    if is_unscored:
        _score_provisional_days(config, stored_settings, progress)
    supervisor = ThreadSupervisor()
    with (
        open_for_writing(config.state) as connection,
        closing(DatabaseWriter(connection, config.state, supervisor, progress)) as writer,
    ):
        update_classifications(config.state, writer, supervisor, progress)


def _score_provisional_days(config: Config, stored: ScoringSettings, progress: Progress) -> None:
    # These load torch, which species classification never needs.
    from camtrap.models.context_rcnn import Scorer
    from camtrap.models.weights import DetectorWeights, compute_version
    from camtrap.pipeline.factory import open_components

    weights = DetectorWeights.load(config.weights)
    model = Scorer(weights.second_stage)
    has_same_weights = (
        compute_version(weights.first_stage) == stored.first_stage_version
        and model.version == stored.second_stage_version
    )
    with open_components(
        config,
        progress,
        mode=RunMode.for_batch(config),
        model=model,
        embedding_version=stored.first_stage_version,
    ) as components:
        if has_same_weights:
            components.finalizer.finalize_cameras(progress)
        else:
            components.store.refresh_stale_media()
            progress.report_message(
                "These frames were read with other weights; `camtrap run` settles them."
            )
