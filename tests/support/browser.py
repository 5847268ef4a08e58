"""Runs the web server and Chromium for tests."""

import json
import shutil
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

from camtrap.services.survey_index import SurveyIndex
from camtrap.web.server import serve_app
from tests.support.commands import wait_until

expect.set_options(timeout=30_000)


def call_api(url, path, body=None, method=None):
    """Return the status code and the decoded JSON body."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = Request(f"{url}api/{path}", data, headers, method=method)
    try:
        response = build_opener(ProxyHandler({})).open(request)
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.loads(response.read() or "null")


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def fetch_current(url, path):
    """Poll until the response is neither pending nor stale, and return its body."""
    bodies = []

    def is_current():
        status_code, body = call_api(url, path)
        assert status_code == 200, body
        bodies.append(body)
        return body["ready"] and not body["stale"]

    wait_until(is_current)
    return bodies[-1]


@contextmanager
def serve_project(project, pipeline=None):
    """Serve on a free loopback port. `pipeline` is the value of `project.serving()`."""
    on_labels_changed = pipeline.changes.record_label_change if pipeline else lambda: None
    index = SurveyIndex(project.load_config(), on_labels_changed=on_labels_changed)
    with serve_app(index, "127.0.0.1", 0, lambda: None) as url:
        yield url


@contextmanager
def open_page(browser, url, width=1280):
    """Open `url`, and fail on any script error or any request to another origin."""
    page = browser.new_page(viewport={"width": width, "height": 900})
    errors = []

    def check_origin(request):
        if not request.url.startswith((url, "blob:")):
            errors.append(request.url)

    page.on("pageerror", errors.append)
    page.on("request", check_origin)
    page.goto(url)
    yield page
    page.close()
    assert not errors
