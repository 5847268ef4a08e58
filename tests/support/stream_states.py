"""States that hold saved stream images, written without the model."""

from contextlib import closing, contextmanager

from sqlalchemy import update

from camtrap.db.connection import open_for_writing
from camtrap.db.schema import files
from camtrap.db.sources import save_source
from camtrap.db.writer import DatabaseWriter
from camtrap.domain.media import Source
from camtrap.pipeline.source_selection import get_stream_directory
from camtrap.workers.supervisor import ThreadSupervisor
from tests.support.results import make_detection, store_results

IMAGE_BYTES = 1000


def store_stream_images(project, camera, confidences):
    """Save an image `INDEX.jpg` for each of `confidences`, and return their directory."""
    directory = get_stream_directory(project.state, camera) / "day"
    directory.mkdir(parents=True)
    store_results(
        project,
        *(
            (f"{camera}/{index}.jpg", index, make_detection("animal", confidence=confidence))
            for index, confidence in enumerate(confidences)
        ),
    )
    with open_for_writing(project.state) as connection:
        save_source(connection, Source(directory.parent, camera, is_stream=True))
        source_id = connection.exec_driver_sql("SELECT max(id) FROM sources").scalar()
        for index in range(len(confidences)):
            (directory / f"{index}.jpg").write_bytes(bytes(IMAGE_BYTES))
            location = {"source_id": source_id, "directory": "day", "path": f"day/{index}.jpg"}
            is_image = files.c.path == f"{camera}/{index}.jpg"
            connection.execute(update(files).where(is_image).values(**location, size=IMAGE_BYTES))
        connection.commit()
    return directory


@contextmanager
def open_writer(project):
    with (
        open_for_writing(project.state) as connection,
        closing(DatabaseWriter(connection, project.state, ThreadSupervisor(), project)) as writer,
    ):
        yield writer
