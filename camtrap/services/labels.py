"""Imports labels from a file or directory, and undoes an import."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from camtrap.config import Config
from camtrap.db.connection import Connection, open_for_reading
from camtrap.db.labels import add_labels, begin_action, delete_empty_action, undo_action
from camtrap.db.mappings import read_mappings, resolve_name
from camtrap.db.species import SpeciesNameResolver, read_scientific_names, read_species_table
from camtrap.domain.boxes import Box
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.importers.matching import MatchedLabels, match_labels
from camtrap.importers.records import LabelRow
from camtrap.importers.registry import read_labels
from camtrap.services.finalization import ensure_finalized, open_transaction
from camtrap.services.species_report import format_mappings
from camtrap.utils.progress import Progress
from camtrap.utils.text import normalize_name

logger = logging.getLogger(__name__)

_MEDIA_PER_TRANSACTION = 5000
_MAX_SPECIES = 5000
_MAX_REPORTED_ERRORS = 20


@dataclass(frozen=True)
class ImportSummary:
    """The result of `import_labels`."""

    action: int | None
    """The number that `undo_labels` takes, or None if no label changed."""
    media_count: int
    changed_count: int
    labels: Counter[str]
    """The number of images and videos with each species or category."""
    unapplied: list[str]
    """One message for each row that is not applied."""
    warnings: list[str]
    """Values that are not stored as they were written, although their rows are applied."""


class _LabelKey(NamedTuple):
    """Labels of one image or video with the same key are duplicates."""

    name: str
    label_source: str
    frame_number: int
    box: Box | None


def import_labels(config: Config, path: Path, progress: Progress) -> ImportSummary:
    """Store the labels at `path` as one action. The classifier is refitted at finalization.

    Raises:
        CamtrapError: If `path` is invalid, or none of its rows can be applied.
    """
    parsed = read_labels(path)
    ensure_finalized(config, progress, require_species=False)
    with open_for_reading(config.state) as connection:
        if not connection:
            raise CamtrapError(f"no picture has been read into {config.state}: `camtrap run` first")
        matched, match_errors = match_labels(connection, parsed.rows)
    errors = parsed.errors + match_errors
    if not matched:
        for message in errors[:_MAX_REPORTED_ERRORS]:
            progress.report_message(message)
        reason = "can be applied" if errors else "has a species that the model did not give it"
        raise CamtrapError(f"no row of {path} {reason}")

    with open_transaction(config) as connection:
        labels_by_media, value_warnings = _resolve_rows(connection, matched)
        if len(read_species_table(connection)) > _MAX_SPECIES:
            raise CamtrapError(
                f"{path} names over {_MAX_SPECIES:,} species: is that the right column?"
            )
        mappings = read_mappings(connection)
        action = begin_action(connection, f"the labels of {path.name!r}")
    changed_count = _store_labels(config, action, labels_by_media, progress)
    logger.info("Action %d changed the labels of %d media from %s", action, changed_count, path)

    label_counts = Counter[str]()
    used_mappings: dict[str, str] = {}
    for labels in labels_by_media.values():
        names = {label.name for label in labels}
        label_counts.update({resolve_name(name, mappings) for name in names})
        used_mappings |= {name: mappings[name] for name in names if name in mappings}
    return ImportSummary(
        action=action if changed_count else None,
        media_count=len(labels_by_media),
        changed_count=changed_count,
        labels=label_counts,
        unapplied=errors,
        warnings=[*format_mappings(used_mappings), *parsed.warnings, *value_warnings],
    )


def undo_labels(config: Config, action: int) -> None:
    """Delete the labels of `action`, and restore those that it replaced."""
    with open_transaction(config) as connection:
        undo_action(connection, action)


def _resolve_rows(
    connection: Connection, matched: MatchedLabels
) -> tuple[dict[str, list[Label]], list[str]]:
    """Add new species to the table, and merge the rows of each image or video.

    Returns:
        The labels to store by media id, and a warning for each value that they omit.
    """
    name_resolver = SpeciesNameResolver(connection)

    def get_stored_label(row: LabelRow) -> Label:
        return replace(row.label, name=name_resolver(row.label.name, row.scientific_name))

    row_labels = {media_id: list(map(get_stored_label, rows)) for media_id, rows in matched.items()}
    scientific_names = read_scientific_names(connection)
    labels_by_media = {}
    warnings: dict[LabelRow | tuple[str, str | None], str] = {}
    for media_id, rows in matched.items():
        merged = _merge_labels(row_labels[media_id])
        labels_by_media[media_id] = list(merged.values())
        for row, label in zip(rows, row_labels[media_id], strict=True):
            if warning := _check_stored_label(row, merged.get(_get_label_key(label))):
                warnings[row] = warning
            if warning := _check_scientific_name(row, label.name, scientific_names.get(label.name)):
                warnings.setdefault((label.name, row.scientific_name), warning)
    return labels_by_media, list(warnings.values())


def _merge_labels(labels: list[Label]) -> dict[_LabelKey, Label]:
    """Keep the highest count of duplicates, which copies of an image cause.

    A whole-image blank is dropped if the same source gave the image another whole-image label.
    """
    by_count = sorted(labels, key=lambda label: label.count or 0)
    merged = {_get_label_key(label): label for label in by_count}
    for label in labels:
        if label.name != "blank" and not label.box:
            merged.pop(_get_label_key(label)._replace(name="blank"), None)
    return merged


def _get_label_key(label: Label) -> _LabelKey:
    return _LabelKey(label.name, label.source, label.frame, label.box)


def _check_stored_label(row: LabelRow, stored: Label | None) -> str | None:
    """Return a warning if merging dropped the label of `row` or replaced its count."""
    location = row.location or row.file
    if not stored:
        return f"{location}: {row.label.name!r} is not stored; another row has an animal"
    if row.label.count not in (None, stored.count):
        return (
            f"{location}: the count {row.label.count} is not stored; another row has {stored.count}"
        )
    return None


def _check_scientific_name(row: LabelRow, name: str, stored: str | None) -> str | None:
    """Return a warning if the scientific name of `row` differs from the one stored for `name`."""
    if not (stored and row.scientific_name):
        return None
    if normalize_name(stored) == normalize_name(row.scientific_name):
        return None
    return (
        f"{row.location or row.file}: {name!r} keeps its scientific name {stored}, not "
        f"{row.scientific_name}; `camtrap species TABLE` changes it"
    )


def _store_labels(
    config: Config, action: int, labels_by_media: dict[str, list[Label]], progress: Progress
) -> int:
    """Return the number of changed media. Several transactions let a daemon write in between."""
    changed_count = 0
    try:
        for batch in batched(labels_by_media.items(), _MEDIA_PER_TRANSACTION, strict=False):
            with open_transaction(config) as connection:
                changed_count += add_labels(connection, action, dict(batch))
    except KeyboardInterrupt:
        progress.report_message(
            "Interrupted: some labels may be stored. Run `camtrap teach` on the file again for the "
            f"rest, or `camtrap teach --undo {action}` to take them back."
        )
        raise
    if not changed_count:
        with open_transaction(config) as connection:
            delete_empty_action(connection, action)
    return changed_count
