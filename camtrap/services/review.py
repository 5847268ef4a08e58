"""A reviewer's corrections to events, boxes, relations and zones.

Each function is one transaction. It raises ConflictError, and stores nothing, if it would overwrite
something that the reviewer has not seen.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

from camtrap.config import Config
from camtrap.db.blank_propagation import Propagation, get_propagation
from camtrap.db.conflicts import ConflictError, get_label_revisions
from camtrap.db.connection import Connection
from camtrap.db.labels import (
    add_labels,
    begin_action,
    delete_empty_action,
    find_overlapping_action,
    get_person_labels,
    undo_action,
)
from camtrap.db.mappings import read_mappings, resolve_name
from camtrap.db.media_query import MediaQuery
from camtrap.db.relation_labels import RelationLabel, add_relation_label, list_relation_labels_since
from camtrap.db.results import MediaResult, read_media_results
from camtrap.db.species import SpeciesNameResolver, validate_name
from camtrap.db.survey import list_cameras
from camtrap.db.zones import read_zones, save_zone
from camtrap.domain.boxes import is_same_box
from camtrap.domain.detections import BY_PERSON
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError
from camtrap.services.detection_refs import DetectionRef
from camtrap.services.finalization import open_transaction
from camtrap.services.relabelling import (
    FrameBox,
    Selection,
    compute_labels,
    select_by_box,
    select_by_name,
)
from camtrap.services.survey_index import open_existing_database
from camtrap.utils.text import escape_undecodable, normalize_name

logger = logging.getLogger(__name__)

_QUERY_BATCH_SIZE = 500


@dataclass(frozen=True, kw_only=True)
class Correction:
    """A new name for some detections, and the state that the reviewer based it on."""

    name: str
    reviewer: str
    revisions: Mapping[str, str]
    """By media id, as the reviewer saw them. Media without one must not lose a person's label."""
    count: int | None = None
    displayed_name: str | None = None
    """The name that the reviewer saw."""


@dataclass(frozen=True)
class StoredCorrection:
    """The outcome of a correction, with the label revisions that follow it."""

    action: int | None
    """None if the labels were already as requested."""
    name: str
    """As exports show it."""
    revisions: dict[str, str]


def label_event(
    config: Config, media_ids: Sequence[str], refs: Sequence[DetectionRef], correction: Correction
) -> StoredCorrection:
    """Label `refs`, and in media that have none, the detections called `displayed_name`."""
    displayed_name = correction.displayed_name or "animal"
    boxes = _group_boxes(refs)
    if unlisted := boxes.keys() - set(media_ids):
        raise CamtrapError(f"`boxes` names picture {min(unlisted)}, which is not in `pictures`")
    with open_transaction(config) as connection:
        selections = [
            (result, select_by_box(result, boxes[result.media_id], displayed_name))
            if result.media_id in boxes
            else (result, select_by_name(result, displayed_name))
            for result in _load_results(connection, media_ids, config.min_confidence)
        ]
        return _store_correction(connection, selections, correction, is_image_level=True)


def label_boxes(
    config: Config, refs: Sequence[DetectionRef], correction: Correction
) -> StoredCorrection:
    """Label `refs` alone, whether the model exported, suppressed or missed them."""
    boxes = _group_boxes(refs)
    with open_transaction(config) as connection:
        selections = [
            (result, select_by_box(result, boxes[result.media_id]))
            for result in _load_results(connection, boxes, config.min_confidence)
        ]
        return _store_correction(connection, selections, correction, is_image_level=False)


def label_relation(
    config: Config, media_id: str, label: RelationLabel, *, pair_revision: int, reviewer: str
) -> int:
    """Store `label` and return its action. `pair_revision` is the one that the reviewer saw."""
    label = label._replace(predicate=normalize_name(validate_name(label.predicate)))
    with open_transaction(config) as connection:
        _load_results(connection, [media_id], threshold=1)
        for newer in list_relation_labels_since(connection, media_id, pair_revision):
            if _is_same_pair(newer, label) and newer.predicate != label.predicate:
                raise ConflictError(f"someone has since labelled this pair {newer.predicate!r}")
        action = begin_action(connection, f"a pair: {label.predicate}", reviewer=reviewer)
        add_relation_label(connection, action, media_id, label)
        return action


def replace_zone(
    config: Config,
    camera: str,
    name: str,
    *,
    vertices: list[list[float]],
    previous_vertices: list[list[float]],
) -> None:
    """Create, replace or delete a zone. An empty list stands for a zone that does not exist."""
    name = validate_name(name)
    with open_transaction(config) as connection:
        if camera not in list_cameras(connection):
            raise ConflictError(f"there is no camera {camera!r}: it may have been renamed")
        stored = [list(vertex) for vertex in read_zones(connection).get(camera, {}).get(name, [])]
        if stored not in (previous_vertices, vertices):
            change = "drawn" if stored else "removed"
            raise ConflictError(f"someone has since {change} the zone {name}")
        save_zone(connection, camera, name, vertices)
    # Unlike labels, zones have no history in the database.
    logger.info("Changed zone %r of camera %r from %s to %s", name, camera, stored, vertices)


def undo_correction(config: Config, action: int) -> None:
    """Undo `action` and restore the labels that it replaced."""
    with open_transaction(config) as connection:
        if later_action := find_overlapping_action(connection, action):
            raise ConflictError(
                f"those pictures have been labelled again, in labelling {later_action}"
            )
        undo_action(connection, action)
    logger.info("Undid action %d", action)


def get_action_propagation(config: Config, action: int) -> Propagation:
    """Return how many other frames the blank labels of `action` changed."""
    with open_existing_database(config.state) as connection:
        return get_propagation(connection, action) or Propagation(0, ready=True)


def _load_results(
    connection: Connection, media_ids: Collection[str], threshold: float
) -> list[MediaResult]:
    """Return the result of each of `media_ids`, or raise ConflictError if one is missing."""
    results = [
        result
        for batch in batched(set(media_ids), _QUERY_BATCH_SIZE, strict=False)
        for result in read_media_results(connection, threshold, MediaQuery(media_ids=batch))
    ]
    if missing := set(media_ids) - {result.media_id for result in results}:
        raise ConflictError(f"there is no picture {min(missing)}: it may have been removed")
    return results


def _store_correction(
    connection: Connection,
    selections: Sequence[tuple[MediaResult, Selection]],
    correction: Correction,
    *,
    is_image_level: bool,
) -> StoredCorrection:
    name = SpeciesNameResolver(connection)(correction.name)
    mappings = read_mappings(connection)
    resolved_name = resolve_name(name, mappings)
    revisions = get_label_revisions(connection, (result.media_id for result, _ in selections))
    stored = get_person_labels(connection, revisions)
    largest = max(
        (selection for _, selection in selections), key=lambda selection: selection.individual_count
    )

    new_labels = {}
    for result, selection in selections:
        media_id = result.media_id
        count = correction.count
        # An event's count is its maximum, so only its most crowded image may be raised to it.
        if count and selection is not largest:
            count = min(count, selection.individual_count)
        new_labels[media_id] = compute_labels(
            selection,
            stored[media_id],
            name=name,
            count=count,
            is_image_level=is_image_level,
            mappings=mappings,
        )
        if media_id in correction.revisions:
            is_stale = correction.revisions[media_id] != revisions[media_id]
        else:
            overwritten = _get_overwritten_names(
                selection, stored[media_id], new_labels[media_id], mappings
            )
            is_stale = bool(overwritten - {correction.displayed_name, resolved_name})
        file = escape_undecodable(result.file)
        if is_stale:
            names = ", ".join(sorted({label.name for label in stored[media_id]}))
            change = f"labelled {file} as {names}" if names else f"removed the labels of {file}"
            raise ConflictError(f"someone has since {change}")
        if selection.others and not (selection.selected or selection.boxes):
            names = ", ".join(sorted({detection.name for _, detection in selection.others}))
            raise ConflictError(f"{file} now shows {names}")

    box_count = sum(len(selection.boxes) for _, selection in selections)
    extent = f"{len(selections):,} pictures" if is_image_level else f"{box_count:,} boxes"
    action = begin_action(connection, f"{name}, in {extent}", reviewer=correction.reviewer)
    if not add_labels(connection, action, new_labels, replace_all=True):
        delete_empty_action(connection, action)
        return StoredCorrection(None, resolved_name, revisions)
    return StoredCorrection(action, resolved_name, get_label_revisions(connection, revisions))


def _get_overwritten_names(
    selection: Selection, old: Sequence[Label], new: Sequence[Label], mappings: Mapping[str, str]
) -> set[str]:
    """Return the names given by a person that `new` removes or overrides."""
    removed = {resolve_name(label.name, mappings) for label in old if label not in new}
    overridden = {
        detection.name for _, detection in selection.selected if detection.labelled_by == BY_PERSON
    }
    return removed | overridden


def _is_same_pair(first: RelationLabel, second: RelationLabel) -> bool:
    return (
        (first.frame, first.zone) == (second.frame, second.zone)
        and is_same_box(first.subject, second.subject)
        and (bool(second.zone) or is_same_box(first.object, second.object))
    )


def _group_boxes(refs: Sequence[DetectionRef]) -> dict[str, list[FrameBox]]:
    boxes = defaultdict(list)
    for ref in dict.fromkeys(refs):
        if ref.box:
            boxes[ref.media_id].append(FrameBox(ref.frame, ref.box))
    return dict(boxes)
