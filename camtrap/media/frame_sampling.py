"""Selects the frames of a video or a stream that the detector processes."""

import math
from dataclasses import dataclass

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from camtrap.domain.arrays import Pixels
from camtrap.media.limits import MAX_VIDEO_MEGAPIXELS
from camtrap.media.motion import MOTION_THRESHOLD, THUMBNAIL_SIZE, MotionDetector

DECODER_OPTIONS = {"max_pixels": str(MAX_VIDEO_MEGAPIXELS * 10**6), "threads": "1"}

_SCORING_INTERVAL_SECONDS = 0.19
_SAMPLE_INTERVAL_SECONDS = 0.99

# Motion that continues this long, with no gap over the slow interval, is sampled at that interval.
_SUSTAINED_MOTION_SECONDS = 300
_SLOW_SAMPLE_INTERVAL_SECONDS = 3


@dataclass(frozen=True)
class DecodedFrame:
    """A frame with its index, and its time in seconds on any monotonic scale."""

    frame: VideoFrame
    number: int
    seconds: float


class FrameSampler:
    """Scores five frames per second for motion, and selects each second's best that has any."""

    def __init__(self, *, gated: bool, heartbeat_seconds: float) -> None:
        """Initialize a sampler for one video or connection.

        Args:
            gated: If false, every frame counts as having motion.
            heartbeat_seconds: A frame is selected this often without motion, for a still animal.
        """
        self._motion_detector = MotionDetector() if gated else None
        self._heartbeat_seconds = heartbeat_seconds
        self._reformatter = VideoReformatter()
        self._last_scored_at = -math.inf
        self._last_selected_at = -math.inf
        self._last_motion_at = -math.inf
        self._motion_started_at = -math.inf
        self._candidate: DecodedFrame | None = None
        self._candidate_score = 0.0

    def add_frame(self, decoded: DecodedFrame) -> DecodedFrame | None:
        """Consume the next frame, and return a selected one, possibly earlier, if one is due."""
        now = decoded.seconds
        if now - self._last_scored_at < _SCORING_INTERVAL_SECONDS:
            return None
        score = self._score_motion(decoded)
        self._last_scored_at = now
        if score >= MOTION_THRESHOLD:
            if now - self._last_motion_at > _SLOW_SAMPLE_INTERVAL_SECONDS:
                self._motion_started_at = now
            self._last_motion_at = now
            if score >= self._candidate_score:
                self._candidate = decoded
                self._candidate_score = score
        elif self._candidate is None and now - self._last_selected_at >= self._heartbeat_seconds:
            self._candidate = decoded
        if self._candidate is None or now - self._last_selected_at < self._get_interval(now):
            return None
        self._last_selected_at = now
        return self.flush_frames()

    def flush_frames(self) -> DecodedFrame | None:
        """Return and clear the candidate that was waiting for its interval to end."""
        candidate = self._candidate
        self._candidate = None
        self._candidate_score = 0
        return candidate

    def _get_interval(self, now: float) -> float:
        if self._motion_detector and now - self._motion_started_at > _SUSTAINED_MOTION_SECONDS:
            return _SLOW_SAMPLE_INTERVAL_SECONDS
        return _SAMPLE_INTERVAL_SECONDS

    def _score_motion(self, decoded: DecodedFrame) -> float:
        if self._motion_detector is None:
            return MOTION_THRESHOLD
        width, height = THUMBNAIL_SIZE
        thumbnail = self._reformatter.reformat(
            decoded.frame, width, height, "rgb24", interpolation="AREA"
        )
        elapsed_seconds = decoded.seconds - self._last_scored_at
        return self._motion_detector.score_frame(
            np.asarray(thumbnail.to_ndarray()), elapsed_seconds
        )


def convert_frame_upright(frame: VideoFrame, reduction_factor: int = 1) -> Pixels:
    """Return RGB pixels, downscaled by `reduction_factor` and rotated as the file specifies."""
    width = frame.width // reduction_factor
    height = frame.height // reduction_factor
    scaled = VideoReformatter().reformat(frame, width, height, "rgb24", interpolation="AREA")
    quarter_turns = round(frame.rotation / 90)
    return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), quarter_turns), np.uint8)
