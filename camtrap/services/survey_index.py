"""The caches behind the web UI, which answer at once and refresh in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from camtrap.analysis.options import QueryFilter
from camtrap.config import Config
from camtrap.db.connection import Connection, open_for_reading
from camtrap.errors import CamtrapError
from camtrap.services.event_index import EventIndex, EventIndexBuilder
from camtrap.services.similarity import VisitIndex, VisitIndexBuilder
from camtrap.services.status import Status, get_status
from camtrap.workers.cache import BackgroundCache

# Each of these may be as large as the unfiltered event index.
_MAX_FILTERED_CACHES = 4


class SurveyIndex:
    """Holds the latest status, event index and visit index of one state."""

    def __init__(
        self, config: Config, *, on_labels_changed: Callable[[], None] = lambda: None
    ) -> None:
        """Create empty caches. `invalidate_caches` calls `on_labels_changed`."""
        self.config = config
        self.status_cache = BackgroundCache[Status | None](lambda: get_status(config), None)
        self.event_cache = self._create_event_cache(QueryFilter())
        self.visit_cache = BackgroundCache(VisitIndexBuilder(config).build_index, VisitIndex())
        self._on_labels_changed = on_labels_changed
        self._filtered_caches: dict[QueryFilter, BackgroundCache[EventIndex]] = {}
        self._lock = threading.Lock()

    def start_refresh(self) -> None:
        """Start building the event index, so that the first request finds it ready."""
        self.event_cache(0)

    def invalidate_caches(self) -> None:
        """Report that labels have changed. Each cache is not ready until it has refreshed."""
        self._on_labels_changed()
        with self._lock:
            filtered_caches = list(self._filtered_caches.values())
        for cache in (self.status_cache, self.event_cache, self.visit_cache, *filtered_caches):
            cache.invalidate()

    def get_filtered_event_cache(self, query_filter: QueryFilter) -> BackgroundCache[EventIndex]:
        """Return a cache of the events formed from the filter's cameras and at its threshold."""
        key = QueryFilter(
            camera=tuple(query_filter.camera), min_confidence=query_filter.min_confidence
        )
        with self._lock:
            cache = self._filtered_caches.pop(key, None) or self._create_event_cache(key)
            self._filtered_caches[key] = cache
            if len(self._filtered_caches) > _MAX_FILTERED_CACHES:
                least_recent_key = next(iter(self._filtered_caches))
                del self._filtered_caches[least_recent_key]
            return cache

    def _create_event_cache(self, query_filter: QueryFilter) -> BackgroundCache[EventIndex]:
        builder = EventIndexBuilder(self.config, query_filter)
        return BackgroundCache(builder.build_index, EventIndex())


@contextmanager
def open_existing_database(state_directory: Path) -> Iterator[Connection]:
    """Open a read transaction.

    Raises:
        CamtrapError: If the daemon has not created the database yet.
    """
    with open_for_reading(state_directory) as connection:
        if connection is None:
            raise CamtrapError("the station is still starting")
        yield connection
