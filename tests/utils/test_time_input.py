"""Times and time shifts as users enter them."""

from datetime import timedelta

import pytest

from camtrap.errors import CamtrapError
from camtrap.utils.time import parse_time_shift, parse_user_time


@pytest.mark.parametrize("text", ["-1d 2h 30m", "- 26:30", "\N{MINUS SIGN}1 day, 2.5 Hours"])
def test_a_shift_is_parsed_in_each_notation(text):
    assert parse_time_shift(text) == -timedelta(hours=26.5)


def test_an_ambiguous_time_or_shift_is_refused():
    for parse in (
        lambda: parse_user_time("01/05/2024 10:00", None),
        lambda: parse_time_shift("12"),
    ):
        with pytest.raises(CamtrapError, match="write the"):
            parse()
