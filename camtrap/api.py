"""The exports' tables, for Python. `docs/exports.md` describes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from camtrap.analysis.options import ExportOptions
from camtrap.config import load_config
from camtrap.domain.options import ExportKind
from camtrap.errors import CamtrapError
from camtrap.exporters.registry import TABLE_BUILDERS
from camtrap.services.exports import open_survey, prepare_state
from camtrap.utils.progress import Progress

__all__ = ["CamtrapError", "table"]


def table(
    kind: str, state: str | Path | None = None, config: str | Path | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """Yield the rows of an export that is one CSV file, as dictionaries by column name.

    Args:
        kind: The export, such as `events`.
        state: The state directory. By default, the one that the settings name.
        config: The path of the settings file.
        **options: The options of `camtrap export` with underscores, such as `species="fox"`.

    Raises:
        CamtrapError: If `kind` or the value of an option is invalid, or the state is empty.
    """
    if kind not in TABLE_BUILDERS:
        raise CamtrapError(f"{kind} is not one of {', '.join(TABLE_BUILDERS)}")
    export_options = ExportOptions.from_keywords(**options)
    loaded_config = load_config(Path(config) if config else None, state=state)
    with (
        prepare_state(loaded_config, Progress()) as prepared_state,
        open_survey(prepared_state, export_options.query_filter, export_options.events) as survey,
    ):
        content = TABLE_BUILDERS[ExportKind(kind)](survey)
        for row in content.rows:
            yield dict(zip(content.columns, row, strict=True))
