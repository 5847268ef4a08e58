"""Times both attentions and stage 2 on a window of 50,000 entries from a real camera's frames.

    python -m benchmarks.attention STATE

STATE contains one camera. Also compares attending to FAISS's nearest neighbors with attending to
every entry, on that camera's memory bank. Exits with 1 if the target is missed.
"""

import sys
import time
from dataclasses import replace
from itertools import batched
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sqlalchemy import create_engine

import memory_store
from benchmarks.common import BURST_LENGTH
from camtrap.db.connection import open_for_reading
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.settings import read_scoring_settings
from camtrap.domain.detections import DEFAULT_THRESHOLD
from camtrap.models.context_features import ContextFeatures
from camtrap.models.context_rcnn import Scorer
from camtrap.models.weights import DetectorWeights
from camtrap.pipeline.scoring import SCORING_BATCH_SIZE
from memory_store import SECONDS_PER_DAY, WINDOW_DAYS, ContextWindow, FrameRecord, MemoryBank

TARGET_MILLISECONDS = 3
ENTRY_COUNT = 50_000

_CAMERA = "a"
_UNLIMITED = 10**6
_WINDOW_SECONDS = (2 * WINDOW_DAYS + 1) * SECONDS_PER_DAY
_COMPARISON_STRIDE = 6


def load_records(state_directory: Path) -> list[FrameRecord]:
    """Return the frames of the state's only camera, in order of time."""
    with open_for_reading(state_directory) as connection:
        if connection is None:
            sys.exit(f"STATE has no database: {state_directory}")
        version = read_scoring_settings(connection).first_stage_version
        [camera] = get_camera_revisions(connection)
        records = memory_store.sample_frames(connection, camera, version, _UNLIMITED)
        return sorted(records, key=lambda record: record.time or 0)


def build_bank(records: list[FrameRecord]) -> MemoryBank:
    """Return an in-memory bank that contains `records` as one camera."""
    connection = create_engine("sqlite://").connect()
    memory_store.metadata.create_all(connection)
    bank = MemoryBank(connection, "")
    bank.add_frames(_CAMERA, records)
    return bank


def fill_window(records: list[FrameRecord]) -> list[FrameRecord]:
    """Repeat `records` to ENTRY_COUNT long-term entries, in bursts spread over one window."""
    frame_count = int(ENTRY_COUNT / np.mean([record.long_term_count for record in records]))
    copies = []
    for index in range(frame_count):
        burst_index, index_in_burst = divmod(index, BURST_LENGTH)
        burst_start = burst_index * BURST_LENGTH * _WINDOW_SECONDS // frame_count
        record = records[index % len(records)]
        copies.append(
            replace(record, frame_key=f"{hash((index,)):x}", time=burst_start + index_in_burst)
        )
    return copies


def compute_top_confidences(
    bank: MemoryBank,
    records: list[FrameRecord],
    scorer: Scorer,
    *,
    batch_size: int = SCORING_BATCH_SIZE,
) -> list[float]:
    """Return the highest confidence of each of `records`, or 0 if it has no detection."""
    confidences_by_key = {}
    for batch in batched(records, batch_size, strict=False):
        contexts = list(bank.retrieve_contexts(_CAMERA, list(batch), ContextWindow(future=True)))
        frame_detections = scorer(ContextFeatures.from_memories(contexts))
        for context, detections in zip(contexts, frame_detections, strict=True):
            confidences = (detection.confidence for detection in detections)
            confidences_by_key[context.frame.frame_key] = max(confidences, default=0)
    return [confidences_by_key[record.frame_key] for record in records]


def time_scoring(records: list[FrameRecord], scorer: Scorer) -> float:
    """Return the milliseconds per frame on the middle day of a full window."""
    window_records = fill_window(records)
    bank = build_bank(window_records)
    day_records = [
        record for record in window_records if (record.time or 0) // SECONDS_PER_DAY == WINDOW_DAYS
    ]
    compute_top_confidences(bank, day_records[:1], scorer)  # Builds the indexes.
    start = time.perf_counter()
    compute_top_confidences(bank, day_records, scorer)
    return 1000 * (time.perf_counter() - start) / len(day_records)


def compare_with_full_attention(records: list[FrameRecord], scorer: Scorer) -> None:
    """Print how much the results change when attention covers every long-term entry."""
    bank = build_bank(records)
    sample = records[::_COMPARISON_STRIDE]
    approximate = np.array(compute_top_confidences(bank, sample, scorer))
    with patch("memory_store.bank.NEIGHBOR_COUNT", _UNLIMITED):
        exact = np.array(compute_top_confidences(bank, sample, scorer, batch_size=1))
    agreement = np.mean((approximate >= DEFAULT_THRESHOLD) == (exact >= DEFAULT_THRESHOLD))
    print(f"Against every entry: {agreement:.1%} of {len(sample)} frames agree on blank or not,")
    print(f"and the top confidence differs by {np.abs(approximate - exact).mean():.3f} on average")


def main() -> None:
    """Run the benchmark from the command line."""
    torch.set_num_threads(1)
    records = load_records(Path(sys.argv[1]))
    scorer = Scorer(DetectorWeights.load().second_stage)
    milliseconds = time_scoring(records, scorer)
    print(f"{milliseconds:.1f} ms per frame on one core (target {TARGET_MILLISECONDS})")
    compare_with_full_attention(records, scorer)
    sys.exit(0 if milliseconds < TARGET_MILLISECONDS else 1)


if __name__ == "__main__":
    main()
