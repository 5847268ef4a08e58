"""The differences between `run`, `serve` and the other users of the pipeline."""

from dataclasses import dataclass

from camtrap.config import Config


@dataclass(frozen=True, kw_only=True)
class RunMode:
    """How long a pipeline runs, and whether anything reads its provisional results."""

    is_continuous: bool = False
    """Whether the process runs until it is interrupted, instead of until all files are stored."""
    defers_scoring: bool = False
    """Whether finalization follows at once and nothing reads a provisional result.

    If so, provisional results skip memory retrieval and species classification, and finalization
    may use every core.
    """

    @classmethod
    def for_batch(cls, config: Config) -> RunMode:
        """Return the mode of a command that exits. Only its alerts read provisional results."""
        return cls(defers_scoring=config.alerts is None)

    @classmethod
    def for_serving(cls) -> RunMode:
        """Return the mode of `serve`, whose web UI shows provisional results."""
        return cls(is_continuous=True)
