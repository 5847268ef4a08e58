"""What FastAPI injects into the routes.

The providers are coroutines, so that FastAPI does not dispatch each to its thread pool.
"""

from typing import Annotated

from fastapi import Depends, Query, Request

from camtrap.analysis.options import QueryFilter
from camtrap.config import Config
from camtrap.db.reviewers import WEB_REVIEWER
from camtrap.services.survey_index import SurveyIndex


async def _get_survey_index(request: Request) -> SurveyIndex:
    index: SurveyIndex = request.app.state.survey_index
    return index


SurveyIndexDep = Annotated[SurveyIndex, Depends(_get_survey_index)]


async def _get_config(index: SurveyIndexDep) -> Config:
    return index.config


async def _get_reviewer() -> str:
    """Return the reviewer to record. All browsers share one token, and so one reviewer."""
    return WEB_REVIEWER


async def _parse_query_filter(
    *,
    camera: Annotated[list[str] | None, Query()] = None,
    since: str | None = None,
    until: str | None = None,
    category: Annotated[list[str] | None, Query()] = None,
    species: Annotated[list[str] | None, Query()] = None,
    min_confidence: float | None = None,
    checked: bool = False,
) -> QueryFilter:
    return QueryFilter(
        camera=camera or (),
        since=since,
        until=until,
        category=category or (),
        species=species or (),
        min_confidence=min_confidence,
        checked=checked,
    )


ConfigDep = Annotated[Config, Depends(_get_config)]
ReviewerDep = Annotated[str, Depends(_get_reviewer)]
QueryFilterDep = Annotated[QueryFilter, Depends(_parse_query_filter)]
