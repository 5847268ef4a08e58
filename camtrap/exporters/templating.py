"""The Jinja environment of the HTML report and the plots."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined


def format_bar_path(bins: Sequence[tuple[float, int]]) -> str:
    """Draw `Timeline.events` as an SVG path that is 1000 wide and 30 high."""
    max_count = max((count for _, count in bins), default=1)
    return "".join(
        f"M{int(1000 * start) + 2} 30v-{3 + 25 * count // max_count}" for start, count in bins
    )


# StrictUndefined, so that a renamed attribute fails instead of leaving a gap in the output.
TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=StrictUndefined,
)
TEMPLATES.filters["bar_path"] = format_bar_path
