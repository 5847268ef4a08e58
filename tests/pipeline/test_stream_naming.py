"""The camera names of streams, which must not reveal a URL's path or query."""

from pathlib import Path

import pytest

from camtrap.db.connection import open_for_reading, open_for_writing
from camtrap.db.corrections import add_correction, list_camera_media
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.statistics import replace_notices
from camtrap.db.stream_sessions import StreamSession, store_stream_sessions
from camtrap.db.zones import read_zones, save_zone
from camtrap.errors import CamtrapError
from camtrap.pipeline.source_selection import Stream, get_stream_directory, resolve_sources
from camtrap.pipeline.stream_naming import assign_cameras, rename_legacy_cameras
from camtrap.utils.urls import StreamUrl
from tests.support.project import ProjectHarness
from tests.support.results import store_results
from tests.support.stream_states import open_writer, store_stream_images

SECRET = "5nPr7RCm"
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


def get_cameras(project, *addresses):
    """Return the camera of each of `addresses`, as a start of `serve` would name it."""
    project.state.mkdir(exist_ok=True)
    streams = [Stream(None, StreamUrl.parse(address)) for address in addresses]
    with open_writer(project) as writer:
        rename_legacy_cameras(writer, project.load_config(), project, streams)
        return list(writer.run_with_connection(assign_cameras, streams))


def assert_secret_is_absent(project):
    assert SECRET not in str(project.messages)
    for path in project.state.rglob("*"):
        assert SECRET not in path.name
        assert path.is_dir() or SECRET.encode() not in path.read_bytes()


def test_channels_stay_apart_and_a_new_password_keeps_the_camera(empty_project, tmp_path):
    paths = [SECRET, "other", "live?src=a", "live?src=b", "user=me_password=one_channel=1"]
    cameras = get_cameras(empty_project, *(f"rtsp://me:one@nvr/{path}" for path in paths))
    assert len(cameras) == len(paths)
    assert all(camera.startswith("nvr-") for camera in cameras)
    changed = [f"rtsps://me:two@nvr/{path.replace('=one', '=two')}" for path in paths]
    assert get_cameras(empty_project, *changed) == cameras
    assert not set(get_cameras(ProjectHarness(tmp_path / "other", None), *changed)) & set(cameras)
    assert_secret_is_absent(empty_project)


@pytest.mark.parametrize("host", ["192.0.2.7:7441", "cam.example", "nvr"])
def test_a_legacy_camera_is_renamed_with_its_history(empty_project, host):
    legacy_name = f"{host}/{SECRET}"
    store_stream_images(empty_project, legacy_name, [0.9, 0.8])
    store_stream_images(empty_project, "north/pond", [0.9])
    with open_for_writing(empty_project.state) as connection:
        media_id = list_camera_media(connection, legacy_name)[0].id
        store_stream_sessions(connection, [StreamSession(legacy_name, 0, 60)])
        replace_notices(connection, legacy_name, {"clock": f"Correct {legacy_name}."})
        add_correction(connection, [media_id], f"to {legacy_name}", 0, legacy_name)
        save_zone(connection, legacy_name, "shore", TRIANGLE)
        connection.commit()
    if host != "nvr":  # A bare host name is recognized only together with its address.
        get_cameras(empty_project)
        assert_secret_is_absent(empty_project)
    [camera] = get_cameras(empty_project, f"rtsps://{legacy_name}?enableSrtp")
    assert_secret_is_absent(empty_project)
    cameras = {entry.camera: entry for entry in empty_project.get_status().cameras}
    assert cameras.keys() == {camera, "north/pond"}
    assert (cameras[camera].frames, cameras[camera].stream.watched_seconds) == (2, 60)
    with open_for_reading(empty_project.state) as connection:
        assert read_zones(connection) == {camera: {"shore": TRIANGLE}}
    assert len(list(get_stream_directory(empty_project.state, camera).rglob("*.jpg"))) == 2


def test_an_interrupted_renaming_is_completed_by_the_next_start(empty_project, monkeypatch):
    def fail_to_rename(*_):
        raise OSError("interrupted")

    store_stream_images(empty_project, f"cam.example/{SECRET}", [0.9])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="interrupted"):
        patch.setattr(Path, "rename", fail_to_rename)
        get_cameras(empty_project)
    get_cameras(empty_project)
    assert_secret_is_absent(empty_project)
    [row] = empty_project.export_detections()
    assert Path(row["source"], row["file"]).is_file()


def test_settings_that_use_a_legacy_name_still_apply_and_do_not_store_it(empty_project):
    legacy_name = f"cam.example/{SECRET}"
    store_stream_images(empty_project, legacy_name, [0.9])
    [camera] = get_cameras(empty_project, f"rtsp://{legacy_name}")
    settings = f'[cameras."{legacy_name}"]\nlatitude = 45\nzones.shore = [[0, 0], [1, 0], [1, 1]]'
    empty_project.settings = empty_project.write_file("camtrap.toml", settings)
    assert SECRET not in str(empty_project.export_detections())
    assert_secret_is_absent(empty_project)
    with open_for_reading(empty_project.state) as connection:
        [spec] = read_deployment_specs(connection).get_deployments(camera)
        assert spec.latitude == 45
        assert list(read_zones(connection)) == [camera]


def test_names_that_hold_no_secret_are_unchanged(empty_project):
    other_camera = "nvr/live/east"
    for camera in ("pond", "nvr/live", other_camera):
        store_stream_images(empty_project, camera, [0.9])
    with open_for_writing(empty_project.state) as connection:
        save_zone(connection, other_camera, "pond", TRIANGLE)
        connection.commit()
    assert get_cameras(empty_project, "rtsp://pond", "rtsp://nvr/live")[0] == "pond"
    with open_for_reading(empty_project.state) as connection:
        assert read_zones(connection) == {other_camera: {"pond": TRIANGLE}}


def test_a_directory_camera_keeps_a_name_that_resembles_an_address(empty_project):
    store_results(empty_project, ("site.one/pond/1.jpg", 0))
    get_cameras(empty_project)
    assert [entry.camera for entry in empty_project.get_status().cameras] == ["site.one/pond"]


@pytest.mark.parametrize("camera", [None, f"rtsp://nvr/{SECRET}"])
def test_errors_about_names_do_not_repeat_the_address(empty_project, camera):
    addresses = [f"rtsp://{user}:password@nvr/{SECRET}" for user in ("one", "two")]
    with pytest.raises(CamtrapError, match="nvr") as raised:
        resolve_sources(addresses, camera, empty_project.load_config(), serving=True)
    assert SECRET not in str(raised.value)
