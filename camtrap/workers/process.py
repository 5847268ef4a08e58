"""A subprocess that streams a generator's items, so that a crash or a hang costs one call.

The parent writes a pickled `(function, arguments)` request to the child's stdin, and then None for
each further item. The child (`process_main.py`) answers each with the next item, with None at the
end, or with a `RemoteFailure`. Nothing goes on the command line, where other users could read a
password.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

from camtrap.workers.watchdog import Watchdog

logger = logging.getLogger(__name__)

# What native code dies of on bad input. Windows reports those as exit codes above 255.
_FAULT_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE)
_MAX_EXIT_CODE = 255

_CANCEL_TIMEOUT_SECONDS = 10
_STDERR_DRAIN_TIMEOUT_SECONDS = 1
_PIPE_BYTES = 2**20

# A decoder can print a line for every frame of a damaged stream.
_MAX_STDERR_LINES_PER_WINDOW = 200
_STDERR_WINDOW_SECONDS = 600
_MAX_STDERR_LINE_BYTES = 4096

_CHILD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Otherwise glibc releases each image's memory, and the kernel must clear it for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**24),
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
}


class RemoteFailure(NamedTuple):
    """An exception raised in the child, as text: the exception itself may not be picklable."""

    type_name: str
    traceback: str


class WorkerCrashedError(Exception):
    """The child exited or raised an exception during a call.

    The message names the signal, exit code or exception type. It omits the exception's own
    message, which may repeat a password; that is logged, where it is redacted.

    Attributes:
        is_native_fault: False if the child was killed, as for lack of memory, or if Python code
            raised an exception.
    """

    def __init__(self, cause: str, *, is_native_fault: bool) -> None:
        super().__init__(cause)
        self.is_native_fault = is_native_fault

    @classmethod
    def from_exit_code(cls, exit_code: int) -> WorkerCrashedError:
        """Create the error for `exit_code`, which is negative for a signal."""
        return cls(
            f"signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}",
            is_native_fault=-exit_code in _FAULT_SIGNALS or exit_code > _MAX_EXIT_CODE,
        )


class WorkerProcess:
    """A child process that starts on first use, and again after a crash.

    Only `interrupt` is thread-safe.
    """

    def __init__(self) -> None:
        self._child: _ChildProcess | None = None

    def call_generator[T, *Args](
        self, function: Callable[[*Args], Iterator[T]], *arguments: *Args, timeout_seconds: float
    ) -> Iterator[T]:
        """Yield the items of `function(*arguments)`, each computed in the child on demand.

        Raises:
            WorkerCrashedError: If the child exits or `function` raises.
            TimeoutError: If one item takes more than `timeout_seconds`.
        """
        request: object = (function, arguments)
        while (item := self._send_request(request, timeout_seconds)) is not None:
            yield item
            request = None

    def cancel_call(self) -> None:
        """End the current call early, so that its file is closed and its card can be ejected."""
        # A call of `iter(())` replaces the child's generator, which closes it.
        self._send_request((iter, [()]), _CANCEL_TIMEOUT_SECONDS)

    def interrupt(self) -> None:
        """Kill the child from any thread. A call in progress raises WorkerCrashedError."""
        if child := self._child:
            child.interrupt()

    def close(self) -> None:
        """Kill the child and release its pipes."""
        child, self._child = self._child, None
        if child:
            child.close()

    def _send_request(self, request: object, timeout_seconds: float) -> Any:
        if self._child is None:
            self._child = _ChildProcess()
        try:
            return self._child.send_request(request, timeout_seconds)
        except WorkerCrashedError, TimeoutError:
            self.close()
            raise


class _ChildProcess:
    """One running child, with the threads that enforce its timeouts and log its stderr."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "camtrap.workers.process_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _CHILD_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pipesize=_PIPE_BYTES,
            start_new_session=True,
        )
        self._is_interrupted = False
        # Killing the child also ends a blocked write or a partial read, which polling would not.
        self._watchdog = Watchdog(on_timeout=self._process.kill)
        self._stderr_thread = threading.Thread(
            target=_log_stderr,
            args=(self._process.stderr, self._process.pid),
            name="worker-stderr",
            daemon=True,
        )
        self._stderr_thread.start()

    def send_request(self, request: object, timeout_seconds: float) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        try:
            with self._watchdog.limit_duration(timeout_seconds):
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                response = pickle.load(process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise self._diagnose_exit(timeout_seconds) from None
        if isinstance(response, RemoteFailure):
            logger.error("Worker %d raised an exception\n%s", process.pid, response.traceback)
            raise WorkerCrashedError(response.type_name, is_native_fault=False)
        return response

    def interrupt(self) -> None:
        self._is_interrupted = True
        self._process.kill()

    def close(self) -> None:
        process = self._process
        assert process.stdin and process.stdout
        process.kill()
        self._watchdog.close()
        with suppress(OSError):  # Closing flushes into a broken pipe.
            process.stdin.close()
        process.stdout.close()
        process.wait()
        self._stderr_thread.join(_STDERR_DRAIN_TIMEOUT_SECONDS)

    def _diagnose_exit(self, timeout_seconds: float) -> Exception:
        pid = self._process.pid
        if self._watchdog.has_expired:
            logger.warning("Worker %d was killed after a timeout of %g s", pid, timeout_seconds)
            return TimeoutError(f"no response within {timeout_seconds:g} s")
        self._process.kill()
        error = WorkerCrashedError.from_exit_code(self._process.wait())
        if not self._is_interrupted:
            logger.warning("Worker %d ended with %s", pid, error)
        return error


def _log_stderr(stderr: IO[bytes], pid: int) -> None:
    """Log each line until EOF. Lines over the rate limit are read and discarded."""
    window_end = 0.0
    line_count = 0
    is_continuation = False
    with stderr:
        while line := stderr.readline(_MAX_STDERR_LINE_BYTES):
            # The rest of an overlong line could begin inside a URL, and would escape redaction.
            if not is_continuation:
                if time.monotonic() >= window_end:
                    window_end = time.monotonic() + _STDERR_WINDOW_SECONDS
                    line_count = 0
                line_count += 1
                if line_count <= _MAX_STDERR_LINES_PER_WINDOW:
                    logger.warning("Worker %d: %s", pid, line.decode(errors="replace").rstrip())
                elif line_count == _MAX_STDERR_LINES_PER_WINDOW + 1:
                    logger.warning("Worker %d: further output is suppressed for a while", pid)
            is_continuation = not line.endswith(b"\n")
