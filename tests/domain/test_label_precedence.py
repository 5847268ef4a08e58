"""How labels override the detections of an image."""

from hypothesis import given
from hypothesis import strategies as st

from camtrap.domain.boxes import Box
from camtrap.domain.label_resolution import FrameDetection, resolve_labels
from camtrap.domain.labels import Label
from tests.support.results import make_detection

NAMES = st.sampled_from(["fox", "deer", "animal", "person"])


BOXES = st.sampled_from([Box(0.1, 0.1, 0.2, 0.2), Box(0.5, 0.5, 0.3, 0.3)])


def test_animal_label_does_not_hide_a_person():
    detections = [
        FrameDetection(0, make_detection("animal")),
        FrameDetection(0, make_detection("person", Box(0.5, 0.1, 0.2, 0.6))),
    ]
    assert list(resolve_labels(detections, [Label("dog")], 0).matches) == detections[:1]


@given(
    st.lists(st.builds(make_detection, NAMES, BOXES, st.floats(0, 1)), max_size=5, unique=True),
    st.lists(
        st.builds(Label, NAMES, st.sampled_from(["person", "tool"]), box=BOXES | st.none()),
        max_size=4,
    ),
)
def test_manual_label_is_always_exported(detections, labels):
    added = resolve_labels(
        [FrameDetection(0, detection) for detection in detections], labels, 0
    ).added
    exported_names = {entry.detection.name for entry in added if entry.detection.confidence == 1}
    assert exported_names >= {label.name for label in labels if label.source == "person"}
