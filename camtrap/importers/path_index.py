"""Matches a path that a user typed, or that another computer wrote, with stored paths."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from camtrap.utils.text import escape_undecodable

type PathParts = tuple[str, ...]
"""A result of `split_path`."""


class IndexedPath[Key = Any](NamedTuple):
    """A file in a source directory, with the value that a search for it should return."""

    source: str
    path: str
    """Relative to `source`, with forward slashes."""
    key: Key

    @property
    def directory(self) -> str:
        """The file's directory relative to `source`, or "" if it is directly in it."""
        return self.path.rpartition("/")[0]


class _Directory(NamedTuple):
    parts: PathParts
    depth: int
    """How many of `parts` lie below its source."""


type _DirectoryMatches = dict[_Directory, int]
"""The directories that match a query, each with the number of trailing parts that they share."""


class PathIndex[Key = Any]:
    """Finds files by path suffix.

    A query matches a file if it is a suffix of the file's absolute path, or ends with the file's
    path relative to its source. Separators, letter case and a missing extension are ignored.
    """

    def __init__(self, files: Iterable[IndexedPath[Key]]) -> None:
        self._files_by_name = defaultdict[str, dict[_Directory, list[IndexedPath[Key]]]](dict)
        self._directories_by_name = defaultdict[str, set[_Directory]](set)
        self._source_directories = set[_Directory]()
        directories: dict[tuple[str, str], _Directory] = {}
        for file in files:
            relative_directory, _, name = file.path.rpartition("/")
            key = file.source, relative_directory
            if key not in directories:
                directories[key] = self._add_directory(file.source, relative_directory)
            name = _normalize_path(name)
            stem = name.rpartition(".")[0]
            for alias in (name, stem):
                self._files_by_name[alias].setdefault(directories[key], []).append(file)

    def find_paths(self, queries: Sequence[str]) -> list[list[IndexedPath[Key]]]:
        """Return the best matches of each query.

        Pass all the paths of one input together, because they compete for directories.
        """
        paths = [split_path(query) or ("",) for query in queries]
        matches = self._match_directories({path[:-1] for path in paths if len(path) > 1})
        results = []
        for path in paths:
            files_by_directory = self._files_by_name.get(path[-1], {})
            directories = matches[path[:-1]] if len(path) > 1 else files_by_directory
            results.append(
                [
                    file
                    for directory in directories
                    for file in files_by_directory.get(directory, [])
                ]
            )
        return results

    def find_by_name(self, query: str) -> list[IndexedPath[Key]]:
        """Return the files with the file name of `query`, in any directory."""
        name = (split_path(query) or ("",))[-1]
        return [file for files in self._files_by_name.get(name, {}).values() for file in files]

    def _add_directory(self, source: str, relative_directory: str) -> _Directory:
        parts = split_path(f"{source}/{relative_directory}")
        directory = _Directory(parts, depth=len(split_path(relative_directory)))
        self._directories_by_name[parts[-1] if parts else ""].add(directory)
        if not relative_directory:
            self._source_directories.add(directory)
        return directory

    def _match_directories(self, queries: set[PathParts]) -> dict[PathParts, list[_Directory]]:
        """Return the stored directories that share the longest suffix with each query.

        If `south/DCIM` and `north/DCIM` both end like one stored directory, only one denotes it.
        So a partial match is discarded if another query matches that directory at least as well.
        """
        candidates = {query: self._find_candidates(query) for query in queries}
        all_lengths = defaultdict[_Directory, list[int]](list)
        for matches in candidates.values():
            for directory, length in matches.items():
                all_lengths[directory].append(length)
        runner_up_lengths = {
            directory: sorted(lengths)[-2]
            for directory, lengths in all_lengths.items()
            if len(lengths) > 1
        }

        best_matches = {}
        for query, matches in candidates.items():
            retained = {
                directory: length
                for directory, length in matches.items()
                if length == len(query) or length > runner_up_lengths.get(directory, -1)
            }
            max_length = max(retained.values(), default=0)
            best_matches[query] = [
                directory for directory, length in retained.items() if length == max_length
            ]
        return best_matches

    def _find_candidates(self, query: PathParts) -> _DirectoryMatches:
        directories = self._directories_by_name.get(query[-1], set())
        if is_absolute(query):  # The source directory may have another name on another computer.
            directories = directories | self._source_directories
        matches = {}
        for directory in directories:
            length = count_shared_suffix(query, directory.parts)
            if length == len(query) or length >= directory.depth:
                matches[directory] = length
        return matches


def find_suffix_matches(query: str, relative_paths: Iterable[str]) -> list[int]:
    """Return the indices of the paths that end with `query`, or that `query` ends with."""
    query_parts = tuple(part for part in split_path(query) if part)
    if not query_parts:
        return []
    return [
        index
        for index, parts in enumerate(map(split_path, relative_paths))
        if count_shared_suffix(query_parts, parts) == min(len(query_parts), len(parts))
    ]


def count_shared_suffix(first: PathParts, second: PathParts) -> int:
    """Return the number of trailing parts that two paths have in common."""
    length = 0
    for first_part, second_part in zip(reversed(first), reversed(second), strict=False):
        if first_part != second_part:
            break
        length += 1
    return length


def is_absolute(parts: PathParts) -> bool:
    """Return whether `parts` starts at a root, a drive or a URL scheme."""
    return bool(parts and re.fullmatch(r"|[a-z]\w*:|~", parts[0]))


def split_path(path: str) -> PathParts:
    """Split a path of any platform into case-folded parts. A root is an empty first part."""
    if not path:
        return ()
    parts = re.split(r"[/\\]+", _normalize_path(path).removeprefix("file:"))
    names = tuple(part for part in parts if part not in ("", ".", ".."))
    return names if parts[0] else ("", *names)


def _normalize_path(path: str) -> str:
    if not path.isascii():
        path = unicodedata.normalize("NFC", escape_undecodable(path))
    return path.casefold()
