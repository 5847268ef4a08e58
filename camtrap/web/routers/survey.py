"""The routes for the whole survey: its cameras, events, groups, plots and audit."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from camtrap.exporters.templating import TEMPLATES
from camtrap.services import survey_queries
from camtrap.services.audit import get_audit_summary
from camtrap.web.dependencies import QueryFilterDep, SurveyIndexDep
from camtrap.web.schemas.survey import (
    ActionItem,
    AuditResponse,
    EventItem,
    EventsResponse,
    GroupsResponse,
    NamesResponse,
    OverviewResponse,
    PendingOverviewResponse,
    PlotsResponse,
    SuppressedItem,
    SuppressedResponse,
    VisitItem,
)

router = APIRouter(tags=["survey"])

_EVENTS_PER_PAGE = 20
_GROUPS_PER_PAGE = 3
_BOXES_PER_PAGE = 48

_Offset = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/overview", operation_id="overview_api_overview_get")
def get_overview(index: SurveyIndexDep) -> OverviewResponse | PendingOverviewResponse:
    """Return the daemon's status, and each camera's latest animal."""
    overview = survey_queries.get_overview(index)
    if overview.status is None:
        return PendingOverviewResponse()
    return OverviewResponse.from_status(overview.status, overview)


@router.get("/names", operation_id="names_api_names_get")
def list_names(index: SurveyIndexDep) -> NamesResponse:
    """List the species, the cameras and the latest corrections."""
    names = survey_queries.list_known_names(index)
    return NamesResponse(
        species=names.species,
        cameras=names.cameras,
        actions=[
            ActionItem(number=action.number, description=action.description)
            for action in names.latest_actions
        ],
    )


@router.get("/events", operation_id="events_api_events_get")
def list_events(
    *,
    index: SurveyIndexDep,
    query_filter: QueryFilterDep,
    order: Literal["least-sure", "newest"] = "least-sure",
    unchecked: bool = False,
    offset: _Offset = 0,
) -> EventsResponse:
    """List events, 20 at a time. The filters mean what they do in `camtrap export`."""
    cached = survey_queries.list_events(
        index, query_filter, newest_first=order == "newest", unchecked_only=unchecked
    )
    page = cached.value[offset : offset + _EVENTS_PER_PAGE]
    return EventsResponse(
        ready=cached.is_ready,
        stale=cached.is_stale,
        total=len(cached.value),
        events=[EventItem.from_summary(event) for event in page],
    )


@router.get("/groups", operation_id="groups_api_groups_get")
def list_groups(index: SurveyIndexDep, offset: _Offset = 0) -> GroupsResponse:
    """List clusters of similar unclassified visits, those with the most boxes first."""
    cached = survey_queries.list_visit_groups(index)
    page = cached.value.groups[offset : offset + _GROUPS_PER_PAGE]
    return GroupsResponse(
        ready=cached.is_ready,
        stale=cached.is_stale,
        total=len(cached.value.groups),
        groups=[[VisitItem.from_visit(visit) for visit in group] for group in page],
        unnamed_pictures=cached.value.unclassified_count,
    )


@router.get("/suppressed", operation_id="suppressed_api_suppressed_get")
def list_suppressed_boxes(
    index: SurveyIndexDep, query_filter: QueryFilterDep, offset: _Offset = 0
) -> SuppressedResponse:
    """List each camera's newest boxes that would be exported if there were no memory."""
    cached = survey_queries.list_suppressed_boxes(index, query_filter)
    page = cached.value[offset : offset + _BOXES_PER_PAGE]
    return SuppressedResponse(
        ready=cached.is_ready,
        stale=cached.is_stale,
        total=len(cached.value),
        boxes=[SuppressedItem.from_detection(detection) for detection in page],
    )


@router.get("/audit", operation_id="audit_api_audit_get")
def get_audit(index: SurveyIndexDep) -> AuditResponse:
    """Return the next blank of a random sample to label, and the estimated miss rate."""
    audit = get_audit_summary(index)
    return AuditResponse(
        ready=audit.is_ready,
        checked=audit.checked_count,
        missed=audit.missed_count,
        blanks=audit.blank_count,
        miss_rate=audit.miss_rate,
        next=audit.next_media_id,
    )


@router.get("/plots", operation_id="plotted_api_plots_get")
def get_plots(index: SurveyIndexDep, query_filter: QueryFilterDep) -> PlotsResponse:
    """Return rates, daily activity and timelines."""
    return PlotsResponse.from_summary(survey_queries.summarize_events(index, query_filter))


@router.get("/plots.html", include_in_schema=False)
def render_plots(index: SurveyIndexDep, query_filter: QueryFilterDep) -> HTMLResponse:
    """Render the report's plots as an HTML fragment, with status 202 while they are stale."""
    cached = survey_queries.summarize_events(index, query_filter)
    content = TEMPLATES.get_template("plots.html").render(plots=cached.value)
    return HTMLResponse(content, 202 if cached.is_stale else 200)
