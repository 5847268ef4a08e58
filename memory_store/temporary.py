"""A memory bank that is never stored, for training and measurements."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from sqlalchemy import Engine, create_engine

from memory_store.bank import MemoryBank
from memory_store.schema import metadata


@contextmanager
def open_temporary_bank() -> Iterator[MemoryBank]:
    """Yield an empty bank in memory. A thread may have one open at a time."""
    with _get_engine().connect() as connection:  # Closing it rolls the transaction back.
        yield MemoryBank(connection, "temporary")


@cache
def _get_engine() -> Engine:
    engine = create_engine("sqlite://")
    metadata.create_all(engine)
    return engine
