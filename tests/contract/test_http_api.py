"""The URLs, JSON keys and metric names of `camtrap serve`, on a state of release 0.3.0."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import pytest

from tests.contract.harness import (
    UNPINNED_TOLERANCE,
    Workspace,
    assert_has_names,
    assert_rows_match,
    get_row,
    read_csv,
    serve_webhook,
    sort_by_file,
)

TOKEN = "contract-test-token"
TIMEOUT_SECONDS = 180


@dataclass
class Server:
    url: str
    workspace: Workspace
    alerts: list

    def get(self, path, token=TOKEN, **headers):
        """Return the status code and the body."""
        if token:
            headers["Authorization"] = f"Bearer {token}"
        request = Request(self.url + path, headers=headers)
        try:
            response = build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read()

    def get_json(self, path):
        """Return the first response whose `ready` is not false."""

        def get_ready_body():
            status_code, content = self.get(path)
            assert status_code == 200, content
            body = json.loads(content)
            return body.get("ready", True) and body

        return wait_until(get_ready_body)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} seconds"
        time.sleep(0.2)
    return result


@pytest.fixture(scope="module")
def server(tmp_path_factory, originals):
    workspace = Workspace(tmp_path_factory.mktemp("served")).extract("state-0.3.0")
    source, log_path = workspace.root / "cards", workspace.root / "serve.log"
    shutil.copytree(originals / "south", source / "south")
    with serve_webhook() as (webhook_url, alerts), log_path.open("w") as log:
        settings = workspace.write_settings(
            f'hosts = ["station.test"]\n[alerts]\nwebhook = "{webhook_url}"\non = ["person"]'
        )
        command = [sys.executable, "-m", "camtrap", "serve", source, "--config", settings]
        command += ["--state", workspace.state, "--host", "127.0.0.1", "--port", "0"]
        environment = os.environ | {"CAMTRAP_TOKEN": TOKEN}
        with subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process:

            def find_url():
                assert process.poll() is None, log_path.read_text()
                return re.search(r"(http://127\.0\.0\.1:\d+)/", log_path.read_text())

            try:
                server = Server(wait_until(find_url)[1], workspace, alerts)
                wait_until(lambda: find_url() and server.get("/healthz")[0] == 200)
                yield server
            finally:
                process.kill()


def test_health_check_needs_no_token(server):
    status_code, content = server.get("/healthz", token=None)
    assert (status_code, json.loads(content)["status"]) == (200, "ok")


def test_token_is_accepted_as_a_bearer_header_or_a_query_parameter(server):
    assert server.get("/api/events", token=None)[0] == 401
    assert server.get("/api/events")[0] == 200
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with opener.open(f"{server.url}/?token={TOKEN}") as response:
        assert response.headers.get_content_type() == "text/html"
    with opener.open(f"{server.url}/api/events") as response:
        assert response.status == 200


def test_hosts_setting_adds_a_host_name(server):
    assert server.get("/api/events", Host="station.test")[0] == 200
    assert server.get("/api/events", Host="other.test")[0] == 403


def test_metric_names_and_labels(server):
    status_code, content = server.get("/metrics")
    assert status_code == 200
    series = {line.rpartition(" ")[0] for line in content.decode().splitlines()}
    assert_has_names(
        series,
        """camtrap_healthy camtrap_files_per_minute camtrap_disk_free_bytes camtrap_alerts_waiting
        camtrap_problems
        camtrap_frames{camera="north"}
        camtrap_animal_frames{camera="north"}
        camtrap_provisional_frames{camera="north"}
        camtrap_unreadable_files{camera="north"}
        camtrap_backlog_files{camera="north"}
        camtrap_last_frame_timestamp_seconds{camera="north"}
        camtrap_stream_frames_total{camera="Waterhole"}
        camtrap_stream_saved_total{camera="Waterhole"}
        camtrap_stream_dropped_total{camera="Waterhole"}
        camtrap_stream_watched_seconds_total{camera="Waterhole"}
        camtrap_stream_outage_seconds_total{camera="Waterhole"}
        camtrap_notice{camera="north",kind="silent"}
        camtrap_notice{camera="north",kind="blind"}
        camtrap_notice{camera="north",kind="moved"}
        camtrap_notice{camera="north",kind="mixed"}
        camtrap_notice{camera="north",kind="overlap"}
        camtrap_notice{camera="north",kind="clock"}""",
    )
    assert b'camtrap_frames{camera="north"} 14' in content


def test_documented_events_example(server):
    body = server.get_json("/api/events?order=newest&species=lynx")
    assert (body["ready"], body["total"]) == (True, 3)
    assert [event["start"] for event in body["events"]] == [
        "2024-05-04T12:00:00",
        "2024-05-03T16:00:00",
        "2024-05-03T12:00:00",
    ]
    event = body["events"][-1]
    assert_has_names(
        event,
        """id name category station camera start individuals confidence sureness checked best
        pictures""",
    )
    assert_has_names(event["best"], "media_id frame box")
    assert (event["name"], event["station"], event["checked"]) == ("lynx", "Ford", True)


def test_openapi_describes_the_documented_operations(server):
    paths = server.get_json("/openapi.json")["paths"]
    assert_has_names(paths, "/api/events /healthz /metrics")
    operation = paths["/api/events"]["get"]
    assert operation["operationId"] == "events_api_events_get"
    assert_has_names(
        [parameter["name"] for parameter in operation["parameters"]],
        "order unchecked offset camera since until category species min_confidence checked",
    )


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        (
            "/api/overview",
            """ready state running disk context runtime backlog files_a_minute frames provisional
            unreadable alerts_waiting problems sources excluded cameras""",
        ),
        ("/api/plots", "ready camera_days first last species cameras"),
        ("/api/names", "species cameras actions"),
    ],
)
def test_response_keys(server, path, keys):
    assert_has_names(server.get_json(path), keys)


def test_action_and_detection_keys(server):
    assert_has_names(server.get_json("/api/names")["actions"][0], "number description")
    media_id = get_row(server.workspace.export_rows("labels"), "IMG_0002")["media_id"]
    [frame] = server.get_json(f"/api/pictures/{media_id}")["frames"]
    assert_has_names(
        frame["detections"][0],
        """category confidence single_frame_confidence box species species_confidence labelled_by
        individuals name""",
    )


def test_status_and_export_work_while_serving(server):
    assert server.workspace.get_status()["running"] is True
    # The shipped weights have made the results final, whether or not their stage 2 is 0.3.0's.
    assert_rows_match(
        sort_by_file(server.workspace.export_rows("detections")),
        sort_by_file(read_csv(server.workspace.root / "expected/detections.csv")),
        ignored_columns=["source"],
        tolerance=UNPINNED_TOLERANCE,
    )


def test_alert_that_0_3_0_could_not_deliver_is_delivered(server):
    [payload] = wait_until(lambda: server.alerts)
    assert (payload["on"], payload["file"]) == ("person", "north/IMG_0009.JPG")
