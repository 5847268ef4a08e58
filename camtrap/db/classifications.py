"""Stores the results of reclassification, and resolves the detections that they change."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from camtrap.db.detections import resolve_detections
from camtrap.db.labels import filter_labelled_media
from camtrap.db.predictions import Prediction, store_predictions
from camtrap.db.rows import batch_ids
from camtrap.db.schema import label_matches


def store_classifications(
    connection: Connection, predictions: Sequence[Prediction], classifier: str
) -> None:
    """Store `predictions` under the name `classifier`, and update the affected detections."""
    store_predictions(connection, predictions, classifier=classifier)
    media_ids = {prediction.key.media_id for prediction in predictions}
    overridden_keys = set[tuple[object, ...]]()
    query = select(*label_matches.primary_key)
    for batch in batch_ids(media_ids):
        rows = connection.execute(query.where(label_matches.c.media_id.in_(batch)))
        overridden_keys.update(map(tuple, rows))
    affected_ids = {
        prediction.key.media_id
        for prediction in predictions
        if prediction.key not in overridden_keys
    }
    # The prediction for an overridden proposal matters only where an image has labels for several
    # species: it decides which box belongs to which.
    affected_ids.update(
        filter_labelled_media(connection, media_ids - affected_ids, min_label_count=2)
    )
    resolve_detections(connection, sorted(affected_ids))
