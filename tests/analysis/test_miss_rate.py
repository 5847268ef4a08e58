import numpy as np
import pytest

from camtrap.analysis.miss_rate import estimate_miss_rate


def test_interval_covers_the_true_miss_rate_and_has_no_width_once_all_blanks_are_checked():
    random = np.random.default_rng(0)
    intervals = [
        estimate_miss_rate(100, int(random.hypergeometric(100, 1900, 100)), 2000, 900)
        for _ in range(400)
    ]
    assert np.mean([low <= 0.1 <= high for _, low, high in intervals]) >= 0.95
    assert estimate_miss_rate(2000, 100, 2000, 900) == pytest.approx([0.1] * 3)
