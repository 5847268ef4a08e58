"""Decides when `Site/2024-05-11/C1` and `Site/2024-05-21/C1` are not both the camera `Site/C1`."""

from collections import defaultdict
from itertools import combinations, product

from camtrap.db.connection import Connection
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.zones import read_zones
from camtrap.domain.deployments import DeploymentSpec, specs_conflict
from camtrap.domain.visit_directories import remove_parent_visits


def find_distinct_cameras(connection: Connection) -> frozenset[str]:
    """Return the names that must keep their visit directory.

    These are the names that differ only in that directory, but to which the user gave
    simultaneous deployments or different zones of one name. One camera could not have both.
    """
    specs = read_deployment_specs(connection)
    zones = read_zones(connection)
    specs_by_name = defaultdict[str, list[DeploymentSpec]](list)
    for spec in (*specs.sheet, *specs.settings):
        specs_by_name[spec.camera].append(spec)
    names_by_camera = defaultdict(list)
    for name in {*specs_by_name, *zones}:
        if (camera := remove_parent_visits(name)) != name:
            names_by_camera[camera].append(name)

    def has_conflict(first: str, second: str) -> bool:
        first_zones = zones.get(first, {})
        for zone, vertices in zones.get(second, {}).items():
            if first_zones.get(zone, vertices) != vertices:
                return True
        spec_pairs = product(specs_by_name[first], specs_by_name[second])
        return any(specs_conflict(*pair) for pair in spec_pairs)

    return frozenset(
        name
        for names in names_by_camera.values()
        if any(has_conflict(*pair) for pair in combinations(names, 2))
        for name in names
    )
