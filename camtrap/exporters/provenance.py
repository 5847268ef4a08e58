"""`about.json`: the record of what an export was made from, and of what it leaves out."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from camtrap import __version__
from camtrap.analysis.caveats import Caveats
from camtrap.analysis.options import RenderOptions
from camtrap.analysis.survey import Survey
from camtrap.db.classifiers import SPECIES_MODEL, read_model
from camtrap.db.corrections import list_corrections
from camtrap.db.labels import count_labels_by_source
from camtrap.db.settings import read_label_revision, read_scoring_settings
from camtrap.db.static_objects import describe_unconfirmed_count, find_unconfirmed_objects
from camtrap.domain.options import ExportKind

logger = logging.getLogger(__name__)

PROVENANCE_FILE_NAME = "about.json"

_MODEL_HASH_LENGTH = 12


def write_provenance(
    path: Path,
    kind: ExportKind,
    survey: Survey,
    *,
    render_options: RenderOptions,
    threshold: float,
    caveats: Caveats,
    file_names: Sequence[str] | None = None,
) -> Caveats:
    """Write `about.json` to `path`.

    Args:
        path: The file to write.
        kind: The export's format.
        survey: The survey that was exported.
        render_options: Recorded with the survey's own options.
        threshold: The minimum confidence of the exported detections.
        caveats: Those of the state and the exporter.
        file_names: The contents of an export that is a directory.

    Returns:
        `caveats`, with a note of any static objects that await confirmation.
    """
    connection = survey.connection
    unconfirmed_objects = find_unconfirmed_objects(connection, threshold)
    object_count = sum(item.camera in survey.cameras for item in unconfirmed_objects)
    if object_count:
        caveats += Caveats(notes=(describe_unconfirmed_count(object_count),))
    scoring = read_scoring_settings(connection)
    species_model = read_model(connection, SPECIES_MODEL)
    provenance: dict[str, Any] = {
        "export": kind,
        "made_by": f"camtrap {__version__}",
        "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "weights": {
            "first_stage": scoring.first_stage_version,
            "second_stage": scoring.second_stage_version,
            "species": species_model and sha256(species_model).hexdigest()[:_MODEL_HASH_LENGTH],
        },
        "context": scoring.context,
        "labels": {
            "version": read_label_revision(connection),
            "by": count_labels_by_source(connection),
        },
        "threshold": threshold,
        "filters": _describe_options(survey, render_options),
        "corrections": [correction.description for correction in list_corrections(connection)],
        "left_out": dict(caveats.left_out),
        "objects_to_confirm": object_count,
        "notes": caveats.notes,
    }
    if file_names is not None:
        provenance["files"] = file_names
    path.write_text(json.dumps(provenance, indent=2), encoding="utf-8")
    return caveats


def read_exported_file_names(directory: Path) -> set[str]:
    """Return the files that an earlier export wrote to `directory`, which may be replaced."""
    path = directory / PROVENANCE_FILE_NAME
    try:
        return {PROVENANCE_FILE_NAME, *json.loads(path.read_text(encoding="utf-8"))["files"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        logger.debug("%s describes no earlier export: %r", path, error)
        return set()


def _describe_options(survey: Survey, render_options: RenderOptions) -> dict[str, Any]:
    query_filter = survey.query_filter
    return {
        "camera": query_filter.camera,
        "since": query_filter.since,
        "until": query_filter.until,
        "category": query_filter.category,
        "species": query_filter.species,
        "min_confidence": query_filter.min_confidence,
        "checked": query_filter.checked,
        "event_minutes": survey.event_options.event_minutes,
        "independence": survey.event_options.independence,
        "occasion_days": survey.event_options.occasion_days,
        "boxes": render_options.boxes,
        "show_people": render_options.show_people,
        "relation": query_filter.relation,
    }
