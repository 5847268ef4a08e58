"""Deployments and zones as the user specifies them, and the rules that assign them to cameras."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise

from camtrap.domain.visit_directories import remove_parent_visits
from camtrap.errors import CamtrapError
from camtrap.utils.text import normalize_name
from camtrap.utils.time import SECONDS_PER_DAY, iso_to_seconds

# The origins of a specification. The values are stored in the database.
SHEET = "sheet"
SETTINGS = "settings"

# The fields of a field sheet's row that a camera's directory may be named after, by precedence.
_NAME_FIELDS = ("camera", "name", "station")

type Zones = dict[str, list[list[float]]]
"""The normalized [x, y] vertices of each zone of one camera, by zone name."""

type SpecsByOrigin = Mapping[str, Sequence[DeploymentSpec]]
"""All specifications of each listed origin. An origin that is not listed is left unchanged."""


@dataclass(frozen=True)
class DeploymentSpec:
    """One deployment. Times are ISO 8601 on the camera's clock, and may be dates without a time."""

    camera: str
    name: str | None = None
    station: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    utc_offset: str | None = None
    start: str | None = None
    end: str | None = None
    problems: tuple[tuple[str, str], ...] = ()
    """The start and end of each interval in which the camera did not work."""

    @property
    def has_dates(self) -> bool:
        """Whether `start` or `end` is set."""
        return bool(self.start or self.end)

    def validate_times(self) -> DeploymentSpec:
        """Return `self`, or raise CamtrapError if it or a problem ends before it starts."""
        for start, end in ((self.start, self.end), *self.problems):
            if start and end and get_last_second(end) < iso_to_seconds(start):
                raise CamtrapError(f"the end {end} is before its start {start}")
        return self


@dataclass(frozen=True)
class DeploymentSpecs:
    """The specifications from the field sheet and from the settings file."""

    sheet: tuple[DeploymentSpec, ...] = ()
    settings: tuple[DeploymentSpec, ...] = ()

    def get_deployments(self, camera: str) -> list[DeploymentSpec]:
        """Return the deployments of `camera`, ordered by start.

        Dated deployments in the settings replace the sheet's. Undated ones supply its defaults.
        """
        configured = self.get_configured(camera)
        listed = self.get_listed(camera)
        if not listed or any(spec.has_dates for spec in configured):
            return _sort_by_start(configured)
        if configured:
            listed = [apply_defaults(spec, configured[0]) for spec in listed]
        return _sort_by_start(listed)

    def get_configured(self, camera: str) -> list[DeploymentSpec]:
        """Return the settings' deployments of `camera`, also under names with a visit directory."""
        return _merge_aliases(self._settings_index.get(camera, []))

    def get_listed(self, camera: str) -> list[DeploymentSpec]:
        """Return the sheet's deployments of `camera`, also under names with a visit directory."""
        return _merge_aliases(self.find_rows(camera))

    def find_rows(self, camera: str) -> list[DeploymentSpec]:
        """Return the unmerged rows of the sheet that match `camera`.

        A camera's directory may be named after the camera, the deployment or the station, and a
        parent directory may be named after the station.
        """
        full_name = normalize_name(camera)
        *parent_names, base_name = full_name.split("/")
        station = next(
            (name for name in reversed(parent_names) if ("station", name) in self._sheet_index),
            None,
        )
        for name in (full_name, base_name):
            for field in _NAME_FIELDS:
                rows = [
                    spec
                    for spec in self._sheet_index.get((field, name), [])
                    if station in (None, normalize_name(spec.station or ""))
                ]
                if rows:
                    return rows
        return []

    @cached_property
    def _sheet_index(self) -> dict[tuple[str, str], list[DeploymentSpec]]:
        """The sheet's rows by field name and normalized value."""
        index = defaultdict(list)
        for spec in self.sheet:
            for field in _NAME_FIELDS:
                if value := getattr(spec, field):
                    name = value.replace("\\", "/")
                    for alias in {name, remove_parent_visits(name)}:
                        index[field, normalize_name(alias)].append(spec)
        return dict(index)

    @cached_property
    def _settings_index(self) -> dict[str, list[DeploymentSpec]]:
        index = defaultdict(list)
        for spec in self.settings:
            for alias in {spec.camera, remove_parent_visits(spec.camera)}:
                index[alias].append(spec)
        return dict(index)


def apply_defaults(spec: DeploymentSpec, defaults: DeploymentSpec) -> DeploymentSpec:
    """Fill in the unset location and offset of `spec` from `defaults`, and add its problems."""
    return replace(
        spec,
        station=defaults.station if spec.station is None else spec.station,
        latitude=defaults.latitude if spec.latitude is None else spec.latitude,
        longitude=defaults.longitude if spec.longitude is None else spec.longitude,
        utc_offset=defaults.utc_offset if spec.utc_offset is None else spec.utc_offset,
        problems=spec.problems + defaults.problems,
    )


def specs_conflict(first: DeploymentSpec, second: DeploymentSpec) -> bool:
    """Return whether `first` and `second` cannot both describe one camera."""
    if (first.start, first.end) == (second.start, second.end):
        first_location = _get_location(apply_defaults(first, second))
        return first_location != _get_location(apply_defaults(second, first))
    earlier, later = _sort_by_start([first, second])
    return _ends_after_start(earlier, later)


def check_no_overlap(specs: Iterable[DeploymentSpec]) -> None:
    """Raise CamtrapError if two deployments of one camera at one station overlap.

    A deployment may start on the day on which the previous one ends.
    """
    specs_by_camera = defaultdict(list)
    for spec in specs:
        specs_by_camera[normalize_name(spec.camera), spec.station].append(spec)
    for camera_specs in specs_by_camera.values():
        for earlier, later in pairwise(_sort_by_start(camera_specs)):
            if not later.start or later.start == earlier.start or _ends_after_start(earlier, later):
                raise CamtrapError(
                    f"two deployments of {earlier.camera} overlap, from {later.start}"
                )


def get_last_second(end: str) -> int:
    """Return `end` in seconds. A date without a time includes the whole day."""
    if "T" in end:
        return iso_to_seconds(end)
    return iso_to_seconds(end) + SECONDS_PER_DAY - 1


def get_deployment_starts(specs: DeploymentSpecs, camera: str) -> tuple[int, ...]:
    """Return the start of each deployment but the first. No context window crosses one."""
    return tuple(
        iso_to_seconds(spec.start) for spec in specs.get_deployments(camera)[1:] if spec.start
    )


def inherit_visit_zones(zones_by_camera: Mapping[str, Zones]) -> dict[str, Zones]:
    """Also assign the zones of `Site/2024-05-11/C1` to `Site/C1`, whose zones take precedence."""
    inherited = defaultdict[str, Zones](dict)
    for camera in sorted(zones_by_camera):
        inherited[remove_parent_visits(camera)] |= zones_by_camera[camera]
    return {
        camera: inherited[camera] | zones_by_camera.get(camera, {})
        for camera in {*zones_by_camera, *inherited}
    }


def _merge_aliases(specs: Sequence[DeploymentSpec]) -> list[DeploymentSpec]:
    """Merge the specifications of one deployment under several visit names of a camera."""
    if all(remove_parent_visits(spec.camera) == spec.camera for spec in specs):
        return list(specs)
    dated = [spec for spec in specs if spec.has_dates]
    merged: dict[tuple[str | None, str | None], DeploymentSpec] = {}
    for spec in dated or specs:
        dates = spec.start, spec.end
        merged[dates] = apply_defaults(merged[dates], spec) if dates in merged else spec
    defaults = [spec for spec in specs if dated and not spec.has_dates]
    return [reduce(apply_defaults, defaults, spec) for spec in merged.values()]


def _sort_by_start(specs: Iterable[DeploymentSpec]) -> list[DeploymentSpec]:
    return sorted(specs, key=lambda spec: spec.start or "")


def _get_location(spec: DeploymentSpec) -> tuple[object, ...]:
    return spec.station, spec.latitude, spec.longitude, spec.utc_offset


def _ends_after_start(earlier: DeploymentSpec, later: DeploymentSpec) -> bool:
    """Compare the two times at the precision of the less precise one."""
    end, start = earlier.end or "", later.start or ""
    length = min(len(end), len(start))
    return end[:length] > start[:length]
