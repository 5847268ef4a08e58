"""Changes the known species: applies an edited species table, or imports a species model."""

import logging
from dataclasses import replace
from pathlib import Path

from camtrap.classifiers.prototype.model import SpeciesHead
from camtrap.config import Config
from camtrap.db.classifiers import IMPORTED_MODEL, read_model, write_model
from camtrap.db.connection import Connection, open_for_writing
from camtrap.db.invalidation import increment_label_revision
from camtrap.db.mappings import SPECIES_MAPPING, read_mappings
from camtrap.db.settings import read_scoring_settings
from camtrap.db.species import (
    SpeciesNameResolver,
    clear_mapped_species,
    read_scientific_names,
    rename_species,
    set_mapping,
    set_scientific_name,
)
from camtrap.domain.labels import NOT_SPECIES
from camtrap.errors import CamtrapError
from camtrap.importers.species_table import SpeciesEdit, read_species_edits
from camtrap.pipeline.upgrade import upgrade_state
from camtrap.services.finalization import commit_and_report, open_transaction
from camtrap.utils.progress import Progress
from camtrap.utils.text import normalize_name

logger = logging.getLogger(__name__)

_MAX_MODEL_BYTES = 500_000_000


def import_species_model(config: Config, path: Path) -> list[str]:
    """Store a file from `export model`, replacing any imported before, and return its species.

    Raises:
        CamtrapError: If `path` is no such file, or was fitted to another embedding version.
    """
    head = _load_species_head(path)
    config.state.mkdir(parents=True, exist_ok=True)
    upgrade_state(config, Progress())
    with open_for_writing(config.state) as connection:
        if read_scoring_settings(connection).first_stage_version not in (
            "",
            head.embedding_version,
        ):
            raise CamtrapError(f"{path} was taught with other weights than this station's")
        name_resolver = SpeciesNameResolver(connection)
        names = [name_resolver(name, head.scientific_names.get(name)) for name in head.names]
        write_model(connection, IMPORTED_MODEL, replace(head, names=names).to_bytes())
        increment_label_revision(connection)
        connection.commit()
    return names


def edit_species(config: Config, path: Path, progress: Progress | None = None) -> None:
    """Apply the species table at `path` in one transaction, and report the result to `progress`.

    Raises:
        CamtrapError: If two rows contradict each other, or one would change a category.
    """
    edits, warnings = read_species_edits(path)
    with open_transaction(config) as connection:
        warnings += _apply_edits(connection, edits)
        message = "\n".join([f"Stored the {len(edits):,} rows of {path}.", *warnings])
        commit_and_report(connection, progress or Progress(), message)


def _load_species_head(path: Path) -> SpeciesHead:
    message = f"{path} is not a model from `camtrap export model`"
    if path.stat().st_size > _MAX_MODEL_BYTES:
        raise CamtrapError(f"{message}: it is larger than {_MAX_MODEL_BYTES:,} bytes")
    try:
        return SpeciesHead.from_bytes(path.read_bytes())
    except ValueError as error:
        logger.info("Cannot load the species model %s: %s", path, error)
        raise CamtrapError(message) from error


def _apply_edits(connection: Connection, edits: list[SpeciesEdit]) -> list[str]:
    """Apply `edits`, in any order. Return a message for each consequence to check."""
    name_resolver = SpeciesNameResolver(connection)
    old_mappings = read_mappings(connection)
    edits = [replace(edit, name=name_resolver(edit.name)) for edit in edits]
    _check_consistency(edits)
    edits = [edit for edit in edits if edit.name not in NOT_SPECIES]
    for edit in edits:
        if edit.scientific_name:
            set_scientific_name(connection, edit.name, edit.scientific_name)
    _apply_mappings(connection, edits, old_mappings)
    messages = _apply_renames(connection, [edit for edit in edits if edit.new_name])
    mappings = read_mappings(connection)
    messages += [
        f"{edit.name!r} stays mapped to {mappings[edit.name]}; "
        f"`maps_to` = {SPECIES_MAPPING} reverts that."
        for edit in edits
        if not edit.maps_to and edit.name in old_mappings and edit.name in mappings
    ]
    clear_mapped_species(connection)
    increment_label_revision(connection)
    return messages


def _check_consistency(edits: list[SpeciesEdit]) -> None:
    values: dict[tuple[str, str], str] = {}
    for edit in edits:
        if edit.name in NOT_SPECIES and (edit.new_name or edit.maps_to not in ("", edit.name)):
            raise CamtrapError(
                f"line {edit.line}: the name means the category {edit.name}, "
                "which cannot be renamed or mapped"
            )
        cells = {
            "scientific_name": edit.scientific_name,
            "rename_to": edit.new_name,
            "maps_to": edit.maps_to,
        }
        for column, value in cells.items():
            if value and (previous := values.setdefault((edit.name, column), value)) != value:
                raise CamtrapError(
                    f"line {edit.line}: {edit.name!r} has two values of `{column}`, "
                    f"{previous!r} and {value!r}"
                )


def _apply_mappings(
    connection: Connection, edits: list[SpeciesEdit], old_mappings: dict[str, str]
) -> None:
    """Store each changed mapping, including one that a new scientific name has changed."""
    mappings = read_mappings(connection)
    for edit in edits:
        old_mapping = old_mappings.get(edit.name, SPECIES_MAPPING)
        current_mapping = mappings.get(edit.name, SPECIES_MAPPING)
        maps_to = edit.maps_to or current_mapping
        is_changed = maps_to != old_mapping or maps_to != current_mapping
        # An inferred mapping is stored before a rename, because it depends on the name.
        if is_changed or (edit.new_name and maps_to != SPECIES_MAPPING):
            set_mapping(connection, edit.name, maps_to)


def _apply_renames(connection: Connection, edits: list[SpeciesEdit]) -> list[str]:
    """Rename or merge species. Return a message for each scientific name that is lost."""
    scientific_names = read_scientific_names(connection)
    renames = _resolve_renames(SpeciesNameResolver(connection), edits)
    old_names_by_new: dict[str, list[str]] = {}
    for old_name, new_name in renames.items():
        rename_species(connection, old_name, new_name)
        old_names_by_new.setdefault(new_name, []).append(old_name)
    _rename_imported_species(connection, renames)

    messages = []
    for new_name, old_names in old_names_by_new.items():
        scientific_name = scientific_names.get(new_name)
        if not scientific_name:
            inherited = {scientific_names[old_name] for old_name in old_names} - {None}
            if len(inherited) <= 1:
                continue
            set_scientific_name(connection, new_name, None)
        messages += [
            f"{old_name!r} ({scientific_names[old_name]}) is now {new_name!r}, whose scientific "
            f"name is {scientific_name or 'not set, because the merged species differ'}."
            for old_name in old_names
            if scientific_names[old_name] not in (None, scientific_name)
        ]
    return messages


def _resolve_renames(
    name_resolver: SpeciesNameResolver, edits: list[SpeciesEdit]
) -> dict[str, str]:
    """Return the new name of each old name, with one spelling for each new name."""
    new_spellings: dict[str, str] = {}
    renames = {}
    for edit in edits:
        new_name = name_resolver.find_stored_name(edit.new_name)
        if new_name in NOT_SPECIES:
            raise CamtrapError(f"line {edit.line}: {edit.new_name!r} cannot be a species")
        if new_name is None or new_name == edit.name:
            new_name = new_spellings.setdefault(normalize_name(edit.new_name), edit.new_name)
        if new_name != edit.name:
            renames[edit.name] = new_name
    for old_name, new_name in renames.items():
        if new_name in renames:
            raise CamtrapError(
                f"{old_name!r} is renamed to {new_name!r}, which is renamed to "
                f"{renames[new_name]!r}: give each its final name, or rename in two steps"
            )
    return renames


def _rename_imported_species(connection: Connection, renames: dict[str, str]) -> None:
    if renames and (content := read_model(connection, IMPORTED_MODEL)):
        head = SpeciesHead.from_bytes(content)
        head = replace(head, names=[renames.get(name, name) for name in head.names])
        write_model(connection, IMPORTED_MODEL, head.to_bytes())
