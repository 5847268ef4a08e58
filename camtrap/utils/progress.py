"""The interface through which long-running work reports to a front end."""

import logging
from collections.abc import Callable, Iterable, Iterator

from camtrap.utils.logging import CONSOLE_LOGGER_NAME

logger = logging.getLogger(CONSOLE_LOGGER_NAME)

Total = int | Callable[[], int] | None
"""The number of items: a function if it can change during the work, or None if it is unknown."""


class Progress:
    """Logs messages and displays nothing. A front end overrides what it displays."""

    def report_message(self, message: str) -> None:
        """Tell the user `message`, which is one line. An override calls this, to log it."""
        logger.info("%s", message)

    def track_items[T](self, items: Iterable[T], title: str, total: Total) -> Iterator[T]:
        """Yield `items`, displaying under `title` how many of `total` have been consumed."""
        return iter(items)
