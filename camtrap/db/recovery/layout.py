"""The physical layout of each table, against which salvaged records are validated."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from camtrap.db.recovery.pages import Record, Value

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "BLOB": (bytes,),
    "FLOAT": (float, int),
    "INTEGER": (int,),
    "BIGINT": (int,),
    "BOOLEAN": (int,),
    "JSON": (str, int, float),
}


class ColumnLayout(NamedTuple):
    """One row of `PRAGMA table_info`."""

    name: str
    sql_type: str
    is_required: bool
    has_default: bool
    key_position: int
    """From 1 within the primary key, or 0."""

    def accepts_value(self, value: Value) -> bool:
        """Return whether `value` has the column's type, and is valid JSON if it must be."""
        if value is None:
            return not self.is_required
        if self.sql_type == "JSON" and isinstance(value, str):
            try:
                json.loads(value)
            except ValueError:
                return False
        return isinstance(value, _PYTHON_TYPES.get(self.sql_type, (str,)))

    def get_placeholder(self) -> Value:
        """Return the value that stands for a lost one: 0, or an empty string."""
        placeholder: Value = _PYTHON_TYPES.get(self.sql_type, (str,))[0]()
        return placeholder


@dataclass(frozen=True)
class TableLayout:
    """The columns and indexes of one table."""

    name: str
    columns: list[ColumnLayout]
    """In the order of a record's values."""
    has_rowid: bool
    rowid_column: str | None
    """The INTEGER PRIMARY KEY, whose value a record stores as its rowid."""
    indexes: dict[str, list[str]]
    """The column names of each index that covers all rows."""

    def parse_record(self, record: Record) -> dict[str, Value] | None:
        """Return the values by column name, or None if `record` does not fit this table."""
        if (record.rowid is not None) != self.has_rowid or len(record.values) > len(self.columns):
            return None
        row = {
            column.name: value for column, value in zip(self.columns, record.values, strict=False)
        }
        if self.rowid_column:
            if row.get(self.rowid_column) is not None:
                return None
            row[self.rowid_column] = record.rowid
        elif self.has_rowid:
            row["rowid"] = record.rowid
        # A row that was written before ALTER TABLE ADD COLUMN lacks the trailing values.
        is_valid = all(
            column.accepts_value(row.get(column.name))
            or (column.has_default and column.name not in row)
            for column in self.columns
        )
        return row if is_valid else None


def read_layouts(driver: sqlite3.Connection) -> list[TableLayout]:
    """Return the layout of each table, except for SQLite's internal ones."""
    query = "SELECT name, sql FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    return [
        _read_layout(driver, name, has_rowid="WITHOUT ROWID" not in sql)
        for name, sql in driver.execute(query).fetchall()
    ]


def match_layout(records: Sequence[Record], layouts: Sequence[TableLayout]) -> TableLayout | None:
    """Return the most specific layout that fits all `records`, which are from one page."""
    return min(
        (layout for layout in layouts if all(map(layout.parse_record, records))),
        key=lambda layout: (
            len(layout.columns),
            sum(column.sql_type == "JSON" for column in layout.columns),
        ),
        default=None,
    )


def _read_layout(driver: sqlite3.Connection, table: str, *, has_rowid: bool) -> TableLayout:
    query = 'SELECT name, type, "notnull", dflt_value IS NOT NULL, pk FROM pragma_table_info(?)'
    columns = [ColumnLayout._make(row) for row in driver.execute(query, (table,))]
    keys = sorted(
        (column for column in columns if column.key_position),
        key=lambda column: column.key_position,
    )
    if not has_rowid:
        columns = keys + [column for column in columns if not column.key_position]
        return TableLayout(table, columns, has_rowid=has_rowid, rowid_column=None, indexes={})
    rowid_column = keys[0].name if [key.sql_type for key in keys] == ["INTEGER"] else None
    index_names = driver.execute(
        "SELECT name FROM pragma_index_list(?) WHERE NOT partial", (table,)
    )
    indexes = {
        index: [
            name for (name,) in driver.execute("SELECT name FROM pragma_index_info(?)", (index,))
        ]
        for (index,) in index_names.fetchall()
    }
    return TableLayout(
        table, columns, has_rowid=has_rowid, rowid_column=rowid_column, indexes=indexes
    )
