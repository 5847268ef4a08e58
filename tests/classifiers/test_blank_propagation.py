"""Which boxes a blank label applies to, on synthetic thumbnails."""

from dataclasses import replace

import numpy as np

from camtrap.classifiers.blank_propagation import NO_LABEL, match_blank_labels
from camtrap.classifiers.embeddings import UNTIMED, EmbeddingBatch

HOUR = 3600
TEXTURE = np.random.default_rng(0).integers(20, 120, (60, 84), dtype=np.uint8)


def find_matches(times, thumbnails):
    """Return which boxes match the first, which is labelled blank. All have equal features."""
    box_count = len(times)
    batch = EmbeddingBatch(
        features=np.tile(np.float16([1, 0]), (box_count, 1)),
        times=np.array(times, float),
        frames=np.arange(box_count),
        confidence=np.full(box_count, 0.9, np.float32),
        boxes=np.tile(np.float32([0.2, 0.2, 0.6, 0.6]), (box_count, 1)),
        labels=np.full(box_count, "", object),
        sample_weights=np.zeros(box_count, np.float32),
    )
    labelled = replace(
        batch[:1], labels=np.array(["blank"], object), sample_weights=np.float32([1])
    )
    load_thumbnail = thumbnails.__getitem__
    matches = match_blank_labels(
        batch, labelled, load_thumbnail=load_thumbnail, load_labelled_thumbnail=load_thumbnail
    )
    return (matches != NO_LABEL).tolist()[1:]


def test_static_object_matches_at_another_exposure_and_within_its_burst():
    assert find_matches([0, 1, 24 * HOUR], [TEXTURE, TEXTURE, 2 * TEXTURE]) == [True, True]


def test_animal_that_is_motionless_only_within_a_burst_does_not_match():
    moved = np.roll(TEXTURE, 2, axis=1)
    assert find_matches([0, 1, 24 * HOUR], [TEXTURE, TEXTURE, moved]) == [False, False]


def test_untimed_frames_are_no_evidence_of_a_static_object():
    assert find_matches([UNTIMED, UNTIMED + 24 * HOUR], [TEXTURE, TEXTURE]) == [False]
