"""The routes that store and undo a reviewer's corrections.

A correction that would overwrite what its sender has not seen is refused with 409.
"""

from typing import Annotated

from fastapi import APIRouter, Path

from camtrap.db.relation_labels import RelationLabel
from camtrap.domain.boxes import Box
from camtrap.services import review
from camtrap.web.dependencies import ConfigDep, ReviewerDep, SurveyIndexDep
from camtrap.web.schemas.labels import (
    ActionResponse,
    BoxLabelRequest,
    CorrectionResponse,
    EventLabelRequest,
    PropagationResponse,
    RelationLabelRequest,
    ZoneRequest,
)

router = APIRouter(tags=["corrections"])

_ActionNumber = Annotated[int, Path(ge=1, le=10**12)]


@router.post("/labels", operation_id="label_event_api_labels_post")
def label_event(
    index: SurveyIndexDep, reviewer: ReviewerDep, body: EventLabelRequest
) -> CorrectionResponse:
    """Label an event.

    Send its `pictures`, `boxes` and `revisions` as `/events` returned them, and its name as `was`.
    """
    correction = review.Correction(
        name=body.name,
        reviewer=reviewer,
        revisions=body.revisions,
        count=body.count,
        displayed_name=body.was,
    )
    refs = [position.to_ref() for position in body.boxes]
    stored = review.label_event(index.config, body.pictures, refs, correction)
    index.invalidate_caches()
    return CorrectionResponse.from_correction(stored)


@router.post("/boxes", operation_id="label_boxes_api_boxes_post")
def label_boxes(
    index: SurveyIndexDep, reviewer: ReviewerDep, body: BoxLabelRequest
) -> CorrectionResponse:
    """Label single boxes, whether the model exported, suppressed or missed them.

    Replacing a person's label requires the picture's entry in `revisions`.
    """
    correction = review.Correction(name=body.name, reviewer=reviewer, revisions=body.revisions)
    refs = [position.to_ref() for position in body.boxes]
    stored = review.label_boxes(index.config, refs, correction)
    index.invalidate_caches()
    return CorrectionResponse.from_correction(stored)


@router.post("/pairs", operation_id="label_pair_api_pairs_post")
def label_relation(
    config: ConfigDep, reviewer: ReviewerDep, body: RelationLabelRequest
) -> ActionResponse:
    """Label how a box relates to another box or to a zone, or with `none` that it does not.

    Replacing a pair's label requires the picture's `pair_revision`.
    """
    label = RelationLabel(
        frame=body.subject.frame,
        subject=Box(*body.subject.box),
        predicate=body.predicate,
        object=Box(*body.object),
        zone=body.zone,
    )
    action = review.label_relation(
        config, body.subject.media_id, label, pair_revision=body.pair_revision, reviewer=reviewer
    )
    return ActionResponse(action=action)


@router.put("/zones", operation_id="zone_api_zones_put", status_code=204)
def replace_zone(config: ConfigDep, body: ZoneRequest) -> None:
    """Store a zone, or delete it if `corners` is null.

    Replacing or deleting a zone requires its current corners as `previous_corners`.
    """
    review.replace_zone(
        config,
        body.camera,
        body.name,
        vertices=[list(vertex) for vertex in body.corners or []],
        previous_vertices=[list(vertex) for vertex in body.previous_corners or []],
    )


@router.delete(
    "/actions/{action}", operation_id="undo_api_actions__action__delete", status_code=204
)
def undo_action(index: SurveyIndexDep, action: _ActionNumber) -> None:
    """Undo a correction, and restore the labels that it replaced."""
    review.undo_correction(index.config, action)
    index.invalidate_caches()


@router.get(
    "/actions/{action}/propagation",
    operation_id="get_action_propagation_api_actions__action__propagation_get",
)
def get_action_propagation(config: ConfigDep, action: _ActionNumber) -> PropagationResponse:
    """Return how many other frames the blank labels of a correction changed."""
    propagation = review.get_action_propagation(config, action)
    return PropagationResponse(frame_count=propagation.frame_count, ready=propagation.ready)
