"""Stores a person's labels on the relation between two objects in a frame."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, insert, select

from camtrap.db.schema import media, relation_labels
from camtrap.domain.boxes import Box

HAS_RELATION_LABEL = media.c.id.in_(select(relation_labels.c.media_id))
"""A condition on `media`."""


class RelationLabel(NamedTuple):
    """A subject, predicate and object, such as a fox that follows a hare."""

    frame: int
    subject: Box
    predicate: str
    object: Box
    zone: str | None
    """The name of the object, if that is a zone."""


def add_relation_label(
    connection: Connection, action: int, media_id: str, label: RelationLabel
) -> None:
    """Store `label` under `action`. Undoing the action deletes it."""
    statement = insert(relation_labels).values(
        media_id=media_id,
        action_id=action,
        frame=label.frame,
        subject=label.subject,
        predicate=label.predicate,
        object=label.object,
        zone=label.zone,
    )
    connection.execute(statement)


def list_relation_labels(connection: Connection) -> dict[str, list[RelationLabel]]:
    """Return all relation labels by media id, oldest first."""
    labels_by_media = defaultdict[str, list[RelationLabel]](list)
    for row in connection.execute(select(relation_labels).order_by(relation_labels.c.id)):
        labels_by_media[row.media_id].append(_decode_relation_label(row))
    return dict(labels_by_media)


def get_relation_revision(connection: Connection, media_id: str) -> int:
    """Return the latest action that labelled a relation in `media_id`, or 0."""
    query = select(func.max(relation_labels.c.action_id)).filter_by(media_id=media_id)
    return connection.scalar(query) or 0


def list_relation_labels_since(
    connection: Connection, media_id: str, revision: int
) -> list[RelationLabel]:
    """Return the relation labels of `media_id` that were added after the action `revision`."""
    query = select(relation_labels).where(
        relation_labels.c.media_id == media_id, relation_labels.c.action_id > revision
    )
    return [_decode_relation_label(row) for row in connection.execute(query)]


def _decode_relation_label(row: Row[Any]) -> RelationLabel:
    return RelationLabel(
        frame=row.frame,
        subject=Box(*row.subject),
        predicate=row.predicate,
        object=Box(*row.object),
        zone=row.zone,
    )
