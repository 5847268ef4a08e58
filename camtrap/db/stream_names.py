"""The camera names of unnamed streams, and the renaming of a camera in every table."""

import hmac
import logging
import re
import secrets
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, MetaData, select, update

from camtrap.db.connection import get_driver
from camtrap.db.schema import (
    actions,
    alerts,
    corrections,
    deployments,
    files,
    notices,
    settings,
    zones,
)
from camtrap.db.settings import PURGE_PENDING, STREAM_NAMES, StoredStreamNames
from camtrap.utils.text import normalize_name

logger = logging.getLogger(__name__)

_SUFFIX_LENGTH = 8


@dataclass
class StreamNames:
    """Maps stream URLs to cameras. Keys are salted hashes, so that no path or query is stored."""

    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    by_address: dict[str, str] = field(default_factory=dict)
    by_legacy_name: dict[str, str] = field(default_factory=dict)
    """The cameras that were named after an address's path, up to release 0.3.0."""

    def compute_hash(self, text: str) -> str:
        """Return the salted SHA-256 of `text`, in hexadecimal."""
        return hmac.new(self.salt.encode(), text.encode(errors="replace"), "sha256").hexdigest()

    def build_name(self, host: str, identity: str) -> str:
        """Return `host` with a suffix that is unique to `identity` and does not reveal it."""
        return f"{host}-{self.compute_hash(identity)[:_SUFFIX_LENGTH]}"

    def add_legacy_name(self, host: str, legacy_name: str) -> str:
        """Return the name that replaces `legacy_name`. One that is only a host holds no secret."""
        name = host if legacy_name == host else self.build_name(host, f"legacy {legacy_name}")
        self.by_legacy_name[self.compute_hash(legacy_name)] = name
        self.by_legacy_name.setdefault(self.compute_hash(normalize_name(legacy_name)), name)
        return name

    def resolve_name(self, name: str) -> str:
        """Return the current name of the camera that a settings file or a sheet calls `name`."""
        keys = (self.compute_hash(spelling) for spelling in (name, normalize_name(name)))
        return next((self.by_legacy_name[key] for key in keys if key in self.by_legacy_name), name)

    def assign_name(self, host: str, identity: str, legacy_name: str) -> str:
        """Return the camera of an address. The first with a `legacy_name` inherits its history."""
        key = self.compute_hash(identity)
        if key not in self.by_address:
            inherited = self.by_legacy_name.get(self.compute_hash(legacy_name))
            if inherited in self.by_address.values():
                inherited = None
            self.by_address[key] = inherited or self.build_name(host, identity)
        return self.by_address[key]


def has_stream_names(connection: Connection) -> bool:
    """Return False for a state that no release after 0.3.0 has run on."""
    return STREAM_NAMES.read_value(connection) is not None


def read_stream_names(connection: Connection) -> StreamNames:
    """Return the stored mapping, or an empty one with a new salt."""
    stored = STREAM_NAMES.read_value(connection)
    return StreamNames(**stored) if stored else StreamNames()


def write_stream_names(connection: Connection, names: StreamNames) -> None:
    """Replace the stored mapping with `names`."""
    stored = StoredStreamNames(
        salt=names.salt, by_address=names.by_address, by_legacy_name=names.by_legacy_name
    )
    STREAM_NAMES.write_value(connection, stored)


def rename_cameras(connection: Connection, new_names: Mapping[str, str]) -> None:
    """Rename cameras in every table, including the memory bank. No new name may be in use.

    The old names remain on free pages until `purge_free_pages` has run.
    """
    schema = MetaData()
    schema.reflect(connection)
    for table in schema.tables.values():
        if "camera" in table.c:
            for old_name, new_name in new_names.items():
                statement = update(table).where(table.c.camera == old_name)
                connection.execute(statement.values(camera=new_name))
    # Another camera's name may contain an old name, and the longest match takes precedence.
    unchanged = {name: name for name in connection.scalars(select(files.c.camera).distinct())}
    replace_stored_text(connection, {**unchanged, **new_names})
    PURGE_PENDING.write_value(connection, value=True)


def replace_stored_text(connection: Connection, replacements: Mapping[str, str]) -> None:
    """Apply `replacements` to the settings, deployments, zones, alerts and all messages."""
    alternatives = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.-])(?:{alternatives})(?![\w-])")

    def replace_in_value(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda match: replacements[match[0]], value)
        if isinstance(value, list):
            return list(map(replace_in_value, value))
        if isinstance(value, dict):
            return {replace_in_value(key): replace_in_value(item) for key, item in value.items()}
        return value

    for column in (
        settings.c.value,
        *deployments.c["camera", "name", "station"],
        *zones.c["camera", "name"],
        alerts.c.payload,
        actions.c.description,
        corrections.c.description,
        notices.c.message,
    ):
        key_columns = list(column.table.primary_key)
        for value, *key in connection.execute(select(column, *key_columns)).all():
            if (replaced := replace_in_value(value)) != value:
                is_row = (left == right for left, right in zip(key_columns, key, strict=True))
                connection.execute(update(column.table).where(*is_row).values({column: replaced}))


def is_purge_pending(connection: Connection) -> bool:
    """Return whether `rename_cameras` has run since the last successful `purge_free_pages`."""
    return PURGE_PENDING.read_value(connection)


def purge_free_pages(connection: Connection) -> None:
    """Rewrite the database file and its WAL, whose unused space still contains replaced text.

    `connection` must have no open transaction. If the disk has no space for a copy of the
    database, the purge stays pending.
    """
    try:
        for statement in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            get_driver(connection).execute(statement)
    except sqlite3.OperationalError as error:
        logger.warning("Cannot purge old camera names from the free pages yet: %s", error)
    else:
        PURGE_PENDING.write_value(connection, value=False)
