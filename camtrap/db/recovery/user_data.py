"""Reconstructs lost labels and corrections from their effect on other tables."""

import logging
import time
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select, union, update

from camtrap.db.corrections import add_correction
from camtrap.db.labels import begin_action, get_active_labels
from camtrap.db.mappings import read_mappings, resolve_name
from camtrap.db.rows import decode_box, encode_label
from camtrap.db.schema import (
    IS_ACTIVE_LABEL,
    actions,
    corrected,
    corrections,
    detections,
    files,
    labels,
    media,
    relation_labels,
    reviewers,
)
from camtrap.db.species import SpeciesNameResolver
from camtrap.domain.detections import BY_PERSON
from camtrap.domain.labels import Label, LabelScope
from camtrap.domain.media import EXCLUDED_CAMERA

logger = logging.getLogger(__name__)

_DESCRIPTION = "Reconstructed after damage to the database"


def restore_user_data(connection: Connection, incomplete_tables: set[str]) -> None:
    """Reconstruct what a user entered into `incomplete_tables`, as far as other tables show it."""
    _restore_actions(connection)
    if "labels" in incomplete_tables:
        _restore_labels(connection)
    if "species" in incomplete_tables:
        add_species = SpeciesNameResolver(connection)
        for name in connection.scalars(select(labels.c.name).distinct()).all():
            add_species(name)
    if incomplete_tables & {"corrections", "corrected"}:
        _restore_corrections(connection)


def _restore_actions(connection: Connection) -> None:
    """Add the actions that labels refer to, and detach actions from reviewers that are lost."""
    has_lost_reviewer = actions.c.reviewer_id.not_in(select(reviewers.c.id))
    connection.execute(update(actions).where(has_lost_reviewer).values(reviewer_id=None))
    referenced_ids = union(
        select(labels.c.action_id),
        select(labels.c.replaced_by_action_id).where(~IS_ACTIVE_LABEL),
        select(relation_labels.c.action_id),
    )
    stored_ids = set(connection.scalars(select(actions.c.id)))
    for action_id in set(connection.scalars(referenced_ids)) - stored_ids:
        connection.execute(
            insert(actions).values(id=action_id, description=_DESCRIPTION, at=time.time())
        )


def _restore_labels(connection: Connection) -> None:
    """Infer lost labels from the detections that were derived from them."""
    query = select(detections).where(detections.c.label_scope.is_not(None))
    rows = connection.execute(query.order_by(detections.c.media_id))
    mappings = read_mappings(connection)
    label_rows = []
    for media_id, media_rows in groupby(rows, attrgetter("media_id")):
        surviving_labels = get_active_labels(connection, [media_id])[media_id].values()
        surviving_names = {resolve_name(label.name, mappings) for label in surviving_labels}
        label_rows += [
            encode_label(media_id, label)
            for label in dict.fromkeys(map(_infer_label, media_rows))
            if label.name not in surviving_names
        ]
    if label_rows:
        logger.warning("Reconstructed %d labels from their detections", len(label_rows))
        action_id = begin_action(connection, _DESCRIPTION)
        connection.execute(insert(labels).values(action_id=action_id), label_rows)


def _infer_label(detection: Row[Any]) -> Label:
    label = Label(
        name=detection.species or detection.category,
        source=detection.labelled_by,
        count=detection.individuals,
        confidence=None if detection.labelled_by == BY_PERSON else detection.species_confidence,
    )
    if detection.label_scope == LabelScope.BOX:
        return replace(label, frame=detection.frame, box=decode_box(detection))
    return label


def _restore_corrections(connection: Connection) -> None:
    """Add a correction for each shift and camera that the surviving ones do not explain."""
    connection.execute(
        delete(corrected).where(corrected.c.correction_id.not_in(select(corrections.c.id)))
    )
    surviving = select(corrections).join_from(corrections, corrected)
    surviving = surviving.where(corrected.c.media_id == media.c.id).correlate(media)
    known_shift = surviving.with_only_columns(func.sum(corrections.c.shift_seconds))
    known_camera = (
        surviving.with_only_columns(corrections.c.camera)
        .where(corrections.c.camera.is_not(None))
        .order_by(corrections.c.id.desc())
        .limit(1)
    )
    query = select(
        *media.c["id", "camera", "captured_at", "raw_captured_at"],
        func.coalesce(known_shift.scalar_subquery(), 0).label("known_shift"),
        func.coalesce(known_camera.scalar_subquery(), files.c.camera).label("known_camera"),
    ).join_from(media, files, files.c.id == media.c.file_id)
    ids_by_correction = defaultdict[tuple[int, str | None], list[str]](list)
    for row in connection.execute(query.where(~media.c.stale)):
        lost_shift = 0
        if row.captured_at and row.raw_captured_at:
            corrected_time = datetime.fromisoformat(row.captured_at)
            raw_time = datetime.fromisoformat(row.raw_captured_at)
            lost_shift = round((corrected_time - raw_time).total_seconds()) - row.known_shift
        lost_camera = None if row.camera in (row.known_camera, EXCLUDED_CAMERA) else row.camera
        if lost_shift or lost_camera:
            ids_by_correction[lost_shift, lost_camera].append(row.id)
    for (lost_shift, lost_camera), media_ids in ids_by_correction.items():
        description = f"{_DESCRIPTION}: shifted by {lost_shift:+} s"
        if lost_camera:
            description += f"; moved to the camera {lost_camera}"
        logger.warning("%s, for %d media", description, len(media_ids))
        add_correction(connection, media_ids, description, lost_shift, lost_camera)
