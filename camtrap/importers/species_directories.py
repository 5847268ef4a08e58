"""Labels as directories of images, each directory named for its species."""

import logging
from contextlib import closing
from pathlib import Path

from camtrap.domain.labels import Label
from camtrap.domain.media import Media
from camtrap.domain.visit_directories import strip_visit_directories
from camtrap.errors import CamtrapError
from camtrap.importers.records import LabelRow, ParsedLabels
from camtrap.media.decoding import decode_file
from camtrap.sources.directories import ScanWarnings, walk_source
from camtrap.utils.text import escape_undecodable
from camtrap.workers.process import WorkerCrashedError, WorkerProcess

logger = logging.getLogger(__name__)

_DECODE_TIMEOUT_SECONDS = 600


def can_read(path: Path) -> bool:
    """Return True for any directory."""
    return path.is_dir()


def read_labels(root: Path) -> ParsedLabels:
    """Return one row for each image or video under `root`.

    The files may be renamed copies, so each is identified by its content hash. Its label's name is
    its directory's relative path, from which `matching` selects the species.
    """
    rows = []
    errors = []
    with closing(WorkerProcess()) as worker:
        for directory, paths in walk_source(root, ScanWarnings()):
            name = strip_visit_directories(f"/{directory}").strip("/") or root.resolve().name
            label = Label(escape_undecodable(name))
            for path in paths:
                if media_id := _compute_media_id(root / path, worker):
                    rows.append(LabelRow(path, label, media_id=media_id, name_is_path=True))
                else:
                    errors.append(f"{path}: it cannot be read")
    if not (rows or errors):
        raise CamtrapError(f"{root} holds no pictures, and is no Camtrap DP package")
    return ParsedLabels(rows, errors)


def _compute_media_id(path: Path, worker: WorkerProcess) -> str | None:
    try:
        header = next(
            worker.call_generator(decode_file, path, timeout_seconds=_DECODE_TIMEOUT_SECONDS)
        )
    except (WorkerCrashedError, TimeoutError) as error:
        logger.info("Decoding %s failed: %r", path, error)
        return None
    return header.id if isinstance(header, Media) else None
