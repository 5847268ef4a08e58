import subprocess
import sys

from camtrap.daemon.queue import IngestQueue
from camtrap.daemon.scanner import Scanner
from camtrap.domain.media import Source
from camtrap.sources.camera_names import CameraResolver
from camtrap.workers.supervisor import ThreadSupervisor
from tests.support.images import make_scene, save_image
from tests.support.stream_states import open_writer


def test_a_scan_enqueues_each_file_once_until_its_history_is_cleared(empty_project):
    save_image(make_scene(), empty_project.source_directory / "north/1.JPG")
    empty_project.state.mkdir()
    source = Source(empty_project.source_directory)
    queue = IngestQueue()
    with open_writer(empty_project) as writer:
        scanner = Scanner(
            source,
            writer=writer,
            queue=queue,
            supervisor=ThreadSupervisor(),
            reporter=None,
            create_resolver=lambda _: CameraResolver(source, {}, file_times=False),
            refresh_stale_media=lambda: None,
            before_enqueue=lambda: None,
            embedding_version="test",
            retry_unreadable=False,
        )
        scanner.register_source()
        assert scanner.scan_source()
        assert queue.count_by_camera() == {"north": 1}
        queue.mark_finished(queue.dequeue_batch(1, live_only=False).files)
        assert not scanner.scan_source()
        scanner.clear_history()
        assert scanner.scan_source()


def test_the_components_of_the_daemon_import_without_torch():
    modules = ("app", "batch_run", "housekeeping", "local_extraction", "streams")
    imports = ", ".join(f"camtrap.daemon.{name}" for name in modules)
    program = f"import sys, {imports}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
