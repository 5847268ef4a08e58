"""Runs the command line in this process, and compares what it writes."""

import csv
import gc
import io
import json
import re
import runpy
import shutil
import sys
import tarfile
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

FIXTURES = Path(__file__).with_name("fixtures")
USER_WEIGHTS = FIXTURES / "user-weights.safetensors"
SPECIES_MODEL = FIXTURES / "species-model.safetensors"

_VERSION = re.compile(r"\d+\.\d+\.\d+\S*")
_CONFIDENCE_COLUMNS = {"confidence", "species_confidence", "classificationProbability"}
_BOX_COLUMNS = {
    *("x", "y", "width", "height", "bboxX", "bboxY", "bboxWidth", "bboxHeight"),
    *("subject_x", "subject_y", "subject_width", "subject_height"),
    *("object_x", "object_y", "object_width", "object_height"),
}
_MODEL_OUTPUT_COLUMNS = _CONFIDENCE_COLUMNS | _BOX_COLUMNS | {"single_frame_confidence"}

# int8 inference rounds differently on each CPU family.
TOLERANCE = 0.02
# Other stage-2 weights move the fixtures' boxes and confidences, but leave them clear detections.
UNPINNED_TOLERANCE = 0.25


def run_command(*arguments, exit_status=0):
    """Run `python -m camtrap` in this process, so that its libraries are imported only once."""
    argv, stdout, stderr = ["camtrap", *map(str, arguments)], io.StringIO(), io.StringIO()
    gc_threshold, actual_status = gc.get_threshold(), 0
    try:
        with patch.object(sys, "argv", argv), redirect_stdout(stdout), redirect_stderr(stderr):
            runpy.run_module("camtrap", run_name="__main__")
    except SystemExit as error:
        actual_status = error.code or 0
    finally:
        gc.set_threshold(*gc_threshold)
    result = CompletedProcess(argv, actual_status, stdout.getvalue(), stderr.getvalue())
    assert actual_status == exit_status, result
    return result


class Workspace:
    """A directory with a state, on which commands run with one optional settings file."""

    def __init__(self, root, weights=None):
        self.root, self.state, self.weights = root, root / "state", weights

    def extract(self, archive_name):
        with tarfile.open(FIXTURES / f"{archive_name}.tar.xz") as archive:
            archive.extractall(self.root, filter="data")
        return self

    def copy_to(self, root):
        shutil.copytree(self.state, root / "state")
        return Workspace(root, self.weights)

    def write_file(self, name, text):
        (self.root / name).write_text(text, encoding="utf-8")
        return self.root / name

    def write_settings(self, text=""):
        weights = f"weights = '{self.weights}'\n" if self.weights else ""
        return self.write_file("camtrap.toml", weights + text)

    def run(self, *arguments, settings="", exit_status=0):
        options = "--state", self.state, "--config", self.write_settings(settings)
        return run_command(*arguments, *options, exit_status=exit_status)

    def export(self, kind, *options, settings=""):
        path = self.root / f"export-{kind}"
        self.run("export", kind, "-o", path, *options, settings=settings)
        return path

    def export_rows(self, kind, *options, settings=""):
        return read_csv(self.export(kind, *options, settings=settings))

    def export_about(self, kind, *options, settings=""):
        return read_json(Path(f"{self.export(kind, *options, settings=settings)}.about.json"))

    def get_status(self):
        return json.loads(self.run("status", "--json").stdout)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def get_values(rows, column):
    return {row[column] for row in rows}


def get_file_names(rows):
    return {Path(row["file"]).stem for row in rows}


def get_row(rows, file_stem):
    [row] = (row for row in rows if Path(row["file"]).stem == file_stem)
    return row


def sort_by_file(rows):
    """Undo the ordering by source, whose path depends on the temporary directory."""
    return sorted(rows, key=lambda row: row["file"])


def assert_has_names(actual, expected):
    """Assert that `actual` contains each of the whitespace-separated names in `expected`."""
    missing = set(expected.split()) - set(actual)
    assert not missing, f"missing {sorted(missing)} in {sorted(actual)}"


def assert_rows_match(actual_rows, expected_rows, *, ignored_columns=(), tolerance=TOLERANCE):
    """Compare the expected columns, row by row. Model outputs may differ by `tolerance`."""
    assert len(actual_rows) == len(expected_rows) > 0
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        for column in expected.keys() - set(ignored_columns):
            message = f"{column} is {actual.get(column)!r}, expected {expected[column]!r}: {actual}"
            if column in _MODEL_OUTPUT_COLUMNS and expected[column] and actual[column]:
                expected_number = pytest.approx(float(expected[column]), abs=tolerance)
                assert float(actual[column]) == expected_number, message
            elif column == "classifiedBy":
                assert _VERSION.sub("", actual[column]) == _VERSION.sub("", expected[column])
            else:
                assert actual[column] == expected[column], message


@contextmanager
def serve_webhook():
    """Yield the URL of a local webhook, and the list to which it appends each payload."""
    payloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", payloads
        finally:
            server.shutdown()
