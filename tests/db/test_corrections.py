"""Corrections and exclusions that are interrupted."""

import signal
from hashlib import md5

import pytest
from sqlalchemy import Engine, event

from camtrap.db.connection import DATABASE_FILE_NAME, open_for_writing
from camtrap.db.corrections import add_correction
from camtrap.services.corrections import (
    MediaSelection,
    correct_media,
    exclude_directory,
    undo_correction,
)
from tests.support.results import store_results
from tests.support.states import execute_sql


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (
            lambda project: correct_media(
                project.load_config(), MediaSelection("a"), project, shift="1h"
            ),
            "--undo 2",
        ),
        (
            lambda project: undo_correction(project.load_config(), 1, project),
            "Took back correction 1",
        ),
        (
            lambda project: exclude_directory(
                project.load_config(), project.source_directory / "a", undo=False, progress=project
            ),
            "Left out 1 files",
        ),
    ],
)
def test_a_change_that_is_interrupted_after_its_commit_is_reported(
    empty_project, change, expected_message
):
    store_results(empty_project, ("a/1.JPG", 0, "elk"))
    with open_for_writing(empty_project.state) as connection:
        add_correction(connection, [md5(b"a/1.JPG").hexdigest()], "earlier", 0, None)
        connection.exec_driver_sql("UPDATE media SET stale = 0")
        connection.commit()

    def raise_sigint(connection):
        signal.raise_signal(signal.SIGINT)

    event.listen(Engine, "commit", raise_sigint)
    try:
        with pytest.raises(KeyboardInterrupt):
            change(empty_project)
    finally:
        event.remove(Engine, "commit", raise_sigint)
    assert expected_message in empty_project.messages[-1]
    assert execute_sql(empty_project.state / DATABASE_FILE_NAME, "SELECT stale FROM media") == [
        (1,)
    ]
