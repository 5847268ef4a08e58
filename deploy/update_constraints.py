"""Moves constraints.txt to the latest release of every library that camtrap and its tests use.

python3.14 deploy/update_constraints.py

Run it with the Python that `.python-version` names. Commit the file once `.ci/run` passes with it.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADER = "# The tested version of each library. deploy/update_constraints.py writes this file.\n"


def resolve_latest_versions() -> dict[str, str]:
    """Return the version that a new, unconstrained install would get, by normalized name."""
    options = ["--quiet", "--dry-run", "--ignore-installed", "--report", "-"]
    report = subprocess.check_output(
        [sys.executable, "-m", "pip", "install", *options, f"{ROOT}[dev]"]
    )
    versions = {}
    for package in json.loads(report)["install"]:
        name = re.sub(r"[-_.]+", "-", package["metadata"]["name"]).lower()
        # Without its local part, such as +cpu, a version matches every build of the release.
        versions[name] = package["metadata"]["version"].partition("+")[0]
    del versions["camtrap"]
    return versions


def main() -> None:
    """Rewrite constraints.txt."""
    lines = [f"{name}=={version}\n" for name, version in sorted(resolve_latest_versions().items())]
    (ROOT / "constraints.txt").write_text(HEADER + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
