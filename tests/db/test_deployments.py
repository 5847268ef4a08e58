"""The tables of deployments and zones."""

import json

import pytest

from camtrap.db.connection import (
    DATABASE_FILE_NAME,
    OLD_REVISIONS,
    migrate_state,
    open_for_reading,
    open_for_writing,
)
from camtrap.db.deployments import read_deployment_specs, save_deployment_specs
from camtrap.db.zones import read_zones, save_zone
from camtrap.domain.deployments import SETTINGS, SHEET, DeploymentSpec, DeploymentSpecs
from tests.support.states import execute_sql

TRIANGLE = [[0.0, 0.0], [1.0, 0.0], [1 / 3, 1.0]]
SQUARE = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]
SHEET_SPECS = (
    DeploymentSpec(
        camera="007",
        name="Étang 2",
        station="1e3",
        latitude=-1 / 3,
        longitude=36.0,
        utc_offset="+03:00",
        start="2024-06-01",
        end="2024-07-01T12:30:00",
        problems=(("2024-06-03", "2024-06-05"), ("2024-06-10", "2024-06-11")),
    ),
    DeploymentSpec("007", start="2024-05-01"),
)
SETTINGS_SPECS = (DeploymentSpec("pond", latitude=45.5),)

# As release 0.3.0 stored them.
UNSET_FIELDS = dict.fromkeys(
    ("name", "station", "latitude", "longitude", "utc_offset", "start", "end")
) | {"problems": []}
LEGACY_SETTINGS = {
    "plans": {
        "sheet": [
            {
                "camera": "007",
                "name": "Étang 2",
                "station": "1e3",
                "latitude": -1 / 3,
                "longitude": 36.0,
                "utc_offset": "+03:00",
                "start": "2024-06-01",
                "end": "2024-07-01T12:30:00",
                "problems": [["2024-06-03", "2024-06-05"], ["2024-06-10", "2024-06-11"]],
            },
            UNSET_FIELDS | {"camera": "007", "start": "2024-05-01"},
        ],
        "settings": [UNSET_FIELDS | {"camera": "pond", "latitude": 45.5}],
    },
    "zones": {"pond": {"shore": TRIANGLE}},
    "drawn_zones": {"pond": {"shore": SQUARE, "reeds": SQUARE}, "007": {}},
}


@pytest.mark.parametrize("revision", OLD_REVISIONS)
def test_the_migration_keeps_every_deployment_and_zone(tmp_path, revision):
    migrate_state(tmp_path, revision)
    file = tmp_path / DATABASE_FILE_NAME
    for key, value in LEGACY_SETTINGS.items():
        execute_sql(file, "INSERT INTO settings VALUES (?, ?)", key, json.dumps(value))

    migrate_state(tmp_path)

    with open_for_reading(tmp_path) as connection:
        assert read_deployment_specs(connection) == DeploymentSpecs(SHEET_SPECS, SETTINGS_SPECS)
        assert read_zones(connection) == {"pond": {"shore": TRIANGLE, "reeds": SQUARE}}
    assert not execute_sql(file, "SELECT name FROM settings")


def test_saving_one_origin_keeps_the_other(empty_project):
    empty_project.state.mkdir()
    config = empty_project.load_config()
    with open_for_writing(empty_project.state) as connection:
        save_deployment_specs(connection, {SHEET: SHEET_SPECS}, config)
        save_deployment_specs(connection, {SETTINGS: SETTINGS_SPECS}, config)
        assert read_deployment_specs(connection) == DeploymentSpecs(SHEET_SPECS, SETTINGS_SPECS)
        save_deployment_specs(connection, {SHEET: []}, config)
        assert read_deployment_specs(connection) == DeploymentSpecs(settings=SETTINGS_SPECS)


def test_a_drawn_zone_is_replaced_in_order_and_deleted_under_its_visit_names(tmp_path):
    with open_for_writing(tmp_path) as connection:
        for name, vertices in (("shore", SQUARE), ("reeds", SQUARE), ("shore", TRIANGLE)):
            save_zone(connection, "Site/2024-05-11/C1", name, vertices)
        assert list(read_zones(connection)["Site/C1"].items()) == [
            ("shore", TRIANGLE),
            ("reeds", SQUARE),
        ]
        save_zone(connection, "Site/C1", "shore", [])
        assert read_zones(connection)["Site/C1"] == {"reeds": SQUARE}
