"""How exports name files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path


def compute_path_prefixes(source_directories: Sequence[str]) -> dict[str, str]:
    """Return each source's path from their common parent, for a format that has only one root.

    A prefix is empty or ends with a slash.
    """
    parts = {directory: Path(directory).parts for directory in source_directories}
    common_length = 0
    for names in zip(*parts.values(), strict=False):
        if len(set(names)) > 1:
            break
        common_length += 1
    return {
        directory: "".join(f"{name.rstrip(os.sep)}/" for name in names[common_length:])
        for directory, names in parts.items()
    }


def get_extension(file_name: str) -> str:
    """Return the extension without its dot, ignoring a numeric suffix as in `IMG_1.JPG.2`."""
    return re.sub(r"\.\d+$", "", file_name).rpartition(".")[2]
