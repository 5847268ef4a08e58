"""Stores a classifier's output for each proposal, and defines how it applies to the proposal."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from camtrap.db.proposals import ProposalKey, build_proposal_join
from camtrap.db.schema import predictions, proposals

FEW_SHOT_CLASSIFIER = "few-shot"
"""The classifier that is trained on a survey's labels: the species head and blank propagation."""

PROPOSALS_WITH_PREDICTIONS = proposals.outerjoin(
    predictions,
    build_proposal_join(predictions) & (predictions.c.classifier == FEW_SHOT_CLASSIFIER),
)
"""Each proposal with the prediction that applies to it, if there is one."""

FINAL_CONFIDENCE = func.coalesce(predictions.c.adjusted_confidence, proposals.c.confidence)
"""The exported confidence of a row of `PROPOSALS_WITH_PREDICTIONS`."""

_KEY_COLUMNS = ("media_id", "frame", "rank", "classifier")
_DELETE_PREDICTION = delete(predictions).filter_by(
    **{name: bindparam(name) for name in _KEY_COLUMNS}
)
# A proposal may have been deleted since the classifier read it, so its key is looked up.
_UPSERT_PREDICTION = (
    insert(predictions)
    .prefix_with("OR REPLACE")
    .from_select(
        [*_KEY_COLUMNS, "species", "species_confidence", "adjusted_confidence"],
        select(
            *proposals.c["media_id", "frame", "rank"],
            bindparam("classifier"),
            bindparam("species"),
            bindparam("species_confidence"),
            bindparam("adjusted_confidence"),
        ).where(
            proposals.c.media_id == bindparam("media_id"),
            proposals.c.frame == bindparam("frame"),
            proposals.c.rank == bindparam("rank"),
        ),
    )
)


class Prediction(NamedTuple):
    """A classifier's output for one proposal."""

    key: ProposalKey
    species: str | None
    species_confidence: float | None
    adjusted_confidence: float | None = None
    """Replaces the proposal's confidence, unless it is None."""


def store_predictions(
    connection: Connection, new_predictions: Sequence[Prediction], *, classifier: str
) -> None:
    """Replace predictions of `classifier`. One without a species or an adjustment is deleted.

    The caller must call `resolve_detections` for their media before it commits.
    """
    upserted_rows, deleted_rows = [], []
    for prediction in new_predictions:
        row = {
            "media_id": prediction.key.media_id,
            "frame": prediction.key.frame,
            "rank": prediction.key.rank,
            "classifier": classifier,
            "species": prediction.species,
            "species_confidence": prediction.species_confidence,
            "adjusted_confidence": prediction.adjusted_confidence,
        }
        if prediction.species is None and prediction.adjusted_confidence is None:
            deleted_rows.append(row)
        else:
            upserted_rows.append(row)
    if deleted_rows:
        connection.execute(_DELETE_PREDICTION, deleted_rows)
    if upserted_rows:
        connection.execute(_UPSERT_PREDICTION, upserted_rows)


def rename_predicted_species(connection: Connection, old_name: str, new_name: str) -> set[str]:
    """Rename a species in every prediction, and return the ids of the affected media."""
    statement = update(predictions).filter_by(species=old_name).values(species=new_name)
    return set(connection.scalars(statement.returning(predictions.c.media_id)))


def clear_predicted_species(connection: Connection, names: Collection[str]) -> set[str]:
    """Remove `names` from every prediction, and return the ids of the affected media."""
    statement = (
        update(predictions)
        .where(predictions.c.species.in_(names))
        .values(species=None, species_confidence=None)
    )
    return set(connection.scalars(statement.returning(predictions.c.media_id)))
