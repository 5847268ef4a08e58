"""MegaDetector's batch JSON, version 1.6, which Timelapse and AddaxAI read."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby, permutations
from pathlib import Path
from typing import Any

from camtrap import __version__
from camtrap.analysis.caveats import Caveats, find_period_caveats
from camtrap.analysis.survey import Survey
from camtrap.db.originals import is_path_reused
from camtrap.db.results import MediaResult, list_source_directories
from camtrap.db.species import read_species_table
from camtrap.domain.boxes import Box
from camtrap.domain.detections import CATEGORIES, MIN_CONFIDENCE, Detection
from camtrap.exporters.paths import compute_path_prefixes

_CATEGORY_IDS = {name: str(number) for number, name in enumerate(CATEGORIES, 1)}

# The format cannot name an animal without a box.
_WHOLE_IMAGE = Box(0, 0, 1, 1)


def get_megadetector_threshold(survey: Survey) -> float:
    """Return a default lower than the survey's, because the format's readers apply their own."""
    return survey.query_filter.min_confidence or MIN_CONFIDENCE


def write_megadetector(survey: Survey, path: Path) -> Caveats:
    """Write one entry at a time, so that memory does not grow with the survey."""
    species = read_species_table(survey.connection)
    species_ids = {name: str(number) for number, name in enumerate(species)}
    header: dict[str, object] = {
        "info": {
            "format_version": "1.6",
            "detector": f"camtrap {__version__}",
            "detector_metadata": {"typical_detection_threshold": survey.config.min_confidence},
        },
        "detection_categories": {number: name for name, number in _CATEGORY_IDS.items()},
    }
    if species_ids:
        header["classification_categories"] = {number: name for name, number in species_ids.items()}
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "images": [')
        separator = "\n"
        for name, result in _read_named_results(survey):
            file.write(separator + json.dumps(_build_image_entry(name, result, species_ids)))
            separator = ",\n"
        file.write("\n]}\n")
    return find_period_caveats(survey)


def _read_named_results(survey: Survey) -> Iterator[tuple[str, MediaResult]]:
    """Yield each path once, with the result of the file that a reader will find there now."""
    directories = list_source_directories(survey.connection)
    prefixes = compute_path_prefixes(directories)
    # Only a source inside another can repeat a name later, and tracking names takes memory.
    has_nested_sources = any(
        Path(inner).is_relative_to(outer) for inner, outer in permutations(directories, 2)
    )
    earlier_names = set()
    results = survey.read_results(every_copy=True, threshold=get_megadetector_threshold(survey))
    for name, group in groupby(results, key=lambda result: prefixes[result.source] + result.file):
        result = max(group, key=lambda candidate: candidate.present)
        if name not in earlier_names and (
            result.present or not is_path_reused(survey.connection, result.source, result.file)
        ):
            yield name, result
        if has_nested_sources:
            earlier_names.add(name)


def _build_image_entry(
    name: str, result: MediaResult, species_ids: Mapping[str, str]
) -> dict[str, Any]:
    if result.failure:
        return {"file": name, "failure": result.failure, "detections": None}
    detections = [
        _build_detection_entry(detection, frame.number if result.frame_rate else None, species_ids)
        for frame in result.frames
        for detection in frame.detections
    ]
    entry: dict[str, Any] = {"file": name, "detections": detections}
    if result.frame_rate:
        entry["frame_rate"] = round(result.frame_rate, 4)
        entry["frames_processed"] = [frame.number for frame in result.frames]
    return entry


def _build_detection_entry(
    detection: Detection, frame_number: int | None, species_ids: Mapping[str, str]
) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "category": _CATEGORY_IDS[detection.category],
        "conf": round(detection.confidence, 4),
        "bbox": [round(coordinate, 4) for coordinate in detection.box or _WHOLE_IMAGE],
    }
    if detection.species in species_ids:
        species_confidence = round(detection.species_confidence or 1, 4)
        entry["classifications"] = [[species_ids[detection.name], species_confidence]]
    if frame_number is not None:
        entry["frame_number"] = frame_number
    return entry
