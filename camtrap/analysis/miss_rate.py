"""How many animals are missed, estimated from a random sample of the blanks."""

from scipy.special import betaincinv

# On each side of the 95% interval.
_TAIL_PROBABILITY = 0.025


def estimate_miss_rate(
    checked_count: int, missed_count: int, blank_count: int, animal_count: int
) -> list[float] | None:
    """Estimate the fraction of all animal images that the model called blank.

    Args:
        checked_count: The sampled blanks that a person has checked.
        missed_count: Those of them that show an animal.
        blank_count: The images that the model called blank.
        animal_count: The images in which the model detected an animal.

    Returns:
        The estimate and the bounds of its Clopper-Pearson interval, or None without a sample.
    """
    if not checked_count:
        return None
    correct_count = checked_count - missed_count
    lower, upper = 0.0, 1.0
    if missed_count:
        lower = float(betaincinv(missed_count, correct_count + 1, _TAIL_PROBABILITY))
    if correct_count > 0:
        upper = float(betaincinv(missed_count + 1, correct_count, 1 - _TAIL_PROBABILITY))
    unchecked_count = max(0, blank_count - checked_count)
    rates = []
    for missed_fraction in (missed_count / checked_count, lower, upper):
        total_missed = missed_count + missed_fraction * unchecked_count
        rates.append(total_missed / (total_missed + animal_count) if total_missed else 0)
    return rates
