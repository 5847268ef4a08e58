"""Decodes files in child processes, so that a decoder's crash or hang costs one file."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, LifoQueue

from camtrap.domain.media import Frame, Media, Unreadable
from camtrap.media.decoding import (
    VIDEO_FILE_PATTERN,
    check_decoder,
    decode_file,
    describe_machine_fault,
)
from camtrap.workers.process import WorkerCrashedError, WorkerProcess

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3
_RETRY_DELAY_SECONDS = 0.1
_IMAGE_TIMEOUT_SECONDS = 120
_VIDEO_TIMEOUT_SECONDS = 1800


def get_decode_timeout(file_name: str) -> float:
    """Return the seconds that the header or one frame of `file_name` may take to decode."""
    is_video = VIDEO_FILE_PATTERN.search(file_name)
    return _VIDEO_TIMEOUT_SECONDS if is_video else _IMAGE_TIMEOUT_SECONDS


class DecoderPool:
    """Keeps one decoder process for each thread that is decoding. It is thread-safe."""

    def __init__(self) -> None:
        self._idle_processes = LifoQueue[WorkerProcess]()

    def decode_file(
        self, path: Path, stat_signature: str | None = None, *, gated: bool = True
    ) -> Generator[Media | Frame | Unreadable]:
        """Yield what `decoding.decode_file` does, and an Unreadable for a timeout or crashes.

        After a crash the file is decoded again: a repeated Media withdraws the earlier frames.
        """
        crashes = []
        for _ in range(_MAX_ATTEMPTS):
            try:
                yield from self._decode_once(path, stat_signature, gated=gated)
                return
            except TimeoutError:
                logger.warning("Decoding %s timed out", path)
                yield Unreadable("reading it took too long", retry=True)
                return
            except WorkerCrashedError as crash:
                logger.warning("The decoder ended with %s on %s", crash, path)
                crashes.append(crash)
                time.sleep(_RETRY_DELAY_SECONDS)
        yield self._classify_crashes(path, crashes)

    def close(self) -> None:
        """Stop the idle processes."""
        while not self._idle_processes.empty():
            self._idle_processes.get().close()

    def _decode_once(
        self, path: Path, stat_signature: str | None, *, gated: bool
    ) -> Generator[Media | Frame | Unreadable]:
        decode = partial(decode_file, path, stat_signature, gated=gated)
        with self._borrow_process() as process:
            try:
                yield from process.call_generator(
                    decode, timeout_seconds=get_decode_timeout(path.name)
                )
            except GeneratorExit:
                # A process that fails here has logged why, and has closed the file all the same.
                with suppress(WorkerCrashedError, TimeoutError):
                    process.cancel_call()
                raise

    def _classify_crashes(self, path: Path, crashes: list[WorkerCrashedError]) -> Unreadable:
        """Blame `path` only if native code faulted each time, and does not on a valid file."""
        for crash in crashes:
            if not crash.is_native_fault:
                return describe_machine_fault(f"the decoder's process ended with {crash}")
        check = partial(check_decoder, is_video=bool(VIDEO_FILE_PATTERN.search(path.name)))
        try:
            with self._borrow_process() as process:
                faults = list(process.call_generator(check, timeout_seconds=_IMAGE_TIMEOUT_SECONDS))
        except WorkerCrashedError, TimeoutError:
            return describe_machine_fault("the decoder crashes on valid files too")
        if faults:
            return faults[0]
        return Unreadable(f"set aside: it crashed the decoder {_MAX_ATTEMPTS} times")

    @contextmanager
    def _borrow_process(self) -> Iterator[WorkerProcess]:
        try:
            process = self._idle_processes.get_nowait()
        except Empty:
            process = WorkerProcess()
        try:
            yield process
        finally:
            self._idle_processes.put(process)
