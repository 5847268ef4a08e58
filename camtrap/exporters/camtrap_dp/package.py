"""Writes the package, and builds its `deployments.csv` and `media.csv`."""

import json
import mimetypes
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

from camtrap.analysis.caveats import Caveats, count_unclassified, find_event_caveats
from camtrap.analysis.effort import Deployment
from camtrap.analysis.survey import Survey
from camtrap.db.originals import find_overwritten
from camtrap.db.privacy import find_private_regions
from camtrap.db.results import MediaResult, list_source_directories
from camtrap.errors import CamtrapError
from camtrap.exporters.camtrap_dp.descriptor import build_descriptor, describe_defaults
from camtrap.exporters.camtrap_dp.fields import format_capture_time, format_id, format_time
from camtrap.exporters.camtrap_dp.observations import (
    OBSERVATION_COLUMNS,
    EventGrouper,
    ObservationBuilder,
)
from camtrap.exporters.paths import compute_path_prefixes, get_extension
from camtrap.exporters.tables import Row
from camtrap.utils.intervals import find_gaps
from camtrap.utils.spreadsheets import escape_formula, open_csv_writer, write_sheet
from camtrap.utils.time import seconds_to_iso

_DEPLOYMENT_COLUMNS = (
    "deploymentID",
    "locationID",
    "locationName",
    "latitude",
    "longitude",
    "coordinateUncertainty",
    "deploymentStart",
    "deploymentEnd",
    "setupBy",
    "cameraID",
    "cameraModel",
    "cameraDelay",
    "cameraHeight",
    "cameraDepth",
    "cameraTilt",
    "cameraHeading",
    "detectionDistance",
    "timestampIssues",
    "baitUse",
    "featureType",
    "habitat",
    "deploymentGroups",
    "deploymentTags",
    "deploymentComments",
)
_MEDIA_COLUMNS = (
    "mediaID",
    "deploymentID",
    "captureMethod",
    "timestamp",
    "filePath",
    "filePublic",
    "fileName",
    "fileMediatype",
    "exifData",
    "favorite",
    "mediaComments",
)
_BATCH_SIZE = 500
_MAX_LISTED_OUTAGES = 50
# The standard forbids a path that starts with a dot or a tilde, or has two dots in a row.
_FORBIDDEN_PATH_CHARACTER = re.compile(r"^[.~]|(?<=\.)\.")


def write_camtrap_dp(survey: Survey, output_directory: Path) -> Caveats:
    """Write the package, or raise CamtrapError if a deployment has no position or UTC offset."""
    deployments = [
        deployment
        for deployment in survey.deployments
        if deployment.media_range or deployment.surveyed
    ]
    _check_deployments(deployments)
    deployment_rows = map(_build_deployment_row, deployments)
    write_sheet(output_directory / "deployments.csv", _DEPLOYMENT_COLUMNS, deployment_rows)

    builder = ObservationBuilder(survey.connection)
    grouper = EventGrouper({deployment.id for deployment in deployments})
    prefixes = compute_path_prefixes(list_source_directories(survey.connection))
    unclassified_counts = {}
    with (
        open_csv_writer(output_directory / "media.csv", _MEDIA_COLUMNS) as media_writer,
        open_csv_writer(output_directory / "observations.csv", OBSERVATION_COLUMNS) as writer,
    ):
        for station, events in survey.read_station_events():
            unclassified_counts[station] = count_unclassified(events)
            writer.writerows(builder.build_event_rows(grouper.add_events(events)))
        writer.writerows(builder.build_event_rows(grouper.list_open_groups()))
        for deployment in deployments:
            for result, is_public in _read_results_with_privacy(survey, deployment):
                path = prefixes[result.source] + result.file
                media_writer.writerow(
                    _build_media_row(result, deployment, path, is_public=is_public)
                )
                writer.writerows(builder.build_media_rows(result, deployment))

    descriptor = build_descriptor(survey.config, deployments, builder.observed_species)
    descriptor_path = output_directory / "datapackage.json"
    descriptor_path.write_text(json.dumps(descriptor, indent=2), encoding="utf-8")
    caveats = find_event_caveats(survey, unclassified_counts)
    caveats += Caveats.from_names(
        "These have no scientificName, only a tag, until `camtrap species` is given one",
        sorted(name for name, scientific in builder.observed_species.items() if not scientific),
    )
    return caveats + Caveats(notes=(describe_defaults(survey.config),))


def _check_deployments(deployments: Sequence[Deployment]) -> None:
    if not deployments:
        raise CamtrapError("no picture has both a time and a deployment, which Camtrap DP needs")
    cameras_by_missing_fields = defaultdict(list)
    for deployment in deployments:
        spec = deployment.spec
        required = {
            "latitude": spec.latitude,
            "longitude": spec.longitude,
            "utc_offset": spec.utc_offset,
        }
        if missing_fields := ", ".join(name for name, value in required.items() if value is None):
            cameras_by_missing_fields[missing_fields].append(deployment.camera)
    if cameras_by_missing_fields:
        requirements = "; ".join(
            f"{fields} for {', '.join(dict.fromkeys(cameras))}"
            for fields, cameras in cameras_by_missing_fields.items()
        )
        raise CamtrapError(
            f"Camtrap DP needs {requirements}. Give them in a field sheet "
            '(`camtrap deployments SHEET`), or under [cameras."NAME"] in the settings'
        )


def _build_deployment_row(deployment: Deployment) -> Row:
    start, end = deployment.span
    if deployment.media_range:  # A date without a time stands for noon, but covers the whole day.
        first_capture, last_capture = deployment.media_range
        valid_start, _ = deployment.valid_intervals[0]
        _, valid_end = deployment.valid_intervals[-1]
        start = min(start, max(first_capture, valid_start))
        end = max(end, min(last_capture, valid_end - 1))
    cells = {
        "deploymentID": format_id(deployment.id),
        "locationID": format_id(deployment.station),
        "locationName": format_id(deployment.station),
        "latitude": deployment.spec.latitude,
        "longitude": deployment.spec.longitude,
        "deploymentStart": format_time(start, deployment),
        "deploymentEnd": format_time(end, deployment),
        "cameraID": format_id(deployment.camera),
        "deploymentTags": f"cameraDays:{deployment.camera_days:.4f}",
        "deploymentComments": _describe_deployment(deployment),
    }
    return tuple(map(cells.get, _DEPLOYMENT_COLUMNS))


def _describe_deployment(deployment: Deployment) -> str:
    """Return what the standard has no column for: inferred dates and outages."""
    comments = []
    if deployment.dates_inferred:
        comments.append("Dates are those of the first and last picture.")
    if outages := find_gaps(deployment.surveyed, *deployment.span):
        listing = ", ".join(
            f"{seconds_to_iso(start)} to {seconds_to_iso(end)}"
            for start, end in outages[:_MAX_LISTED_OUTAGES]
        )
        if len(outages) > _MAX_LISTED_OUTAGES:
            listing += " and more"
        comments.append(f"Not surveying: {listing}.")
    return " ".join(comments)


def _read_results_with_privacy(
    survey: Survey, deployment: Deployment
) -> Iterator[tuple[MediaResult, bool]]:
    """Yield each result with whether it is public: no person, and no other file at its path."""
    for batch in batched(survey.read_deployment_results(deployment), _BATCH_SIZE, strict=False):
        media_ids = [result.media_id for result in batch]
        private_ids = {
            *find_private_regions(survey.connection, media_ids, survey.threshold),
            *find_overwritten(survey.connection, media_ids),
        }
        for result in batch:
            yield result, result.media_id not in private_ids


def _build_media_row(
    result: MediaResult, deployment: Deployment, path: str, *, is_public: bool
) -> Row:
    escaped_path = _FORBIDDEN_PATH_CHARACTER.sub(lambda match: f"%{ord(match[0]):X}", path)
    file_name = result.file.rpartition("/")[2]
    extension = get_extension(file_name).lower()
    media_type = mimetypes.types_map.get(f".{extension}", "")
    if not media_type.startswith(("image/", "video/")):
        media_type = f"video/{extension}"
    return (
        result.media_id,
        format_id(deployment.id),
        None,  # captureMethod
        format_capture_time(result, deployment),
        escape_formula(escaped_path),
        "true" if is_public else "false",
        escape_formula(file_name),
        media_type,
        None,  # exifData
        None,  # favorite
        None,  # mediaComments
    )
