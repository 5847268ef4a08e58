"""Runs stage 2 over the memory bank, and stores the detections: provisional first, then final."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

from camtrap.db.alerts import clear_alert_pending
from camtrap.db.connection import Connection
from camtrap.db.deployments import read_deployment_specs
from camtrap.db.detections import resolve_detections
from camtrap.db.invalidation import invalidate_days
from camtrap.db.media_query import MediaQuery
from camtrap.db.proposals import FrameProposals, ProposalEmbedding, needs_embedding, store_proposals
from camtrap.domain.deployments import get_deployment_starts
from camtrap.domain.media import EXCLUDED_CAMERA, parse_frame_key
from camtrap.domain.options import AlertRule, Context
from camtrap.models.context_features import ContextFeatures
from camtrap.models.context_rcnn import ScoredFrame, Scorer
from camtrap.models.resting_animals import restore_clear_detections
from camtrap.pipeline.alerts import create_alerts
from camtrap.pipeline.classification import ProvisionalClassifier
from camtrap.pipeline.run_mode import RunMode
from memory_store import WINDOW_DAYS, ContextWindow, FrameRecord, MemoryBank, MemoryContext

SCORING_BATCH_SIZE = 48
"""Frames that are scored in one transaction, which a live frame may have to wait for."""

FULL_WINDOW = ContextWindow(future=True)
"""The extent of memory outside evaluations."""

_MAX_PROVISIONAL_FRAME_COUNT = 2 * SCORING_BATCH_SIZE


@dataclass(frozen=True)
class ScoringInput:
    """Frames of one camera, with the memory that each attends to."""

    camera: str
    context: Context
    memories: list[MemoryContext]
    rewrite_count: int
    """The memory bank's count at the time of retrieval."""


@dataclass(frozen=True)
class ScoringResult:
    """The output of stage 2 for a `ScoringInput`."""

    camera: str
    context: Context
    rewrite_count: int
    timestamps: dict[str, int | None]
    """By frame key."""
    frames: list[FrameProposals]


class ContextScorer:
    """Every method but `score_input` must run inside a transaction of `connection`."""

    def __init__(
        self,
        connection: Connection,
        *,
        bank: MemoryBank,
        model: Scorer,
        context: Context,
        mode: RunMode,
        window: ContextWindow = FULL_WINDOW,
        alert_rule: AlertRule | None = None,
    ) -> None:
        self.bank = bank
        self.model = model
        self.context = context
        self.window = window
        self._connection = connection
        self._mode = mode
        self._alert_rule = alert_rule
        self._classifier = ProvisionalClassifier(connection)

    def switch_context(self, context: Context, window: ContextWindow) -> None:
        """Score with other memory from now on. The caller must invalidate the stored scores."""
        self.context = context
        self.window = window

    def score_provisionally(self, camera: str, frames: Sequence[FrameRecord]) -> None:
        """Score new frames against past memory at most, and store their detections."""
        context = Context.PAST if self.context is Context.FULL else self.context
        # A long video would delay the live cameras, so only its finalization uses memory.
        is_long = len(frames) > _MAX_PROVISIONAL_FRAME_COUNT
        if self._mode.defers_scoring or is_long or camera == EXCLUDED_CAMERA:
            context = Context.NONE
        for batch in batched(frames, _MAX_PROVISIONAL_FRAME_COUNT, strict=False):
            self.apply_scoring_result(self.score_input(self._load_input(camera, batch, context)))

    def load_final_input(self, camera: str, frame_keys: list[str]) -> ScoringInput:
        """Load stored frames with all the memory that the context allows."""
        return self._load_input(camera, self.bank.load_frames(camera, frame_keys), self.context)

    def score_input(self, scoring_input: ScoringInput) -> ScoringResult:
        """Run stage 2. It does not use the database, so any thread may call it."""
        memories = scoring_input.memories
        outputs = []
        if memories:
            outputs = self.model.score_frames(ContextFeatures.from_memories(memories))
        return ScoringResult(
            camera=scoring_input.camera,
            context=scoring_input.context,
            rewrite_count=scoring_input.rewrite_count,
            timestamps={memory.frame.frame_key: memory.frame.time for memory in memories},
            frames=list(map(_build_frame_proposals, memories, outputs, strict=True)),
        )

    def apply_scoring_result(self, result: ScoringResult) -> None:
        """Store the scored proposals, derive their detections, and create any alerts."""
        if result.rewrite_count != self.bank.rewrite_count:
            # Frames may have been read again, moved or removed since the input was loaded.
            result = self.score_input(self.load_final_input(result.camera, list(result.timestamps)))
        if not result.frames:
            return
        store_proposals(self._connection, result.frames)
        media_ids = sorted({frame.media_id for frame in result.frames})
        if not self._mode.defers_scoring and result.camera != EXCLUDED_CAMERA:
            timestamps = [time for time in result.timestamps.values() if time is not None]
            self._classifier.classify_media(result.camera, media_ids, timestamps, result.context)
        changed_frames = [frame.frame for frame in result.frames]
        resolve_detections(self._connection, media_ids, changed_frames=changed_frames)
        if self._alert_rule:
            create_alerts(self._connection, self._alert_rule, MediaQuery(media_ids=media_ids))

    def invalidate_neighbors(self, camera: str, days: Collection[int | None]) -> None:
        """Mark as provisional every frame whose memory includes one of `days`."""
        days_before = WINDOW_DAYS if self.context is Context.FULL else 0
        days_after = 0 if self.context is Context.NONE else WINDOW_DAYS
        invalidate_days(self._connection, camera, days, before=days_before, after=days_after)

    def create_final_alerts(self, camera: str) -> None:
        """Create alerts for final results, which may have species that provisional ones lacked."""
        if self._alert_rule:
            create_alerts(self._connection, self._alert_rule, MediaQuery(camera=camera))
            clear_alert_pending(self._connection, camera)

    def _load_input(
        self, camera: str, frames: Iterable[FrameRecord], context: Context
    ) -> ScoringInput:
        records = list(frames)
        if context is Context.NONE:
            memories = [MemoryContext.without_memory(record) for record in records]
        else:
            starts = get_deployment_starts(read_deployment_specs(self._connection), camera)
            window = replace(self.window, future=context is Context.FULL, deployment_starts=starts)
            memories = list(self.bank.retrieve_contexts(camera, records, window))
        return ScoringInput(camera, context, memories, self.bank.rewrite_count)


def _build_frame_proposals(memory: MemoryContext, output: ScoredFrame) -> FrameProposals:
    media_id, frame_number = parse_frame_key(memory.frame.frame_key)
    detections, static_ranks = restore_clear_detections(output.detections, memory)
    embeddings = [
        ProposalEmbedding(
            rank=detection.rank,
            feature=memory.frame.features[detection.rank].astype("<f2").tobytes(),
            attended=memory.get_most_attended(detection.rank, output.short_term, output.long_term),
        )
        for detection in output.detections
        if needs_embedding(detection)
    ]
    return FrameProposals(
        media_id,
        frame_number,
        detections,
        static_ranks=static_ranks,
        embeddings=embeddings,
        stage_one_boxes=memory.frame.boxes,
    )
