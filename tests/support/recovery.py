"""Repairs a damaged state as the start of a run does."""

from camtrap.db import connection as database
from camtrap.db.recovery.integrity import check_integrity
from camtrap.services import recovery
from tests.support.states import (
    execute_sql,
)


def repair_state(project):
    recovery.run_with_recovery(project.load_config(), project, lambda: None)
    assert not check_integrity(project.state).damaged_tables
    assert not execute_sql(project.state / database.DATABASE_FILE_NAME, "PRAGMA foreign_key_check")
