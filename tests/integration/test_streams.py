import json
import os
import shutil
import signal
from types import SimpleNamespace
from urllib.parse import quote

import psutil
import pytest

from camtrap.daemon import recorder
from camtrap.pipeline.extraction import ExtractionHandler
from camtrap.pipeline.source_selection import get_stream_directory
from camtrap.services.backup import create_backup
from tests.support.commands import run_camtrap, send_request, start_process, wait_until
from tests.support.images import make_scene, save_image
from tests.support.stream_states import IMAGE_BYTES, store_stream_images
from tests.support.video import RtspServer, find_free_port, generate_footage, write_video


@pytest.fixture
def server(tmp_path):
    return RtspServer(tmp_path)


@pytest.fixture(scope="module")
def animal_video(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("videos") / "visit.mp4", generate_footage(6, visits=[2])
    )


def get_camera(project):
    return next(iter(project.get_status().cameras), None)


def count_animal_frames(project):
    return getattr(get_camera(project), "animal_frames", 0)


def test_a_stream_survives_a_stall_and_a_restart_without_leaking_its_password(
    project, server, animal_video
):
    address = server.get_url("5nPr7RCm?enableSrtp", "${PASSWORD}")
    arguments = "serve", address, "--state", project.state, "--port", 0
    videos = {"5nPr7RCm": animal_video}
    with start_process(*arguments, env=os.environ | {"PASSWORD": server.PASSWORD}) as daemon:
        wait_until(lambda: "refused" in str(get_camera(project)), daemon)
        with server.play_videos(**videos) as [publisher]:
            wait_until(lambda: count_animal_frames(project), daemon)
            children = [child.cmdline() for child in psutil.Process(daemon.pid).children()]
            publisher.send_signal(signal.SIGSTOP)
            wait_until(lambda: "silent" in get_camera(project).notices, daemon)
            publisher.send_signal(signal.SIGCONT)
            wait_until(lambda: "silent" not in get_camera(project).notices, daemon)
        wait_until(lambda: "silent" in get_camera(project).notices, daemon)
        before = count_animal_frames(project)
        with server.play_videos(**videos):
            wait_until(lambda: count_animal_frames(project) > before + 1, daemon)
            log = daemon.stdout.readline()
            url = daemon.stdout.readline().split()[1].removesuffix("/")
            metrics = send_request(f"{url}/metrics")[1]
            daemon.send_signal(signal.SIGTERM)
            assert daemon.wait(60) == 0
        log += daemon.stdout.read()
    stream = get_camera(project).stream
    rows = project.export_detections()
    assert len(stream.outages) >= 2
    assert stream.outage_seconds > 9
    assert stream.frames > 2 * stream.saved > 0
    assert f'camtrap_stream_saved_total{{camera="127.0.0.1:{server.port}-' in metrics
    assert {row["time_source"] for row in rows} == {"station_clock"}
    assert all(os.path.exists(f"{row['source']}/{row['file']}") for row in rows)
    assert "Trying again" in log
    outputs = [
        log,
        metrics,
        children,
        rows,
        run_camtrap("status", "--json", "--state", project.state).stdout,
    ]
    stored = b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file())
    for spelling in (server.PASSWORD, quote(server.PASSWORD), "w0rd", "5nPr7RCm", "enableSrtp"):
        assert spelling not in json.dumps(outputs)
        assert spelling.encode() not in stored


def test_saved_images_that_wait_to_be_read_survive_new_frames(
    project, server, animal_video, monkeypatch
):
    monkeypatch.setattr(
        ExtractionHandler, "__call__", lambda extractor, _: extractor._supervisor.sleep(600)
    )
    directory = get_stream_directory(project.state, "pond") / "2024-05-01"
    content = save_image(make_scene().resize((32, 24)), directory / "0.jpg").read_bytes()
    for index in range(1, 700):
        (directory / f"{index}.jpg").write_bytes(content)
    with (
        server.play_videos(pond=animal_video),
        project.run_daemon(server.get_url("pond"), camera="pond", gate=False),
    ):
        wait_until(lambda: any(path != directory for path in directory.parent.iterdir()))
        wait_until(lambda: project.get_status().backlog >= 702)
    assert len(list(directory.iterdir())) == 700


def test_a_wrong_password_is_reported(project, server, animal_video):
    with server.play_videos(pond=animal_video), project.run_daemon(server.get_url("pond", "wrong")):
        wait_until(lambda: "401" in str(get_camera(project)))


def test_a_frozen_stream_is_lost_effort(project, server, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "FROZEN_SECONDS", 2)
    frozen_video = write_video(tmp_path / "still.mp4", generate_footage(0.2))
    with server.play_videos(pond=frozen_video), project.run_daemon(server.get_url("pond")):
        wait_until(lambda: "frozen" in str(get_camera(project)))
    assert get_camera(project).stream.watched_seconds < 2


def test_retention_deletes_blanks_first_and_a_backup_holds_the_rest(project, server, animal_video):
    with (
        server.play_videos(pond=animal_video),
        project.run_daemon(server.get_url("pond"), gate=False),
    ):
        wait_until(
            lambda: (
                count_animal_frames(project) >= 2
                and get_camera(project).frames >= count_animal_frames(project) + 3
            )
        )

    def read_saved_categories():
        rows = project.export_detections()
        return {
            row["file"]: row["category"]
            for row in rows
            if os.path.exists(f"{row['source']}/{row['file']}")
        }

    project.run()
    before = read_saved_categories()
    sizes = {path.name: path.stat().st_size for path in project.state.rglob("*.jpg")}
    animal_categories = {
        file: category for file, category in before.items() if category == "animal"
    }
    limit_bytes = 1.06 * sum(sizes[file.partition("/")[2]] for file in animal_categories)
    with project.run_daemon(server.get_url("pond"), stream_gigabytes=limit_bytes / 1e9):
        wait_until(lambda: len(list(project.state.rglob("*.jpg"))) < len(before))
    assert read_saved_categories() == animal_categories
    assert len(project.export_image_rows()) == len(before), "retention must keep every result"

    create_backup(project.load_config(), project.root / "restored")
    project.state = project.root / "restored"
    project.run()
    assert read_saved_categories() == animal_categories
    assert all(row["source"].startswith(str(project.state)) for row in project.export_detections())


def test_frames_recorded_with_a_clock_set_to_1970_are_flagged_and_can_be_corrected(
    project, server, animal_video, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(
        "import datetime, types, camtrap.sources.rtsp as rtsp\n"
        "now = lambda: datetime.datetime.now().replace(1970, 1, 5)\n"
        "rtsp.datetime = types.SimpleNamespace(now=now)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with (
        server.play_videos(pond=animal_video),
        project.run_daemon(server.get_url("pond"), camera="pond"),
    ):
        wait_until(lambda: project.get_status().media_count)
    project.run()
    assert all(row["time_warning"] for row in project.export_detections())
    run_camtrap("correct", "pond", "--starts-at", "2026-05-01 08:00", "--state", project.state)
    assert {
        (row["captured_at"][:10], row["time_warning"]) for row in project.export_detections()
    } == {("2026-05-01", "")}


def test_a_daemon_that_starts_on_a_full_disk_enforces_the_retention_limit(project, monkeypatch):
    directory = store_stream_images(project, "pond", [0.5, 0.9, 0.6])

    def get_disk_usage(_):
        return SimpleNamespace(
            total=1e11, free=1e6 if len(list(directory.glob("*.jpg"))) > 1 else 1e10
        )

    def read_totals():
        totals = project.get_status().deletions
        return [(entry.camera, entry.image_count, entry.detection_count) for entry in totals]

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    address = f"rtsp://127.0.0.1:{find_free_port()}/pond"
    with project.run_daemon(address, camera="pond", stream_gigabytes=1.5 * IMAGE_BYTES / 1e9):
        wait_until(lambda: read_totals() == [("pond", 2, 2)])
    assert [path.name for path in directory.glob("*.jpg")] == ["1.jpg"]
