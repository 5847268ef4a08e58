import json
import os
import resource
import shutil
import signal
import socket
import sys
import threading
import time
from datetime import datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest

from camtrap.daemon.factory import build_daemon
from camtrap.db.connection import open_for_writing
from camtrap.db.settings import FREE_SPACE_SAMPLES
from camtrap.errors import CamtrapError
from camtrap.pipeline.factory import open_pipeline
from camtrap.pipeline.run_mode import RunMode
from camtrap.pipeline.source_selection import resolve_sources
from tests.support.commands import (
    assert_same_export,
    read_csv,
    run_camtrap,
    send_request,
    start_process,
    wait_until,
)
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.video import find_free_port


def start_serve(project, settings, *arguments, **options):
    (project.root / "camtrap.toml").write_text(f'state = "state"\n{settings}')
    config = "--config", project.root / "camtrap.toml"
    return start_process("serve", project.source_directory, *config, *arguments, **options)


def read_server_url(daemon):
    """Return the URL that `serve` prints, without its trailing slash."""
    messages = (line for line in daemon.stdout if line.startswith(("Page:", "Watching")))
    return next(messages).split()[1].removesuffix("/")


def set_clock_back(monkeypatch, interval):
    """Shift `time.time`, and `datetime.now` in each module that has imported the class."""

    class ShiftedDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return super().now(tz) - interval

    get_real_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_real_time() - interval.total_seconds())
    for name, module in list(sys.modules.items()):
        is_patchable = name not in (__name__, "datetime", "_datetime")
        if is_patchable and getattr(module, "__dict__", {}).get("datetime") is datetime:
            monkeypatch.setattr(module, "datetime", ShiftedDatetime)


def test_new_images_are_scored_at_once_and_exported_while_serving(project):
    save_image(make_scene(0), project.source_directory / "a/1.JPG")
    notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notify_socket.bind(f"\0camtrap-{os.getpid()}")
    notify_socket.settimeout(120)
    environment = os.environ | {"NOTIFY_SOCKET": f"@camtrap-{os.getpid()}"}
    settings = "settle_after_seconds = 9999"
    with notify_socket, start_serve(project, settings, "--port", 0, env=environment) as daemon:
        url = read_server_url(daemon)
        wait_until(lambda: project.get_status().media_count == 1)
        save_image(make_scene(1, CAT_BOX), project.source_directory / 'new "camera"/1.JPG')
        wait_until(lambda: project.get_status().media_count == 2)
        assert send_request(f"{url}/healthz") == (200, '{"status": "ok"}')
        metrics = send_request(f"{url}/metrics")[1]
        assert r'camtrap_provisional_frames{camera="new \"camera\""} 1.0' in metrics
        assert send_request(f"{url}/metrics", Host="elsewhere.example")[0] == 403
        assert b"WATCHDOG=1" in notify_socket.recv(100)

        run_camtrap("backup", "-o", project.root / "backup", "--state", project.state)
        for state in (project.state, project.root / "backup"):
            run_camtrap("export", "detections", "-o", f"{state}.csv", "--state", state)
        rows = read_csv(project.root / "state.csv")
        assert [(row["category"], row["status"]) for row in rows] == [
            ("blank", "final"),
            ("animal", "final"),
        ]
        assert_same_export(rows, read_csv(project.root / "backup.csv"))
        repeated = run_camtrap(
            "backup", "-o", project.root / "backup", "--state", project.state, status=1
        )
        assert "in use" in repeated.stderr
        status = json.loads(run_camtrap("status", "--json", "--state", project.state).stdout)
        assert status["running"]
        assert "another camtrap" in run_camtrap("run", "--state", project.state, status=1).stderr

        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
    assert not project.get_status().running
    project.state = project.root / "backup"
    assert project.run() == 0


def test_an_unavailable_source_is_reported_and_not_read_again_on_return(project):
    def is_finalized(frame_count):
        return (project.get_status().media_count, project.get_status().provisional_count) == (
            frame_count,
            0,
        )

    save_image(make_scene(0), project.source_directory / "a/1.JPG")
    project.run()
    project.source_directory.rename(project.root / "unmounted")
    with project.run_daemon(settle_after_seconds=0.2) as pipeline:
        wait_until(lambda: "is away" in str(project.get_status().problems))
        save_image(make_scene(1), project.root / "unmounted/a/2.JPG", 1)
        (project.root / "unmounted").rename(project.source_directory)
        wait_until(lambda: is_finalized(2) and not project.get_status().problems)
        save_image(make_scene(2), project.source_directory / "a/3.JPG", 2)
        wait_until(lambda: is_finalized(3))
    assert pipeline.store.read_file_count == 2


def test_the_rescan_finds_unannounced_files_after_the_clock_is_set_back(project, monkeypatch):
    def fail_to_watch(*_, **__):
        raise OSError("no file events here")

    monkeypatch.setattr("camtrap.daemon.watcher.watch", fail_to_watch)
    save_image(make_scene(0), project.source_directory / "a/1.JPG")
    with project.run_daemon(rescan_seconds=0.5):
        wait_until(lambda: project.get_status().media_count == 1)
        set_clock_back(monkeypatch, timedelta(days=1))
        for frame_count in (2, 3):
            save_image(make_scene(frame_count), project.source_directory / f"a/{frame_count}.JPG")
            wait_until(lambda expected=frame_count: project.get_status().media_count == expected)


def test_an_upload_that_is_slow_and_then_renamed_is_one_record(project):
    content = save_image(make_scene(0, CAT_BOX), project.root / "complete.JPG").read_bytes()
    save_image(make_scene(1), project.source_directory / "a/0.JPG")
    with project.run_daemon():
        wait_until(lambda: project.get_status().media_count == 1)
        (project.source_directory / "a/1.JPG.1").write_bytes(content[:5000])
        wait_until(lambda: project.get_status().unreadable_count == 1)
        (project.source_directory / "a/1.JPG.1").write_bytes(content)
        wait_until(lambda: project.get_status().media_count == 2)
        (project.source_directory / "a/1.JPG.1").rename(project.source_directory / "a/1.JPG")
        wait_until(
            lambda: [row["file"] for row in project.export_image_rows()] == ["a/0.JPG", "a/1.JPG"]
        )


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_failing_writes_pause_the_daemon_until_they_succeed(project, create_project):
    save_image(make_scene(0), project.source_directory / "a/0.JPG")
    with start_serve(project, "", "--port", 0) as daemon:
        url = read_server_url(daemon)
        wait_until(lambda: project.get_status().media_count == 1)
        original_limit = resource.prlimit(
            daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY)
        )
        for index in (1, 2, 3):
            save_image(
                make_scene(index, CAT_BOX), project.source_directory / f"a/{index}.JPG", index
            )
        assert next(line for line in daemon.stdout if line.startswith("Paused"))
        assert send_request(f"{url}/healthz")[0] == 503
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, original_limit)
        wait_until(lambda: project.get_status().media_count == 4, daemon)
        assert send_request(f"{url}/healthz")[0] == 200
    baseline = create_project()
    baseline.run(project.source_directory)
    assert_same_export(project.export_detections(0), baseline.export_detections(0))


def test_a_filling_disk_is_forecast_and_a_full_disk_pauses_writes(project, monkeypatch):
    usage = SimpleNamespace(total=100e9, free=50e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    save_image(make_scene(0), project.source_directory / "a/0.JPG")
    with project.run_daemon():
        wait_until(lambda: project.get_status().media_count == 1)
        assert project.get_status().disk.warning is None
        usage.free = 1e6
        save_image(make_scene(1), project.source_directory / "a/1.JPG")
        wait_until(lambda: "Paused" in str(project.messages))
        assert "full" in project.get_status().disk.warning
        assert len(project.export_detections()) == 1
        usage.free = 30e9
        wait_until(lambda: project.get_status().media_count == 2)
    with open_for_writing(project.state) as connection:
        [[sampled_at, usable_bytes]] = FREE_SPACE_SAMPLES.read_value(connection)
        FREE_SPACE_SAMPLES.write_value(connection, [(sampled_at - 2 * 86_400, usable_bytes)])
        connection.commit()
    assert project.get_status().disk.warning == "The disk will be full in about 3 days."


def test_a_state_on_a_network_share_is_refused(project, monkeypatch):
    share = SimpleNamespace(mountpoint=str(project.root), fstype="nfs4", opts="rw")
    mounts = [*psutil.disk_partitions(all=True), share]
    monkeypatch.setattr(psutil, "disk_partitions", lambda *_, **__: mounts)
    with pytest.raises(CamtrapError, match="network share"):
        project.run()


def test_building_a_daemon_starts_no_thread_but_the_writer(project):
    config = project.load_config()
    sources = [str(project.source_directory), f"rtsp://127.0.0.1:{find_free_port()}/pond"]
    selection = resolve_sources(sources, None, config, serving=True)
    initial_threads = set(threading.enumerate())
    with open_pipeline(config, project, project.detector, mode=RunMode.for_serving()) as pipeline:
        build_daemon(pipeline, selection, project)
        new_threads = set(threading.enumerate()) - initial_threads
    assert [thread.name for thread in new_threads] == ["writer_0"]
