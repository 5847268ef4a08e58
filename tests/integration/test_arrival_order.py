import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from camtrap.services.status import get_status
from tests.support.commands import assert_same_export, start_process, wait_until
from tests.support.images import make_scene, save_image

DAY_SECONDS = 86_400

# Bursts, a shared second, the edge of the window, no time, a second camera, and a copy in it.
CAPTURE_SECONDS = [
    0,
    1,
    1,
    3,
    500,
    DAY_SECONDS,
    DAY_SECONDS + 2,
    30 * DAY_SECONDS,
    31 * DAY_SECONDS,
    70 * DAY_SECONDS,
    None,
    None,
]
FILES = [(f"a/{index}.JPG", index, seconds) for index, seconds in enumerate(CAPTURE_SECONDS)]
FILES += [("b/0.JPG", 20, 0), ("b/1.JPG", 21, 1), ("b/copy.JPG", 1, 1)]


def save_images(project, files):
    for name, index, seconds in files:
        size = 0.035 + index % 3 / 30, 0.05 + index % 3 / 30
        cat_box = (0.1 + index % 4 / 8, 0.5, *size) if index % 5 else None
        save_image(make_scene(index, cat_box), project.source_directory / name, seconds)


@pytest.fixture(scope="module")
def baseline_rows(create_project):
    project = create_project()
    save_images(project, FILES)
    project.run()
    rows = project.export_detections(0)
    confidence_changes = [
        abs(float(row["confidence"]) - float(row["single_frame_confidence"]))
        for row in rows
        if row["confidence"]
    ]
    assert max(confidence_changes) > 0.05, "memory must matter here, or any order would pass"
    return rows


@settings(max_examples=5, phases=[Phase.generate])
@given(
    order=st.permutations(FILES),
    early_count=st.integers(0, 5),
    late_count=st.integers(0, 3),
    stored_count=st.integers(1, 5),
    delay_seconds=st.floats(0, 0.5),
)
def test_any_order_and_a_kill_end_in_the_same_export(
    create_project, baseline_rows, order, early_count, late_count, stored_count, delay_seconds
):
    project = create_project()
    late_start = len(order) - late_count
    save_images(project, order[:early_count])
    project.run()
    save_images(project, order[early_count:late_start])
    with start_process(
        "run", project.source_directory, "--state", project.state, "--device", "cpu"
    ) as process:
        wait_until(
            lambda: get_status(project.load_config()).media_count >= early_count + stored_count,
            process,
        )
        time.sleep(delay_seconds)
        process.kill()
    save_images(project, order[late_start:])
    project.run()
    assert_same_export(baseline_rows, project.export_detections(0), ignoring=["source"])
