"""Times the features that use stored results, through the CLI, the HTTP API and the Python API.

    python -m benchmarks.interfaces STATE

STATE was created by `benchmarks.season`, including its part `teach`. Only a backup is modified.
"""

import sys
import time
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import measure_command, start_api_server, write_field_sheet
from camtrap.api import table
from camtrap.domain.options import ExportKind
from camtrap.exporters.registry import TABLE_BUILDERS


def benchmark_command(state_directory: Path, *arguments: object) -> None:
    """Run one camtrap command, and print its time and peak memory."""
    usage = measure_command(*arguments, "--state", state_directory)
    title = " ".join(
        argument.name if isinstance(argument, Path) else str(argument) for argument in arguments
    )
    print(f"{title}: {usage}", flush=True)


def benchmark_queries(state_directory: Path, camera: str) -> None:
    """Time a field sheet import, the commands that have no new work, and filtered queries."""
    cameras = [row["camera"] for row in table("effort", state_directory)]
    benchmark_command(state_directory, "deployments", write_field_sheet(state_directory, cameras))
    for command in ("status", "species", "teach", "run"):
        benchmark_command(state_directory, command)
    benchmark_command(state_directory, "search", "elk next to cattle")
    output_path = state_directory / "one.csv"
    for option, value in (("--camera", camera), ("--species", "bobcat")):
        benchmark_command(state_directory, "export", "detections", option, value, "-o", output_path)


def benchmark_exports(state_directory: Path, empty_source_directory: Path) -> None:
    """Time every export through each interface that offers it."""
    report_lines = {}
    for kind in ExportKind:
        output_path = state_directory / kind
        usage = measure_command("export", kind, "-o", output_path, "--state", state_directory)
        report_lines[kind] = f"export {kind}: {usage}"
        if kind in TABLE_BUILDERS:
            start = time.perf_counter()
            deque(table(kind, state_directory), maxlen=0)
            report_lines[kind] += f"; Python {time.perf_counter() - start:.1f} s"
    with start_api_server(empty_source_directory, "--state", state_directory) as client:
        client.wait_until_ready("overview")
        for kind, line in report_lines.items():
            print(f"{line}; API {client.time_request(f'exports/{kind}'):.1f} s", flush=True)


def benchmark_corrections(state_directory: Path, camera: str, excluded_directory: Path) -> None:
    """Time a clock correction and an exclusion, each with the `run` that finalizes its effects."""
    benchmark_command(state_directory, "correct", camera, "--shift", "+1h")
    benchmark_command(state_directory, "run")
    benchmark_command(state_directory, "exclude", excluded_directory)
    benchmark_command(state_directory, "run")


def main() -> None:
    """Run the benchmark from the command line."""
    original_state = Path(sys.argv[1])
    with TemporaryDirectory(dir=original_state.parent) as scratch_directory:
        state_directory = Path(scratch_directory, "copy")
        benchmark_command(original_state, "backup", "-o", state_directory)
        empty_source_directory = Path(scratch_directory, "cards")
        empty_source_directory.mkdir()
        # Only the seed camera's files exist on disk.
        seed_row = next(
            row for row in table("detections", state_directory) if Path(row["source"]).is_dir()
        )
        image_directory = Path(seed_row["source"], seed_row["file"]).parent
        benchmark_queries(state_directory, seed_row["camera"])
        benchmark_exports(state_directory, empty_source_directory)
        benchmark_corrections(state_directory, seed_row["camera"], image_directory)


if __name__ == "__main__":
    main()
