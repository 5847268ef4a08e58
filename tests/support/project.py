"""Runs camtrap in the test process, so that the model loads at most once.

Methods import what they call: a test that processes no image must not load torch.
"""

import json
from contextlib import contextmanager
from pathlib import Path

from camtrap.config import load_config
from camtrap.domain.options import ExportKind
from camtrap.pipeline.run_mode import RunMode
from camtrap.utils.progress import Progress
from tests.support.commands import read_csv


class ProjectHarness(Progress):
    """A source directory and a state directory. Reported messages are collected in `messages`."""

    def __init__(self, root, detector):
        self.root = root.resolve()
        self.detector = detector
        self.source_directory = self.root / "cards"
        self.state = self.root / "state"
        self.source_directory.mkdir(parents=True)
        self.messages = []
        self.warnings = []
        self.settings = None

    def report_message(self, message):
        self.messages.append(message)

    def load_config(self, **options):
        return load_config(self.settings, state=self.state, **options)

    def run(self, *sources, camera=None, **options):
        """Do what `camtrap run` does, and return the number of files read."""
        config = self.load_config(**options)
        mode = RunMode.for_batch(config)
        with self._open_daemon(config, mode, sources, camera) as (pipeline, daemon):
            daemon.run()
        return pipeline.store.read_file_count

    @contextmanager
    def run_daemon(self, *sources, camera=None, **options):
        """Do what `camtrap serve` does, without the web UI, and yield the pipeline."""
        config = self.load_config(**options)
        with self._open_daemon(config, RunMode.for_serving(), sources, camera) as (
            pipeline,
            daemon,
        ):
            try:
                daemon.start()
                yield pipeline
            finally:
                daemon.stop()

    @contextmanager
    def _open_daemon(self, config, mode, sources, camera):
        from camtrap.daemon.factory import build_daemon
        from camtrap.pipeline.factory import open_pipeline
        from camtrap.pipeline.source_selection import resolve_sources

        arguments = [str(source) for source in sources or [self.source_directory]]
        selection = resolve_sources(arguments, camera, config, serving=mode.is_continuous)
        with open_pipeline(config, self, self.detector, mode=mode) as pipeline:
            yield pipeline, build_daemon(pipeline, selection, self)

    def get_status(self, **options):
        from camtrap.services.status import get_status

        return get_status(self.load_config(**options))

    def write_export(self, kind, name="out", **options):
        """Write an export to `root / name` and return that path. Sets `warnings`."""
        from camtrap.analysis.options import ExportOptions
        from camtrap.services.exports import export_survey

        self.warnings = export_survey(
            ExportKind(kind),
            self.root / name,
            self.load_config(),
            ExportOptions.from_keywords(**options),
            self,
        )
        return self.root / name

    def export_table(self, kind, **options):
        return read_csv(self.write_export(kind, "out.csv", **options))

    def export_detections(self, threshold=None):
        return self.export_table("detections", min_confidence=threshold)

    def export_image_rows(self):
        """Return one CSV row for each image."""
        return self.export_detections(threshold=1)

    def export_megadetector(self):
        return json.loads(self.write_export("megadetector", "out.json").read_text())

    def write_file(self, name, text):
        (self.root / name).write_text(text, encoding="utf-8")
        return self.root / name

    def import_labels(self, labels):
        """Import `labels`, which is either a path or the text of a CSV file."""
        from camtrap.services.labels import import_labels

        path = labels if isinstance(labels, Path) else self.write_file("labels.csv", labels)
        return import_labels(self.load_config(), path, self)
