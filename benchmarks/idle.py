"""The CPU usage of `camtrap serve` with 100,000 known files and no new ones, over one rescan.

python -m benchmarks.idle
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.common import CAMTRAP, list_processes, start_daemon, write_card
from camtrap.config import Config
from tests.support.images import make_scene

TARGET_CPU_PERCENT = 1
IMAGE_COUNT = 200
COPY_COUNT = 500
CAMERA_COUNT = 40
WARM_UP_SECONDS = 60


def write_linked_cards(scratch_directory: Path) -> Path:
    """Write COPY_COUNT hard links to each of IMAGE_COUNT images, and return their root.

    An idle daemon only lists files, so links cost it as much as distinct images would.
    """
    originals_directory = scratch_directory / "originals"
    source_directory = scratch_directory / "cards"
    write_card(originals_directory, [make_scene().resize((160, 120))], IMAGE_COUNT)
    originals = list(originals_directory.rglob("*.JPG"))
    for index in range(COPY_COUNT):
        card_directory = source_directory / f"camera {index % CAMERA_COUNT}/check {index}"
        card_directory.mkdir(parents=True)
        for original in originals:
            (card_directory / original.name).hardlink_to(original)
    return source_directory


def get_cpu_seconds(daemon: psutil.Process) -> float:
    """Return the user and system time that `daemon` and its children have used."""
    cpu_times = [process.cpu_times() for process in list_processes(daemon)]
    return sum(times.user + times.system for times in cpu_times)


def main() -> None:
    """Run the benchmark from the command line."""
    rescan_seconds = Config().rescan_seconds
    with TemporaryDirectory() as scratch_directory:
        source_directory = write_linked_cards(Path(scratch_directory))
        state_directory = Path(scratch_directory, "state")
        subprocess.run([*CAMTRAP, "run", source_directory, "--state", state_directory], check=True)
        with start_daemon("--state", state_directory) as daemon:
            time.sleep(WARM_UP_SECONDS)
            initial_cpu_seconds = get_cpu_seconds(daemon)
            time.sleep(rescan_seconds)
            cpu_seconds = get_cpu_seconds(daemon) - initial_cpu_seconds
    cpu_percent = 100 * cpu_seconds / rescan_seconds
    print(f"Idle: {cpu_percent:.2f}% of a core (target {TARGET_CPU_PERCENT})")
    sys.exit(0 if cpu_percent < TARGET_CPU_PERCENT else 1)


if __name__ == "__main__":
    main()
