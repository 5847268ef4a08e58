"""The routes for single images and videos, and the searches that return frames."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response

from camtrap.domain.boxes import Box
from camtrap.services.explanation import explain_detection
from camtrap.services.media import get_media_details, render_frame_jpeg
from camtrap.services.search import FIRST_CURSOR, search_page
from camtrap.services.survey_queries import find_similar_visits
from camtrap.web.dependencies import ConfigDep, QueryFilterDep, SurveyIndexDep
from camtrap.web.schemas.common import BoxInput, FrameNumber, MediaId
from camtrap.web.schemas.media import (
    ExplanationResponse,
    MediaResponse,
    SearchHitItem,
    SearchResponse,
)
from camtrap.web.schemas.survey import SimilarVisitItem, SimilarVisitsResponse

router = APIRouter(tags=["frames"])

_BoxQuery = Annotated[BoxInput, Query()]


@router.get("/pictures/{media_id}", operation_id="picture_api_pictures__media_id__get")
def get_media(config: ConfigDep, media_id: MediaId) -> MediaResponse:
    """Return an image or video, with each frame's detections and scene graph."""
    return MediaResponse.from_details(get_media_details(config, media_id))


@router.get(
    "/pictures/{media_id}/image",
    operation_id="image_api_pictures__media_id__image_get",
    response_class=Response,
)
def get_frame_image(
    *,
    config: ConfigDep,
    media_id: MediaId,
    frame: FrameNumber | None = None,
    size: Annotated[int, Query(ge=32, le=4096)] = 1280,
    box: Annotated[BoxInput | None, Query()] = None,
    show_people: bool = False,
) -> Response:
    """Return a JPEG of the frame, or of the square around `box`. People are blurred by default."""
    content = render_frame_jpeg(
        config,
        media_id,
        frame=frame,
        max_size=size,
        box=Box(*box) if box else None,
        show_people=show_people,
    )
    return Response(
        content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"}
    )


@router.get("/pictures/{media_id}/why", operation_id="why_api_pictures__media_id__why_get")
def get_explanation(
    config: ConfigDep, media_id: MediaId, box: _BoxQuery, frame: FrameNumber = 0
) -> ExplanationResponse:
    """Return a box's confidence with and without memory, and the most attended frames.

    The weights sum to less than 1: the remainder went to other frames, or to none.
    """
    explanation = explain_detection(config, media_id, frame, Box(*box))
    return ExplanationResponse.from_explanation(explanation)


@router.get(
    "/pictures/{media_id}/similar", operation_id="similar_api_pictures__media_id__similar_get"
)
def list_similar_visits(
    index: SurveyIndexDep, media_id: MediaId, box: _BoxQuery, frame: FrameNumber = 0
) -> SimilarVisitsResponse:
    """List the visits, at any camera, that are most similar to a box."""
    cached = find_similar_visits(index, media_id, frame, Box(*box))
    return SimilarVisitsResponse(
        ready=cached.is_ready,
        stale=cached.is_stale,
        visits=[SimilarVisitItem.from_neighbor(neighbor) for neighbor in cached.value],
    )


@router.get("/relations", operation_id="search_api_relations_get")
def search_relations(
    config: ConfigDep,
    query_filter: QueryFilterDep,
    relation: Annotated[str, Query(min_length=1)],
    before: str = FIRST_CURSOR,
) -> SearchResponse:
    """List the frames that show a relation such as `deer in salt-lick`, by camera, newest first.

    Each request has a time limit. While `before` is not null, send it back for the next page.
    """
    page = search_page(config, replace(query_filter, relation=relation), cursor=before)
    return SearchResponse(
        frames=[SearchHitItem.from_hit(hit) for hit in page.hits], before=page.next_cursor
    )
