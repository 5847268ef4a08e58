"""Times training, exports, ingestion and the web UI on a season's copies of one real camera.

    python -m benchmarks.season DATASET SCRATCH [--frames 300000] [--cameras 40] [PART...]

The parts are teach, exports, card and page. Later runs reuse the state in SCRATCH, which takes
14 kB per frame.
"""

import argparse
import shutil
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from PIL import Image

from benchmarks.common import (
    CAMTRAP,
    ApiClient,
    measure_command,
    start_api_server,
    write_card,
    write_field_sheet,
)
from benchmarks.replication import replicate_camera, replicate_detections
from camtrap.api import table
from camtrap.db.connection import DATABASE_FILE_NAME, copy_database, open_for_reading
from camtrap.pipeline.classifier_training import train_classifier
from camtrap.training.datasets import Dataset, load_dataset

_LABEL_COUNT = 5000
_EXPORTED_DETECTION_COUNT = 1_000_000
_CARD_FILE_COUNT = 300
_BACKGROUND_CARD_FILE_COUNT = 1200
_SCENE_STRIDE = 100
_REQUEST_REPEAT_COUNT = 20
_EXPORT_KINDS = (
    "species",
    "detections",
    "megadetector",
    "events",
    "camtrap-dp",
    "camtrapr",
    "report",
    "relations",
)
_SURVEY_PATHS = (
    "overview",
    "names",
    "events?unchecked=true",
    "events?species=bobcat&order=newest",
    "groups",
    "suppressed",
    "audit",
    "plots.html",
    "relations?relation=elk+next+to+cattle",
)


def create_state(
    dataset: Dataset, state_directory: Path, *, frame_count: int, camera_count: int
) -> None:
    """Process `dataset` into a seed state, and replicate that into `state_directory`."""
    seed_state = state_directory.with_name("seed")
    subprocess.run([*CAMTRAP, "run", dataset.image_directory, "--state", seed_state], check=True)
    shutil.copytree(seed_state, state_directory)
    replicate_camera(state_directory, frame_count=frame_count, camera_count=camera_count)
    database_bytes = (state_directory / DATABASE_FILE_NAME).stat().st_size
    print(f"{database_bytes / frame_count / 1000:.1f} kB per frame")


def benchmark_training(dataset: Dataset, state_directory: Path) -> None:
    """Time `camtrap teach` with the dataset's species, and then the classifier's training alone."""
    species_by_file_name = {
        image.path.name: min(image.species) for image in dataset.images if image.species
    }
    species_by_media = {}
    for row in table("detections", state_directory):
        if species := species_by_file_name.get(Path(row["file"]).name):
            species_by_media[row["media_id"]] = species
    labels = sorted(species_by_media.items())[:_LABEL_COUNT]
    labels_path = state_directory.with_name("labels.csv")
    labels_path.write_text(
        "media_id,species\n" + "".join(f"{media_id},{name}\n" for media_id, name in labels)
    )
    usage = measure_command("teach", labels_path, "--state", state_directory)
    print(f"teach, with training and reclassification: {usage}")
    with open_for_reading(state_directory) as connection:
        assert connection
        start = time.perf_counter()
        train_classifier(connection)
        print(f"Training alone, with cross-validation: {time.perf_counter() - start:.1f} s")


def benchmark_exports(state_directory: Path) -> None:
    """Time the exports on a copy of the state with a million detections, and then `status`."""
    dense_state = state_directory.with_name("dense")
    shutil.rmtree(dense_state, ignore_errors=True)
    dense_state.mkdir()
    copy_database(state_directory, dense_state / DATABASE_FILE_NAME)
    detection_count = replicate_detections(dense_state, detection_count=_EXPORTED_DETECTION_COUNT)
    print(f"{detection_count:,} detections")
    cameras = [row["camera"] for row in table("effort", dense_state)]
    measure_command("deployments", write_field_sheet(dense_state, cameras), "--state", dense_state)
    for kind in _EXPORT_KINDS:
        usage = measure_command("export", kind, "-o", dense_state / kind, "--state", dense_state)
        print(f"export {kind}: {usage}", flush=True)
    usage = measure_command("status", "--state", state_directory)
    print(f"status: {usage.seconds:.2f} s, {usage.peak_megabytes:.0f} MB")
    shutil.rmtree(dense_state)


def write_new_card(source_directory: Path, scenes: list[Image.Image], file_count: int) -> None:
    """Write a card whose camera name and content hashes depend on the time, and so are new."""
    now = int(time.time())
    card_directory = source_directory / f"camera {now}x"
    write_card(card_directory, scenes, file_count, first_index=now % 10**5 * 9)


def benchmark_ingestion(dataset: Dataset, state_directory: Path) -> None:
    """Time `camtrap run` on a new card, minus the time of a run with no new files."""
    scenes: list[Image.Image] = [
        Image.open(image.path) for image in dataset.images[::_SCENE_STRIDE]
    ]
    source_directory = state_directory.with_name("cards")
    source_directory.mkdir(exist_ok=True)
    baseline = measure_command("run", source_directory, "--state", state_directory)
    write_new_card(source_directory, scenes, _CARD_FILE_COUNT)
    usage = measure_command("run", source_directory, "--state", state_directory)
    milliseconds = 1000 * (usage.seconds - baseline.seconds) / _CARD_FILE_COUNT
    print(f"A new card: {milliseconds:.0f} ms per frame, {usage.peak_megabytes:.0f} MB")
    shutil.rmtree(source_directory)


def benchmark_requests(client: ApiClient, camera: str) -> None:
    """Print the latency of each view, of labelling the newest event of `camera`, and of an undo."""
    response = client.wait_until_ready(f"events?camera={camera}&category=animal&order=newest")
    event = response["events"][0]
    media_path = f"pictures/{event['best']['media_id']}"
    box_query = "&".join(f"box={coordinate}" for coordinate in event["best"]["box"])
    paths_by_title = {path: path for path in _SURVEY_PATHS} | {"media": media_path}
    for view in ("image", "why", "similar"):
        paths_by_title[f"media/{view}"] = f"{media_path}/{view}?{box_query}"
    label_request = {"pictures": event["pictures"], "was": event["name"], "name": "elk"}
    latencies = defaultdict[str, list[float]](list)
    for _ in range(_REQUEST_REPEAT_COUNT):
        for title, path in paths_by_title.items():
            latencies[title].append(client.time_request(path))
        start = time.perf_counter()
        action_id = client.post_json("labels", label_request)["action"]
        latencies["label"].append(time.perf_counter() - start)
        latencies["undo"].append(client.time_request(f"actions/{action_id}", "DELETE"))
        time.sleep(1)
    for title, seconds in latencies.items():
        print(f"  {title}: median {1000 * median(seconds):.0f} ms, max {1000 * max(seconds):.0f}")


def benchmark_web_ui(dataset: Dataset, state_directory: Path) -> None:
    """Time the web UI's requests at startup, while the daemon is idle, and during ingestion."""
    camera = dataset.images[0].camera or ""
    source_directory = state_directory.with_name("cards")
    source_directory.mkdir(exist_ok=True)
    with start_api_server(source_directory, "--state", state_directory) as client:
        start = time.perf_counter()
        for path in ("overview", "groups"):
            client.wait_until_ready(path)
            print(f"After startup, {path} is complete in {time.perf_counter() - start:.1f} s")
        print("While idle:")
        benchmark_requests(client, camera)
        scenes = [
            Image.open(image.path).resize((2048, 1536)) for image in dataset.images[::_SCENE_STRIDE]
        ]
        write_new_card(source_directory, scenes, _BACKGROUND_CARD_FILE_COUNT)
        while not client.get_json("overview")["backlog"]:
            time.sleep(0.5)
        print("While a card is ingested:")
        benchmark_requests(client, camera)
        queued_count = client.get_json("overview")["backlog"]
        print(f"{queued_count:,} files are still queued. {client.server_megabytes:.0f} MB")
    shutil.rmtree(source_directory)


def main() -> None:
    """Run the benchmark from the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("parts", nargs="*", default=["teach", "exports", "card", "page"])
    parser.add_argument("--frames", type=int, default=300_000)
    parser.add_argument("--cameras", type=int, default=40)
    arguments = parser.parse_intermixed_args()
    dataset = load_dataset(arguments.dataset)
    state_directory = arguments.scratch / f"{arguments.frames}-{arguments.cameras}"
    if not state_directory.exists():
        create_state(
            dataset, state_directory, frame_count=arguments.frames, camera_count=arguments.cameras
        )
    if "teach" in arguments.parts:
        benchmark_training(dataset, state_directory)
    if "exports" in arguments.parts:
        benchmark_exports(state_directory)
    if "card" in arguments.parts:
        benchmark_ingestion(dataset, state_directory)
    if "page" in arguments.parts:
        benchmark_web_ui(dataset, state_directory)


if __name__ == "__main__":
    main()
