"""Stores the deployments of the field sheet and of the settings file."""

import logging
from dataclasses import replace

from sqlalchemy import Connection, delete, insert, select

from camtrap.config import Config
from camtrap.db.invalidation import (
    get_camera_revisions,
    increment_camera_revision,
    invalidate_camera,
)
from camtrap.db.schema import deployments
from camtrap.db.stream_names import read_stream_names
from camtrap.db.zones import read_configured_zones, replace_configured_zones
from camtrap.domain.deployments import (
    SETTINGS,
    SHEET,
    DeploymentSpec,
    DeploymentSpecs,
    SpecsByOrigin,
    Zones,
    get_deployment_starts,
)

logger = logging.getLogger(__name__)


def read_deployment_specs(connection: Connection) -> DeploymentSpecs:
    """Return the stored deployments, in the order in which the user listed them."""
    specs: dict[str, list[DeploymentSpec]] = {SHEET: [], SETTINGS: []}
    for row in connection.execute(select(deployments).order_by(deployments.c.id)):
        spec = DeploymentSpec(
            camera=row.camera,
            name=row.name,
            station=row.station,
            latitude=row.latitude,
            longitude=row.longitude,
            utc_offset=row.utc_offset,
            start=row.start,
            end=row.end,
            problems=tuple((start, end) for start, end in row.problems),
        )
        specs[row.origin].append(spec)
    return DeploymentSpecs(sheet=tuple(specs[SHEET]), settings=tuple(specs[SETTINGS]))


def has_deployment_changes(
    connection: Connection, specs_by_origin: SpecsByOrigin, config: Config
) -> bool:
    """Return whether `save_deployment_specs` would change any deployment or zone."""
    old_specs = read_deployment_specs(connection)
    if _merge_specs(connection, old_specs, specs_by_origin) != old_specs:
        return True
    return _get_configured_zones(connection, config) != read_configured_zones(connection)


def save_deployment_specs(
    connection: Connection, specs_by_origin: SpecsByOrigin, config: Config
) -> None:
    """Replace the deployments of each origin in `specs_by_origin`, and the zones of `config`.

    A camera whose deployment boundaries change is invalidated, since its context windows change.
    """
    if not has_deployment_changes(connection, specs_by_origin, config):
        return
    old_specs = read_deployment_specs(connection)
    new_specs = _merge_specs(connection, old_specs, specs_by_origin)
    for camera in get_camera_revisions(connection):
        increment_camera_revision(connection, camera)
        if get_deployment_starts(old_specs, camera) != get_deployment_starts(new_specs, camera):
            invalidate_camera(connection, camera)
    _replace_specs(connection, new_specs)
    replace_configured_zones(connection, _get_configured_zones(connection, config))
    logger.info(
        "Stored %d deployments from the field sheet and %d from the settings",
        len(new_specs.sheet),
        len(new_specs.settings),
    )


def _replace_specs(connection: Connection, specs: DeploymentSpecs) -> None:
    connection.execute(delete(deployments))
    rows = [
        {
            "origin": origin,
            "camera": spec.camera,
            "name": spec.name,
            "station": spec.station,
            "latitude": spec.latitude,
            "longitude": spec.longitude,
            "utc_offset": spec.utc_offset,
            "start": spec.start,
            "end": spec.end,
            "problems": spec.problems,
        }
        for origin, origin_specs in ((SHEET, specs.sheet), (SETTINGS, specs.settings))
        for spec in origin_specs
    ]
    if rows:
        connection.execute(insert(deployments), rows)


def _merge_specs(
    connection: Connection, old_specs: DeploymentSpecs, specs_by_origin: SpecsByOrigin
) -> DeploymentSpecs:
    """Return `old_specs` with the origins in `specs_by_origin` replaced.

    The names that stream cameras had up to release 0.3.0 may contain a secret, and are resolved.
    """
    resolve_name = read_stream_names(connection).resolve_name
    resolved = {
        origin: tuple(replace(spec, camera=resolve_name(spec.camera)) for spec in specs)
        for origin, specs in specs_by_origin.items()
    }
    return DeploymentSpecs(
        sheet=resolved.get(SHEET, old_specs.sheet),
        settings=resolved.get(SETTINGS, old_specs.settings),
    )


def _get_configured_zones(connection: Connection, config: Config) -> dict[str, Zones]:
    """Return the zones of `config`, or the stored ones if it lists no camera."""
    if not config.cameras:
        return read_configured_zones(connection)
    resolve_name = read_stream_names(connection).resolve_name
    return {
        resolve_name(camera): {
            name: [list(vertex) for vertex in vertices]
            for name, vertices in camera_config.zones.items()
        }
        for camera, camera_config in config.cameras.items()
        if camera_config.zones
    }
