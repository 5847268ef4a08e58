"""Stores what the daemon is doing, for `status` and for the computation of effort."""

import threading
from collections.abc import Callable, Sequence

from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.recorder import Recorder
from camtrap.daemon.scanner import Scanner
from camtrap.daemon.webhook import WebhookSender
from camtrap.db.settings import DaemonActivity, write_activity
from camtrap.db.stream_sessions import store_stream_sessions
from camtrap.db.writer import DatabaseWriter


class ActivityPublisher:
    """Writes the activity and the stream sessions to the database, from any thread."""

    def __init__(
        self,
        *,
        writer: DatabaseWriter,
        queue: IngestQueue,
        scanners: Sequence[Scanner],
        recorders: Sequence[Recorder],
        webhook: WebhookSender | None,
        get_files_per_minute: Callable[[], int],
    ) -> None:
        self._writer = writer
        self._queue = queue
        self._scanners = scanners
        self._recorders = recorders
        self._webhook = webhook
        self._get_files_per_minute = get_files_per_minute
        # Keeps an older snapshot from overwriting a newer one.
        self._lock = threading.RLock()
        self._stored_activity: DaemonActivity | None = None

    def store_sessions(self) -> None:
        """Store the stream sessions that have changed."""
        with self._lock:
            sessions = [
                session for recorder in self._recorders for session in recorder.collect_sessions()
            ]
            if sessions:
                self._writer.run_with_connection(store_stream_sessions, sessions)

    def store_activity(self, *, is_stopped: bool = False) -> None:
        """Store the activity if it has changed, and the sessions if a stream's state has."""
        with self._lock:
            activity = self._collect_activity(0 if is_stopped else self._get_files_per_minute())
            stored = self._stored_activity
            if activity == stored:
                return
            if stored is None or activity.stream_errors != stored.stream_errors:
                self.store_sessions()
            self._writer.run_with_connection(write_activity, activity)
            self._stored_activity = activity

    def _collect_activity(self, files_per_minute: int) -> DaemonActivity:
        problems = [
            f"{scanner.source.directory} is away."
            for scanner in self._scanners
            if scanner.is_unavailable
        ]
        if self._webhook and self._webhook.problem:
            problems.append(f"Alerts cannot be delivered: {self._webhook.problem}.")
        return DaemonActivity(
            backlog=self._queue.count_by_camera(),
            files_per_minute=files_per_minute,
            problems=problems,
            stream_errors={recorder.camera: recorder.problem for recorder in self._recorders},
        )
