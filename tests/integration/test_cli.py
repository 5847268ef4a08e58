import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from camtrap.config import Config, load_config
from tests.support.commands import read_csv, run_camtrap
from tests.support.images import CAT_BOX, make_scene, save_image

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_text"),
    [
        ("run nowhere", "", "nowhere"),
        ("run cards/1.JPG", "", "1.JPG is a file"),
        ("run", "", "give a folder"),
        ("run .", "", "is inside"),
        ("run cards --state cards/1.JPG", "", "1.JPG"),
        ("run cards --context sometimes", "", "--context"),
        ("run cards --device cuda", "", "cuda"),
        ("run cards --weights cards/1.JPG", "", "1.JPG is not weights"),
        ("run rtsp://me:hunter2@127.0.0.1/live", "", "use `serve`"),
        ("serve rtsp:/me:hunter2@127.0.0.1/live", "", "rtsp://"),
        ("serve me:hunter2@127.0.0.1/live", "", "rtsp://"),
        ("status rtsp://me:hunter2@127.0.0.1/live", "", "extra argument"),
        ("serve rtsp://me:${NOT_SET}@127.0.0.1/live", "", "NOT_SET"),
        ("run cards --camera {site}/**", "", "needs {camera}"),
        ("status", '[alerts]\nwebhook = "http://127.0.0.1/hunter2"\non = [""]', "alerts.on"),
        ("correct north --shift 1h", "", "no picture has been read"),
        ("backup -o copy", "", "nothing to back up"),
        ("run cards", 'backbone = "usb"', "usb"),
        ("status --config missing.toml", "", "missing.toml"),
        ("status", "min_confidense = 0.5", "min_confidense"),
        ("status", "min_confidence = 50", "min_confidence"),
        ("status", "context = full", "line 2"),
        ("status", 'sources = ["C:\\Users\\me"]', "single quotes"),
        ("status", '[cameras.a]\nutc_offset = "PST"', "cameras.a.utc_offset"),
        ("export detections -o out.csv", "", "nothing to export"),
        ("export detections -o missing/out.csv", "", "missing"),
        ("export detections -o cards/1.JPG", "", "1.JPG"),
        ("export detections -o out.csv --min-confidence 50", "", "--min-confidence"),
        ("export spreadsheet -o out.csv", "", "spreadsheet"),
        ("evaluate cards", "", "annotations.json"),
    ],
)
def test_user_error_is_one_line_that_names_its_cause(tmp_path, arguments, settings, expected_text):
    save_image(make_scene(), tmp_path / "cards/1.JPG")
    (tmp_path / "camtrap.toml").write_text(f'state = "state"\n{settings}')
    command, *other_arguments = arguments.split()
    result = run_camtrap(
        *(command, "--config", "camtrap.toml", *other_arguments),
        status=2 if expected_text in ("--context", "spreadsheet", "extra argument") else 1,
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    [line] = result.stderr.splitlines()
    assert expected_text in line
    assert "hunter2" not in result.stdout + result.stderr


def test_the_example_settings_are_valid_and_show_the_defaults(tmp_path):
    text = (ROOT / "camtrap.toml").read_text()
    (tmp_path / "camtrap.toml").write_text(re.sub(r"(?m)^# (\w+ = |\[)", r"\1", text))
    config = load_config(tmp_path / "camtrap.toml")
    assert config.model_fields_set == set(Config.model_fields)
    assert config.cameras["North ridge"].source == tmp_path.resolve() / "cards/north"
    for name in Config.model_fields.keys() - {
        *("sources", "camera", "state", "context", "backbone", "weights", "alerts", "cameras"),
        *("deployments", "date_order", "hosts", "word_model", "project"),
    }:
        assert getattr(config, name) == getattr(Config(), name)


def test_status_and_export_start_without_torch(project):
    save_image(make_scene(), project.source_directory / "1.JPG")
    project.run()
    for arguments in (["status"], ["export", "detections", "-o", project.root / "out.csv"]):
        environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        imports = run_camtrap(*arguments, "--state", project.state, env=environment).stderr
        assert "sqlalchemy" in imports
        assert "torch" not in imports


# Loaded by every Python process below the test. It records and rejects each attempt.
NO_NETWORK = """
import os, sys
def reject_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, arguments, file=file)
        raise OSError("no network")
sys.addaudithook(reject_network)
open(os.environ["ATTEMPTS"], "a").close()
"""


def test_the_installed_wheel_works_offline_and_opens_no_connection(tmp_path, detector):
    """`detector` has downloaded the backbone. All else is as on a new user's first run."""
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    (tmp_path / "site/sitecustomize.py").write_text(NO_NETWORK)
    (tmp_path / "home").mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "PYTHONPATH": str(tmp_path / "site"),
        "ATTEMPTS": str(tmp_path / "attempts"),
    }
    save_image(make_scene(0, CAT_BOX), tmp_path / "cards/1.JPG")
    result = run_camtrap("run", "cards", "--device", "cpu", cwd=tmp_path, env=environment)
    assert "OpenVINO" in result.stdout
    assert str(tmp_path.resolve() / "home") in result.stdout
    assert not result.stderr
    run_camtrap("export", "detections", "-o", "out.csv", cwd=tmp_path / "home", env=environment)
    assert [row["category"] for row in read_csv(tmp_path / "home/out.csv")] == ["animal"]
    assert (tmp_path / "attempts").read_text() == ""


def test_a_failed_download_is_one_line_and_marks_no_image_unreadable(project):
    save_image(make_scene(), project.source_directory / "1.JPG")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{unused_socket.getsockname()[1]}",
            "HF_HUB_CACHE": str(project.root / "hub"),
        }
        arguments = (
            "run",
            project.source_directory,
            "--state",
            project.state,
            "--device",
            "reference",
        )
        [line] = run_camtrap(*arguments, status=1, env=environment).stderr.splitlines()
    assert "could not download facebook/dinov2-small" in line
    assert project.run() == 1


def test_log_goes_to_the_state_and_with_log_level_to_stderr(project):
    log_path = project.state / "camtrap.log"
    run_camtrap("correct", "north", "--shift", "1h", "--state", project.state, status=1)
    assert not project.state.exists()

    save_image(make_scene(), project.source_directory / "1.JPG")
    project.run()
    run_camtrap("status", "--state", project.state, "--log-level", "debug")
    assert not log_path.exists()

    assert not run_camtrap("correct", "--state", project.state).stderr
    assert re.search(r"(?m)^\d{4}-\S+ INFO .* No corrections", log_path.read_text())
    for arguments in (["--log-level", "INFO", "correct"], ["correct", "--log-level=info"]):
        stderr = run_camtrap(*arguments, "--state", project.state).stderr
        assert " INFO " in stderr
        assert "No corrections" not in stderr
