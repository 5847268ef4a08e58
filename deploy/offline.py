"""Installs camtrap on a station that has no internet, by way of a USB stick.

python deploy/offline.py pack STICK         where camtrap is installed, in a copy of the repository
python3 STICK/offline.py install FOLDER     on the station

Both machines need the same operating system, processor architecture and version of Python.
"""

import argparse
import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
PLATFORM = f"{sysconfig.get_platform()}, Python {sysconfig.get_python_version()}"
BACKBONE_FILE_NAME = "model.safetensors"

_BUNDLED_FILES = ("deploy/offline.py", "deploy/camtrap.service", "camtrap.toml", "constraints.txt")


def pack_bundle(bundle_directory: Path) -> None:
    """Write the wheels, the backbone and this script to `bundle_directory`."""
    # Deferred, because `install` runs where camtrap is not installed yet.
    from camtrap.models.backbones.checkpoint import get_checkpoint_path

    repository = SCRIPT_DIRECTORY.parent
    bundle_directory.mkdir(parents=True, exist_ok=True)
    # Pin the installed builds of PyTorch, which may be the much smaller CPU-only ones.
    builds = [f"{name}=={importlib.metadata.version(name)}" for name in ("torch", "torchvision")]
    options = ["--wheel-dir", str(bundle_directory / "wheels")]
    options += ["--constraint", str(repository / "constraints.txt")]
    _run_pip(sys.executable, ["wheel", *options, str(repository), *builds])
    shutil.copyfile(get_checkpoint_path(), bundle_directory / BACKBONE_FILE_NAME)
    for relative_path in _BUNDLED_FILES:
        path = repository / relative_path
        shutil.copyfile(path, bundle_directory / path.name)
    (bundle_directory / "platform.txt").write_text(PLATFORM)
    print(f"Packed for {PLATFORM}. On the station: python3 offline.py install FOLDER")


def install_bundle(environment_directory: Path) -> None:
    """Install the bundle that contains this script into a virtual environment."""
    bundle_platform = (SCRIPT_DIRECTORY / "platform.txt").read_text()
    if bundle_platform != PLATFORM:
        sys.exit(f"This was packed for {bundle_platform}, but here is {PLATFORM}.")
    is_windows = os.name == "nt"
    venv.create(environment_directory, with_pip=True, symlinks=not is_windows)
    executable_directory = environment_directory / ("Scripts" if is_windows else "bin")
    options = ["--no-index", "--find-links", str(SCRIPT_DIRECTORY / "wheels")]
    options += ["--constraint", str(SCRIPT_DIRECTORY / "constraints.txt")]
    _run_pip(str(executable_directory / "python"), ["install", "--upgrade", *options, "camtrap"])
    data_directory = environment_directory / "share/camtrap"
    data_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(SCRIPT_DIRECTORY / BACKBONE_FILE_NAME, data_directory / BACKBONE_FILE_NAME)
    print(f"Installed {executable_directory / 'camtrap'}")


def _run_pip(python: str, arguments: list[str]) -> None:
    command = [python, "-m", "pip", "--disable-pip-version-check", "-q", *arguments]
    if exit_status := subprocess.call(command):
        sys.exit(f"pip failed with exit status {exit_status}.")


def main() -> None:
    """Run the action that the command line names."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["pack", "install"])
    parser.add_argument("directory", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    try:
        if arguments.action == "pack":
            pack_bundle(arguments.directory.resolve())
        else:
            install_bundle(arguments.directory.resolve())
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
