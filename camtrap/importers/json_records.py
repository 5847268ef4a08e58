"""What MegaDetector's and SpeciesNet's JSON files have in common."""

from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from camtrap.errors import CamtrapError, format_validation_error
from camtrap.importers.records import LabelRow, ParsedLabels
from camtrap.utils.spreadsheets import read_text

MIN_LABEL_SCORE = 0.5
"""A classification with a lower score is not imported as a label."""


class JsonRecord(BaseModel):
    """A JSON object whose keys are the field names. Other keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class FileRecord(JsonRecord):
    """The keys that identify an image or video."""

    file: str = Field(validation_alias=AliasChoices("file", "filepath"))
    datetime: str | None = None
    exif_metadata: dict[str, Any] | None = None

    @property
    def capture_time(self) -> str:
        """The time as written in the JSON, or "" if there is none."""
        return str(self.datetime or (self.exif_metadata or {}).get("DateTimeOriginal") or "")


def is_json_file(path: Path) -> bool:
    """Return whether `path` has the extension `.json`, in any letter case."""
    return path.suffix.lower() == ".json"


def load_json[Record: JsonRecord](path: Path, record_type: type[Record]) -> Record:
    """Parse `path` as a `record_type`, or raise CamtrapError with the first invalid key."""
    try:
        return record_type.model_validate_json(read_text(path))
    except ValidationError as error:
        reason = format_validation_error(error)
        raise CamtrapError(f"{path} is not MegaDetector or SpeciesNet JSON: {reason}") from error


def require_labels(path: Path, rows: list[LabelRow], errors: list[str]) -> ParsedLabels:
    """Return `rows` and `errors`, or raise CamtrapError if `path` has no classification."""
    if not (rows or errors):
        raise CamtrapError(f"{path} names no species. To use its boxes, give it to `run --boxes`")
    return ParsedLabels(rows, errors)
