"""Resolves names in the species table that denote a category, such as `hiker`.

Labels keep the name that was entered, so changing a mapping changes past and future labels alike.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, select

from camtrap.db.rows import decode_label
from camtrap.db.schema import IS_ACTIVE_LABEL, labels, species
from camtrap.domain.category_words import SETUP, find_category
from camtrap.domain.labels import Label

SPECIES_MAPPING = "species"
"""The `maps_to` of a name that is a species although `find_category` recognizes it."""

_SELECT_ACTIVE_LABELS = (
    select(labels)
    .where(labels.c.media_id.in_(bindparam("media_ids")), IS_ACTIVE_LABEL)
    .order_by(labels.c.id)
)


def read_mappings(connection: Connection) -> dict[str, str]:
    """Return the category of each name that is not a species: SETUP or one of NOT_SPECIES."""
    mappings = {}
    for name, scientific_name, maps_to in connection.execute(
        select(*species.c["name", "scientific_name", "maps_to"])
    ):
        category = maps_to or infer_mapping(name, scientific_name)
        if category and category != SPECIES_MAPPING:
            mappings[name] = category
    return mappings


def read_mapped_labels(connection: Connection, media_ids: Sequence[str]) -> dict[str, list[Label]]:
    """Return the active labels with mappings applied. Unlabelled media are omitted."""
    labels_by_media = defaultdict[str, list[Label]](list)
    for row in connection.execute(_SELECT_ACTIVE_LABELS, {"media_ids": media_ids}):
        labels_by_media[row.media_id].append(decode_label(row))
    if not labels_by_media:
        return {}
    mappings = read_mappings(connection)
    return {
        media_id: apply_mappings(media_labels, mappings)
        for media_id, media_labels in labels_by_media.items()
    }


def find_setup_media(connection: Connection) -> set[str]:
    """Return the ids of the media that have an active label mapped to SETUP."""
    names = [name for name, category in read_mappings(connection).items() if category == SETUP]
    query = select(labels.c.media_id).where(labels.c.name.in_(names), IS_ACTIVE_LABEL)
    return set(connection.scalars(query))


def infer_mapping(name: str, scientific_name: str | None) -> str | None:
    """Return the category that applies while `maps_to` is NULL."""
    if scientific_name and find_category(scientific_name) == "person":
        return "person"
    return find_category(name)


def format_mapping(
    name: str, scientific_name: str | None, mappings: Mapping[str, str]
) -> str | None:
    """Return the `maps_to` cell of the exported species table."""
    if category := mappings.get(name):
        return "unknown" if category == "animal" else category
    return SPECIES_MAPPING if infer_mapping(name, scientific_name) else None


def resolve_name(name: str, mappings: Mapping[str, str]) -> str:
    """Return a species or one of NOT_SPECIES. A set-up image counts as a person."""
    resolved = mappings.get(name, name)
    return "person" if resolved == SETUP else resolved


def apply_mappings(media_labels: Iterable[Label], mappings: Mapping[str, str]) -> list[Label]:
    """Apply `mappings` to the labels of one image or video.

    Labels that resolve to the same name are merged, and their counts added. A whole-image blank is
    dropped if the same source gave another whole-image label.
    """
    merged: dict[Label, Label] = {}
    for original in media_labels:
        label = replace(original, name=resolve_name(original.name, mappings))
        key = replace(label, count=None, confidence=None)
        if label.name == "blank":
            label = replace(label, count=None)
        elif key in merged and not label.box:
            total_count = (merged[key].count or 0) + (label.count or 0)
            label = replace(label, count=total_count or None)
        merged[key] = label
    non_blank_sources = {
        label.source for label in merged if label.name != "blank" and not label.box
    }
    return [
        label
        for label in merged.values()
        if label.name != "blank" or label.box or label.source not in non_blank_sources
    ]
