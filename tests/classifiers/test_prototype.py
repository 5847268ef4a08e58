"""The few-shot species head on synthetic embeddings."""

from typing import NamedTuple

import numpy as np
import pytest

from camtrap.classifiers.embeddings import EmbeddingBatch, l2_normalize
from camtrap.classifiers.prototype import attention
from camtrap.classifiers.prototype.inference import predict_species
from camtrap.classifiers.prototype.training import TrainingExamples, fit_head
from camtrap.domain.options import Context

EMBEDDING_DIM = 96
HOUR = 3600
IDENTITY = np.eye(EMBEDDING_DIM, dtype=np.float32)
SPECIES_FEATURES = dict(zip(["deer", "fox", "bear"], IDENTITY, strict=False))


class SyntheticFrame(NamedTuple):
    timestamp: int
    species: str
    label: str = ""
    visible_fraction: float = 1


def make_visits(species, hours, labelled_count=0):
    """Return a visit of three frames at each of `hours`. The first visits are labelled."""
    return [
        SyntheticFrame(hour * HOUR + second, species, species if index < labelled_count else "")
        for index, hour in enumerate(hours)
        for second in range(3)
    ]


def build_batch(frames):
    """Return the noisy embeddings of `frames` in order of time, and their true species."""
    times, species, labels, visible_fractions = map(np.array, zip(*sorted(frames), strict=True))
    signal = np.array([SPECIES_FEATURES[name] for name in species]) * visible_fractions[:, None]
    noise = np.random.default_rng(0).normal(0, 0.05, signal.shape)
    batch = EmbeddingBatch(
        features=l2_normalize(signal + noise).astype(np.float16),
        times=times.astype(float),
        frames=times,
        confidence=np.float32(0.3 + 0.65 * visible_fractions),
        boxes=np.tile(np.float32([0, 0, 1, 1]), (len(times), 1)),
        labels=labels.astype(object),
        sample_weights=np.float32(labels != ""),
    )
    return batch, species


def fit_and_predict(batch, context=Context.FULL):
    chunks = list(attention.apply_attention(batch, IDENTITY, context))
    examples = TrainingExamples.concatenate(
        [TrainingExamples.from_embeddings(batch[indices], output) for indices, output in chunks]
    )
    head = fit_head(examples, IDENTITY, "", from_unlabelled=context is Context.FULL)
    return np.concatenate(
        [predict_species(batch[indices], output, head).species for indices, output in chunks]
    )


def compute_attention_chunks(batch):
    return [
        output.long_term for _, output in attention.apply_attention(batch, IDENTITY, Context.FULL)
    ]


def test_a_rare_species_is_recognized_and_an_unlabelled_one_stays_unclassified():
    batch, species = build_batch(
        make_visits("deer", range(200), labelled_count=2)
        + make_visits("fox", [300, 310], labelled_count=1)
        + make_visits("bear", range(400, 410))
    )
    assert list(fit_and_predict(batch)) == ["" if name == "bear" else name for name in species]


def test_two_species_in_one_burst_stay_distinct():
    herd = [SyntheticFrame(50 * HOUR + second, "deer") for second in range(30)]
    others = [SyntheticFrame(50 * HOUR + 10, "fox"), SyntheticFrame(50 * HOUR + 20, "bear")]
    batch, species = build_batch(
        make_visits("deer", range(20), labelled_count=2)
        + make_visits("fox", range(20, 30), labelled_count=2)
        + herd
        + others
    )
    assert list(fit_and_predict(batch)) == ["" if name == "bear" else name for name in species]


def test_a_partly_visible_animal_is_classified_only_with_memory():
    batch, _ = build_batch(
        [
            *make_visits("deer", range(10), labelled_count=2),
            *make_visits("fox", range(10, 20), labelled_count=2),
            SyntheticFrame(5 * HOUR + 4, "deer", visible_fraction=0.35),
        ]
    )
    [index] = np.flatnonzero(batch.confidence < 0.9)
    assert fit_and_predict(batch, Context.NONE)[index] == ""
    assert fit_and_predict(batch)[index] == "deer"


def test_attention_in_chunks_gives_the_same_result(monkeypatch):
    batch, _ = build_batch(make_visits("deer", range(60), labelled_count=2))
    expected = np.concatenate(compute_attention_chunks(batch))
    monkeypatch.setattr(attention, "_CHUNK_SIZE", 50)
    chunks = compute_attention_chunks(batch)
    assert len(chunks) > 2
    assert np.concatenate(chunks) == pytest.approx(expected, abs=1e-5)
