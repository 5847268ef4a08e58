"""Runs camtrap in a subprocess, as its users do, and reads its output."""

import csv
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

COMMAND = [sys.executable, "-m", "camtrap"]

_COMMAND_TIMEOUT_SECONDS = 400
_WAIT_TIMEOUT_SECONDS = 120
_BOX_COLUMNS = ("x", "y", "width", "height")


def run_camtrap(*arguments, status=0, **options):
    """Run a command to its end, and assert that it exits with `status`."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=_COMMAND_TIMEOUT_SECONDS,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


@contextmanager
def start_process(*arguments, **options):
    """Yield a running command with stderr merged into stdout, and kill it on exit."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process=None):
    """Poll `condition` until it is true. Fail with the output of `process` if that fails first."""
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while not condition():
        assert not (process and process.poll()), process.stdout.read()
        assert time.monotonic() < deadline, f"condition is false after {_WAIT_TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def send_request(url, body=None, *, text=True, **headers):
    """Return the status code and the body, also for an error status."""
    try:
        response = build_opener(ProxyHandler({})).open(Request(url, body, headers=headers))
    except HTTPError as error:
        response = error
    with response:
        content = response.read()
        return response.status, content.decode() if text else content


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_same_export(actual_rows, expected_rows, ignoring=()):
    """Compare confidences and boxes to within 0.02, and the columns not in `ignoring` exactly."""
    assert len(actual_rows) == len(expected_rows)
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        for column in actual.keys() - set(ignoring):
            if actual[column] and (column.endswith("confidence") or column in _BOX_COLUMNS):
                assert float(actual[column]) == pytest.approx(float(expected[column]), abs=0.02)
            else:
                assert actual[column] == expected[column]
