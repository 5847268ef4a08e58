"""Stores labels in actions, which can be undone, and keeps the detections in step with them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from camtrap.db.conflicts import ConflictError
from camtrap.db.detections import resolve_detections
from camtrap.db.invalidation import increment_label_revision, increment_media_camera_revisions
from camtrap.db.reviewers import get_local_reviewer, register_reviewer
from camtrap.db.rows import batch_ids, decode_label, encode_label
from camtrap.db.schema import IS_ACTIVE_LABEL, actions, labels, relation_labels
from camtrap.domain.detections import BY_PERSON
from camtrap.domain.label_resolution import is_same_object, is_superseded
from camtrap.domain.labels import Label
from camtrap.errors import CamtrapError


@dataclass(frozen=True)
class Action:
    """One import or correction: the unit in which labels are undone."""

    number: int
    description: str


def get_active_labels(
    connection: Connection, media_ids: Sequence[str]
) -> dict[str, dict[int, Label]]:
    """Return the active labels by media id and label id. Any other media id yields `{}`."""
    active_labels = defaultdict[str, dict[int, Label]](dict)
    query = select(labels).where(labels.c.media_id.in_(media_ids), IS_ACTIVE_LABEL)
    for row in connection.execute(query.order_by(labels.c.id)):
        active_labels[row.media_id][row.id] = decode_label(row)
    return active_labels


def get_person_labels(connection: Connection, media_ids: Iterable[str]) -> dict[str, list[Label]]:
    """Return the active labels by a person, with an entry for every media id."""
    person_labels = {}
    for batch in batch_ids(media_ids):
        active_labels = get_active_labels(connection, batch)
        for media_id in batch:
            person_labels[media_id] = [
                label for label in active_labels[media_id].values() if label.source == BY_PERSON
            ]
    return person_labels


def count_labels_by_source(connection: Connection) -> dict[str, int]:
    """Return the number of active labels by `person` and by each tool."""
    query = select(labels.c.source, func.count()).where(IS_ACTIVE_LABEL).group_by(labels.c.source)
    return dict(connection.execute(query).all())


def filter_labelled_media(
    connection: Connection, media_ids: Iterable[str], *, min_label_count: int = 1
) -> list[str]:
    """Return those of `media_ids` that have at least `min_label_count` active labels."""
    query = (
        select(labels.c.media_id)
        .where(labels.c.media_id.in_(bindparam("media_ids")), IS_ACTIVE_LABEL)
        .group_by(labels.c.media_id)
        .having(func.count() >= min_label_count)
    )
    return [
        media_id
        for batch in batch_ids(media_ids)
        for media_id in connection.scalars(query, {"media_ids": batch})
    ]


def begin_action(connection: Connection, description: str, *, reviewer: str | None = None) -> int:
    """Record a new action and return its id.

    Args:
        connection: A connection in a write transaction.
        description: What the list of actions shows.
        reviewer: Who performs the action. By default, the operating system's user.
    """
    reviewer_id = register_reviewer(connection, reviewer or get_local_reviewer())
    statement = insert(actions).values(
        description=description, at=time.time(), reviewer_id=reviewer_id
    )
    action: int = connection.execute(statement.returning(actions.c.id)).scalar_one()
    return action


def add_labels(
    connection: Connection,
    action: int,
    labels_by_media: Mapping[str, Sequence[Label]],
    *,
    replace_all: bool = False,
) -> int:
    """Store labels under `action`, and return the number of media whose labels changed.

    Args:
        connection: A connection in a write transaction.
        action: An id from `begin_action`.
        labels_by_media: The new labels, by media id.
        replace_all: Whether they replace all of a person's labels on their media, and not only
            those that they supersede.
    """
    changed_media_ids = []
    for batch in batch_ids(labels_by_media):
        active_labels = get_active_labels(connection, batch)
        replaced_rows, added_rows = [], []
        for media_id in batch:
            old_labels = active_labels[media_id]
            new_labels = list(dict.fromkeys(labels_by_media[media_id]))
            replaced_ids = _find_replaced_ids(old_labels, new_labels, replace_all=replace_all)
            added_labels = [label for label in new_labels if label not in old_labels.values()]
            replaced_rows += [{"label_id": label_id} for label_id in replaced_ids]
            added_rows += [encode_label(media_id, label) for label in added_labels]
            if replaced_ids or added_labels:
                changed_media_ids.append(media_id)
        if replaced_rows:
            statement = update(labels).filter_by(id=bindparam("label_id"))
            connection.execute(statement.values(replaced_by_action_id=action), replaced_rows)
        if added_rows:
            connection.execute(insert(labels).values(action_id=action), added_rows)
    record_label_changes(connection, changed_media_ids)
    return len(changed_media_ids)


def undo_action(connection: Connection, action: int) -> None:
    """Delete `action` with its labels, and restore the labels that it replaced.

    Raises:
        CamtrapError: If there is no such action.
        ConflictError: If a later action has replaced one of its labels.
    """
    if not connection.execute(delete(actions).filter_by(id=action)).rowcount:
        raise CamtrapError(f"there is no labelling {action} to take back")
    query = select(func.max(labels.c.replaced_by_action_id)).filter_by(action_id=action)
    if later_action := connection.scalar(query):
        raise ConflictError(
            f"labelling {later_action} has changed those labels since: take it back first"
        )
    deletion = delete(labels).filter_by(action_id=action)
    restoration = (
        update(labels).filter_by(replaced_by_action_id=action).values(replaced_by_action_id=None)
    )
    media_ids = set(connection.scalars(deletion.returning(labels.c.media_id)))
    media_ids.update(connection.scalars(restoration.returning(labels.c.media_id)))
    record_label_changes(connection, sorted(media_ids))


def delete_empty_action(connection: Connection, action: int) -> None:
    """Delete an action that has neither added nor replaced a label."""
    connection.execute(delete(actions).filter_by(id=action))


def list_latest_actions(connection: Connection, limit: int) -> list[Action]:
    """Return up to `limit` actions, newest first."""
    query = select(actions).order_by(actions.c.id.desc()).limit(limit)
    return [Action(row.id, row.description) for row in connection.execute(query)]


def find_overlapping_action(connection: Connection, action: int) -> int | None:
    """Return a later action that labelled one of the images or boxes of `action`, if any."""
    action_labels = defaultdict[str, list[Label]](list)
    for row in connection.execute(select(labels).filter_by(action_id=action)):
        action_labels[row.media_id].append(decode_label(row))
    query = select(labels).where(
        labels.c.action_id > action, labels.c.source == BY_PERSON, IS_ACTIVE_LABEL
    )
    for row in connection.execute(query.order_by(labels.c.id)):
        later_label = decode_label(row)
        for label in action_labels.get(row.media_id, ()):
            if label.box is None or later_label.box is None or is_same_object(label, later_label):
                return int(row.action_id)
    return None


def transfer_labels(connection: Connection, old_media_id: str, new_media_id: str) -> None:
    """Move all labels from a partly uploaded video to the complete one."""
    for table in (labels, relation_labels):
        statement = update(table).filter_by(media_id=old_media_id)
        connection.execute(statement.values(media_id=new_media_id))


def record_label_changes(connection: Connection, media_ids: Sequence[str]) -> None:
    """Resolve the detections of `media_ids`, and invalidate whatever depends on their labels."""
    if media_ids:
        increment_label_revision(connection)
        resolve_detections(connection, media_ids)
        increment_media_camera_revisions(connection, media_ids)


def _find_replaced_ids(
    old_labels: Mapping[int, Label], new_labels: Sequence[Label], *, replace_all: bool
) -> list[int]:
    return [
        label_id
        for label_id, label in old_labels.items()
        if label not in new_labels
        and (label.source == BY_PERSON if replace_all else is_superseded(label, new_labels))
    ]
