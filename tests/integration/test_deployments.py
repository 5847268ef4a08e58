"""Deployments through the pipeline and the command line."""

from datetime import datetime, timedelta

import pytest

from camtrap.db.connection import open_for_reading, open_for_writing
from camtrap.db.review import find_proposal_evidence
from camtrap.db.zones import read_zones, save_zone
from camtrap.services.corrections import MediaSelection, correct_media
from tests.support.commands import read_csv, run_camtrap
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.results import store_results
from tests.support.surveys import (
    SHORT_SHEET_HEADER,
    get_effort,
    use_field_sheet,
)

VISIT_CAMERAS = [f"Site/{name}/C1" for name in ("2024-05-11", "2024-05-21", "Deployment_20240531")]
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


def use_sheet(project, *rows, settings=""):
    use_field_sheet(project, *rows, header=SHORT_SHEET_HEADER, settings=settings)


def write_visits(project):
    for index, camera in enumerate(VISIT_CAMERAS):
        image = make_scene(index).resize((160, 120))
        save_image(
            image, project.source_directory / camera / "IMG_1.JPG", (10 * index + 1) * 86_400
        )


def run_with_visit_names(project):
    """Store the cameras under the names that release 0.3.0 gave them."""
    write_visits(project)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("camtrap.sources.camera_names.remove_parent_visits", str)
        project.run()
    assert [camera.camera for camera in project.get_status().cameras] == VISIT_CAMERAS


def draw_zone(project, camera, vertices):
    with open_for_writing(project.state) as connection:
        save_zone(connection, camera, "trail", vertices)
        connection.commit()
        return read_zones(connection)


def test_visit_directories_give_one_camera_that_keeps_what_their_names_had(project):
    run_with_visit_names(project)
    correct_media(
        project.load_config(),
        MediaSelection(VISIT_CAMERAS[1]),
        project,
        new_camera=VISIT_CAMERAS[0],
    )
    draw_zone(project, VISIT_CAMERAS[0], TRIANGLE)
    settings = f'[cameras."{VISIT_CAMERAS[2]}"]\nutc_offset = "+02:00"\nzones.pond = {TRIANGLE}'
    use_sheet(project, "C1,Site,2024-05-01,2024-05-31", settings=settings)
    assert project.run() == 0
    assert get_effort(project) == [("Site/C1", 30)]
    assert {row["captured_at"][19:] for row in project.export_image_rows()} == {"+02:00"}
    assert draw_zone(project, "other", TRIANGLE)["Site/C1"].keys() == {"trail", "pond"}
    assert draw_zone(project, "Site/C1", [])["Site/C1"].keys() == {"pond"}


def test_visit_names_with_different_simultaneous_deployments_stay_distinct(project):
    write_visits(project)
    use_sheet(
        project,
        *(f"{name},S{index},2024-05-01,2024-05-31" for index, name in enumerate(VISIT_CAMERAS)),
    )
    project.run()
    assert get_effort(project) == [(camera, 30) for camera in VISIT_CAMERAS]


def test_the_official_example_gives_its_own_effort_and_labels(empty_project, shared_data):
    example = shared_data.parent / "specs/camtrap-dp/example"
    media = read_csv(example / "media.csv")
    store_results(
        empty_project,
        *(
            (
                f"{row['deploymentID']}/{row['fileName']}",
                datetime.fromisoformat(row["timestamp"][:19]),
            )
            for row in media
        ),
    )
    run_camtrap("deployments", example, "--state", empty_project.state)
    expected_days = [
        (
            datetime.fromisoformat(row["deploymentEnd"])
            - datetime.fromisoformat(row["deploymentStart"])
        )
        / timedelta(days=1)
        for row in read_csv(example / "deployments.csv")
    ]
    assert [
        float(row["camera_days"]) for row in empty_project.export_table("effort")
    ] == pytest.approx(expected_days, abs=1e-4)
    summary = empty_project.import_labels(example)
    assert not summary.unapplied
    assert summary.labels["mallard"] > 100
    assert "mallard" in {row["species"] for row in empty_project.export_table("events")}


def test_each_deployment_has_a_memory_of_its_own(project):
    for day in range(3):
        save_image(
            make_scene(day, CAT_BOX), project.source_directory / f"a/{day}.JPG", day * 86_400
        )

    def count_long_term_frames():
        row = project.export_detections()[-1]
        with open_for_reading(project.state) as connection:
            return len(find_proposal_evidence(connection, row["media_id"], 0, CAT_BOX).attended[1])

    project.run()
    assert count_long_term_frames() == 2
    project.settings = project.write_file(
        "camtrap.toml",
        "[[cameras.a.deployments]]\nstart = 2024-05-01\nend = 2024-05-02\n"
        "[[cameras.a.deployments]]\nstart = 2024-05-02",
    )
    assert count_long_term_frames() == 1
