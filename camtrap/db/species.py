"""The survey's species: one spelling for each, and its scientific name."""

import csv
import unicodedata
from functools import cache
from importlib.resources import files

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.detections import resolve_detections
from camtrap.db.invalidation import increment_media_camera_revisions
from camtrap.db.labels import record_label_changes
from camtrap.db.mappings import infer_mapping, read_mappings, resolve_name
from camtrap.db.predictions import clear_predicted_species, rename_predicted_species
from camtrap.db.schema import detections, labels, species
from camtrap.domain.category_words import load_category_synonyms
from camtrap.domain.labels import NOT_SPECIES
from camtrap.errors import CamtrapError
from camtrap.utils.text import normalize_name

_MAX_NAME_LENGTH = 200
_QUOTED_NAME_LENGTH = 40


def read_species_table(connection: Connection) -> dict[str, str | None]:
    """Return the scientific name of each species. Names mapped to a category are omitted."""
    mappings = read_mappings(connection)
    return {
        name: scientific_name
        for name, scientific_name in read_scientific_names(connection).items()
        if name not in mappings
    }


def read_scientific_names(connection: Connection) -> dict[str, str | None]:
    """Return the scientific name of every name in the table, mapped or not."""
    rows = connection.execute(select(species).order_by(species.c.name))
    return {row.name: row.scientific_name for row in rows}


class SpeciesNameResolver:
    """Resolves a name from user input to its stored spelling, and adds new species.

    Calling it returns the name to store, such as `hiker`. `find_name` returns what a name resolves
    to, such as `person`.
    """

    def __init__(self, connection: Connection) -> None:
        """Read the species table. Only calling the resolver writes to `connection`."""
        self._connection = connection
        self._scientific_names = read_scientific_names(connection)
        self._mappings = read_mappings(connection)
        self._stored_names = {
            normalize_name(scientific_name): name
            for name, scientific_name in self._scientific_names.items()
            if scientific_name
        }
        self._stored_names |= {normalize_name(name): name for name in self._scientific_names}
        self._stored_names |= load_category_synonyms()
        self._cache: dict[tuple[str, str | None], str] = {}

    def find_name(self, text: str) -> str | None:
        """Return the species or category that `text` denotes, or None if it is unknown."""
        name = self.find_stored_name(text)
        return name and resolve_name(name, self._mappings)

    def find_stored_name(self, text: str) -> str | None:
        """Return the stored spelling of a common or scientific name, or None if it is unknown."""
        return self._stored_names.get(normalize_name(text))

    def __call__(self, text: str, scientific_name: str | None = None) -> str:
        """Return the name to store for `text`, and add it to the species table if it is new."""
        key = text, scientific_name
        if key not in self._cache:
            self._cache[key] = self._add_name(validate_name(text), scientific_name)
        return self._cache[key]

    def _add_name(self, text: str, scientific_name: str | None) -> str:
        name = self.find_stored_name(text) or self.find_stored_name(scientific_name or "") or text
        if name in NOT_SPECIES or self._scientific_names.get(name):
            return name
        scientific_name = scientific_name or _load_bundled_names().get(normalize_name(name))
        is_new = name not in self._scientific_names
        if is_new and (category := infer_mapping(name, scientific_name)):
            self._mappings[name] = category
        self._scientific_names[name] = scientific_name
        set_scientific_name(self._connection, name, scientific_name)
        for spelling in filter(None, (name, scientific_name)):
            self._stored_names.setdefault(normalize_name(spelling), name)
        return name


def validate_name(text: str) -> str:
    """Return `text` in Unicode NFC with single spaces.

    Raises:
        CamtrapError: If it is empty, too long or not printable.
    """
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if not normalize_name(name) or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
        raise CamtrapError(
            f"{name[:_QUOTED_NAME_LENGTH]!r} cannot be a name: give 1 to {_MAX_NAME_LENGTH} letters"
        )
    return name


def set_scientific_name(connection: Connection, name: str, scientific_name: str | None) -> None:
    """Set the scientific name of `name`, and add the species if necessary."""
    values = {"scientific_name": scientific_name}
    statement = insert(species).values(name=name, **values)
    connection.execute(statement.on_conflict_do_update(["name"], set_=values))


def set_mapping(connection: Connection, name: str, maps_to: str) -> None:
    """Set `species.maps_to`, and update the detections of all media labelled `name`."""
    connection.execute(update(species).filter_by(name=name).values(maps_to=maps_to))
    query = select(labels.c.media_id).filter_by(name=name).distinct()
    record_label_changes(connection, connection.scalars(query).all())


def clear_mapped_species(connection: Connection) -> None:
    """Update predictions and detections whose species has since been mapped to a category."""
    if not (mappings := read_mappings(connection)):
        return
    media_ids = clear_predicted_species(connection, mappings.keys())
    # A newer release can map a name that an older one resolved as a species.
    query = select(detections.c.media_id).where(detections.c.species.in_(mappings))
    media_ids.update(connection.scalars(query))
    resolve_detections(connection, sorted(media_ids))
    increment_media_camera_revisions(connection, media_ids)


def rename_species(connection: Connection, old_name: str, new_name: str) -> None:
    """Rename a species, or merge it into `new_name`, which inherits a missing scientific name."""
    old_row = connection.execute(delete(species).filter_by(name=old_name).returning(species)).one()
    statement = insert(species).values(
        name=new_name, scientific_name=old_row.scientific_name, maps_to=old_row.maps_to
    )
    inherited = func.coalesce(species.c.scientific_name, statement.excluded.scientific_name)
    connection.execute(
        statement.on_conflict_do_update(["name"], set_={"scientific_name": inherited})
    )
    predicted_ids = rename_predicted_species(connection, old_name, new_name)
    renaming = update(labels).filter_by(name=old_name).values(name=new_name)
    labelled_ids = set(connection.scalars(renaming.returning(labels.c.media_id)))
    resolve_detections(connection, sorted(predicted_ids - labelled_ids))
    record_label_changes(connection, sorted(labelled_ids))


@cache
def _load_bundled_names() -> dict[str, str]:
    """Return scientific names by normalized name, for the common names that are unambiguous."""
    text = files(__package__).joinpath("scientific_names.csv").read_text("utf-8")
    return {normalize_name(name): row[-1] for row in csv.reader(text.splitlines()) for name in row}
