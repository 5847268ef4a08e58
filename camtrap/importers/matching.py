"""Assigns each label row to the one stored image or video that it denotes, or reports why not."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from camtrap.db.connection import Connection
from camtrap.db.label_targets import LabelTarget, read_label_targets
from camtrap.db.species import SpeciesNameResolver, validate_name
from camtrap.errors import CamtrapError
from camtrap.importers.capture_times import compare_times
from camtrap.importers.directory_conflicts import (
    DirectoryChecker,
    are_siblings,
    get_camera_directory,
)
from camtrap.importers.path_index import IndexedPath, PathIndex, is_absolute, split_path
from camtrap.importers.records import LabelRow
from camtrap.utils.text import escape_undecodable, normalize_name

type MatchedLabels = dict[str, list[LabelRow]]
"""Label rows by media id."""

_MEDIA_ID = re.compile(r"[0-9a-f]{32}")
_NOT_FOUND_MESSAGE = "no such picture has been read"
_MAX_EXAMPLES = 2


def match_labels(
    connection: Connection, rows: Sequence[LabelRow]
) -> tuple[MatchedLabels, list[str]]:
    """Return the rows that can be applied, and a message for each of the others.

    A stored `media_id` identifies its target alone. Other rows are matched by path.
    """
    targets = read_label_targets(connection)
    targets_by_id = {target.media_id: target for target in targets}
    queries = [row.file for row in rows if row.media_id not in targets_by_id]
    selector = _TargetSelector(targets if queries else [], queries)
    name_resolver = SpeciesNameResolver(connection)

    matched = defaultdict[str, list[LabelRow]](list)
    errors = []
    for row in rows:
        try:
            target = targets_by_id.get(row.media_id) or selector.select_target(row)
            if row.name_is_path:
                name = _select_species_directory(row.label.name, target.camera, name_resolver)
                row = replace(row, label=replace(row.label, name=name))
            validate_name(row.label.name)
            matched[target.media_id].append(row)
        except CamtrapError as error:
            errors.append(": ".join(filter(None, (row.location, row.file, str(error)))))
    return matched, list(dict.fromkeys(errors))


class _TargetSelector:
    """Selects the one candidate whose camera, directory and time do not contradict a row."""

    def __init__(self, targets: Sequence[LabelTarget], queries: Sequence[str]) -> None:
        """Index `targets`, and look up `queries`: the `file` of every row that will be passed."""
        files = [IndexedPath(target.source, target.path, target) for target in targets]
        self._index = PathIndex(files)
        self._path_matches = dict(zip(queries, self._index.find_paths(queries), strict=True))

        years = defaultdict[tuple[str, str], set[int]](set)
        for file in files:
            years[file.source, file.directory].update(time.year for time in file.key.capture_times)
        self._directory_checker = DirectoryChecker(
            files, lambda source, directory: years[source, directory]
        )
        self._camera_names = set[str]()
        for camera in map(normalize_name, {target.camera for target in targets}):
            self._camera_names.update([camera, *camera.split("/")])
        self._normalize_camera = cache(lambda name: normalize_name(name.replace("\\", "/")))

    def select_target(self, row: LabelRow) -> LabelTarget:
        """Return the target of `row`, or raise CamtrapError with the reason why it has none."""
        candidates = path_matches = self._path_matches[row.file]
        if not path_matches and row.capture_time:
            # A file that shares only its name is accepted if the row's time confirms it.
            candidates = self._index.find_by_name(row.file)

        confirmed = {}
        unconfirmed = {}
        conflicts = []
        for candidate in candidates:
            target = candidate.key
            try:
                if self._check_candidate(row, candidate):
                    confirmed[target.media_id] = target
                elif path_matches:
                    unconfirmed[target.media_id] = target
            except ValueError as error:
                conflicts.append(f"not {escape_undecodable(target.path)}: {error}")

        targets = list((confirmed or unconfirmed).values())
        if not targets:
            reasons = list(dict.fromkeys(conflicts))[:_MAX_EXAMPLES]
            raise CamtrapError("; ".join(reasons) or _NOT_FOUND_MESSAGE)
        if len(targets) > 1:
            paths = [escape_undecodable(target.path) for target in targets[:_MAX_EXAMPLES]]
            raise CamtrapError(
                f"could be {' or '.join(paths)}: add its folder, `camera` or `media_id`"
            )
        return targets[0]

    def _check_candidate(self, row: LabelRow, candidate: IndexedPath[LabelTarget]) -> bool:
        """Return whether the row's time confirms `candidate`. Raise ValueError on a conflict."""
        target = candidate.key
        self._check_camera(row, target)
        duration_seconds = target.duration_seconds or 0
        time_matches = compare_times(row.capture_time, target.capture_times, duration_seconds)
        if _MEDIA_ID.fullmatch(row.media_id) and not time_matches:
            raise ValueError(
                f"its media_id is {row.media_id}, but the image's is {target.media_id}"
            )
        path = row.file
        if row.root_directory and not is_absolute(split_path(path)):
            path = f"/{row.root_directory}/{path}"
        conflict = self._directory_checker.find_conflict(path, candidate, time_matches=time_matches)
        if conflict:
            raise ValueError(conflict)
        return time_matches

    def _check_camera(self, row: LabelRow, target: LabelTarget) -> None:
        """Raise ValueError if the row's camera or station is not that of `target`."""
        camera = self._normalize_camera(target.camera)
        is_confirmed = False
        for text in filter(None, (row.camera, row.station)):
            name = self._normalize_camera(text)
            if f"/{name}/" in f"/{camera}/":
                is_confirmed = True
            elif name in self._camera_names or (
                not is_confirmed and any(are_siblings(name, part) for part in camera.split("/"))
            ):
                raise ValueError(f"its camera is {text!r}, but the image's is {target.camera!r}")
        if row.camera and not is_confirmed:
            # An unknown name may be a serial number, if the path identifies the camera.
            row_directories = split_path(row.file)[:-1]
            target_directories = split_path(f"{target.source}/{target.path}")[:-1]
            if get_camera_directory(target_directories) not in row_directories:
                raise ValueError(f"there is no camera {row.camera}")


def _select_species_directory(path: str, camera: str, name_resolver: SpeciesNameResolver) -> str:
    """Return the directory of a path such as `north/fox` or `fox/north` that names the species."""
    names = path.split("/")
    camera_parts = normalize_name(camera).split("/")
    non_camera_names = [name for name in names if normalize_name(name) not in camera_parts]
    candidates = non_camera_names or names
    known_names = [name for name in candidates if name_resolver.find_name(name)]
    if len(known_names) == 1:
        return known_names[0]
    if len(non_camera_names) > 1:
        raise CamtrapError(
            f"the species could be {' or '.join(non_camera_names)}: use one folder for each"
        )
    return candidates[-1]
