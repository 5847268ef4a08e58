"""Kills `camtrap run` at random times, and compares its export with that of a clean run.

python -m benchmarks.kills DIRECTORY...
"""

import argparse
import random
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import CAMTRAP, wait_for_line
from tests.support.commands import assert_same_export, read_csv

_MAX_KILL_DELAY_SECONDS = 4


def run_and_export(run_command: list[str], state_directory: Path) -> Path:
    """Run `run_command` to completion, export all detections, and return the export's path."""
    export_path = state_directory.with_suffix(".csv")
    export_arguments = ["export", "detections", "-o", str(export_path), "--min-confidence", "0"]
    for command in (run_command, [*CAMTRAP, *export_arguments]):
        subprocess.run(
            [*command, "--state", state_directory], check=True, stdout=subprocess.DEVNULL
        )
    return export_path


def run_and_kill(run_command: list[str], state_directory: Path, delay_seconds: float) -> bool:
    """Kill a run `delay_seconds` after its model has loaded. Return False if it had finished."""
    with subprocess.Popen(
        [*run_command, "--state", state_directory], stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        wait_for_line(process.stdout, "Running on")
        time.sleep(delay_seconds)
        was_running = process.poll() is None
        process.kill()
    return was_running


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--kills", type=int, default=50)
    arguments = parser.parse_args()
    rng = random.Random(0)
    run_command = [*CAMTRAP, "run", *arguments.directories]
    with TemporaryDirectory() as scratch_directory:
        expected_rows = read_csv(run_and_export(run_command, Path(scratch_directory, "clean")))
        kill_count = 0
        while kill_count < arguments.kills:
            state_directory = Path(scratch_directory, f"after {kill_count}")
            while kill_count < arguments.kills:
                delay_seconds = rng.uniform(0, _MAX_KILL_DELAY_SECONDS)
                if not run_and_kill(run_command, state_directory, delay_seconds):
                    break
                kill_count += 1
            actual_rows = read_csv(run_and_export(run_command, state_directory))
            assert_same_export(actual_rows, expected_rows)
            print(
                f"After {kill_count} kills, all {len(expected_rows):,} rows equal the clean run's."
            )


if __name__ == "__main__":
    main()
