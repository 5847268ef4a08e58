"""Queries of the whole survey, answered from a `SurveyIndex` with the filter of the exports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from camtrap.analysis.activity import ActivitySummary, summarize_activity
from camtrap.analysis.effort import Deployment
from camtrap.analysis.filters import resolve_filter
from camtrap.analysis.options import QueryFilter
from camtrap.db.connection import Connection
from camtrap.db.invalidation import get_camera_revisions
from camtrap.db.labels import Action, list_latest_actions
from camtrap.db.species import read_species_table
from camtrap.domain.boxes import Box
from camtrap.services.event_index import EventIndex, EventSummary, SuppressedBox
from camtrap.services.explanation import get_embedding_at
from camtrap.services.similarity import Visit, VisitIndex
from camtrap.services.status import Status
from camtrap.services.survey_index import SurveyIndex, open_existing_database

SHORT_WAIT_SECONDS = 0.02
"""How long a query waits for a refresh if the client polls anyway."""

_LATEST_ACTION_COUNT = 10
_SIMILAR_VISIT_COUNT = 48


@dataclass(frozen=True)
class Cached[T]:
    """A value computed from a snapshot, with how current that snapshot is."""

    value: T
    is_ready: bool
    """Whether the snapshot includes every correction made through this index."""
    is_stale: bool
    """Whether the snapshot may differ from the database, for that or any other reason."""


class Overview(NamedTuple):
    """The status, which is None until it is first computed, and each camera's latest animal."""

    status: Status | None
    latest_animal_by_camera: dict[str, EventSummary]
    is_ready: bool


class KnownNames(NamedTuple):
    """What the forms and filters offer."""

    species: list[str]
    cameras: list[str]
    latest_actions: list[Action]


class VisitGroups(NamedTuple):
    """Clusters of unclassified visits."""

    groups: list[list[Visit]]
    unclassified_count: int
    """The media with an animal that has no species. Those without an embedding are in no group."""


class SimilarVisit(NamedTuple):
    """A visit and the cosine similarity of its embedding to the query's."""

    visit: Visit
    similarity: float


class _EventSelection(NamedTuple):
    events: list[EventSummary]
    deployments: Sequence[Deployment]


def get_overview(index: SurveyIndex) -> Overview:
    """Return the cached status and latest animals."""
    status, is_status_ready = index.status_cache()
    events, are_events_ready = index.event_cache(SHORT_WAIT_SECONDS)
    return Overview(
        status, events.latest_animal_by_camera, is_ready=is_status_ready and are_events_ready
    )


def list_known_names(index: SurveyIndex) -> KnownNames:
    """Return the species, the cameras and the latest corrections."""
    status, _ = index.status_cache(0)
    with open_existing_database(index.config.state) as connection:
        return KnownNames(
            species=list(read_species_table(connection)),
            cameras=[summary.camera for summary in status.cameras] if status else [],
            latest_actions=list_latest_actions(connection, _LATEST_ACTION_COUNT),
        )


def list_events(
    index: SurveyIndex, query_filter: QueryFilter, *, newest_first: bool, unchecked_only: bool
) -> Cached[list[EventSummary]]:
    """Return the events that `export events` writes, and those outside every deployment.

    Unless `newest_first`, the lowest review score comes first.
    """
    selection = _select_events(index, query_filter, newest_first=newest_first)
    events = selection.value.events
    if unchecked_only:
        events = [event for event in events if not event.checked]
    return Cached(events, is_ready=selection.is_ready, is_stale=selection.is_stale)


def summarize_events(index: SurveyIndex, query_filter: QueryFilter) -> Cached[ActivitySummary]:
    """Return the rates, daily activity and timelines that `export report` shows."""
    selection = _select_events(index, query_filter, newest_first=True)
    deployed_events = (
        (event.name, event.station, event.camera, event.start)
        for event in selection.value.events
        if event.station and event.start
    )
    summary = summarize_activity(deployed_events, selection.value.deployments)
    return Cached(summary, is_ready=selection.is_ready, is_stale=selection.is_stale)


def list_suppressed_boxes(
    index: SurveyIndex, query_filter: QueryFilter
) -> Cached[list[SuppressedBox]]:
    """Return the newest boxes that memory suppressed. Only the filter's cameras apply."""
    snapshot, is_ready = index.event_cache()
    if snapshot.camera_revisions is None:
        return Cached([], is_ready=is_ready, is_stale=True)
    with open_existing_database(index.config.state) as connection:
        survey_filter = resolve_filter(connection, query_filter, snapshot.deployments)
        is_stale = not is_ready or _is_stale(connection, snapshot)
    boxes = [box for box in snapshot.suppressed if survey_filter.includes_camera(box.camera)]
    return Cached(boxes, is_ready=is_ready, is_stale=is_stale)


def list_visit_groups(index: SurveyIndex) -> Cached[VisitGroups]:
    """Return the clusters of unclassified visits, and how many media remain unclassified."""
    visits, is_ready = index.visit_cache()
    if visits.groups:
        events, are_events_ready = index.event_cache(0)
    else:  # Only the count can show whether every animal has a species, so it must be current.
        events, are_events_ready = index.event_cache()
        is_ready = is_ready and are_events_ready
    is_stale = True
    if is_ready and are_events_ready and events.camera_revisions is not None:
        with open_existing_database(index.config.state) as connection:
            is_stale = _is_stale(connection, visits, events)
    return Cached(
        VisitGroups(visits.groups, events.unclassified_count), is_ready=is_ready, is_stale=is_stale
    )


def find_similar_visits(
    index: SurveyIndex, media_id: str, frame: int, box: Box
) -> Cached[list[SimilarVisit]]:
    """Return the visits at any camera whose embeddings are nearest to that of `box`.

    Raises:
        NotFoundError: If the model has no box there.
    """
    snapshot, is_ready = index.visit_cache(SHORT_WAIT_SECONDS)
    with open_existing_database(index.config.state) as connection:
        stored = get_embedding_at(connection, media_id, frame, box)
        is_stale = not is_ready or _is_stale(connection, snapshot)
    if snapshot.similarity_index is None:
        return Cached([], is_ready=is_ready, is_stale=is_stale)
    embedding = np.frombuffer(stored.feature, "<f2")
    neighbors = snapshot.similarity_index.find_nearest(embedding, _SIMILAR_VISIT_COUNT)
    visits = [SimilarVisit(snapshot.visits[row], similarity) for row, similarity in neighbors]
    return Cached(visits, is_ready=is_ready, is_stale=is_stale)


def _select_events(
    index: SurveyIndex, query_filter: QueryFilter, *, newest_first: bool
) -> Cached[_EventSelection]:
    snapshot, is_ready = index.event_cache()
    if snapshot.camera_revisions is None:  # Station names cannot be resolved yet.
        return Cached(_EventSelection([], []), is_ready=is_ready, is_stale=True)
    deployments = snapshot.deployments
    with open_existing_database(index.config.state) as connection:
        survey_filter = resolve_filter(connection, query_filter, deployments)
        is_stale = not is_ready or _is_stale(connection, snapshot)
        if survey_filter.changes_events(deployments, default_threshold=index.config.min_confidence):
            snapshot, is_ready = index.get_filtered_event_cache(query_filter)()
            is_stale = is_stale or not is_ready or _is_stale(connection, snapshot)
    ordered = snapshot.newest_first if newest_first else snapshot.lowest_score_first
    selection = _EventSelection(
        events=list(filter(survey_filter.matches_event, ordered)),
        deployments=survey_filter.select_deployments(deployments),
    )
    return Cached(selection, is_ready=is_ready, is_stale=is_stale)


def _is_stale(connection: Connection, *snapshots: EventIndex | VisitIndex) -> bool:
    revisions = get_camera_revisions(connection)
    return any(snapshot.camera_revisions != revisions for snapshot in snapshots)
