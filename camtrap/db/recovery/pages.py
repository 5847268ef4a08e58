"""Reads records from the pages of a SQLite file: https://sqlite.org/fileformat.html.

SQLite stops at the first damaged page and cannot reach the children of one, and Python's `sqlite3`
module does not expose its recovery extension.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

SCHEMA_ROOT_PAGE = 1

_MAGIC = b"SQLite format 3\0"
_FILE_HEADER_SIZE = 100
_DEFAULT_PAGE_SIZE = 4096

# Page types.
_INDEX_INTERIOR = 2
_TABLE_INTERIOR = 5
_INDEX_LEAF = 10
_TABLE_LEAF = 13

# Serial types of values.
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT_SERIAL_TYPE = 7
_FIRST_BLOB_SERIAL_TYPE = 12

_PARSE_ERRORS = (ValueError, IndexError, struct.error)

type Value = int | float | str | bytes | None


class Record(NamedTuple):
    """One row of a table or one entry of an index."""

    rowid: int | None
    """None in an index or a WITHOUT ROWID table."""
    values: list[Value]


@dataclass
class Page:
    """The intact cells of one b-tree page. `children` are page numbers."""

    records: list[Record] = field(default_factory=list)
    children: list[int] = field(default_factory=list)
    is_damaged: bool = False


class PageReader:
    """Parses the pages of `file`, and tracks which of them belong to a b-tree."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        header = file.read(_FILE_HEADER_SIZE)
        has_header = header.startswith(_MAGIC)
        page_size = int.from_bytes(header[16:18]) if has_header else 0
        is_valid_size = page_size >= 512 and page_size.bit_count() == 1
        self._page_size = page_size if is_valid_size else _DEFAULT_PAGE_SIZE
        self._page_count = file.seek(0, 2) // self._page_size
        self._free_pages = self._read_freelist(int.from_bytes(header[32:36]) if has_header else 0)
        self._visited_pages: set[int] = set()

    def walk_tree(self, root_page: int) -> Iterator[Page]:
        """Yield the pages of the b-tree at `root_page`. No page is read as part of two trees."""
        pending = [root_page]
        while pending:
            number = pending.pop()
            if number in self._visited_pages:
                yield Page(is_damaged=True)
                continue
            self._visited_pages.add(number)
            page = self._parse_page(number)
            pending += reversed(page.children)
            yield page

    def read_orphans(self) -> Iterator[list[Record]]:
        """Yield the records of each page that is neither free nor part of a walked tree."""
        for number in range(1, self._page_count + 1):
            is_orphan = number not in self._visited_pages and number not in self._free_pages
            if is_orphan and (records := self._parse_page(number).records):
                yield records

    def _read_page(self, number: int) -> bytes:
        if not 1 <= number <= self._page_count:
            raise ValueError(f"page number must be from 1 to {self._page_count}, got {number}")
        self._file.seek((number - 1) * self._page_size)
        return self._file.read(self._page_size)

    def _read_freelist(self, trunk_page: int) -> set[int]:
        """Return the free pages, which may still hold deleted rows."""
        free_pages: set[int] = set()
        while 1 < trunk_page <= self._page_count and trunk_page not in free_pages:
            free_pages.add(trunk_page)
            data = self._read_page(trunk_page)
            trunk_page, leaf_count = struct.unpack_from(">II", data)
            if leaf_count > self._page_size // 4 - 2:
                break
            free_pages.update(struct.unpack_from(f">{leaf_count}I", data, 8))
        return free_pages

    def _parse_page(self, number: int) -> Page:
        page = Page()
        start = _FILE_HEADER_SIZE if number == SCHEMA_ROOT_PAGE else 0
        try:
            data = self._read_page(number)
            kind = data[start]
            if kind not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
                return Page(is_damaged=True)
            is_interior = kind in (_INDEX_INTERIOR, _TABLE_INTERIOR)
            cell_count = int.from_bytes(data[start + 3 : start + 5])
            offsets = struct.unpack_from(
                f">{cell_count}H", data, start + (12 if is_interior else 8)
            )
        except _PARSE_ERRORS:
            return Page(is_damaged=True)
        for offset in offsets:
            try:
                if is_interior:
                    page.children += struct.unpack_from(">I", data, offset)
                if kind != _TABLE_INTERIOR:
                    cell_start = offset + 4 if is_interior else offset
                    page.records.append(
                        self._parse_cell(data, cell_start, has_rowid=kind == _TABLE_LEAF)
                    )
            except _PARSE_ERRORS:
                page.is_damaged = True
        if is_interior:
            page.children += struct.unpack_from(">I", data, start + 8)
        return page

    def _parse_cell(self, data: bytes, offset: int, *, has_rowid: bool) -> Record:
        payload_size, offset = _parse_varint(data, offset)
        rowid, offset = _parse_varint(data, offset) if has_rowid else (None, offset)
        usable_size = self._page_size
        max_local = usable_size - 35 if has_rowid else (usable_size - 12) * 64 // 255 - 23
        if rowid is not None and rowid.bit_length() > 63:
            raise ValueError(f"rowid must be positive, got {rowid - 2**64}")
        if payload_size <= max_local:
            return Record(rowid, _parse_values(data[offset : offset + payload_size]))
        min_local = (usable_size - 12) * 32 // 255 - 23
        local_size = min_local + (payload_size - min_local) % (usable_size - 4)
        end = offset + (local_size if local_size <= max_local else min_local)
        (overflow_page,) = struct.unpack_from(">I", data, end)
        overflow = self._read_overflow(overflow_page, payload_size - (end - offset))
        return Record(rowid, _parse_values(data[offset:end] + overflow))

    def _read_overflow(self, number: int, size: int) -> bytes:
        chunks: dict[int, bytes] = {}
        while size > 0:
            data = self._read_page(number)
            if number in chunks or not data.strip(b"\0"):
                raise ValueError(f"overflow page {number} is zeroed or part of a cycle")
            chunks[number] = data[4 : 4 + size]
            size -= len(chunks[number])
            number = int.from_bytes(data[:4])
        if number:
            raise ValueError(f"the last overflow page must point to page 0, got {number}")
        return b"".join(chunks.values())


def _parse_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[offset + 8], offset + 9


def _parse_values(payload: bytes) -> list[Value]:
    header_size, header_offset = _parse_varint(payload, 0)
    values: list[Value] = []
    offset = header_size
    while header_offset < header_size:
        serial_type, header_offset = _parse_varint(payload, header_offset)
        if serial_type in _CONSTANTS:
            size = 0
            values.append(_CONSTANTS[serial_type])
        elif size := _INTEGER_SIZES.get(serial_type, 0):
            values.append(int.from_bytes(payload[offset : offset + size], signed=True))
        elif serial_type == _FLOAT_SERIAL_TYPE:
            size = 8
            values += struct.unpack_from(">d", payload, offset)
        elif serial_type >= _FIRST_BLOB_SERIAL_TYPE:
            size, is_text = divmod(serial_type - _FIRST_BLOB_SERIAL_TYPE, 2)
            content = payload[offset : offset + size]
            values.append(content.decode() if is_text else content)
        else:
            raise ValueError(f"serial type {serial_type} is reserved")
        offset += size
    if offset != len(payload) or not values:
        raise ValueError(f"the record needs {offset} bytes, but its payload has {len(payload)}")
    return values
