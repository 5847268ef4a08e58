"""Copies every intact row of a damaged database into a new one."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    OLD_REVISIONS,
    SCHEMA_REVISION,
    migrate_state,
    translate_errors,
)
from camtrap.db.copying import connect_uri, copy_pages
from camtrap.db.recovery.integrity import INVALID_ROW_CONDITIONS
from camtrap.db.recovery.layout import TableLayout, match_layout, read_layouts
from camtrap.db.recovery.pages import SCHEMA_ROOT_PAGE, Page, PageReader, Record, Value
from camtrap.errors import CamtrapError

_VERSION_TABLE = "alembic_version"

# Their indexes hold enough of a lost row for `reconciliation` to complete it.
_RESTORABLE_FROM_INDEXES = ("sources", "files", "media", "frames", "corrected", "species")


def salvage_rows(state_directory: Path, output_directory: Path) -> set[str]:
    """Write a database with the schema revision of `state_directory` into `output_directory`.

    Returns:
        The tables that may have lost rows or values. Rows may refer to those that were lost.
    """
    snapshot_path = output_directory / "snapshot.sqlite"
    with translate_errors(state_directory / DATABASE_FILE_NAME):
        copy_pages(state_directory / DATABASE_FILE_NAME, snapshot_path)
    with snapshot_path.open("rb") as snapshot:
        root_pages = _read_root_pages(PageReader(snapshot))
        revision = _read_revision(snapshot, root_pages)
        if revision not in (*OLD_REVISIONS, SCHEMA_REVISION):
            raise CamtrapError(
                f"{state_directory} was written by a newer camtrap: upgrade this one"
            )
        migrate_state(output_directory, revision)
        file = output_directory / DATABASE_FILE_NAME
        with translate_errors(file), closing(connect_uri(file)) as target:
            target.executescript("PRAGMA journal_mode = OFF; BEGIN")
            snapshot.seek(0)
            incomplete_tables = _RowCopier(PageReader(snapshot), root_pages, target).copy_tables()
            if not target.total_changes:
                raise CamtrapError(
                    f"{state_directory / DATABASE_FILE_NAME} is damaged, and holds no intact row. "
                    "Restore a backup, or delete it to start a new survey"
                )
            target.commit()
    snapshot_path.unlink()
    return incomplete_tables


def _read_root_pages(reader: PageReader) -> dict[str, int]:
    """Return the root page of each table and index whose schema row is intact."""
    pages = list(reader.walk_tree(SCHEMA_ROOT_PAGE))
    records = [record for page in pages for record in page.records]
    root_pages: dict[str, int] = {}

    def add_root_pages(records: Iterable[Record]) -> None:
        for record in records:
            match record.values:
                case ["table" | "index", str(name), str(), int(root_page), _]:
                    root_pages.setdefault(name, root_page)

    add_root_pages(records)
    if any(page.is_damaged for page in pages):
        add_root_pages(record for orphan in reader.read_orphans() for record in orphan)
    return root_pages


def _read_revision(snapshot: BinaryIO, root_pages: dict[str, int]) -> str:
    def read_candidates() -> Iterator[list[Record]]:
        snapshot.seek(0)
        reader = PageReader(snapshot)
        yield from (page.records for page in reader.walk_tree(root_pages.get(_VERSION_TABLE, 0)))
        yield from reader.read_orphans()  # The table's index holds the revision too.

    for records in read_candidates():
        match records:
            case [Record(values=[str(revision)] | [str(revision), int()])]:
                if re.fullmatch(r"\d{4}", revision):
                    return revision
    return SCHEMA_REVISION


class _IndexedRows(NamedTuple):
    """What the indexes of one table contain."""

    values_by_rowid: dict[Value, dict[str, Value]]
    is_complete: bool
    """Whether any index was intact, and so lists every row."""


class _RowCopier:
    """Copies the records of a damaged file into `target`, which has the same schema."""

    def __init__(
        self, reader: PageReader, root_pages: dict[str, int], target: sqlite3.Connection
    ) -> None:
        self._reader = reader
        self._root_pages = root_pages
        self._target = target

    def copy_tables(self) -> set[str]:
        """Return the names of the tables that may be incomplete."""
        layouts = [layout for layout in read_layouts(self._target) if layout.name != _VERSION_TABLE]
        damaged_layouts = [layout for layout in layouts if not self._copy_tree(layout)]
        for name in (_VERSION_TABLE, "sqlite_sequence"):  # So that their pages are not orphans.
            list(self._walk_tree(name))
        indexed_rows = {layout.name: self._read_indexes(layout) for layout in damaged_layouts}
        if damaged_layouts:
            self._copy_orphans(damaged_layouts, indexed_rows)
        incomplete_tables = set()
        for layout in damaged_layouts:
            rows, is_complete = indexed_rows[layout.name]
            if self._restore_from_indexes(layout, rows) or not is_complete:
                incomplete_tables.add(layout.name)
        for layout in layouts:
            condition = INVALID_ROW_CONDITIONS.get(layout.name, "0")
            if self._target.execute(f'DELETE FROM "{layout.name}" WHERE {condition}').rowcount:
                incomplete_tables.add(layout.name)
        return incomplete_tables

    def _copy_orphans(
        self, layouts: list[TableLayout], indexed_rows: dict[str, _IndexedRows]
    ) -> None:
        """Insert the records of unreachable pages into those of `layouts` that they fit."""
        for records in self._reader.read_orphans():
            if layout := match_layout(records, layouts):
                rows, is_complete = indexed_rows[layout.name]
                # A page that was freed holds deleted rows, which an intact index does not list.
                if is_complete:
                    records = [record for record in records if record.rowid in rows]
                self._insert_records(layout, records)

    def _walk_tree(self, name: str) -> Iterator[Page]:
        return self._reader.walk_tree(self._root_pages.get(name, 0))

    def _copy_tree(self, layout: TableLayout) -> bool:
        """Return whether the table was intact."""
        is_intact = True
        for page in self._walk_tree(layout.name):
            is_intact &= self._insert_records(layout, page.records) and not page.is_damaged
        return is_intact

    def _insert_records(self, layout: TableLayout, records: list[Record]) -> bool:
        """Return whether all `records` were valid."""
        rows = [row for record in records if (row := layout.parse_record(record))]
        return sum(self._insert_row(layout.name, row) for row in rows) == len(records)

    def _insert_row(self, table: str, row: dict[str, Value]) -> int:
        return self._target.execute(_format_insert(table, tuple(row)), tuple(row.values())).rowcount

    def _read_indexes(self, layout: TableLayout) -> _IndexedRows:
        rows = defaultdict[Value, dict[str, Value]](dict)
        is_complete = False
        for index, column_names in layout.indexes.items():
            is_intact = True
            for page in self._walk_tree(index):
                is_intact &= not page.is_damaged
                for *values, rowid in (record.values for record in page.records):
                    if len(values) == len(column_names) and isinstance(rowid, int):
                        rows[rowid].update(zip(column_names, values, strict=True))
            is_complete |= is_intact
        return _IndexedRows(dict(rows), is_complete=is_complete)

    def _restore_from_indexes(
        self, layout: TableLayout, rows: dict[Value, dict[str, Value]]
    ) -> int:
        """Insert the lost `rows` with placeholders, if the table allows. Return their count."""
        if not rows:
            return 0
        copied_rowids = {
            rowid for (rowid,) in self._target.execute(f"SELECT rowid FROM {layout.name}")
        }
        lost_rowids = rows.keys() - copied_rowids
        if layout.name in _RESTORABLE_FROM_INDEXES:
            placeholders = {
                column.name: column.get_placeholder()
                for column in layout.columns
                if column.is_required
            }
            for rowid in lost_rowids:
                row = placeholders | rows[rowid] | {layout.rowid_column or "rowid": rowid}
                self._insert_row(layout.name, row)
        return len(lost_rowids)


@cache
def _format_insert(table: str, column_names: tuple[str, ...]) -> str:
    columns = ", ".join(f'"{name}"' for name in column_names)
    placeholders = ", ".join("?" * len(column_names))
    return f'INSERT OR IGNORE INTO "{table}" ({columns}) VALUES ({placeholders})'
