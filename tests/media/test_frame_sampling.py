import av
import numpy as np
from PIL import Image, ImageEnhance

from camtrap.media.frame_sampling import DecodedFrame, FrameSampler
from tests.support.images import make_background, paste_cat


def generate_dusk_frames(seconds):
    """Yield fading light, passing clouds, exposure steps, a moving bush and sensor noise."""
    random = np.random.default_rng(0)
    base = make_background().resize((320, 240))
    x = np.linspace(0, 1, 320)[None, :, None]
    for now in np.arange(0, seconds, 0.2):
        exposure = 1.15 if now // 40 % 2 else 1
        light = (1 - 0.7 * now / seconds) * exposure
        cloud = 1 - 0.35 / (1 + np.exp(6 * np.sin(now / 6 - 1.5 * x)))
        image = base.copy()
        image.paste(base.crop((250 + int(random.integers(6)), 0, 310, 70)), (250, 0))
        yield now, image, light * cloud, random.normal(0, 2, (240, 320, 1))


def test_the_gate_skips_changing_light_and_loses_no_visit():
    visits = {20 + 45 * n: size for n, size in enumerate([0.4, 0.05, 0.15, 0.06, 0.9, 0.08])}
    sampler = FrameSampler(gated=True, heartbeat_seconds=600)
    sampled_times = []
    for now, image, light, noise in generate_dusk_frames(270):
        for start, size in visits.items():
            if 0 <= now - start < 0.7:
                image = paste_cat(image, (0.05 + 0.2 * (now - start), 0.9 - size, size, size))
        image = ImageEnhance.Color(image).enhance(0 if now > 180 else 1)
        frame = Image.fromarray((np.asarray(image) * light + noise).clip(0, 255).astype(np.uint8))
        if sampled := sampler.add_frame(DecodedFrame(av.VideoFrame.from_image(frame), 0, now)):
            sampled_times.append(sampled.seconds)
    for start in visits:
        assert any(0 <= seconds - start < 0.7 for seconds in sampled_times), start
    false_triggers = [
        seconds
        for seconds in sampled_times
        if not any(0 <= seconds - start < 2 for start in visits)
    ]
    assert len(false_triggers) < 0.1 * 270, "without the gate, one frame per second is sampled"
