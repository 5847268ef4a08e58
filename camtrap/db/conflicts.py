"""Optimistic concurrency control for corrections."""

from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256

from sqlalchemy import Connection, select

from camtrap.db.rows import batch_ids
from camtrap.db.schema import IS_ACTIVE_LABEL, labels
from camtrap.domain.detections import BY_PERSON
from camtrap.errors import CamtrapError

UNLABELLED = ""
"""The revision of media that no person has labelled."""

_REVISION_LENGTH = 16


class ConflictError(CamtrapError):
    """The stored state differs from the state that a correction was based on."""


def get_label_revisions(connection: Connection, media_ids: Iterable[str]) -> dict[str, str]:
    """Return for each media id a value that changes exactly when a person's labels on it do.

    Scoring and classification never change it, and undoing an action restores it.
    """
    revisions = dict.fromkeys(media_ids, UNLABELLED)
    query = select(*labels.c["media_id", "id", "action_id", "name"]).order_by(labels.c.id)
    query = query.where(labels.c.source == BY_PERSON, IS_ACTIVE_LABEL)
    rows = defaultdict(list)
    for batch in batch_ids(revisions):
        for media_id, *row in connection.execute(query.where(labels.c.media_id.in_(batch))):
            rows[media_id].append(row)
    return revisions | {
        media_id: sha256(repr(values).encode()).hexdigest()[:_REVISION_LENGTH]
        for media_id, values in rows.items()
    }
