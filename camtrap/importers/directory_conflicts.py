"""Detects a path that ends like an image's but belongs to another camera, site or season."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from camtrap.domain.visit_directories import strip_visit_directories
from camtrap.importers.path_index import (
    IndexedPath,
    PathParts,
    count_shared_suffix,
    is_absolute,
    split_path,
)
from camtrap.utils.text import normalize_name

_YEAR = re.compile(r"(?<!\d)(20[0-3]\d)(?:[01]\d[0-3]\d|[-_](\d\d))?(?!\d)")
# Names that say nothing about a survey, and differ between computers.
_GENERIC_WORD = re.compile(
    r"(image|img|photo|foto|picture|pic|video|clip|media|file|data|dataset|raw|original|input|"
    r"upload|download|document|desktop|home|user|survey|card|camtrap|cameratrap|trailcam|field|"
    r"fieldwork|project|all|my|test|train|val|disk|drive|usb|sd[a-z]?|volume|mnt|tmp|backup|copy)s?"
)
# Directories whose names differ only in such a token are members of one series.
_SERIES_TOKENS = {
    "<number>": re.compile(r"\d+"),
    "<letter>": re.compile(r"[a-z]"),
    "<direction>": re.compile(r"(north|south)(east|west)?|east|west|upper|lower|left|right"),
    "<season>": re.compile(r"spring|summer|autumn|fall|winter|wet|dry"),
    "<month>": re.compile(
        r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
        r"oct(ober)?|nov(ember)?|dec(ember)?"
    ),
}
# How many directories above the shared suffix are searched for a year.
_YEAR_DEPTH = 2


class DirectoryChecker:
    """Compares the directory in a label or box file with the directory of a candidate image."""

    def __init__(
        self, files: Iterable[IndexedPath], get_years: Callable[[str, str], set[int]]
    ) -> None:
        """Initialize a checker for the images of a survey.

        Args:
            files: Every image that may be a candidate.
            get_years: Returns the capture years of the images in a source and directory.
        """
        self._get_years = cache(get_years)
        self._known_names = set[str]()
        for source, directory in {(file.source, file.directory) for file in files}:
            for path in (source, f"{source}/{directory}"):
                self._known_names.add(get_camera_directory(split_path(path)))
        self._compare_directories_cached = lru_cache(4096)(self._compare_directories)

    def find_conflict(self, path: str, candidate: IndexedPath, *, time_matches: bool) -> str | None:
        """Return why `path` cannot denote `candidate`, or None if it can.

        Args:
            path: The path in the label or box file.
            candidate: An image whose path has the same suffix or file name.
            time_matches: Whether the row's capture time is the image's. If so, only another
                camera's directory is a conflict: time-lapse cameras share names and times.
        """
        query = split_path(path)[:-1]
        return self._compare_directories_cached(
            query, candidate.source, candidate.directory, time_matches=time_matches
        )

    def _compare_directories(
        self, query: PathParts, source: str, directory: str, *, time_matches: bool
    ) -> str | None:
        stored = split_path(f"{source}/{directory}")
        shared_count = count_shared_suffix(query, stored)
        prefix = query[: len(query) - shared_count]
        if not prefix or (len(prefix) == 1 and is_absolute(prefix)):
            return None
        query_camera = get_camera_directory(query)
        stored_camera = get_camera_directory(stored)
        if stored_camera not in query and self._is_other_directory(
            query_camera, stored_camera, stored
        ):
            return f"its directory is {query_camera!r}, but the image's is {stored_camera!r}"
        if time_matches:
            return None
        counterpart = stored[-shared_count - 1] if shared_count < len(stored) else ""
        if self._is_other_directory(prefix[-1], counterpart, stored):
            return f"its directory is {prefix[-1]!r}, but the image's is {counterpart!r}"
        for name in reversed(prefix[-_YEAR_DEPTH:]):
            if (years := _find_years(name)) and name not in stored:
                image_years = self._get_years(source, directory)
                if image_years and years.isdisjoint(image_years):
                    return f"its directory is {name!r}, but the image is of {max(image_years)}"
                if image_years:
                    return None
        includes_source = shared_count > len(split_path(directory))
        if not (is_absolute(query) or includes_source or _is_generic(prefix[-1])):
            return (
                f"the image is not in a directory {prefix[-1]!r}; if it is the same image, "
                "remove that directory from the path or add the capture time"
            )
        return None

    def _is_other_directory(self, name: str, counterpart: str, stored: PathParts) -> bool:
        """Return whether `name` is a different known directory, or a sibling of `counterpart`."""
        if name in stored or _is_generic(name):
            return False
        return name in self._known_names or are_siblings(name, counterpart)


def are_siblings(first: str, second: str) -> bool:
    """Return whether two names are different members of a series, such as `cam1` and `cam2`."""
    first_tokens, second_tokens = _split_tokens(first), _split_tokens(second)
    return first_tokens != second_tokens and (
        list(map(_get_token_type, first_tokens)) == list(map(_get_token_type, second_tokens))
    )


def _split_tokens(name: str) -> list[str]:
    """Split into words and numbers without leading zeros. `CamA` is `cam` and `a`."""
    spaced = re.sub(r"\b(cam|camera|site|station|plot)([a-z])\b", r"\1 \2", normalize_name(name))
    return [token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d]+", spaced)]


def _get_token_type(token: str) -> str:
    types = (name for name, pattern in _SERIES_TOKENS.items() if pattern.fullmatch(token))
    return next(types, token)


def _is_generic(name: str) -> bool:
    words = [token for token in _split_tokens(name) if len(token) > 1 and not token.isdigit()]
    return name.endswith(":") or (bool(words) and all(map(_GENERIC_WORD.fullmatch, words)))


def _find_years(name: str) -> set[int]:
    """Return the years in a name such as `season2013`, `20130602` or `2023-24`."""
    years = set()
    for year, suffix in _YEAR.findall(name):
        years.add(int(year))
        if suffix and int(suffix) == int(year) % 100 + 1:
            years.add(int(year) + 1)
    return years


def get_camera_directory(parts: PathParts) -> str:
    """Return the last of `parts` that is not the directory of a card or a visit."""
    return strip_visit_directories("/".join(parts).upper()).rpartition("/")[2].casefold()
