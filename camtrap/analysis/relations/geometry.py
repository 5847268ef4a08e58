"""The relations that follow from boxes and zones alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from camtrap.domain.boxes import Box, box_from_corners, compute_area, compute_intersection_area
from camtrap.domain.detections import Detection

GEOMETRIC_PREDICATES = ("in", "next to", "in front of", "behind", "entering", "leaving")

type Polygon = Sequence[Sequence[float]]
"""Normalized [x, y] vertices."""

_MAX_NEIGHBORS = 2
# A box is part of another if they share more than this fraction of the smaller one.
_PART_OVERLAP_FRACTION = 0.7
# In units of the two boxes' mean width and height.
_MAX_NEIGHBOR_DISTANCE = 1.0
# In units of the two boxes' mean height.
_MAX_SAME_DEPTH_OFFSET = 0.35
# Just above the image's edge, so that a zone that ends at that edge contains the point.
_MAX_GROUND_Y = 0.995


class Node(NamedTuple):
    """A detection or a zone in a scene graph."""

    name: str
    box: Box
    detection: Detection | None = None
    """None for a zone."""

    @property
    def names(self) -> set[str]:
        """The names that a search finds it by: its own and, for a detection, its category."""
        return {self.name, self.detection.category} if self.detection else {self.name}


class Relation(NamedTuple):
    """An edge of a scene graph, such as `deer in salt lick`."""

    subject: Node
    predicate: str
    object: Node
    confidence: float


def build_nodes(detections: Sequence[Detection]) -> list[Node]:
    """Return a node for each box, unless it is part of an earlier box of its category.

    Args:
        detections: One frame's, with the most confident first.
    """
    nodes: list[Node] = []
    for detection in detections:
        if (box := detection.box) and not any(
            detection.category in node.names and _is_same_body(box, node.box) for node in nodes
        ):
            nodes.append(Node(detection.name, box, detection))
    return nodes


def build_zone_node(name: str, vertices: Polygon) -> Node:
    """Return a node whose box bounds `vertices`."""
    xs, ys = zip(*vertices, strict=True)
    return Node(name, box_from_corners((min(xs), min(ys), max(xs), max(ys))))


def build_relation(subject: Node, predicate: str, other: Node, probability: float = 1) -> Relation:
    """Return a relation whose confidence is `probability` times that of its weaker detection."""
    confidence = min(node.detection.confidence for node in (subject, other) if node.detection)
    return Relation(subject, predicate, other, probability * confidence)


def find_geometric_relations(
    nodes: Sequence[Node], previous_nodes: Sequence[Node], zones: Mapping[str, Polygon]
) -> Iterator[Relation]:
    """Yield the relations of `nodes` to `zones`, and then to each other.

    Args:
        nodes: The detections of one frame.
        previous_nodes: Those of the frame just before, which tell entering and leaving.
        zones: The camera's zones by name.
    """
    for name, vertices in zones.items():
        yield from _find_zone_relations(nodes, previous_nodes, name, vertices)
    for front, back in find_neighbor_pairs(nodes):
        mean_height = (front.box.height + back.box.height) / 2
        depth_offset = (_get_ground_y(front.box) - _get_ground_y(back.box)) / mean_height
        if depth_offset <= _MAX_SAME_DEPTH_OFFSET:
            yield build_relation(front, "next to", back)
            yield build_relation(back, "next to", front)
        elif compute_intersection_area(front.box, back.box):
            yield build_relation(front, "in front of", back)
            yield build_relation(back, "behind", front)


def find_neighbor_pairs(nodes: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """Yield the closest pairs, each with the node that stands lower in the image first.

    A node is in at most _MAX_NEIGHBORS pairs, so that the graph of a herd stays readable.
    """
    candidates = sorted(
        (distance, first_index, second_index)
        for (first_index, first), (second_index, second) in combinations(enumerate(nodes), 2)
        if (distance := _compute_distance(first.box, second.box)) <= _MAX_NEIGHBOR_DISTANCE
    )
    neighbor_counts = Counter[int]()
    for _, first_index, second_index in candidates:
        if max(neighbor_counts[first_index], neighbor_counts[second_index]) < _MAX_NEIGHBORS:
            neighbor_counts.update((first_index, second_index))
            first, second = nodes[first_index], nodes[second_index]
            if _get_ground_y(first.box) >= _get_ground_y(second.box):
                yield first, second
            else:
                yield second, first


def _find_zone_relations(
    nodes: Sequence[Node], previous_nodes: Sequence[Node], name: str, vertices: Polygon
) -> Iterator[Relation]:
    zone = build_zone_node(name, vertices)
    for node in nodes:
        is_inside = _stands_in(node.box, vertices)
        if is_inside:
            yield build_relation(node, "in", zone)
        # Only an animal that is the sole one of its kind in both frames is certainly the same.
        current = [other for other in nodes if other.names & node.names]
        previous = [other for other in previous_nodes if other.names & node.names]
        is_tracked = len(current) == len(previous) == 1
        if is_tracked and is_inside != _stands_in(previous[0].box, vertices):
            yield build_relation(node, "entering" if is_inside else "leaving", zone)


def _is_same_body(first: Box, second: Box) -> bool:
    smaller_area = min(compute_area(first), compute_area(second))
    return compute_intersection_area(first, second) > _PART_OVERLAP_FRACTION * smaller_area


def _compute_distance(first: Box, second: Box) -> float:
    """Return the horizontal gap in mean widths, plus half the ground offset in mean heights."""
    gap_x = max(first.x, second.x) - min(first.x + first.width, second.x + second.width)
    offset_y = abs(_get_ground_y(first) - _get_ground_y(second))
    horizontal = 2 * max(0, gap_x) / (first.width + second.width)
    return horizontal + offset_y / (first.height + second.height)


def _get_ground_y(box: Box) -> float:
    return min(box.y + box.height, _MAX_GROUND_Y)


def _stands_in(box: Box, vertices: Polygon) -> bool:
    """Return whether the polygon contains the bottom center of `box`, by the even-odd rule."""
    x, y = box.x + box.width / 2, _get_ground_y(box)
    crossing_count = sum(
        (y1 > y) != (y2 > y) and x < x1 + (x2 - x1) * (y - y1) / (y2 - y1)
        for (x1, y1), (x2, y2) in pairwise([*vertices, vertices[0]])
    )
    return crossing_count % 2 == 1
