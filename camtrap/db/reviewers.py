"""The reviewers to whom labelling actions are attributed."""

import getpass
import logging

from sqlalchemy import Connection, select
from sqlalchemy.dialects.sqlite import insert

from camtrap.db.schema import reviewers
from camtrap.utils.text import escape_undecodable

logger = logging.getLogger(__name__)

WEB_REVIEWER = "web reviewer"
"""Every user of the web UI, whose access token does not identify a person."""

_UNKNOWN_REVIEWER = "unknown user"


def get_local_reviewer() -> str:
    """Return the name of the operating system's user, who is the reviewer on the command line."""
    try:
        return escape_undecodable(getpass.getuser())
    except OSError as error:  # A container may run under a user id that has no name.
        logger.info("Recording the reviewer as %r: %s", _UNKNOWN_REVIEWER, error)
        return _UNKNOWN_REVIEWER


def register_reviewer(connection: Connection, name: str) -> int:
    """Return the id of the reviewer `name`, and add that reviewer if necessary."""
    connection.execute(insert(reviewers).values(name=name).on_conflict_do_nothing())
    query = select(reviewers.c.id).filter_by(name=name)
    reviewer_id: int = connection.execute(query).scalar_one()
    return reviewer_id
