"""Records one stream: saves the frames that pass the motion gate, and tracks its sessions."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from camtrap.daemon.queue import IngestQueue
from camtrap.db.stream_sessions import StreamSession
from camtrap.domain.media import DiscoveredFile
from camtrap.media.decoding import compute_stat_signature
from camtrap.media.exif import parse_exif_offset
from camtrap.sources.rtsp import STREAM_TIMEOUT_SECONDS, StreamUpdate, read_stream
from camtrap.utils.files import atomic_write
from camtrap.utils.progress import Progress
from camtrap.utils.urls import StreamUrl
from camtrap.workers.process import WorkerCrashedError, WorkerProcess
from camtrap.workers.supervisor import ThreadSupervisor

logger = logging.getLogger(__name__)

FROZEN_SECONDS = 60
"""A stream whose frames stay identical for this long is reconnected."""

_MIN_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 10
_UPDATE_TIMEOUT_SECONDS = 2 * STREAM_TIMEOUT_SECONDS + 5


@dataclass(frozen=True, kw_only=True)
class RecorderSettings:
    """What to record, and where to save it."""

    camera: str
    url: StreamUrl
    output_directory: Path
    use_motion_gate: bool
    utc_offset: str | None
    max_overflow_bytes: float
    """While this much waits for extraction, further frames are dropped instead of saved."""


class Recorder:
    """Never waits for the detector or the database, so that the stream is always drained."""

    def __init__(
        self,
        settings: RecorderSettings,
        *,
        queue: IngestQueue,
        supervisor: ThreadSupervisor,
        progress: Progress,
        warn_once: Callable[[str], None],
        get_pause_reason: Callable[[], str | None],
    ) -> None:
        self.camera = settings.camera
        self.problem: str | None = "not connected yet"
        self.saved_bytes = 0
        self._settings = settings
        self._url = settings.url.get_url_with_credentials()
        self._timezone = parse_exif_offset(settings.utc_offset)
        self._queue = queue
        self._supervisor = supervisor
        self._progress = progress
        self._warn_once = warn_once
        self._get_pause_reason = get_pause_reason
        self._decoder = WorkerProcess()
        self._sessions_lock = threading.Lock()
        self._session: StreamSession | None = None
        self._ended_sessions: list[StreamSession] = []
        self._frame_fingerprint = 0
        self._frame_changed_at = time.monotonic()

    def run(self) -> None:
        """Record until shutdown, reconnecting with exponential backoff."""
        backoff_seconds = 0.0
        try:
            while True:
                problem = self._read_stream()
                self._supervisor.raise_if_stopping()
                if self._session or not backoff_seconds:
                    backoff_seconds = _MIN_BACKOFF_SECONDS
                else:
                    backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
                self._end_session(problem)
                logger.debug(
                    "Camera %s: reconnecting in %g s: %s", self.camera, backoff_seconds, problem
                )
                self._supervisor.sleep(backoff_seconds)
        finally:
            self._decoder.close()

    def interrupt_decoder(self) -> None:
        """Make `run` stop waiting for the next frame. Any thread may call this."""
        self._decoder.interrupt()

    def collect_sessions(self) -> list[StreamSession]:
        """Return the sessions that ended since the last call, and a copy of the current one."""
        with self._sessions_lock:
            sessions = self._ended_sessions
            self._ended_sessions = []
            if self._session:
                sessions.append(replace(self._session))
            return sessions

    def _read_stream(self) -> str:
        """Handle the updates of one connection, and return the reason why it ended."""
        connected_at = time.monotonic()
        gated = self._settings.use_motion_gate
        read_updates = partial(read_stream, self._url, gated=gated, zone=self._timezone)
        try:
            for update in self._decoder.call_generator(
                read_updates, timeout_seconds=_UPDATE_TIMEOUT_SECONDS
            ):
                self._supervisor.raise_if_stopping()
                if isinstance(update, str):
                    return update
                self._handle_update(update)
                if time.monotonic() - max(self._frame_changed_at, connected_at) > FROZEN_SECONDS:
                    self._decoder.close()
                    return "the picture is frozen"
        except TimeoutError:
            return "no picture came"
        except WorkerCrashedError as error:
            return f"the decoder crashed ({error})"
        return "the stream ended"

    def _handle_update(self, update: StreamUpdate) -> None:
        timestamp = update.time.timestamp()
        has_frame_changed = update.fingerprint != self._frame_fingerprint
        if has_frame_changed:
            self._frame_fingerprint = update.fingerprint
            self._frame_changed_at = time.monotonic()
        if self._session and abs(timestamp - self._session.end) > 2 * FROZEN_SECONDS:
            self._end_session("the station's clock jumped")
        if not (self._session or has_frame_changed):
            return
        session = self._session or StreamSession(self.camera, timestamp, timestamp)
        session.frame_count += update.frame_count
        if problem := self._store_frame(update, session):
            self._end_session(problem)
            return
        if has_frame_changed:
            session.end = max(session.end, timestamp)
        if not self._session:
            self._session = session
            self.problem = None
            self._progress.report_message(f"Camera {self.camera}: watching its stream.")

    def _store_frame(self, update: StreamUpdate, session: StreamSession) -> str | None:
        """Save or drop the update's frame, if any. Return a problem that ends the session."""
        if pause_reason := self._get_pause_reason():
            return f"nothing could be stored: {pause_reason}"
        if not update.jpeg:
            return None
        if self._queue.is_saturated(self.camera, self._settings.max_overflow_bytes):
            session.dropped_count += 1
            self._warn_once(f"Camera {self.camera}: the detector cannot keep up: dropping frames.")
        else:
            try:
                self._save_image(update, update.jpeg)
            except OSError as error:
                session.dropped_count += 1
                return f"a picture could not be saved: {error.strerror}"
        session.saved_count += 1  # This counts every frame that passed the gate.
        return None

    def _save_image(self, update: StreamUpdate, jpeg: bytes) -> None:
        directory = self._settings.output_directory
        relative_path = f"{update.time:%Y-%m-%d/%H%M%S}-{secrets.token_hex(3)}.jpg"
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial_path:
            partial_path.write_bytes(jpeg)
        self.saved_bytes += len(jpeg)
        signature = compute_stat_signature(path.stat())
        file = DiscoveredFile(directory, relative_path, self.camera, signature)
        self._queue.enqueue_files([file], just_arrived=True)

    def _end_session(self, problem: str) -> None:
        with self._sessions_lock:
            session = self._session
            self._session = None
            if session:
                self._ended_sessions.append(replace(session, end_reason=problem))
        if session:
            logger.info(
                "Camera %s: session ended after %.0f s (%d frames, %d selected, %d dropped): %s",
                self.camera,
                session.end - session.start,
                session.frame_count,
                session.saved_count,
                session.dropped_count,
                problem,
            )
        if problem != self.problem:
            self._progress.report_message(f"Camera {self.camera}: {problem}. Trying again.")
        self.problem = problem
