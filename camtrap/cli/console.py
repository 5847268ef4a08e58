"""Prints messages, progress and tables, for a terminal or for redirected output."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta

from rich.console import Console
from rich.table import Table

from camtrap.utils.progress import Progress, Total
from camtrap.utils.text import escape_undecodable

_PROGRESS_LINE_INTERVAL_SECONDS = 15
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Return `text` as one printable line. A file name may hold line breaks or terminal codes."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], escape_undecodable(text))


class StdoutConsole(Progress):
    """Prints to stdout: a progress bar on a terminal, and otherwise a periodic line."""

    def report_message(self, message: str) -> None:
        """Print and log `message`."""
        with suppress(OSError):  # The output may be redirected to the disk that is full.
            self._print_line(escape_control_characters(message))
        super().report_message(message)

    def track_items[T](self, items: Iterable[T], title: str, total: Total) -> Iterator[T]:
        """Yield `items`, printing their progress unless there are none."""
        if total == 0:
            return iter(items)
        if sys.stdout.isatty():
            return self._track_with_bar(items, title, total)
        return self._track_with_lines(items, title, total)

    def _print_line(self, line: str) -> None:
        print(f"{line}\n", end="", flush=True)  # One write, so that threads cannot interleave.

    def _track_with_bar[T](self, items: Iterable[T], title: str, total: Total) -> Iterator[T]:
        import rich.progress

        with rich.progress.Progress(
            title,
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            "left",
            refresh_per_second=2,
            transient=True,
        ) as bar:
            task = bar.add_task(title, total=_resolve_total(total))
            for item in items:
                yield item
                bar.update(task, advance=1, total=_resolve_total(total))

    def _track_with_lines[T](self, items: Iterable[T], title: str, total: Total) -> Iterator[T]:
        started_at = reported_at = time.monotonic()
        for done_count, item in enumerate(items, 1):
            yield item
            now = time.monotonic()
            if now - reported_at < _PROGRESS_LINE_INTERVAL_SECONDS:
                continue
            reported_at = now
            line = f"{title}: {done_count:,}"
            if total_count := _resolve_total(total):
                remaining_seconds = (now - started_at) * (total_count - done_count) / done_count
                line += f" of {total_count:,}, {timedelta(seconds=round(remaining_seconds))} left"
            self.report_message(line)


class StderrConsole(StdoutConsole):
    """Prints messages to stderr, for a command whose stdout a program will parse."""

    def _print_line(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print unwrapped columns, right-aligned after the first. A cell of None is left empty."""
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        cells = ["" if cell is None else escape_control_characters(str(cell)) for cell in row]
        table.add_row(*cells)
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def _resolve_total(total: Total) -> int | None:
    return total() if callable(total) else total
