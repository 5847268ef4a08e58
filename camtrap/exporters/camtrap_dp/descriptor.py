"""The package's `datapackage.json`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from camtrap import __version__
from camtrap.analysis.effort import Deployment
from camtrap.config import Config
from camtrap.utils.time import seconds_to_iso

_STANDARD_URL = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_DEFAULT_TITLE = "Camera-trap survey"
_DEFAULT_CONTACT = "Not stated"
_DEFAULT_SAMPLING_DESIGN = "opportunistic"


def build_descriptor(
    config: Config, deployments: Sequence[Deployment], scientific_names: Mapping[str, str | None]
) -> dict[str, Any]:
    """Describe a package of `deployments`. `scientific_names` has the observed species."""
    project = config.project
    title = project.title or _DEFAULT_TITLE
    return {
        "name": "camera-trap-survey",
        "title": title,
        "profile": f"{_STANDARD_URL}/camtrap-dp-profile.json",
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "contributors": [{"title": project.contact or _DEFAULT_CONTACT, "role": "contact"}],
        "sources": [{"title": "camtrap", "version": __version__}],
        "project": {
            "title": title,
            "samplingDesign": project.sampling_design or _DEFAULT_SAMPLING_DESIGN,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["media", "event"],
        },
        "spatial": {"type": "Polygon", "coordinates": [_build_bounding_ring(deployments)]},
        "temporal": {
            "start": seconds_to_iso(min(deployment.span[0] for deployment in deployments))[:10],
            "end": seconds_to_iso(max(deployment.span[1] for deployment in deployments))[:10],
        },
        "taxonomic": _build_taxa(scientific_names),
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{_STANDARD_URL}/{name}-table-schema.json",
            }
            for name in ("deployments", "media", "observations")
        ],
    }


def describe_defaults(config: Config) -> str:
    """Return a note that lists the values for which `build_descriptor` uses a default."""
    project = config.project
    defaults = []
    if not project.title:
        defaults.append(f"title = {_DEFAULT_TITLE}")
    if not project.contact:
        defaults.append(f"contact = {_DEFAULT_CONTACT}")
    if not project.sampling_design:
        defaults.append(f"sampling_design = {_DEFAULT_SAMPLING_DESIGN}")
    defaults += ["capture method = activityDetection", "individual animals = false"]
    return (
        f"Filled with neutral defaults, to check before you publish: {', '.join(defaults)}. "
        "No licence is stated. [project] in the settings gives title, contact and sampling_design."
    )


def _build_bounding_ring(deployments: Sequence[Deployment]) -> list[list[float]]:
    specs = [deployment.spec for deployment in deployments]
    longitudes = [spec.longitude for spec in specs if spec.longitude is not None]
    latitudes = [spec.latitude for spec in specs if spec.latitude is not None]
    west, east = min(longitudes), max(longitudes)
    south, north = min(latitudes), max(latitudes)
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def _build_taxa(scientific_names: Mapping[str, str | None]) -> list[dict[str, Any]]:
    common_names = {
        scientific: common for common, scientific in scientific_names.items() if scientific
    }
    taxa = []
    for scientific_name, common_name in sorted(common_names.items()):
        taxon: dict[str, Any] = {"scientificName": scientific_name}
        if common_name != scientific_name:
            taxon["vernacularNames"] = {"eng": common_name}
        taxa.append(taxon)
    return taxa
