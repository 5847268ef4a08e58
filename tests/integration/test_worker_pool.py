"""The worker pool of a large machine, forced on for this one."""

from collections import Counter

import pytest

from camtrap.daemon import pooled_extraction
from camtrap.domain.options import Device
from camtrap.pipeline import finalization
from camtrap.pipeline.extraction import ExtractionTask
from camtrap.workers import pool
from tests.support.commands import assert_same_export
from tests.support.images import CAT_BOX, make_scene, save_image

IMAGE_COUNT = 72


@pytest.fixture(scope="module")
def baseline(create_project):
    """Return a project that was processed without the pool."""
    project = create_project()
    for index in range(IMAGE_COUNT):
        cat_box = (0.05 + 0.1 * (index % 5), *CAT_BOX[1:]) if index % 4 else None
        camera = "abc"[index % 3]
        save_image(
            make_scene(index, cat_box),
            project.source_directory / f"{camera}/{index}.JPG",
            700 * index,
        )
    (project.source_directory / "a/broken.JPG").write_bytes(b"no image\xff\xd9")
    project.run()
    return project


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.setattr(pool, "get_max_workers", lambda cpu_count: 2)
    monkeypatch.setattr(pooled_extraction, "get_gpu_worker_limit", lambda device: 2)
    monkeypatch.setattr(finalization, "MIN_POOL_FRAMES", 1)
    monkeypatch.setattr(pooled_extraction, "MIN_POOL_FRAMES", 1)
    # Otherwise the local threads finish so few images before the workers have started.
    monkeypatch.setattr(pooled_extraction.PooledExtraction, "is_active", True)


@pytest.mark.parametrize("killed_stage", ["extraction", "scoring"])
def test_pool_gives_the_same_export_although_a_worker_is_killed(
    baseline, project, large_machine, monkeypatch, killed_stage
):
    started = Counter()
    finished = Counter()
    run_task = pool.Worker.run_task

    def count_and_kill(worker, task, *, timeout_seconds):
        stage = "extraction" if isinstance(task, ExtractionTask) else "scoring"
        started[stage] += 1
        if stage == killed_stage and started[stage] == 2:
            worker.process.interrupt()
        result = run_task(worker, task, timeout_seconds=timeout_seconds)
        finished[stage] += 1
        return result

    monkeypatch.setattr(pool.Worker, "run_task", count_and_kill)
    project.run(baseline.source_directory, device=Device.CPU)
    assert started - finished == {killed_stage: 1}
    assert finished["extraction"] >= IMAGE_COUNT
    assert finished["scoring"] >= 2
    assert_same_export(project.export_detections(), baseline.export_detections())
    assert project.get_status().unreadable_count == 1
