"""Reads the embeddings of proposals, with their labels and predictions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, case, func, select

from camtrap.db.predictions import FINAL_CONFIDENCE, PROPOSALS_WITH_PREDICTIONS
from camtrap.db.proposals import MIN_CLASSIFICATION_CONFIDENCE, build_proposal_join
from camtrap.db.rows import batch_ids, decode_box
from camtrap.db.schema import (
    BOX_COLUMNS,
    CAPTURE_SECONDS,
    IS_ACTIVE_LABEL,
    embeddings,
    frames,
    label_matches,
    labels,
    media,
    predictions,
    proposals,
)
from camtrap.domain.boxes import Box

type EmbeddingFilter = ColumnElement[bool]
"""A restriction on the rows of `read_camera_embeddings`."""

type EmbeddingRows = Sequence[Row[*tuple[Any, ...]]]

_PARTITION_SIZE = 10_000
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86_400

# Two primes, which scatter consecutive hours over the hash's range.
_HASH_MULTIPLIER = 7919
_HASH_MODULUS = 1009

_HAS_TRAINING_LABEL = label_matches.c.name.is_not(None)

LABELLED_ONLY: EmbeddingFilter = media.c.id.in_(select(labels.c.media_id)) & _HAS_TRAINING_LABEL
"""Selects the proposals that have a training label. The subquery skips unlabelled media early."""

_SELECT_EMBEDDINGS = (
    select(
        *proposals.c["media_id", "frame", "rank", "category", *BOX_COLUMNS],
        proposals.c.confidence.label("detector_confidence"),
        FINAL_CONFIDENCE.label("confidence"),
        *predictions.c["species", "species_confidence"],
        label_matches.c.name.label("label"),
        label_matches.c.label_source,
        CAPTURE_SECONDS.label("seconds"),
        frames.c.offset_seconds,
        embeddings.c.feature,
    )
    .select_from(PROPOSALS_WITH_PREDICTIONS)
    .join(media, media.c.id == proposals.c.media_id)
    .outerjoin(label_matches, build_proposal_join(label_matches))
    .join(embeddings, build_proposal_join(embeddings))
    .join(
        frames, (frames.c.media_id == proposals.c.media_id) & (frames.c.number == proposals.c.frame)
    )
    .where((proposals.c.confidence >= MIN_CLASSIFICATION_CONFIDENCE) | _HAS_TRAINING_LABEL)
)


class BoxEmbedding(NamedTuple):
    """A proposal's box and its stage-1 feature, as little-endian float16."""

    box: Box
    feature: bytes


def read_camera_embeddings(
    connection: Connection, camera: str, embedding_version: str, *filters: EmbeddingFilter
) -> Iterator[EmbeddingRows]:
    """Yield the proposals of `camera` that are confident or labelled, in unordered partitions."""
    query = _SELECT_EMBEDDINGS.where(
        media.c.camera == camera, media.c.first_stage == embedding_version, *filters
    )
    return connection.execute(query).partitions(_PARTITION_SIZE)


def read_box_embeddings(
    connection: Connection, media_ids: Iterable[str]
) -> dict[tuple[str, int], list[BoxEmbedding]]:
    """Return the embeddings by media id and frame number, those of overridden proposals too."""
    query = select(*proposals.c["media_id", "frame", *BOX_COLUMNS], embeddings.c.feature)
    query = query.join_from(proposals, embeddings, build_proposal_join(embeddings))
    box_embeddings = defaultdict[tuple[str, int], list[BoxEmbedding]](list)
    for batch in batch_ids(media_ids):
        for row in connection.execute(query.where(embeddings.c.media_id.in_(batch))):
            embedding = BoxEmbedding(decode_box(row), row.feature)
            box_embeddings[row.media_id, row.frame].append(embedding)
    return dict(box_embeddings)


def count_embeddings(connection: Connection) -> int:
    """Return the number of embeddings of all cameras."""
    return connection.scalar(select(func.count()).select_from(embeddings)) or 0


def build_media_filter(media_ids: Sequence[str]) -> EmbeddingFilter:
    """Select the proposals of `media_ids`."""
    return media.c.id.in_(media_ids)


def build_time_range_filter(start_seconds: int, end_seconds: int) -> EmbeddingFilter:
    """Select the media that were captured in an inclusive range."""
    is_in_days = media.c.day.between(
        start_seconds // _SECONDS_PER_DAY, end_seconds // _SECONDS_PER_DAY
    )
    return is_in_days & CAPTURE_SECONDS.between(start_seconds, end_seconds)


def build_hour_sample_filter(camera: str, fraction: float) -> EmbeddingFilter:
    """Select every hour that has a label, and a deterministic `fraction` of the other hours.

    Media without a capture time are sampled individually, by their id, which is a hash.
    """
    hour = CAPTURE_SECONDS // _SECONDS_PER_HOUR
    is_labelled = media.c.id.in_(select(labels.c.media_id).where(IS_ACTIVE_LABEL))
    labelled_hours = select(hour).where(media.c.camera == camera, is_labelled).correlate(None)
    hour_hash = func.abs(hour) * _HASH_MULTIPLIER % _HASH_MODULUS
    is_sampled_hour = hour.in_(labelled_hours) | (hour_hash < fraction * _HASH_MODULUS)
    # "g" sorts after every hexadecimal digit, so all ids with this prefix are included.
    is_sampled_id = is_labelled | (media.c.id <= f"{int(fraction * 0xFFFF):04x}g")
    return case((media.c.captured_at.is_(None), is_sampled_id), else_=is_sampled_hour)
