"""Reads CSV files and workbooks as users save them, and writes CSV that is safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from camtrap.errors import CamtrapError
from camtrap.utils.text import escape_undecodable

MAX_MEGABYTES = 1000

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_TITLE_ROWS = 100
_DELIMITERS = ",;\t|"
_DELIMITER_SAMPLE_LENGTH = 20_000
_MAX_HEADING_LENGTH = 200
_MISSING_VALUES = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?"))
_FORMULA_PREFIXES = ("=", "+", "-", "@")

type _NumberedRows = Iterator[tuple[int, list[str]]]
"""The line number and the cells of each row."""


@dataclass(frozen=True)
class SheetRow:
    """One data row, whose cells are accessed by column name."""

    line: int
    cells: list[str]
    columns: Mapping[str, int]
    """The index in `cells` of each column that the sheet has."""
    header: Sequence[str] = ()

    def __getitem__(self, name: str) -> str:
        """Return the cell without `escape_formula`'s apostrophe, or "" if it is missing."""
        text = self.get_raw_text(name)
        if text.startswith("'") and text[1:].lstrip().startswith(_FORMULA_PREFIXES):
            return text[1:]
        return "" if text.lower() in _MISSING_VALUES else text

    def get_raw_text(self, name: str) -> str:
        """Return the stripped cell, even if it is a missing-value marker such as `NA`."""
        index = self.columns.get(name, len(self.cells))
        return self.cells[index].strip() if index < len(self.cells) else ""


def read_text(path: Path) -> str:
    """Return the UTF-8 text of `path`. Raise CamtrapError if it is too large or not UTF-8."""
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise CamtrapError(f"{path} is larger than {MAX_MEGABYTES:,} MB: split it")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CamtrapError(f'{path} is not UTF-8 text: save it again as "CSV UTF-8"') from None


def read_sheet(
    path: Path,
    headings: Mapping[str, str],
    *required_columns: Sequence[str],
    warnings: list[str] | None = None,
) -> Iterator[SheetRow]:
    """Yield the non-empty rows below the header of a CSV file or a workbook.

    Args:
        path: Of a workbook, only the first worksheet with a header is read.
        headings: The comma-separated headings of each column, in order of preference. Letter case,
            punctuation and text in brackets are ignored.
        *required_columns: The header is the first row that has one column of each of these groups.
        warnings: Receives a message for each later worksheet with a header, after the last row.

    Raises:
        CamtrapError: If the file cannot be parsed or has no header.
    """
    aliases = {
        column: [_normalize_heading(heading) for heading in text.split(",")]
        for column, text in headings.items()
    }
    is_workbook = path.suffix.lower() in _WORKBOOK_SUFFIXES
    tables = enumerate(_read_worksheets(path) if is_workbook else _read_delimited_text(path), 1)
    for _, rows in tables:
        if not (match := _find_header(rows, aliases, required_columns)):
            continue
        header, columns = match
        try:
            for line, cells in rows:
                if "".join(cells).strip() and cells != header:
                    yield SheetRow(line, cells, columns, header)
        except csv.Error as error:
            raise CamtrapError(f"{path}: {error}: is a quotation mark left open?") from error
        if is_workbook and warnings is not None:
            warnings += [
                f"Sheet {sheet_number} of {path.name} is not read: save it as a file of its own."
                for sheet_number, later_rows in tables
                if _find_header(later_rows, aliases, required_columns)
            ]
        return
    groups = (" or ".join(f"`{column}`" for column in group) for group in required_columns)
    raise CamtrapError(f"{path} has no header row with {', and '.join(groups)}")


def format_unused_columns(rows: Iterable[SheetRow], ignored: Iterable[str] = ()) -> list[str]:
    """Return a warning that names the columns with values that were not read, if there are any.

    Args:
        rows: The rows of one sheet.
        ignored: Headings to omit, because software fills those columns.
    """
    unused: dict[int, str] = {}
    for row in rows:
        used_indices = set(row.columns.values())
        for index, cell in enumerate(row.cells):
            if index not in used_indices and index not in unused and cell.strip():
                heading = row.header[index].strip() if index < len(row.header) else ""
                unused[index] = heading or f"column {index + 1}"
    ignored_headings = set(map(_normalize_heading, ignored))
    names = [
        name
        for _, name in sorted(unused.items())
        if _normalize_heading(name) not in ignored_headings
    ]
    return [f"These columns are not stored: {', '.join(names)}."] if names else []


def parse_number(text: str) -> float:
    """Parse a finite number with a decimal point or comma, or raise ValueError."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", text):
        raise ValueError(f"{text} is not a number")
    return float(text.replace(",", "."))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    text = text if text.isascii() else escape_undecodable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


@contextmanager
def open_csv_writer(path: Path, header: Iterable[str]) -> Iterator[Any]:
    """Yield a `csv.writer`, after writing `header` and the byte-order mark that Excel needs.

    The caller must pass all text through `escape_formula`.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\ufeff")
        writer = csv.writer(file)
        writer.writerow(header)
        yield writer


def write_sheet(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file, with `escape_formula` applied to each text cell."""
    with open_csv_writer(path, header) as writer:
        writer.writerows(
            [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )


def _find_header(
    rows: _NumberedRows, aliases: Mapping[str, list[str]], required_columns: Sequence[Sequence[str]]
) -> tuple[list[str], dict[str, int]] | None:
    """Consume `rows` up to the header, and return it with the index of each column."""
    with suppress(csv.Error):  # Before the header, the cause may be the wrong delimiter.
        for _, header in islice(rows, _MAX_TITLE_ROWS):
            headings = list(map(_normalize_heading, header))
            columns: dict[str, int] = {}
            for column, column_aliases in aliases.items():
                if matches := [alias for alias in column_aliases if alias in headings]:
                    columns[column] = headings.index(matches[0])
            if all(not columns.keys().isdisjoint(group) for group in required_columns):
                return header, columns
    return None


def _read_delimited_text(path: Path) -> Iterator[_NumberedRows]:
    """Yield the rows of `path` once for each plausible delimiter, most frequent first."""
    text = read_text(path)
    sample = text[:_DELIMITER_SAMPLE_LENGTH]
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    for delimiter in sorted(delimiters or _DELIMITERS, key=sample.count, reverse=True):
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        yield ((reader.line_num, cells) for cells in reader)


def _read_worksheets(path: Path) -> Iterator[_NumberedRows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_path(path)
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).iter_rows()
            yield enumerate(([str(cell).removesuffix(".0") for cell in row] for row in rows), 1)
    except CalamineError as error:
        raise CamtrapError(f"{path} cannot be opened as a workbook: {error}") from error


def _normalize_heading(text: str) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", text[:_MAX_HEADING_LENGTH].casefold())
