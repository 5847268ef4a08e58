"""Queries for zones, which come from the settings file or are drawn in the web UI."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.schema import zones
from camtrap.domain.deployments import SETTINGS, Zones, inherit_visit_zones
from camtrap.domain.visit_directories import remove_parent_visits
from camtrap.errors import CamtrapError

_DRAWN = "drawn"


def read_zones(connection: Connection) -> dict[str, Zones]:
    """Return the zones of each camera. A configured zone hides a drawn one of the same name."""
    configured = inherit_visit_zones(read_configured_zones(connection))
    drawn = inherit_visit_zones(_read_origin(connection, _DRAWN))
    return {
        camera: drawn.get(camera, {}) | configured.get(camera, {})
        for camera in {*configured, *drawn}
    }


def read_configured_zones(connection: Connection) -> dict[str, Zones]:
    """Return the zones from the settings file, under the camera names that it uses."""
    return _read_origin(connection, SETTINGS)


def replace_configured_zones(connection: Connection, zones_by_camera: Mapping[str, Zones]) -> None:
    """Replace all zones from the settings file. Drawn zones are unchanged."""
    connection.execute(delete(zones).filter_by(origin=SETTINGS))
    rows = [
        {"origin": SETTINGS, "camera": camera, "name": name, "vertices": vertices}
        for camera, camera_zones in zones_by_camera.items()
        for name, vertices in camera_zones.items()
    ]
    if rows:
        connection.execute(insert(zones), rows)


def save_zone(connection: Connection, camera: str, name: str, vertices: list[list[float]]) -> None:
    """Insert or replace a drawn zone, or delete it if `vertices` is empty.

    Raises:
        CamtrapError: If the settings file defines a zone `name` for `camera`.
    """
    if name in inherit_visit_zones(read_configured_zones(connection)).get(camera, {}):
        raise CamtrapError(f"the zone {name} comes from the settings file: change it there")
    if not vertices:
        _delete_drawn_zone(connection, camera, name)
        return
    statement = insert(zones).values(origin=_DRAWN, camera=camera, name=name, vertices=vertices)
    key_columns = ["origin", "camera", "name"]
    connection.execute(statement.on_conflict_do_update(key_columns, set_={"vertices": vertices}))


def _delete_drawn_zone(connection: Connection, camera: str, name: str) -> None:
    """Also delete it under the camera's visit names, from which it would be inherited."""
    query = select(zones.c.id, zones.c.camera).filter_by(origin=_DRAWN, name=name)
    for row in connection.execute(query).all():
        if camera in (row.camera, remove_parent_visits(row.camera)):
            connection.execute(delete(zones).filter_by(id=row.id))


def _read_origin(connection: Connection, origin: str) -> dict[str, Zones]:
    zones_by_camera = defaultdict[str, Zones](dict)
    for row in connection.execute(select(zones).filter_by(origin=origin).order_by(zones.c.id)):
        zones_by_camera[row.camera][row.name] = row.vertices
    return dict(zones_by_camera)
