"""Stores paths under the state's `streams` directory relative to the state, so that it can move.

A user's own source directory stays absolute even inside the state, since a backup omits it.
"""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

from sqlalchemy import Dialect, LargeBinary, TypeDecorator

STREAMS_DIRECTORY = "streams"

# Each engine has its own dialect, which is the only context that a column type receives.
_state_directories = WeakKeyDictionary[Dialect, Path]()


def register_state_directory(dialect: Dialect, state_directory: Path) -> None:
    """Set the directory to which the stream paths of the engine with `dialect` are relative."""
    _state_directories[dialect] = state_directory


def encode_path(path: str | Path, dialect: Dialect) -> str:
    """Return the stored form of the absolute `path`."""
    state_directory = _state_directories[dialect]
    if Path(path).is_relative_to(state_directory / STREAMS_DIRECTORY):
        return Path(path).relative_to(state_directory).as_posix()
    return str(path)


def decode_path(stored_path: str, dialect: Dialect) -> str:
    """Return the absolute form of `stored_path`."""
    if stored_path.partition("/")[0] == STREAMS_DIRECTORY:
        return str(_state_directories[dialect] / stored_path)
    return stored_path


class StatePath(TypeDecorator[str]):
    """An absolute path in Python. Stored as bytes, because a file name need not be valid text."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        """Encode an absolute path for storage."""
        return None if value is None else os.fsencode(encode_path(value, dialect))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        """Decode a stored path into an absolute one."""
        return None if value is None else decode_path(os.fsdecode(value), dialect)
