"""Atomic writes of files and directories, and portable file names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from camtrap.errors import CamtrapError
from camtrap.utils.scratch import remove_leftovers, replace_directory, reserve_partial_path

_MAX_NAME_BYTES = 150
# The empty name, and the device names of Windows.
_RESERVED_NAME = re.compile(r"|con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def check_writable(path: Path, *, is_directory: bool = False) -> None:
    """Raise CamtrapError if `path` cannot be written, so that a long job fails before it starts.

    Also remove the temporary files that killed jobs left beside `path`.

    Args:
        path: The output of the job.
        is_directory: Whether the output is a directory rather than a file.
    """
    if not path.parent.is_dir():
        raise CamtrapError(f"cannot write {path}: the folder {path.parent} does not exist")
    if is_directory and path.exists() and not path.is_dir():
        raise CamtrapError(f"cannot write {path}: it is a file, so name a folder")
    if not is_directory and path.exists() and not path.is_file():
        raise CamtrapError(f"cannot write {path}: it is a folder or a device, so name a file")
    if not os.access(path.parent, os.W_OK):
        raise CamtrapError(f"cannot write {path}: the folder {path.parent} is read-only")
    remove_leftovers(path.parent)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` unless the block raises."""
    path = path.resolve()
    with reserve_partial_path(path.parent, path.suffix) as partial_path:
        yield partial_path
        _sync_file(partial_path)
        partial_path.replace(path)


@contextmanager
def atomic_directory(path: Path, replaceable: Collection[str] = ()) -> Iterator[Path]:
    """Yield a temporary directory, which replaces `path` unless the block raises.

    Raises:
        CamtrapError: If `path` holds a file whose relative path is not in `replaceable`.
    """
    path = path.resolve()
    remove_leftovers(path.parent)  # It may restore `path`.
    _check_replaceable(path, replaceable)
    with reserve_partial_path(path.parent) as partial_path:
        partial_path.mkdir()
        yield partial_path
        for name in list_files(partial_path):
            _sync_file(partial_path / name)
        _check_replaceable(path, replaceable)
        replace_directory(partial_path, path)


class FileNameAllocator:
    """Converts text to file names that are valid on every platform, and unique ignoring case."""

    def __init__(self) -> None:
        self._names_by_key: dict[str, str] = {}
        self._use_counts = Counter[str]()

    def __call__(self, key: str, text: str) -> str:
        """Return the name of `key`, which the first call derives from `text`."""
        if key not in self._names_by_key:
            name = _sanitize_name(text)
            self._use_counts[name.casefold()] += 1
            use_count = self._use_counts[name.casefold()]
            self._names_by_key[key] = name if use_count == 1 else f"{name}~{use_count}"
        return self._names_by_key[key]


def list_files(directory: Path) -> Iterator[str]:
    """Yield the relative POSIX path of each file and symbolic link under `directory`."""
    for path in directory.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            yield path.relative_to(directory).as_posix()


def _check_replaceable(directory: Path, replaceable: Collection[str]) -> None:
    for name in list_files(directory):
        if name not in replaceable:
            raise CamtrapError(
                f"{directory} holds {name}: name a new folder, so that nothing is lost"
            )


def _sanitize_name(text: str) -> str:
    name = re.sub(r"[^\w() -]+", "_", text).strip(" -")
    name = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return f"{name}_" if _RESERVED_NAME.fullmatch(name) else name


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
