"""The backbone's download, from a model hub on loopback and into an empty cache."""

import os
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
REVISION = "0" * 40
CONTENT = b"weights"
DOWNLOAD_SCRIPT = f"""
import camtrap
from huggingface_hub import hf_hub_download
print(open(hf_hub_download("owner/model", "model.safetensors", revision="{REVISION}")).read())
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.mark.parametrize("timeout", ["1500000000", "2.5"])
def test_download_works_with_any_hub_timeout(tmp_path, timeout):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_ETAG_TIMEOUT": timeout,
            "HF_HUB_DOWNLOAD_TIMEOUT": timeout,
        }
        command = [sys.executable, "-c", DOWNLOAD_SCRIPT]
        result = subprocess.run(command, env=environment, capture_output=True, cwd=ROOT)
        server.shutdown()
    assert result.stdout.strip() == CONTENT, result.stderr


def test_constraints_pin_every_requirement_by_name_and_version_only():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    versions = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [text for extra in project["optional-dependencies"].values() for text in extra]
    for requirement in map(Requirement, project["dependencies"] + extras):
        if requirement.name != "camtrap":
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier
