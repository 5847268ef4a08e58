"""The trained species classifier, as a file that `camtrap teach` reads in another state."""

from pathlib import Path

from camtrap.analysis.caveats import Caveats
from camtrap.analysis.survey import Survey
from camtrap.db.classifiers import SPECIES_MODEL, read_model
from camtrap.errors import CamtrapError


def write_species_model(survey: Survey, path: Path) -> Caveats:
    """Write the stored safetensors file, or raise CamtrapError if there is none."""
    if not (content := read_model(survey.connection, SPECIES_MODEL)):
        raise CamtrapError("no species has been taught yet: `camtrap teach LABELS` does that")
    path.write_bytes(content)
    return Caveats()
