"""The formats that `camtrap teach` reads labels from.

To add a format, write a module with a predicate and a reader, and list both in LABEL_IMPORTERS.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from camtrap.errors import CamtrapError
from camtrap.importers import camtrap_dp, megadetector, species_directories, speciesnet, tabular
from camtrap.importers.records import ParsedLabels

logger = logging.getLogger(__name__)


class LabelImporter(NamedTuple):
    """One input format. Neither of its functions accesses the database."""

    can_read: Callable[[Path], bool]
    """Returns whether an existing file or directory is in this format."""
    read_labels: Callable[[Path], ParsedLabels]
    """Returns invalid rows as `errors`, and raises CamtrapError if the entire input is invalid."""


# The first importer that can read a path is used, so specific formats precede general ones.
LABEL_IMPORTERS = (
    LabelImporter(camtrap_dp.can_read, camtrap_dp.read_labels),
    LabelImporter(species_directories.can_read, species_directories.read_labels),
    LabelImporter(speciesnet.can_read, speciesnet.read_labels),
    LabelImporter(megadetector.can_read, megadetector.read_labels),
    LabelImporter(tabular.can_read, tabular.read_labels),
)


def read_labels(path: Path) -> ParsedLabels:
    """Read the labels at `path` with the first importer that recognizes its format.

    Raises:
        CamtrapError: If `path` does not exist or is not valid in that format.
    """
    if not path.exists():
        raise CamtrapError(f"{path} does not exist")
    importer = next(importer for importer in LABEL_IMPORTERS if importer.can_read(path))
    logger.info("Reading labels from %s with %s", path, importer.read_labels.__module__)
    return importer.read_labels(path)
