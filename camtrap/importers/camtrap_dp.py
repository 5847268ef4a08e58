"""Labels in a Camtrap DP package."""

import json
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from camtrap.domain.category_words import SETUP, find_category
from camtrap.domain.detections import BY_MODEL, BY_PERSON
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.importers.records import (
    LabelRow,
    ParsedLabels,
    parse_box,
    parse_confidence,
    parse_count,
    parse_label_source,
)
from camtrap.utils.spreadsheets import (
    SheetRow,
    format_unused_columns,
    parse_number,
    read_sheet,
    read_text,
)

DESCRIPTOR_FILE = "datapackage.json"
_MEDIA_FILE = "media.csv"
_OBSERVATIONS_FILE = "observations.csv"

_BOX_COLUMNS = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_MEDIA_COLUMNS = ("mediaID", "deploymentID", "timestamp", "filePath", "fileName")
_OBSERVATION_COLUMNS = (
    "deploymentID",
    "mediaID",
    "eventStart",
    "eventEnd",
    "observationType",
    "scientificName",
    "count",
    "classificationMethod",
    "classifiedBy",
    "classificationProbability",
    "observationTags",
    "cameraSetupType",
    *_BOX_COLUMNS,
)
_GENERATED_COLUMNS = ("observationID", "eventID", "observationLevel", "classificationTimestamp")
# The values of `observationType` that denote a category, regardless of `scientificName`.
_CATEGORY_TYPES = ("blank", "human", "vehicle", "unknown")


def can_read(path: Path) -> bool:
    """Return whether `path` is a package's directory, its descriptor or its observations."""
    if not (path.is_dir() or path.name in (DESCRIPTOR_FILE, _OBSERVATIONS_FILE)):
        return False
    directory = _get_package_directory(path)
    return (directory / _OBSERVATIONS_FILE).exists() and (directory / _MEDIA_FILE).exists()


def read_labels(path: Path) -> ParsedLabels:
    """Return one row for each name on each image, with the sum of its observations' counts.

    An event's observation labels those of its images that have no media-level observation.
    """
    directory = _get_package_directory(path)
    common_names = _read_common_names(directory / DESCRIPTOR_FILE)
    media_rows = _read_table(directory / _MEDIA_FILE, _MEDIA_COLUMNS)
    observations = _read_table(directory / _OBSERVATIONS_FILE, _OBSERVATION_COLUMNS)
    media_index = _MediaIndex(media_rows, observations)

    rows: dict[tuple[str, Label], LabelRow] = {}
    counts = Counter[tuple[str, Label]]()
    errors = []
    for observation in observations:
        location = f"{_OBSERVATIONS_FILE}, line {observation.line}"
        try:
            label = _parse_label(observation, common_names)
            if not label or label.source == BY_MODEL:
                continue
            observed_media = media_index.find_media(observation)
        except ValueError as error:
            errors.append(f"{location}: {error}")
            continue
        for media in observed_media:
            key = media["mediaID"], replace(label, count=None)
            if label.count and not label.box:
                counts[key] += label.count
            is_remote = "://" in media["filePath"]
            rows[key] = LabelRow(
                location=location,
                label=replace(label, count=counts[key] or None),
                file=media["fileName"] if is_remote and media["fileName"] else media["filePath"],
                media_id=media["mediaID"],
                station=media["deploymentID"],
                capture_time=media["timestamp"],
                scientific_name=observation["scientificName"] or None,
            )
    warnings = format_unused_columns(observations, _GENERATED_COLUMNS)
    return ParsedLabels(list(rows.values()), errors, warnings)


class _TimedMedia(NamedTuple):
    timestamp: float
    media_id: str


class _MediaIndex:
    """Finds the rows of media.csv that an observation applies to."""

    def __init__(self, media_rows: list[SheetRow], observations: list[SheetRow]) -> None:
        self._media = {row["mediaID"]: row for row in media_rows}
        observed_ids = {
            row["mediaID"] for row in observations if row["observationType"] != "unclassified"
        }
        self._unobserved_by_deployment = defaultdict[str, list[_TimedMedia]](list)
        for media_id, row in self._media.items():
            if media_id not in observed_ids:
                timed_media = _TimedMedia(_parse_timestamp(row, "timestamp"), media_id)
                self._unobserved_by_deployment[row["deploymentID"]].append(timed_media)
        for timeline in self._unobserved_by_deployment.values():
            timeline.sort()

    def find_media(self, observation: SheetRow) -> list[SheetRow]:
        """Return its image, or its event's unobserved images. Raise ValueError for a wrong id."""
        if media_id := observation["mediaID"]:
            if media_id not in self._media:
                raise ValueError(f"its mediaID is not in {_MEDIA_FILE}: {media_id!r}")
            return [self._media[media_id]]
        timeline = self._unobserved_by_deployment[observation["deploymentID"]]
        key = attrgetter("timestamp")
        start = bisect_left(timeline, _parse_timestamp(observation, "eventStart"), key=key)
        end = bisect_right(timeline, _parse_timestamp(observation, "eventEnd"), key=key)
        return [self._media[entry.media_id] for entry in timeline[start:end]]


def _get_package_directory(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _parse_label(observation: SheetRow, common_names: dict[str, str]) -> Label | None:
    """Return None if `observation` is unclassified. Raise ValueError for an invalid value."""
    name = _get_label_name(observation, common_names)
    if not name:
        return None
    box = None
    if all(observation[column] for column in _BOX_COLUMNS):
        box = parse_box([parse_number(observation[column]) for column in _BOX_COLUMNS])
    label_source = BY_PERSON
    confidence = None
    if observation["classificationMethod"].lower() == "machine":
        label_source = parse_label_source(observation["classifiedBy"] or "another tool")
        confidence = parse_confidence(observation["classificationProbability"])
    count = parse_count(observation["count"])
    return Label(name, label_source, count=count, confidence=confidence, box=box)


def _get_label_name(observation: SheetRow, common_names: dict[str, str]) -> str | None:
    observation_type = observation["observationType"].lower()
    if observation["cameraSetupType"] and observation_type in ("", "human", "unclassified"):
        return SETUP
    if observation_type in _CATEGORY_TYPES:
        return find_category(observation_type)
    scientific_name = observation["scientificName"]
    tags = _parse_tags(observation["observationTags"])
    if name := tags.get("commonName") or common_names.get(scientific_name, scientific_name):
        return name
    return "animal" if observation_type == "animal" else None


def _parse_tags(text: str) -> dict[str, str]:
    """Parse `key:value | key:value`."""
    tags = (tag.strip().partition(":") for tag in text.split("|"))
    return {key: value for key, _, value in tags}


def _read_table(path: Path, columns: tuple[str, ...]) -> list[SheetRow]:
    headings = {column: column for column in columns}
    return list(read_sheet(path, headings, ["mediaID"], ["deploymentID"]))


def _parse_timestamp(row: SheetRow, column: str) -> float:
    try:
        return datetime.fromisoformat(row[column]).timestamp()
    except ValueError:
        message = f"line {row.line}: the {column} {row[column]!r} is not ISO 8601"
        raise CamtrapError(message) from None


def _read_common_names(descriptor: Path) -> dict[str, str]:
    """Return the English name of each scientific name that has one."""
    if not descriptor.exists():
        return {}
    common_names = {}
    try:
        for taxon in json.loads(read_text(descriptor)).get("taxonomic", []):
            scientific_name = taxon["scientificName"]
            if "eng" in taxon.get("vernacularNames", {}):
                common_names[scientific_name] = str(taxon["vernacularNames"]["eng"])
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise CamtrapError(f"{descriptor} is not a Camtrap DP descriptor: {error}") from error
    return common_names
