"""A memory bank for each camera: SQLite holds the entries, and FAISS finds the nearest."""

from memory_store.bank import MemoryBank
from memory_store.context import MemoryContext
from memory_store.queries import sample_frames, sample_visit_frames
from memory_store.records import SECONDS_PER_DAY, Entries, FrameBatch, FrameRecord, get_day_number
from memory_store.sampling import WINDOW_DAYS, ContextWindow
from memory_store.schema import metadata

__all__ = [
    "SECONDS_PER_DAY",
    "WINDOW_DAYS",
    "ContextWindow",
    "Entries",
    "FrameBatch",
    "FrameRecord",
    "MemoryBank",
    "MemoryContext",
    "get_day_number",
    "metadata",
    "sample_frames",
    "sample_visit_frames",
]
