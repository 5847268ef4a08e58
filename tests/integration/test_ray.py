import sqlite3
from contextlib import closing, suppress

import pytest

from camtrap.db.connection import DATABASE_FILE_NAME
from tests.support.commands import assert_same_export, start_process, wait_until
from tests.support.images import CAT_BOX, make_scene, save_image


@pytest.fixture
def cluster(monkeypatch):
    """Yield a cluster on loopback, whose head has no CPU, and its two worker nodes."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from ray.cluster_utils import Cluster

    node_options = {"object_store_memory": 100_000_000, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **node_options})
    try:
        yield cluster, [cluster.add_node(num_cpus=1, **node_options) for _ in range(2)]
    finally:
        cluster.shutdown()


def test_a_cluster_gives_the_same_export_although_a_worker_is_killed(
    project, create_project, cluster
):
    for index in range(96):
        cat_box = (0.05 + 0.1 * (index % 5), *CAT_BOX[1:]) if index % 4 else None
        save_image(
            make_scene(index, cat_box),
            project.source_directory / f"{'ab'[index % 2]}/{index}.JPG",
            700 * index,
        )
    (project.source_directory / "a/broken.JPG").write_bytes(b"no image\xff\xd9")
    project.run()
    cluster, workers = cluster
    distributed = create_project()

    def count_stored_media():
        uri = f"file:{distributed.state / DATABASE_FILE_NAME}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute("SELECT count(*) FROM media").fetchone()[0]

    with start_process(
        "run",
        project.source_directory,
        "--ray",
        cluster.address,
        "--state",
        distributed.state,
        "--device",
        "cpu",
    ) as process:
        wait_until(count_stored_media, process)
        cluster.remove_node(workers[0], allow_graceful=False)
        assert count_stored_media() < 96
        output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    assert "Ray, with 2 CPU cores" in output
    assert_same_export(distributed.export_detections(), project.export_detections())
