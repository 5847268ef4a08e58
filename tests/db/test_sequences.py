"""Stored sequences, which must depend only on the current cameras and capture times."""

import random
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import select

from camtrap.db.connection import migrate_state, open_for_writing
from camtrap.db.media import NewMedia, remove_media, store_media, update_media
from camtrap.db.schema import sequences
from camtrap.db.sequences import get_media_sequences, rebuild_sequences
from camtrap.domain.media import Media, Tags
from camtrap.domain.sequences import split_into_sequences
from camtrap.utils.time import datetime_to_seconds
from tests.support.images import START
from tests.support.states import downgrade_state

CAMERAS = ("north", "south")
START_SECONDS = datetime_to_seconds(START)


class Recording(NamedTuple):
    media_id: str
    camera: str
    start: int
    duration: float | None

    @property
    def end(self):
        return self.start + (self.duration or 0)

    def build_columns(self):
        captured_at = START + timedelta(seconds=self.start - START_SECONDS)
        return {"camera": self.camera, "captured_at": f"{captured_at.isoformat()}+02:00"}


def draw_recording(generator, media_id, duration):
    # Multiples of 60 and their neighbors make gaps of exactly, and just over, the threshold.
    offset = 60 * generator.randrange(40) + generator.choice([0, 0, 1, 86_400])
    return Recording(media_id, generator.choice(CAMERAS), START_SECONDS + offset, duration)


def store_recordings(connection, recordings):
    constants = {"file_id": 0, "day": 0, "is_grayscale": False, "first_stage": "", "stale": False}
    new_media = [
        NewMedia(
            Media(recording.media_id, 640, 480, 1, Tags(None)),
            {0: None},
            constants | recording.build_columns() | {"seconds": recording.duration},
        )
        for recording in recordings
    ]
    store_media(connection, new_media, alert_pending=False)


def assert_sequences_match(connection, recordings):
    expected = {}
    for camera in CAMERAS:
        camera_recordings = [recording for recording in recordings if recording.camera == camera]
        camera_recordings.sort(key=attrgetter("start"))
        for group in split_into_sequences(
            camera_recordings, get_start=attrgetter("start"), get_end=attrgetter("end")
        ):
            sequence = camera, group[0].start, max(recording.end for recording in group)
            expected |= {recording.media_id: sequence for recording in group}
    assert get_media_sequences(connection, expected) == expected
    assert set(map(tuple, connection.execute(select(sequences)))) == set(expected.values())


def test_sequences_follow_arrivals_corrections_and_removals_and_are_migrated(tmp_path):
    generator = random.Random(0)
    recordings = {}
    with open_for_writing(tmp_path) as connection:
        for _ in range(400):
            media_id, other_id = map(str, generator.sample(range(40), 2))
            if media_id not in recordings:
                for new_id in (media_id, other_id):
                    duration = generator.choice([None, None, None, 0.5, 60.0, 400.5])
                    recordings[new_id] = draw_recording(generator, new_id, duration)
                store_recordings(connection, [recordings[media_id], recordings[other_id]])
            elif generator.random() < 0.5:
                duration = recordings[media_id].duration
                recordings[media_id] = draw_recording(generator, media_id, duration)
                update_media(connection, media_id, recordings[media_id].build_columns())
            else:
                del recordings[media_id]
                remove_media(connection, media_id)
            assert_sequences_match(connection, recordings.values())
        rebuild_sequences(connection)
        assert_sequences_match(connection, recordings.values())
        connection.commit()

    downgrade_state(tmp_path)
    migrate_state(tmp_path)
    with open_for_writing(tmp_path) as connection:
        assert_sequences_match(connection, recordings.values())


def test_media_without_a_capture_time_have_no_sequence(tmp_path):
    with open_for_writing(tmp_path) as connection:
        store_recordings(connection, [Recording("image", "north", START_SECONDS, None)])
        update_media(connection, "image", {"camera": "north", "captured_at": None})
        assert get_media_sequences(connection, ["image"]) == {}
        assert_sequences_match(connection, [])
