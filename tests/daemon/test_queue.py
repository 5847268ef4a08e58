from camtrap.daemon.queue import IngestQueue
from camtrap.domain.media import DiscoveredFile


def test_live_files_have_priority_and_bulk_files_alternate_by_camera(tmp_path):
    def make_files(camera, count):
        return [
            DiscoveredFile(tmp_path, f"{camera}/{index}.JPG", camera, "") for index in range(count)
        ]

    def dequeue_cameras(count):
        return [queue.dequeue_batch(1, live_only=False).files[0].camera for _ in range(count)]

    queue = IngestQueue()
    queue.enqueue_files(make_files("card", 50_000) + make_files("other", 500), just_arrived=True)
    assert set(dequeue_cameras(100)) == {"card", "other"}
    queue.enqueue_files(make_files("live", 2), just_arrived=True)
    assert dequeue_cameras(2) == ["live", "live"]


def test_only_displaced_live_frames_saturate_the_queue(tmp_path):
    stored, live = (
        [
            DiscoveredFile(tmp_path, f"{prefix}/{index}.jpg", "pond", "100:1:1")
            for index in range(count)
        ]
        for prefix, count in (("stored", 1000), ("live", 15))
    )
    queue = IngestQueue()
    queue.enqueue_files(stored, just_arrived=False)
    for file in live:
        assert not queue.is_saturated("pond", max_overflow_bytes=500)
        queue.enqueue_files([file], just_arrived=True)
    assert queue.is_saturated("pond", max_overflow_bytes=500)
    assert len(queue) == 1015
    queue.mark_finished(live[:1])
    assert not queue.is_saturated("pond", max_overflow_bytes=500)
