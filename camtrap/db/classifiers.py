"""Stores serialized species heads."""

from sqlalchemy import Connection, delete, insert, select

from camtrap.db.schema import models

SPECIES_MODEL = "species"
"""The name of the species head in use."""

IMPORTED_MODEL = "borrowed species"
"""The name of the species head that was imported from another survey."""


def read_model(connection: Connection, name: str) -> bytes | None:
    """Return the safetensors content of the model `name`, or None if it is not stored."""
    content: bytes | None = connection.scalar(select(models.c.content).filter_by(name=name))
    return content


def write_model(connection: Connection, name: str, content: bytes | None) -> None:
    """Replace the model `name`, or delete it if `content` is None."""
    connection.execute(delete(models).filter_by(name=name))
    if content:
        connection.execute(insert(models).values(name=name, content=content))
