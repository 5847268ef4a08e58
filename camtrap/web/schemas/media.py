"""The responses about one image or video, and those of the relation search."""

from typing import Self

from pydantic import BaseModel, Field

from camtrap.analysis.relations.geometry import Node
from camtrap.analysis.relations.scene_graph import SceneGraph, drop_inverse_relations
from camtrap.db.results import FrameResult
from camtrap.domain.detections import Detection
from camtrap.services.explanation import AttendedFrame, Explanation
from camtrap.services.media import MediaDetails
from camtrap.services.search import SearchHit
from camtrap.utils.text import escape_undecodable
from camtrap.web.schemas.common import BoxOutput, Revisions, format_box


class MediaHeader(BaseModel):
    """Identifies an image or video."""

    media_id: str
    camera: str
    file: str
    captured_at: str | None


class DetectionItem(BaseModel):
    """A detection, with the values of `export detections`."""

    category: str
    confidence: float
    single_frame_confidence: float
    box: BoxOutput
    species: str | None
    species_confidence: float | None
    labelled_by: str
    individuals: int | None = Field(description="A person's count of its species in the frame.")
    rank: int = Field(description="Distinguishes it from the other detections of the frame.")
    name: str = Field(description="Its species, or else its category.")

    @classmethod
    def from_detection(cls, detection: Detection) -> Self:
        """Format `detection`."""
        return cls(
            category=detection.category,
            confidence=detection.confidence,
            single_frame_confidence=detection.single_frame_confidence,
            box=format_box(detection.box),
            species=detection.species,
            species_confidence=detection.species_confidence,
            labelled_by=detection.labelled_by,
            individuals=detection.individuals,
            rank=detection.rank,
            name=detection.name,
        )


class NodeItem(BaseModel):
    """A detection or a zone in a scene graph."""

    name: str
    box: BoxOutput
    zone: bool

    @classmethod
    def from_node(cls, node: Node) -> Self:
        """Format `node`."""
        return cls(name=node.name, box=format_box(node.box), zone=node.detection is None)


class RelationItem(BaseModel):
    """An edge of a scene graph."""

    subject: NodeItem
    predicate: str
    object: NodeItem
    confidence: float


class PairItem(BaseModel):
    """Two nodes that the relation classifier scored."""

    subject: NodeItem
    object: NodeItem
    likely: list[tuple[str, float]] = Field(description="The top predicates and probabilities.")


class FrameItem(BaseModel):
    """One frame that the detector processed."""

    frame: int
    offset_seconds: float | None = Field(description="Null for an image.")
    detections: list[DetectionItem]
    caption: str
    relations: list[RelationItem]
    pairs: list[PairItem]

    @classmethod
    def from_result(cls, result: FrameResult, graph: SceneGraph | None) -> Self:
        """Format one frame. `graph` is None if it has no detections."""
        relations = drop_inverse_relations(graph.relations) if graph else []
        predictions = graph.pair_predictions if graph else []
        return cls(
            frame=result.number,
            offset_seconds=result.offset_seconds,
            detections=[DetectionItem.from_detection(detection) for detection in result.detections],
            caption=graph.caption if graph else "",
            relations=[
                RelationItem(
                    subject=NodeItem.from_node(relation.subject),
                    predicate=relation.predicate,
                    object=NodeItem.from_node(relation.object),
                    confidence=relation.confidence,
                )
                for relation in relations
            ],
            pairs=[
                PairItem(
                    subject=NodeItem.from_node(subject),
                    object=NodeItem.from_node(object_node),
                    likely=top_predicates,
                )
                for subject, object_node, top_predicates in predictions
            ],
        )


class MediaResponse(MediaHeader):
    """An image or video, with each frame's detections and scene graph."""

    revisions: Revisions
    pair_revision: int
    provisional: bool
    zones: dict[str, list[list[float]]] = Field(description="The corners of the camera's zones.")
    frames: list[FrameItem]

    @classmethod
    def from_details(cls, details: MediaDetails) -> Self:
        """Format `details`."""
        result = details.result
        return cls(
            media_id=result.media_id,
            camera=result.camera,
            file=escape_undecodable(result.file),
            captured_at=result.captured_at,
            revisions={result.media_id: details.label_revision},
            pair_revision=details.pair_revision,
            provisional=result.provisional,
            zones={name: list(map(list, vertices)) for name, vertices in details.zones.items()},
            frames=[
                FrameItem.from_result(frame, details.graphs_by_frame.get(frame.number))
                for frame in result.frames
            ],
        )


class AttendedFrameItem(MediaHeader):
    """A frame that attention weighted highly."""

    frame: int
    weight: float = Field(description="The mean over the attention heads.")
    seconds_earlier: int | None = Field(description="Negative for a later frame.")

    @classmethod
    def from_frame(cls, attended: AttendedFrame) -> Self:
        """Format `attended`."""
        return cls(
            media_id=attended.result.media_id,
            camera=attended.result.camera,
            file=escape_undecodable(attended.result.file),
            captured_at=attended.result.captured_at,
            frame=attended.frame,
            weight=attended.weight,
            seconds_earlier=attended.seconds_earlier,
        )


class ExplanationResponse(BaseModel):
    """A box's confidence with and without memory."""

    confidence: float
    single_frame_confidence: float
    category: str
    after_attention: float = Field(description="Before the labels of other frames were applied.")
    short_term: list[AttendedFrameItem]
    long_term: list[AttendedFrameItem]

    @classmethod
    def from_explanation(cls, explanation: Explanation) -> Self:
        """Format `explanation`."""
        return cls(
            confidence=explanation.confidence,
            single_frame_confidence=explanation.single_frame_confidence,
            category=explanation.category,
            after_attention=explanation.detector_confidence,
            short_term=[AttendedFrameItem.from_frame(frame) for frame in explanation.short_term],
            long_term=[AttendedFrameItem.from_frame(frame) for frame in explanation.long_term],
        )


class SearchHitItem(MediaHeader):
    """A frame that shows the requested relation."""

    frame: int
    caption: str

    @classmethod
    def from_hit(cls, hit: SearchHit) -> Self:
        """Format `hit`."""
        return cls(
            media_id=hit.media_id,
            camera=hit.camera,
            file=escape_undecodable(hit.file),
            captured_at=hit.captured_at,
            frame=hit.frame,
            caption=hit.caption,
        )


class SearchResponse(BaseModel):
    """One page of a relation search, which may be empty although more follow."""

    frames: list[SearchHitItem]
    before: str | None = Field(description="The cursor of the next page. Null after the last.")
