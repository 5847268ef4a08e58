"""The one table of the bank. It shares a database, and so a transaction, with its user's."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table

metadata = MetaData()

memory = Table(
    "memory",
    metadata,
    Column("camera", String, primary_key=True),
    Column("frame", String, primary_key=True),
    Column("version", String, nullable=False),
    Column("time", BigInteger),
    Column("count", Integer, nullable=False),
    # How many of the leading entries go into long-term memory.
    Column("lasting", Integer, nullable=False),
    Column("boxes", LargeBinary, nullable=False),
    Column("logits", LargeBinary, nullable=False),
    Column("features", LargeBinary, nullable=False),
    Column("thumbnail", LargeBinary, nullable=False),
    Column("thumbnail_rows", Integer, nullable=False),
    Index("memory_by_time", "camera", "version", "time", "frame"),
)
