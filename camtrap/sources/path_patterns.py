"""Extracts a file's camera and time from its path, as in `{year}/{site}/{camera}/**`."""

import re
from dataclasses import dataclass

from camtrap.domain.media import CaptureTime
from camtrap.errors import CamtrapError
from camtrap.media.exif import build_valid_datetime

_REQUIRED_TIME_FIELDS = ("year", "month", "day", "hour", "minute")
_TIME_FIELDS = (*_REQUIRED_TIME_FIELDS, "second")
_CAPTURED_FIELDS = ("site", "camera", *_TIME_FIELDS)

_DEFAULT_FIELD_REGEX = "[^/]+?"
_FIELD_REGEXES = dict.fromkeys(_TIME_FIELDS, r"\d\d|(?<!\d)\d(?!\d)") | {"year": r"\d{4}|\d\d"}
_ABBREVIATIONS = {
    "{date}": "{year}{_gap}{month}{_gap}{day}",
    "{time}": "{hour}{_gap}{minute}{_gap}{second}",
}
_WILDCARD_REGEXES = {
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
    "{_gap}": "[-_.: ]?",
}
_EXTENSION_REGEX = r"\.\w+(?:\.\d+)?"
_TOKEN = re.compile(r"(\*\*/?|\*|\?|\{\w+\})")


@dataclass(frozen=True)
class PathMatch:
    """The values in a path. One is None if the pattern lacks its fields, or it is invalid."""

    camera: str | None
    time: CaptureTime | None


class PathPattern:
    """A pattern for the path relative to the source or, if it has no slash, for the file name."""

    def __init__(self, text: str) -> None:
        """Compile `text`.

        Raises:
            CamtrapError: If a brace is unbalanced, or it yields neither a camera nor a time.
        """
        pattern = _normalize_pattern(text)
        if re.search("[{}]", _TOKEN.sub("", pattern)):
            raise CamtrapError(f"the pattern {text} has a brace without its partner")
        regex, field_names = _translate_pattern(pattern)
        self._has_time = field_names.issuperset(_REQUIRED_TIME_FIELDS)
        if "camera" not in field_names and not self._has_time:
            raise CamtrapError(f"the pattern {text} needs {{camera}}, or {{date}} and {{time}}")

        # A pattern may omit the extension, and one with a slash may end at a directory.
        if "/" in pattern:
            remainder = f"(?:{_EXTENSION_REGEX}|/.*)"
        else:
            regex = _WILDCARD_REGEXES["**/"] + regex
            remainder = _EXTENSION_REGEX
        # A trailing field must not capture the extension, so the remainder is then tried first.
        suffixes = (remainder, "") if pattern.endswith("}") else ("", remainder)
        self._regexes = [re.compile(regex + suffix, re.I | re.DOTALL) for suffix in suffixes]

    def match_path(self, path: str) -> PathMatch | None:
        """Return the values in `path`, or None if it does not match."""
        for regex in self._regexes:
            if match := regex.fullmatch(path):
                fields = match.groupdict()
                time = _parse_time(fields) if self._has_time else None
                return PathMatch(_join_camera_name(fields), time)
        return None


def is_pattern(camera: str) -> bool:
    """Return whether the value of `--camera` is a pattern rather than a name."""
    return "{" in camera or "}" in camera


def _normalize_pattern(text: str) -> str:
    pattern = re.sub(r"\{\s*(\w+)\s*\}", lambda field: f"{{{field[1].lower()}}}", text)
    pattern = pattern.replace("\\", "/").removeprefix("./").lstrip("/")
    for abbreviation, expansion in _ABBREVIATIONS.items():
        pattern = pattern.replace(abbreviation, expansion)
    return pattern


def _translate_pattern(pattern: str) -> tuple[str, set[str]]:
    """Return the regular expression, and the names of all fields. A repeat is not captured."""
    parts = []
    field_names = set()
    for token in _TOKEN.split(pattern):
        if token in _WILDCARD_REGEXES:
            parts.append(_WILDCARD_REGEXES[token])
        elif _TOKEN.fullmatch(token):
            name = token.strip("{}")
            field_regex = _FIELD_REGEXES.get(name, _DEFAULT_FIELD_REGEX)
            is_captured = name in _CAPTURED_FIELDS and name not in field_names
            parts.append(f"(?P<{name}>{field_regex})" if is_captured else f"(?:{field_regex})")
            field_names.add(name)
        else:
            parts.append(re.escape(token))
    return "".join(parts), field_names


def _join_camera_name(fields: dict[str, str]) -> str | None:
    if "camera" in fields and "site" in fields:
        return f"{fields['site']}/{fields['camera']}"
    return fields.get("camera")


def _parse_time(fields: dict[str, str]) -> CaptureTime | None:
    year, *other_components = (int(fields.get(name, 0)) for name in _TIME_FIELDS)
    if year < 100:
        year += 2000
    timestamp = build_valid_datetime([year, *other_components])
    return CaptureTime(timestamp, "file_name") if timestamp else None
