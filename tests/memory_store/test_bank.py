from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine

from memory_store import SECONDS_PER_DAY as DAY
from memory_store import ContextWindow, FrameRecord, MemoryBank, metadata
from memory_store.bank import NEIGHBOR_COUNT
from memory_store.index import KEY_WIDTH

TIMES = st.none() | st.builds(lambda a, b: a * 11 * DAY + b * 20, *[st.integers(-2, 3)] * 2)


def make_record(number, time):
    """Return three entries, two of them long-term, whose logits hold `number`."""
    features = np.random.default_rng(number).normal(size=(3, 96))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return FrameRecord(
        frame_key=f"{number:04}",
        time=time,
        boxes=np.zeros((3, 4), np.float32),
        logits=np.full((3, 3), number, np.float32),
        features=features.astype(np.float16),
        long_term_count=2,
        thumbnail=np.full((2, 3), number, np.uint8),
    )


def make_records(*times):
    return [make_record(number, time) for number, time in enumerate(times)]


def get_numbers(entries):
    return set(entries.logits[..., 0].astype(int).flat)


def retrieve_context(bank, record, *, future=True):
    [context] = bank.retrieve_contexts("a", [record], ContextWindow(future=future))
    return context


def open_database():
    connection = create_engine("sqlite://").connect()
    metadata.create_all(connection)
    return connection


@pytest.fixture
def connection():
    with open_database() as connection:
        yield connection


@pytest.fixture
def bank(connection):
    return MemoryBank(connection, "v1")


def test_window_extends_thirty_days_each_way_and_no_further(bank):
    month = 30 * DAY
    records = make_records(
        0, 30, -60, 3601, month, -month, month + 1, -month - 1, 9000 * DAY, 61, -3600
    )
    bank.add_frames("a", records)
    full = retrieve_context(bank, records[0])
    assert get_numbers(full.short_term.entries) == {1, 2}
    assert get_numbers(full.neighbors) == {3, 4, 5}
    assert get_numbers(full.background.entries) == {3, 4, 5, 9, 10}
    assert set(full.background.thumbnails.flat) == {3, 4, 5, 9, 10}
    past = retrieve_context(bank, records[0], future=False)
    assert get_numbers(past.short_term.entries) == {2}
    assert get_numbers(past.neighbors) == {5}
    assert get_numbers(past.background.entries) == {5, 10}


def test_cameras_and_versions_never_mix(bank, connection):
    bank.add_frames("a", make_records(0, DAY))
    bank.add_frames("b", [make_record(2, 1), make_record(3, DAY)])
    MemoryBank(connection, "v0").add_frames("a", [make_record(4, 1), make_record(5, DAY)])
    context = retrieve_context(bank, make_record(0, 0))
    assert get_numbers(context.short_term.entries) == set()
    assert get_numbers(context.neighbors) == {1}


def test_untimed_frame_uses_the_whole_camera(bank):
    bank.add_frames("a", make_records(None, None, 0, 900 * DAY))
    assert get_numbers(retrieve_context(bank, make_record(0, None)).neighbors) == {1, 2, 3}


def test_untimed_video_is_short_term_memory_and_not_its_own_background(bank):
    video = [replace(make_record(n, None), frame_key=f"0002.{n:03}") for n in (11, 12, 13)]
    bank.add_frames("a", [make_record(1, None), *video, make_record(3, None), make_record(4, 0)])
    context = retrieve_context(bank, video[1])
    assert get_numbers(context.short_term.entries) == {11, 13}
    assert get_numbers(context.neighbors) == get_numbers(context.background.entries) == {1, 3, 4}


def test_long_visit_gives_its_nearest_frames_and_stays_out_of_long_term_memory(bank):
    records = make_records(*range(13))
    bank.add_frames("a", records)
    context = retrieve_context(bank, records[6])
    assert get_numbers(context.short_term.entries) == {2, 3, 4, 5, 7, 8, 9, 10}
    assert get_numbers(context.neighbors) == set()


def test_neighbors_are_the_exact_nearest_entries(bank):
    records = make_records(*range(0, 100 * 7200, 7200))
    bank.add_frames("a", records)
    others = np.concatenate([record.features[:2] for record in records[:50] + records[51:]])
    keys = others[:, :KEY_WIDTH].astype(float)
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    nearest = np.argsort(-records[50].features[:, :KEY_WIDTH] @ keys.T)[:, :NEIGHBOR_COUNT]
    neighbors = retrieve_context(bank, records[50]).neighbors
    np.testing.assert_array_equal(neighbors.features, others[nearest])


def test_rolled_back_removed_and_moved_frames_are_not_retrieved(bank, connection):
    records = make_records(0, DAY, DAY + 500)
    bank.add_frames("a", records)
    connection.commit()
    bank.add_frames("a", [make_record(3, DAY)])
    assert get_numbers(retrieve_context(bank, records[0]).neighbors) == {1, 2, 3}
    connection.rollback()
    assert get_numbers(retrieve_context(bank, records[0]).neighbors) == {1, 2}
    bank.remove_frame("a", "0001")
    bank.move_frame("a", "0002", "b", 7)
    assert get_numbers(retrieve_context(bank, records[0]).neighbors) == set()
    assert [record.time for record in bank.load_frames("b", bank.list_frame_keys("b", 0))] == [7]


@settings(max_examples=30)
@given(st.lists(TIMES, min_size=1, max_size=30), st.randoms(), st.booleans())
def test_arrival_order_does_not_change_the_context(monkeypatch, times, random, future):
    monkeypatch.setattr("memory_store.bank._UNTIMED_SAMPLE_SIZE", 9)
    monkeypatch.setattr("memory_store.bank._DAY_SAMPLE_SIZE", 3)
    records = make_records(*times)
    records[-1] = replace(records[-1], features=records[0].features)  # An exact tie.
    with open_database() as first, open_database() as second:
        batch_bank, incremental_bank = MemoryBank(first, "v1"), MemoryBank(second, "v1")
        batch_bank.add_frames("a", records)
        for record in random.sample(records, len(records)):
            incremental_bank.add_frames("a", [record])
            retrieve_context(incremental_bank, record)
        for record in records:
            expected = retrieve_context(batch_bank, record, future=future)
            actual = retrieve_context(incremental_bank, record, future=future)
            np.testing.assert_array_equal(
                actual.short_term.entries.logits, expected.short_term.entries.logits
            )
            np.testing.assert_array_equal(
                actual.background.thumbnails, expected.background.thumbnails
            )
            np.testing.assert_array_equal(actual.neighbors.logits, expected.neighbors.logits)
