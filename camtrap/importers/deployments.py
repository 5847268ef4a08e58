"""Reads deployments from a field sheet and from the settings."""

from pathlib import Path

from camtrap.config import CameraConfig, Config, DeploymentConfig
from camtrap.domain.deployments import (
    SETTINGS,
    SHEET,
    DeploymentSpec,
    apply_defaults,
    check_no_overlap,
)
from camtrap.domain.options import DateOrder
from camtrap.errors import CamtrapError
from camtrap.importers.deployment_values import find_date_orders, parse_degrees, parse_local_time
from camtrap.utils.spreadsheets import SheetRow, read_sheet
from camtrap.utils.time import parse_utc_offset

_MAX_DEPLOYMENTS = 20_000
# The limits of a problem that has no start or end, in a deployment that has none either.
_MIN_DATE = "1900-01-01"
_MAX_DATE = "2999-01-01"

# camtrapR's `Problem1_from`, `Problem1_to` and so on. A single problem needs no number.
_PROBLEM_SUFFIXES = ("", *map(str, range(1, 51)))
_START_WORDS = (
    "start, setup, set up, set, deployment start, deployed, deployment, installed, install"
)
_END_WORDS = (
    "end, retrieval, retrieved, deployment end, pickup, removed, removal, collection, collected"
)


def _expand_headings(words: str, *templates: str) -> str:
    """Format each of the comma-separated `words` with each template."""
    return ",".join(template.format(word) for template in templates for word in words.split(","))


_HEADINGS = {
    "camera": "camera, camera id, camera name, cam, cam id, camera number, folder",
    "name": "deployment id, deployment name, deployment",
    "station": "station, station id, station name, location name, site, site id, location",
    "latitude": "latitude, lat, decimal latitude",
    "longitude": "longitude, lon, long, lng, decimal longitude",
    "utc_offset": "utc offset, utc, offset, time zone, tz, gmt offset",
    "start": _expand_headings(_START_WORDS, "{} date time", "{} date", "date {}")
    + ",start,setup,deployment start,deployed,from",
    "end": _expand_headings(_END_WORDS, "{} date time", "{} date", "date {}", "{}") + ",to,until",
    "start time": _expand_headings(_START_WORDS, "{} time", "time {}"),
    "end time": _expand_headings(_END_WORDS, "{} time", "time {}"),
    **{
        f"from {suffix}": _expand_headings(
            f"problem {suffix}, outage {suffix}", "{} from", "{} start"
        )
        for suffix in _PROBLEM_SUFFIXES
    },
    **{
        f"to {suffix}": _expand_headings(f"problem {suffix}, outage {suffix}", "{} to", "{} end")
        for suffix in _PROBLEM_SUFFIXES
    },
}
# The header row has at least one column of each group.
_REQUIRED_COLUMNS = (
    ("camera", "name", "station"),
    ("latitude", "start", "start time", "utc_offset"),
)
_DATE_COLUMNS = (
    "start",
    "end",
    *(f"{limit} {suffix}" for suffix in _PROBLEM_SUFFIXES for limit in ("from", "to")),
)


def read_configured_deployments(
    config: Config, *, warnings: list[str] | None = None
) -> dict[str, list[DeploymentSpec]]:
    """Return the deployments by origin, SHEET or SETTINGS, omitting an origin that is not set.

    Args:
        config: The settings, with the path of the field sheet if there is one.
        warnings: Receives a message for each worksheet of the field sheet that is not read.
    """
    specs = {}
    if config.deployments:
        specs[SHEET] = read_field_sheet(config.deployments, config.date_order, warnings=warnings)
    if config.cameras:
        specs[SETTINGS] = []
        for camera, camera_config in config.cameras.items():
            specs[SETTINGS] += _convert_camera(camera, camera_config, config.date_order)
        check_no_overlap(specs[SETTINGS])
    return specs


def read_field_sheet(
    path: Path, date_order: DateOrder | None, *, warnings: list[str] | None = None
) -> list[DeploymentSpec]:
    """Read one deployment from each distinct row.

    Args:
        path: A CSV file, a workbook or a Camtrap DP package.
        date_order: If None, it is inferred from the sheet's unambiguous dates.
        warnings: Receives a message for each worksheet that has deployments but is not read.

    Raises:
        CamtrapError: If a row is invalid or ambiguous, or two deployments of a camera overlap.
    """
    if path.is_dir():
        path /= "deployments.csv"
    elif path.name == "datapackage.json":
        path = path.with_name("deployments.csv")
    # A row with a single cell is a comment, or a camera that was never deployed.
    rows = [
        row
        for row in read_sheet(path, _HEADINGS, *_REQUIRED_COLUMNS, warnings=warnings)
        if len(row.cells) - row.cells.count("") > 1
    ]
    if not 0 < len(rows) <= _MAX_DEPLOYMENTS:
        raise CamtrapError(f"{path} has {len(rows):,} rows: give 1 to {_MAX_DEPLOYMENTS:,}")
    date_order = date_order or _infer_date_order(path, rows)
    specs = []
    for row in rows:
        try:
            specs.append(_parse_row(row, date_order).validate_times())
        except (ValueError, CamtrapError) as error:
            raise CamtrapError(f"{path}, line {row.line}: {error}") from error
    specs = list(dict.fromkeys(specs))
    check_no_overlap(specs)
    return specs


def _infer_date_order(path: Path, rows: list[SheetRow]) -> DateOrder | None:
    """Return the order of the sheet's unambiguous dates, which applies to all of its dates."""
    examples = find_date_orders(
        row[column] for row in rows for column in _DATE_COLUMNS if column in row.columns
    )
    if len(examples) > 1:
        raise CamtrapError(f"{path} has both {' and '.join(examples.values())}: keep to one order")
    return next(iter(examples), None)


def _parse_row(row: SheetRow, date_order: DateOrder | None) -> DeploymentSpec:
    if not (camera := row["camera"] or row["station"] or row["name"]):
        raise ValueError("it names no camera")
    try:
        offset = parse_utc_offset(row["utc_offset"]) if row["utc_offset"] else None
    except ValueError as error:
        raise ValueError(f"utc_offset: {error}, got {row['utc_offset']!r}") from error
    start, offset = parse_local_time(f"{row['start']} {row['start time']}", date_order, offset)
    end, offset = parse_local_time(f"{row['end']} {row['end time']}", date_order, offset)
    problems = []
    for suffix in _PROBLEM_SUFFIXES:
        problem_start = parse_local_time(row[f"from {suffix}"], date_order, offset).iso
        problem_end = parse_local_time(row[f"to {suffix}"], date_order, offset).iso
        if problem_start or problem_end:
            problems.append((problem_start or start or _MIN_DATE, problem_end or end or _MAX_DATE))
    return DeploymentSpec(
        camera=camera,
        name=row["name"] or None,
        station=row["station"] or None,
        latitude=parse_degrees(row["latitude"], positive="N", negative="S", max_degrees=90),
        longitude=parse_degrees(row["longitude"], positive="E", negative="W", max_degrees=180),
        utc_offset=offset,
        start=start,
        end=end,
        problems=tuple(problems),
    )


def _convert_camera(
    camera: str, camera_config: CameraConfig, date_order: DateOrder | None
) -> list[DeploymentSpec]:
    """Return the camera's `deployments`, with its own keys as defaults, or else those keys."""
    try:
        defaults = _convert_deployment(camera, camera_config, date_order)
        specs = [
            apply_defaults(_convert_deployment(camera, deployment, date_order), defaults)
            for deployment in camera_config.deployments
        ]
    except (ValueError, CamtrapError) as error:
        raise CamtrapError(f"cameras.{camera}: {error}") from error
    return specs or [defaults]


def _convert_deployment(
    camera: str, deployment: DeploymentConfig, date_order: DateOrder | None
) -> DeploymentSpec:
    def parse_time(text: str | None) -> str | None:
        return parse_local_time(text or "", date_order, deployment.utc_offset).iso

    return DeploymentSpec(
        camera=camera,
        station=deployment.station,
        latitude=deployment.latitude,
        longitude=deployment.longitude,
        utc_offset=deployment.utc_offset,
        start=parse_time(deployment.start),
        end=parse_time(deployment.end),
        problems=tuple(
            (parse_time(start) or "", parse_time(end) or "") for start, end in deployment.problems
        ),
    ).validate_times()
