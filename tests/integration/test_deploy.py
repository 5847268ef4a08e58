import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def run_program(program, *arguments, **environment):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    command = [program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "camtrap.service").read_text()
    installed = unit.replace("/opt/camtrap/bin", str(Path(sys.executable).parent))
    (tmp_path / "camtrap.service").write_text(installed)
    assert run_program("systemd-analyze", "verify", tmp_path / "camtrap.service") == ""


@pytest.mark.parametrize("hardware", ["cpu", "gpu"])
def test_the_compose_file_mounts_images_read_only_and_listens_on_loopback(tmp_path, hardware):
    arguments = "-f", DEPLOY / "compose.yaml", "--profile", hardware, "config", "--format", "json"
    output = run_program("docker-compose", *arguments, PICTURES=str(tmp_path))
    [service] = json.loads(output)["services"].values()
    assert [item["host_ip"] for item in service["ports"]] == ["127.0.0.1"]
    assert [item["target"] for item in service["volumes"] if not item.get("read_only")] == ["/data"]
