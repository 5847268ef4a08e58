import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.commands import wait_until
from tests.support.images import CAT_BOX, make_scene, save_image
from tests.support.video import find_free_port


@contextmanager
def run_webhook(project, status_codes):
    """Answer each camera's alerts with its entry in `status_codes`. Yield the cameras posted."""
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status_codes[alert["camera"]])
            posted.append(alert["camera"])
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        settings = f'[alerts]\nwebhook = "http://127.0.0.1:{server.server_port}/"'
        project.settings = project.write_file("camtrap.toml", settings)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield posted
        finally:
            server.shutdown()


def test_run_continues_past_failures_and_sets_a_refused_alert_aside(project):
    status_codes = {"a": 400, "b": 503, "c": 401, "d": 204}
    for index, camera in enumerate(status_codes):
        save_image(make_scene(index, CAT_BOX), project.source_directory / f"{camera}/1.JPG")
    with run_webhook(project, status_codes) as posted:
        project.run()
        assert sorted(posted) == ["a", "b", "c", "d"]
        assert project.get_status().alerts_waiting == 2
        status_codes.update(b=204, c=204)
        project.run()
    assert sorted(posted[4:]) == ["b", "c"]
    assert project.get_status().alerts_waiting == 0
    assert "camera a is set aside: the webhook answered 400" in str(project.messages)
    [refused] = project.get_status().refused_alerts
    assert (refused.camera, refused.alert_count) == ("a", 1)


def test_the_backoff_of_one_alert_does_not_delay_another(project, monkeypatch):
    monkeypatch.setattr("camtrap.daemon.webhook._MIN_RETRY_SECONDS", 300)
    save_image(make_scene(0, CAT_BOX), project.source_directory / "a/1.JPG")
    with run_webhook(project, {"a": 500, "b": 204}) as posted, project.run_daemon():
        wait_until(lambda: posted)
        save_image(make_scene(1, CAT_BOX), project.source_directory / "b/1.JPG")
        wait_until(lambda: "b" in posted)
    assert posted == ["a", "b"]


@contextmanager
def run_secret_webhook(port, received):
    """Accept alerts only at the path /s3cret, and append each payload to `received`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204 if self.path == "/s3cret" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()


def test_each_event_alerts_once_across_an_outage_and_a_restart(project, monkeypatch):
    def save_animal_image(index, seconds):
        box = (0.1 + 0.1 * (index % 4), *CAT_BOX[1:])
        save_image(make_scene(index, box), project.source_directory / f"a/{index}.JPG", seconds)

    save_animal_image(0, -9000)
    project.run()
    port = find_free_port()
    received = []
    monkeypatch.setenv("TOKEN", "s3cret")
    project.settings = project.root / "camtrap.toml"
    project.settings.write_text(
        f'[alerts]\nwebhook = "http://127.0.0.1:{port}/${{TOKEN}}"\non = "Animal"'
    )
    for index, seconds in enumerate([0, 1, 1500, 9000], 1):
        save_animal_image(index, seconds)
    save_image(make_scene(9), project.source_directory / "a/9.JPG", 20_000)
    project.run()
    assert project.get_status().alerts_waiting == 2
    with project.run_daemon():
        wait_until(lambda: project.get_status().problems)
        with run_secret_webhook(port, received):
            wait_until(lambda: not project.get_status().alerts_waiting)
            save_animal_image(5, 9001)
            shutil.copy(
                project.source_directory / "a/1.JPG", project.source_directory / "a/copy.JPG"
            )
            save_animal_image(6, 30_000)
            wait_until(lambda: len(received) == 3)
    project.run(context="past")
    assert project.get_status().alerts_waiting == 0
    assert sorted(alert["captured_at"][11:13] for alert in received) == ["12", "14", "20"]
    assert {(alert["camera"], alert["category"]) for alert in received} == {("a", "animal")}
    assert "s3cret" not in str(project.messages)
