"""Log handlers for the command line, and the redaction of secrets from everything they write."""

import copy
import logging
import re
import sys
import traceback
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s [%(process)d %(threadName)s] %(message)s"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%z"

CONSOLE_LOGGER_NAME = "camtrap.console"
"""Receives the messages that are printed for the user, which stderr must not repeat."""

_PROJECT_LOGGER_NAMES = ("camtrap", "memory_store")
_REDACTED = "[redacted]"

# A shorter string would match ordinary text. The patterns below still cover it inside a URL.
_MIN_SECRET_LENGTH = 4

_URL = re.compile(r"\b(?P<scheme>(?:rtsps?|rtmps?|https?):/+|[a-z]{2,12}://)(?P<rest>\S*)", re.I)
_HOST = re.compile(r"(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?(?=[/?#]|[.,:;)'\"]*$)", re.I)
_LOGIN = re.compile(r"(?<![^\s/:])[^\s/:]+:\S+@\S*")
_NAMED_SECRET = re.compile(
    r"((?:pass|password|passwd|pwd|token|secret|key|auth)=|\b(?:Bearer|Authorization: \w+) )\S+",
    re.I,
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

_secrets: set[str] = set()


class LogLevel(StrEnum):
    """The values of `--log-level`."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def number(self) -> int:
        """The `logging` module's value for this level."""
        return logging.getLevelNamesMapping()[self.name]


def register_secret(secret: str) -> None:
    """Redact `secret` wherever it appears from now on, also outside a URL."""
    if len(secret) >= _MIN_SECRET_LENGTH:
        _secrets.update([secret, repr(secret)[1:-1]])


def redact_secrets(text: str) -> str:
    """Return `text` without registered secrets, logins, tokens, and URL paths and queries."""
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, _REDACTED)
    text = _URL.sub(_redact_url, text)
    text = _LOGIN.sub(_REDACTED, text)
    return _NAMED_SECRET.sub(rf"\1{_REDACTED}", text)


def _redact_url(url: re.Match[str]) -> str:
    # A password may hold any punctuation, so a host is recognizable only if there is no login.
    host = None if "@" in url["rest"] else _HOST.match(url["rest"])
    if host is None:
        return f"{url['scheme']}{_REDACTED}"
    if any(character.isalnum() for character in url["rest"][host.end() :]):
        return f"{url['scheme']}{host[0]}/{_REDACTED}"
    return url[0]


class RedactingFilter(logging.Filter):
    """Replaces a record with one whose message includes its traceback and is safe to write."""

    def filter(self, record: logging.LogRecord) -> logging.LogRecord:
        """Return a redacted copy of `record`."""
        try:
            parts = [record.getMessage()]
        except TypeError, ValueError:  # A wrong format string must not raise in the caller.
            parts = [f"{record.msg} % {record.args}"]
        if record.exc_info:
            parts.append("".join(traceback.format_exception(*record.exc_info)).rstrip())
        if record.stack_info:
            parts.append(record.stack_info)
        text = redact_secrets("\n".join(parts))
        # File names come from SD cards, and must not forge a record or control the terminal.
        text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
        redacted = copy.copy(record)
        redacted.msg = text.replace("\n", "\n    ")
        redacted.args = redacted.exc_info = redacted.exc_text = redacted.stack_info = None
        return redacted


def configure_logging() -> None:
    """Enable INFO and above, and libraries' warnings. Output needs a handler from below."""
    # Without any handler, `logging` would print warnings to stderr unredacted.
    logging.getLogger().addHandler(logging.NullHandler())
    logging.raiseExceptions = False  # A full disk must not print a traceback for each record.
    for name in _PROJECT_LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.INFO)


def add_stderr_handler(level: LogLevel) -> None:
    """Print the records of `level` and above. DEBUG also extends the log file."""
    for name in _PROJECT_LOGGER_NAMES:
        logging.getLogger(name).setLevel(min(level.number, logging.INFO))
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(level.number)
    handler.addFilter(lambda record: record.name != CONSOLE_LOGGER_NAME)
    _add_handler(handler)


def add_file_handler(path: Path, *, can_write: Callable[[], bool]) -> None:
    """Append records to the rotating file `path`, from the time that `can_write` returns true."""
    from camtrap.utils.log_file import LogFileHandler  # `logging.handlers` is slow to import.

    _add_handler(LogFileHandler(path, can_write=can_write))


def _add_handler(handler: logging.Handler) -> None:
    handler.addFilter(RedactingFilter())
    handler.setFormatter(logging.Formatter(LOG_FORMAT, TIME_FORMAT))
    logging.getLogger().addHandler(handler)
