"""Normalization of names."""

import re
import unicodedata


def escape_undecodable(name: str) -> str:
    """Return a name from the file system with each byte that is not UTF-8 as a backslash escape."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def normalize_name(name: str) -> str:
    """Return a key for comparing names, which is equal for `Red_fox` and `red fox`."""
    return " ".join(re.sub(r"[_-]", " ", unicodedata.normalize("NFC", name)).casefold().split())
