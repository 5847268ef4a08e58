"""Labels in a CSV file or a workbook: a user's table, Timelapse's, or one of camtrap's exports."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from camtrap.domain.boxes import Box
from camtrap.domain.detections import BY_MODEL, BY_PERSON, CATEGORIES
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.importers.path_index import is_absolute, split_path
from camtrap.importers.records import (
    LabelRow,
    ParsedLabels,
    parse_box,
    parse_confidence,
    parse_count,
    parse_label_source,
)
from camtrap.utils.spreadsheets import SheetRow, format_unused_columns, parse_number, read_sheet

# Timelapse's `Species2` to `Species5`, with their counts.
_EXTRA_SPECIES_NUMBERS = range(2, 6)
_BOX_COLUMNS = ("x", "y", "width", "height")
_HEADINGS = {
    "file": "file, file path, path, file name, image, image path, image name, photo, picture",
    "directory": "relative path, directory, folder",
    "root_directory": "root folder",
    "media_id": "media_id",
    "camera": "camera, camera id, camera name",
    "station": "station, site, station id, site id, deployment id, location",
    "model_species": "model_species",
    "captured_at": (
        "captured_at, date time, date time original, timestamp, capture time, date taken"
    ),
    "date": "date",
    "time": "time",
    "species": "species, species 1, species name, common name, label, animal, scientific name",
    "scientific_name": "scientific name, latin name",
    "category": "category",
    "count": "count, count 1, species count, species 1 count, number, individuals, group size, n",
    "empty": "empty, blank",
    "labelled_by": "labelled_by",
    "species_confidence": "species_confidence",
    "frame_number": "frame_number",
    **{column: column for column in _BOX_COLUMNS},
    **{f"species {n}": f"species {n}" for n in _EXTRA_SPECIES_NUMBERS},
    **{f"count {n}": f"count {n}, species {n} count" for n in _EXTRA_SPECIES_NUMBERS},
}
# Columns that `export detections` or Timelapse fill.
_GENERATED_COLUMNS = (
    "status",
    "source",
    "time_source",
    "confidence",
    "single_frame_confidence",
    "failure",
    "offset_seconds",
    "raw_captured_at",
    "time_warning",
    "sequence_number",
    "sequence_length",
    "temperature_c",
    "deployment",
    "DeleteFlag",
)
_TRUE_VALUES = ("true", "yes", "1", "x")


class _SpeciesCell(NamedTuple):
    """The text of a species cell, which may list several species, and of its count cell."""

    text: str
    count_text: str


def can_read(path: Path) -> bool:
    """Return True for anything but a directory, since delimited text has many extensions."""
    return not path.is_dir()


def read_labels(path: Path) -> ParsedLabels:
    """Return one row for each name on each image or box. Identical lines are read once."""
    warnings: list[str] = []
    required_columns = ["file", "media_id"], ["species"]
    sheet_rows = list(read_sheet(path, _HEADINGS, *required_columns, warnings=warnings))
    label_rows: dict[LabelRow, LabelRow] = {}
    seen_cells = set[tuple[str, ...]]()
    errors = []
    for sheet_row in sheet_rows:
        if (cells := tuple(sheet_row.cells)) in seen_cells:
            continue
        seen_cells.add(cells)
        try:
            for label_row in _parse_row(sheet_row, warnings):
                _merge_row(label_rows, label_row)
        except (ValueError, CamtrapError) as error:
            errors.append(f"line {sheet_row.line}: {error}")
    column_warnings = format_unused_columns(sheet_rows, _GENERATED_COLUMNS)
    return ParsedLabels(list(label_rows.values()), errors, column_warnings + warnings)


def _merge_row(rows: dict[LabelRow, LabelRow], row: LabelRow) -> None:
    """Add `row` to `rows`. Counts of one species, such as its females and its young, are summed."""
    label = row.label
    key = replace(row, location="", label=replace(label, count=None))
    previous = rows.get(key)
    if previous and previous.label.count and not label.box:
        row = replace(row, label=replace(label, count=previous.label.count + (label.count or 0)))
    rows[key] = row


def _parse_row(row: SheetRow, warnings: list[str]) -> Iterator[LabelRow]:
    """Yield the row's labels, and append to `warnings` for each value that none of them holds."""
    label_source, cells = _read_species_cells(row)
    if not cells:
        return
    if not (row["file"] or row["media_id"]):
        raise ValueError(f"{cells[0].text} has no file")
    box = _parse_box_columns(row)
    frame_number = (parse_count(row["frame_number"]) or 0) if box else 0
    confidence = None if label_source == BY_PERSON else parse_confidence(row["species_confidence"])
    for cell in cells:
        names = _split_names(cell.text)
        count_text = cell.count_text
        scientific_name = row["scientific_name"] if cell.text == cells[0].text else ""
        if len(names) > 1:
            warnings += _format_shared_values(row.line, cell, scientific_name)
            count_text = scientific_name = ""
        count = parse_count(count_text)
        for name in names:
            yield LabelRow(
                location=f"line {row.line}",
                label=Label(name, label_source, count, confidence, frame_number, box),
                file=_join_path(row["directory"], row["file"]),
                media_id=row["media_id"],
                camera=row["camera"],
                station=row["station"],
                capture_time=row["captured_at"] or f"{row['date']} {row['time']}".strip(),
                scientific_name=scientific_name or None,
                root_directory=row["root_directory"],
            )


def _read_species_cells(row: SheetRow) -> tuple[str, list[_SpeciesCell]]:
    """Return the row's label source, and the cells that are labels."""
    label_source = parse_label_source(row["labelled_by"])
    cells = [_SpeciesCell(row["species"] or row["scientific_name"], row["count"])]
    cells += [_SpeciesCell(row[f"species {n}"], row[f"count {n}"]) for n in _EXTRA_SPECIES_NUMBERS]
    cells = [cell for cell in cells if cell.text]
    if label_source == BY_MODEL:
        # In an export, only a name or a count that the user has since entered is a label.
        label_source = BY_PERSON
        cells = [cell for cell in cells if cell.text != row["model_species"] or cell.count_text]
        is_category_label = bool(row["count"]) and row["category"] in CATEGORIES
    else:
        is_category_label = bool(row["labelled_by"] and row["category"])

    if cells:
        return label_source, cells
    if is_category_label:
        return label_source, [_SpeciesCell(row["category"], row["count"])]
    if row["empty"].lower() in _TRUE_VALUES:
        return label_source, [_SpeciesCell("blank", count_text="")]
    if (raw_name := row.get_raw_text("species")).lower() in ("none", "?"):
        raise ValueError(f"the species {raw_name!r} is ambiguous; write `blank` or `unknown`")
    if parse_count(row["count"]):
        raise ValueError(f"the count {row['count']} has no species")
    return label_source, []


def _parse_box_columns(row: SheetRow) -> Box | None:
    values = [row[column] for column in _BOX_COLUMNS]
    if all(values):
        return parse_box([parse_number(value) for value in values])
    # A table with only some of the columns uses them for something else, such as the image size.
    if any(values) and all(column in row.columns for column in _BOX_COLUMNS):
        raise ValueError(f"its box has no `{_BOX_COLUMNS[values.index('')]}`")
    return None


def _split_names(text: str) -> list[str]:
    """Split a cell such as `fox; deer`. Text that starts like a formula is one name."""
    if text.startswith(("=", "+")):
        return [text]
    names = [name.strip() for name in re.split(r"[;|+]| & ", text)]
    return [name for name in names if name] or [text]


def _format_shared_values(line: int, cell: _SpeciesCell, scientific_name: str) -> list[str]:
    """Return a warning for each value that cannot be assigned to one of the species in `cell`."""
    values = []
    if cell.count_text.strip("0"):
        values.append(f"count {cell.count_text!r}")
    if scientific_name not in ("", cell.text):
        values.append(f"scientific name {scientific_name!r}")
    return [
        f"line {line}: the {value} is not stored, because {cell.text!r} is several species; "
        "use one row for each"
        for value in values
    ]


def _join_path(directory: str, file: str) -> str:
    """Prefix `file` with `directory`, unless it is absolute or already includes that directory."""
    file_parts = split_path(file)
    directory_parts = split_path(directory)
    if not directory_parts or is_absolute(file_parts):
        return file
    if len(file_parts) > 1 and directory_parts[-1] in file_parts:
        overlap = directory_parts[-file_parts.index(directory_parts[-1]) - 1 :]
        if overlap != file_parts[: len(overlap)] or len(overlap) == len(directory_parts):
            return file
        return "/".join((*directory_parts[: -len(overlap)], file))
    return f"{directory}/{file}"
