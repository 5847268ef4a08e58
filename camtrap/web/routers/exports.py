"""The route that downloads an export."""

from fastapi import APIRouter
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from camtrap.analysis.options import EventOptions, ExportOptions, RenderOptions
from camtrap.domain.options import ExportKind, Independence
from camtrap.services.downloads import create_download
from camtrap.web.dependencies import ConfigDep, QueryFilterDep

router = APIRouter(tags=["exports"])

_DEFAULTS = EventOptions()


@router.get(
    "/exports/{kind}", operation_id="download_api_exports__kind__get", response_class=FileResponse
)
def download_export(
    *,
    config: ConfigDep,
    kind: ExportKind,
    query_filter: QueryFilterDep,
    event_minutes: float = _DEFAULTS.event_minutes,
    independence: Independence = _DEFAULTS.independence,
    occasion_days: int = _DEFAULTS.occasion_days,
    boxes: bool = False,
    show_people: bool = False,
    with_record: bool = False,
) -> FileResponse:
    """Return what `camtrap export` writes. A directory, or a file `with_record`, is a ZIP."""
    options = ExportOptions(
        query_filter=query_filter,
        events=EventOptions(
            event_minutes=event_minutes, independence=independence, occasion_days=occasion_days
        ),
        rendering=RenderOptions(boxes=boxes, show_people=show_people),
    )
    download = create_download(config, kind, options, include_provenance=with_record)
    return FileResponse(
        download.path, filename=download.path.name, background=BackgroundTask(download.cleanup)
    )
