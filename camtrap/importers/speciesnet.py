"""Labels in SpeciesNet's JSON, which has one prediction for each image."""

import re
from pathlib import Path
from typing import NamedTuple

from camtrap.domain.labels import Label
from camtrap.importers.json_records import (
    MIN_LABEL_SCORE,
    FileRecord,
    JsonRecord,
    is_json_file,
    load_json,
    require_labels,
)
from camtrap.importers.records import LabelRow, ParsedLabels
from camtrap.utils.spreadsheets import read_text

LABEL_SOURCE = "SpeciesNet"

_TAXONOMY_FIELD_COUNT = 7
# The classes that SpeciesNet predicts when it cannot classify an image.
_UNCLASSIFIED_NAMES = ("no cv result", "animal", "unknown")
# MegaDetector's list of results has the key `images`.
_RESULT_LIST_KEY = re.compile(r'"(images|predictions)"\s*:\s*\[')


class Taxon(NamedTuple):
    """A class that can be a label."""

    name: str
    scientific_name: str | None = None


class _Prediction(FileRecord):
    prediction: str | None = None
    prediction_score: float = 1


class _Results(JsonRecord):
    predictions: list[_Prediction]


def can_read(path: Path) -> bool:
    """Return whether `path` is a JSON file whose results are under the key `predictions`."""
    if not is_json_file(path):
        return False
    match = _RESULT_LIST_KEY.search(read_text(path))
    return match is not None and match[1] == "predictions"


def read_labels(path: Path) -> ParsedLabels:
    """Return a whole-image label for each prediction that scores at least MIN_LABEL_SCORE."""
    rows = []
    for image in load_json(path, _Results).predictions:
        taxon = parse_taxon(image.prediction or "")
        if taxon and image.prediction_score >= MIN_LABEL_SCORE:
            label = Label(taxon.name, LABEL_SOURCE, confidence=min(image.prediction_score, 1))
            rows.append(
                LabelRow(
                    location="",
                    label=label,
                    file=image.file,
                    capture_time=image.capture_time,
                    scientific_name=taxon.scientific_name,
                )
            )
    return require_labels(path, rows, errors=[])


def is_taxonomy(text: str) -> bool:
    """Return whether `text` has the form `id;class;order;family;genus;species;common name`."""
    return text.count(";") == _TAXONOMY_FIELD_COUNT - 1


def parse_taxon(text: str) -> Taxon | None:
    """Parse a taxonomy string or a bare name.

    Returns:
        None if `text` is empty or unclassified, or names a rank above genus, such as `mammal` or
        `cat family`.
    """
    *ranks, name = (field.strip() for field in text.split(";"))
    if name.lower() in _UNCLASSIFIED_NAMES:
        return None
    scientific_name = ""
    if is_taxonomy(text):
        _identifier, class_name, _order, _family, genus, species = ranks
        if class_name and not genus:
            return None
        scientific_name = f"{genus} {species}".strip().capitalize()
    if not (name or scientific_name):
        return None
    return Taxon(name or scientific_name, scientific_name or None)
