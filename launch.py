"""Runs camtrap from a checkout, first installing it into a virtual environment.

python3 launch.py serve FOLDER     or any other camtrap command
python3 launch.py test             the tests; further arguments go to pytest
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
CONSTRAINTS_PATH = ROOT / "constraints.txt"
VENV_DIRECTORY = Path(os.environ.get("CAMTRAP_VENV", ROOT / ".venv"))
PYTHON = str(VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def install_package(extras: str) -> None:
    """Install the tested versions, unless the requirements are those of the last install."""
    marker_path = VENV_DIRECTORY / f"installed{extras}.toml"
    requirements = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS_PATH.read_bytes()
    if marker_path.exists() and marker_path.read_bytes() == requirements:
        return
    print(f"Installing into {VENV_DIRECTORY}. The first time takes some minutes.", flush=True)
    # Prefer the pinned Python: Ray and scikit-image, for the tests, have no newer build yet.
    python_version = (ROOT / ".python-version").read_text().strip()
    base_python = shutil.which(f"python{python_version}") or sys.executable
    subprocess.check_call([base_python, "-m", "venv", VENV_DIRECTORY.resolve()], cwd=ROOT)
    options = ["-qq", "--constraint", str(CONSTRAINTS_PATH), "--editable", f"{ROOT}{extras}"]
    exit_status = subprocess.call([PYTHON, "-m", "pip", "install", *options])
    if exit_status:
        sys.exit(f"The installation failed: pip exited with status {exit_status}.")
    marker_path.write_bytes(requirements)


def main(arguments: list[str]) -> None:
    """Install camtrap if necessary, then run pytest or camtrap with `arguments`."""
    if arguments[:1] == ["test"]:
        install_package("[dev]")
        os.chdir(ROOT)
        command = [PYTHON, "-m", "pytest", *arguments[1:]]
    else:
        install_package("")
        command = [PYTHON, "-m", "camtrap", *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main(sys.argv[1:])
