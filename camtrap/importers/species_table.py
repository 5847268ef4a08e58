"""Reads an edited copy of `export species`."""

from dataclasses import dataclass
from pathlib import Path

from camtrap.db.mappings import SPECIES_MAPPING, infer_mapping
from camtrap.db.species import validate_name
from camtrap.domain.category_words import find_category
from camtrap.errors import CamtrapError
from camtrap.utils.spreadsheets import SheetRow, format_unused_columns, read_sheet
from camtrap.utils.text import normalize_name

_HEADINGS = {
    "name": "common name, species, name, vernacular name, english name",
    "scientific_name": "scientific name, latin name, latin, binomial",
    "rename_to": "rename to, new name",
    "maps_to": "maps to, map to",
}


@dataclass(frozen=True)
class SpeciesEdit:
    """One row of the table. An empty value changes nothing."""

    line: int
    name: str
    scientific_name: str
    new_name: str
    maps_to: str
    """A category, SPECIES_MAPPING or ""."""


def read_species_edits(path: Path) -> tuple[list[SpeciesEdit], list[str]]:
    """Return the rows of the species table at `path`, and warnings about unused columns."""
    warnings: list[str] = []
    rows = list(read_sheet(path, _HEADINGS, ["name"], warnings=warnings))
    edits = []
    for row in rows:
        try:
            if any(row[column] for column in _HEADINGS):
                edits.append(_parse_edit(row))
        except CamtrapError as error:
            raise CamtrapError(f"{path}, line {row.line}: {error}") from error
    if rows and rows[0].columns.keys() == {"name"} and len(rows[0].header) > 1:
        raise CamtrapError(
            f"{path} has no column `scientific_name`, `rename_to` or `maps_to`; "
            f"its columns are {', '.join(rows[0].header)}"
        )
    return edits, warnings + format_unused_columns(rows)


def _parse_edit(row: SheetRow) -> SpeciesEdit:
    if not row["name"]:
        raise CamtrapError("`common_name` is empty")
    name, scientific_name, new_name = (
        row[column] and validate_name(row[column])
        for column in ("name", "scientific_name", "rename_to")
    )
    maps_to = normalize_name(row["maps_to"])
    if maps_to and maps_to != SPECIES_MAPPING:
        maps_to = find_category(maps_to) or ""
        if not maps_to:
            raise CamtrapError(
                f"`maps_to` must be person, vehicle, blank, unknown, set-up or {SPECIES_MAPPING}, "
                f"got {row['maps_to']!r}; `rename_to` merges one species into another"
            )
    # Renaming to a category is a mapping, which keeps the name and can be reverted.
    if new_name and maps_to != SPECIES_MAPPING and (category := infer_mapping(new_name, None)):
        if maps_to not in ("", category):
            raise CamtrapError(f"`rename_to` {new_name!r} contradicts `maps_to` {maps_to!r}")
        new_name, maps_to = "", category
    return SpeciesEdit(row.line, name, scientific_name, new_name, maps_to)
