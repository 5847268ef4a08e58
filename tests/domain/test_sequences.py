from operator import itemgetter

from camtrap.domain.sequences import split_by_gap


def test_a_gap_is_measured_from_the_latest_end_and_an_untimed_item_stands_alone():
    video, during, at_limit, past_limit = (0, 100), (5, None), (110, None), (121, None)
    untimed = (None, None)
    items = [video, during, at_limit, past_limit, untimed, untimed]
    runs = split_by_gap(items, 10, get_start=itemgetter(0), get_end=itemgetter(1))
    assert list(runs) == [[video, during, at_limit], [past_limit], [untimed], [untimed]]
