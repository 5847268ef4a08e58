"""Finds the frames that show a relation, for `camtrap search` and for the web UI."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from camtrap.analysis.options import QueryFilter
from camtrap.analysis.relations.search import RelationSearch
from camtrap.analysis.survey import Survey
from camtrap.config import Config
from camtrap.db.media_query import MediaQuery
from camtrap.db.survey import find_page_start
from camtrap.services.exports import open_survey, prepare_state
from camtrap.services.survey_index import open_existing_database
from camtrap.utils.progress import Progress

# Sorts after every timestamp. As the camera of a cursor, it stands for the first camera.
_UNBOUNDED = "~"

FIRST_CURSOR = f"{_UNBOUNDED} {_UNBOUNDED}"
"""A cursor is a camera and an exclusive upper bound on `captured_at`, separated by a space."""

_PAGE_TIMEOUT_SECONDS = 0.03
_PAGE_HIT_COUNT = 24
_BATCH_MEDIA_COUNT = 100


class SearchHit(NamedTuple):
    """A frame that shows the requested relation."""

    media_id: str
    camera: str
    captured_at: str | None
    file: str
    frame: int
    caption: str


class SearchPage(NamedTuple):
    """The hits of one request, which may be none although the search is not complete."""

    hits: list[SearchHit]
    next_cursor: str | None


def search_media(config: Config, query_filter: QueryFilter, progress: Progress) -> list[SearchHit]:
    """Finalize the state, and return one hit for each matching image or video, oldest first."""
    with prepare_state(config, progress) as state, open_survey(state, query_filter) as survey:
        hits = _find_hits(RelationSearch(survey), MediaQuery())
    return list({hit.media_id: hit for hit in hits}.values())


def search_page(config: Config, query_filter: QueryFilter, *, cursor: str) -> SearchPage:
    """Search from `cursor`, by camera and newest first, up to a hit count or a timeout."""
    deadline = time.monotonic() + _PAGE_TIMEOUT_SECONDS
    hits: list[SearchHit] = []
    is_page_complete = False
    with open_existing_database(config.state) as connection:
        survey = Survey(connection, config, query_filter)
        search = RelationSearch(survey)
        for batch in _iterate_batches(survey, search, cursor):
            if is_page_complete:
                return SearchPage(hits, f"{batch.camera} {batch.captured_before}")
            hits += reversed(_find_hits(search, batch))
            # Checked only after a batch, so that a slow machine still makes progress.
            is_page_complete = len(hits) >= _PAGE_HIT_COUNT or time.monotonic() > deadline
    return SearchPage(hits, None)


def _iterate_batches(survey: Survey, search: RelationSearch, cursor: str) -> Iterator[MediaQuery]:
    """Yield queries that partition the media after `cursor`. A camera's last has its untimed."""
    cursor_camera, _, cursor_time = cursor.rpartition(" ")
    zone_cameras = {
        camera for camera, zones in search.builder.zones.items() if search.query.object in zones
    }
    for camera in survey.cameras:
        if cursor_camera != _UNBOUNDED and camera < cursor_camera:
            continue
        if zone_cameras and camera not in zone_cameras:
            continue
        end: str | None = cursor_time if camera == cursor_camera else _UNBOUNDED
        while end:
            start = find_page_start(
                survey.connection, camera, before=end, page_size=_BATCH_MEDIA_COUNT
            )
            yield MediaQuery(
                camera=camera,
                captured_from=start,
                captured_before=end,
                include_untimed=start is None,
            )
            end = start


def _find_hits(search: RelationSearch, media_query: MediaQuery) -> list[SearchHit]:
    """Return one hit for each matching frame, by camera and time."""
    hits = {}
    for graph, _ in search.find_relations(media_query):
        result = graph.result
        key = result.media_id, graph.frame.number
        if key not in hits:
            hits[key] = SearchHit(
                media_id=result.media_id,
                camera=result.camera,
                captured_at=result.captured_at,
                file=result.file,
                frame=graph.frame.number,
                caption=graph.caption,
            )
    return list(hits.values())
