"""MegaDetector's JSON: its classifications as labels, and its detections as imported boxes."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, Field

from camtrap.domain.category_words import find_category
from camtrap.domain.detections import CATEGORIES, DEFAULT_THRESHOLD
from camtrap.domain.imported_boxes import ImportedBox
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.importers import speciesnet
from camtrap.importers.json_records import (
    MIN_LABEL_SCORE,
    FileRecord,
    JsonRecord,
    is_json_file,
    load_json,
    require_labels,
)
from camtrap.importers.records import LabelRow, ParsedLabels, parse_box
from camtrap.importers.speciesnet import Taxon

LABEL_SOURCE = "MegaDetector"

_MIN_BOX_CONFIDENCE = 0.05


class BoxEntry(NamedTuple):
    """The usable boxes of one image or video."""

    file: str
    capture_time: str
    """As written in the JSON, or "" if it has none."""
    boxes: list[ImportedBox]


class _Detection(JsonRecord):
    category: str
    label: str | None = None
    conf: float = Field(ge=0, le=1)
    bbox: list[float] = Field(min_length=4, max_length=4)
    frame_number: int = 0
    classifications: list[tuple[str, float]] | None = None
    """Class ids and scores, best first."""

    @property
    def is_whole_image(self) -> bool:
        """Classifiers and `export megadetector` write this box for a result without a location."""
        return self.bbox == [0, 0, 1, 1] or self.label == "whole_image_classification"


class _Image(FileRecord):
    detections: list[_Detection] | None = None
    """None if the detector could not read the file."""


class _Results(JsonRecord):
    # SpeciesNet's `predictions` include MegaDetector's detections, so `run --boxes` reads both.
    images: list[_Image] = Field(validation_alias=AliasChoices("images", "predictions"))
    info: dict[str, Any] = Field(default={})
    detection_categories: dict[str, str] = Field(
        default={"1": "animal", "2": "person", "3": "vehicle"}
    )
    classification_categories: dict[str, str] = Field(default={})
    classification_category_descriptions: dict[str, str] = Field(default={})

    def get_label_source(self) -> str:
        """Return the name of the tool that classified the boxes."""
        models = f"{self.info.get('classifier', '')} {self.info.get('detector', '')}"
        return speciesnet.LABEL_SOURCE if "speciesnet" in models.lower() else LABEL_SOURCE

    def get_category_name(self, detection: _Detection) -> str:
        """Return the file's name for the category of `detection`, or its id if it has none."""
        if detection.label:
            return detection.label
        return self.detection_categories.get(detection.category, detection.category)

    def get_taxon(self, class_id: str) -> Taxon | None:
        """Return the taxon of `class_id`, or raise ValueError if the file does not define it."""
        name = self.classification_categories.get(class_id)
        description = self.classification_category_descriptions.get(class_id)
        if name is None and description is None:
            raise ValueError(f"`classification_categories` has no {class_id!r}")
        if description and speciesnet.is_taxonomy(description):
            return speciesnet.parse_taxon(description)
        return speciesnet.parse_taxon(name or "")


def can_read(path: Path) -> bool:
    """Return True for any JSON file."""
    return is_json_file(path)


def read_labels(path: Path) -> ParsedLabels:
    """Return a label for each confident detection whose best class scores MIN_LABEL_SCORE."""
    results = load_json(path, _Results)
    label_source = results.get_label_source()
    rows = []
    errors = []
    for image in results.images:
        for detection in image.detections or []:
            try:
                if row := _build_label_row(results, image, detection, label_source):
                    rows.append(row)
            except ValueError as error:
                errors.append(f"{image.file}: {error}")
    return require_labels(path, rows, errors)


def read_batch_boxes(path: Path) -> tuple[list[BoxEntry], Counter[str]]:
    """Return an entry for each image that the detector read, and the skipped boxes by reason."""
    results = load_json(path, _Results)
    entries = []
    skip_counts = Counter[str]()
    for image in results.images:
        if image.detections is None:
            continue
        try:
            boxes = _convert_detections(results, image.detections, skip_counts)
        except ValueError as error:
            raise CamtrapError(f"{path}: {image.file}: {error}") from error
        entries.append(BoxEntry(image.file, image.capture_time, boxes))
    return entries, skip_counts


def _build_label_row(
    results: _Results, image: _Image, detection: _Detection, label_source: str
) -> LabelRow | None:
    """Return None if `detection` is no label. Raise ValueError if its class or box is invalid."""
    if not detection.classifications or detection.conf < DEFAULT_THRESHOLD:
        return None
    class_id, score = detection.classifications[0]
    taxon = results.get_taxon(class_id)
    if not taxon or score < MIN_LABEL_SCORE:
        return None
    # A species classifier also runs on the crops of people and vehicles.
    category = find_category(results.get_category_name(detection))
    if category in ("person", "vehicle") and not find_category(taxon.name):
        taxon = Taxon(category)
    frame_number = 0 if detection.is_whole_image else detection.frame_number
    box = None if detection.is_whole_image else parse_box(detection.bbox)
    return LabelRow(
        location="",
        label=Label(
            taxon.name, label_source, confidence=min(score, 1), frame=frame_number, box=box
        ),
        file=image.file,
        capture_time=image.capture_time,
        scientific_name=taxon.scientific_name,
    )


def _convert_detections(
    results: _Results, detections: list[_Detection], skip_counts: Counter[str]
) -> list[ImportedBox]:
    """Return the usable boxes by frame and confidence, and count the others in `skip_counts`."""
    boxes = []
    for detection in sorted(detections, key=lambda box: (box.frame_number, -box.conf)):
        _, _, width, height = detection.bbox
        if detection.conf < _MIN_BOX_CONFIDENCE or min(width, height) <= 0:
            continue
        category_name = results.get_category_name(detection)
        category = find_category(category_name)
        if category == "animal" and "animal" not in category_name.lower():
            category = None  # As a detector's category, `unknown` need not be an animal.
        if detection.is_whole_image:
            skip_counts["results for a whole image"] += 1
        elif category not in CATEGORIES:
            skip_counts[f"boxes of the unknown category {category_name!r}"] += 1
        else:
            box = parse_box(detection.bbox)
            boxes.append(ImportedBox(detection.frame_number, category, detection.conf, *box))
    return boxes
