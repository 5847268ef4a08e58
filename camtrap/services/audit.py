"""The blank audit: a random sample of blanks, and the miss rate that its labels imply."""

from dataclasses import dataclass

from camtrap.analysis.miss_rate import estimate_miss_rate
from camtrap.db.review import get_audit_progress
from camtrap.services.survey_index import SurveyIndex, open_existing_database
from camtrap.services.survey_queries import SHORT_WAIT_SECONDS


@dataclass(frozen=True)
class AuditSummary:
    """The progress of the audit."""

    is_ready: bool
    """False until the cameras' counts have been computed."""
    checked_count: int
    missed_count: int
    """The checked blanks in which a person found an animal."""
    blank_count: int
    """By the model, so it includes `missed_count`."""
    miss_rate: list[float] | None
    """The estimate and the bounds of its 95% interval."""
    next_media_id: str | None


def get_audit_summary(index: SurveyIndex) -> AuditSummary:
    """Return the miss rate so far and the next blank to label."""
    status, _ = index.status_cache(SHORT_WAIT_SECONDS)
    with open_existing_database(index.config.state) as connection:
        checked_count, missed_count, next_media_id = get_audit_progress(
            connection, index.config.min_confidence
        )
    cameras = status.cameras if status else []
    # The cameras' counts include the audit's labels, but the estimate needs the model's counts.
    blank_count = sum(camera.blank_frames for camera in cameras) + missed_count
    animal_count = max(0, sum(camera.animal_frames for camera in cameras) - missed_count)
    miss_rate = None
    if status:
        miss_rate = estimate_miss_rate(checked_count, missed_count, blank_count, animal_count)
    return AuditSummary(
        is_ready=status is not None,
        checked_count=checked_count,
        missed_count=missed_count,
        blank_count=blank_count,
        miss_rate=miss_rate,
        next_media_id=next_media_id,
    )
