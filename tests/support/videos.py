"""Small clips in the forms that people have, made without memtax's own writer."""

from contextlib import nullcontext
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from memtax.core.errors import InputError
from memtax.media.read import count_frames, frame_size, read_frames

BT709, BT601, BT2020 = 1, 6, 9
LIMITED, FULL = 1, 2
_RED_AND_BLUE = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}
_QUALITY = {
    "libx264": {"crf": "6", "preset": "veryfast"},
    "libx264rgb": {"qp": "0", "preset": "ultrafast"},
    "libx265": {"crf": "4", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx-vp9": {"crf": "4", "b": "0", "cpu-used": "8"},
    "libvpx": {"crf": "4", "b": "2M", "qmin": "0", "qmax": "4", "cpu-used": "8"},
    "mpeg4": {"qmin": "1", "qmax": "1"},
}


def scene(count=8, width=64, height=48):
    """Smooth, colourful and moving, with no symmetry: a wrong order, turn or matrix is far from it."""
    t, y, x = np.ogrid[:count, :height, :width]
    waves = np.broadcast_arrays(x / 23 + t * 0.4, y / 19 - t * 0.3 + 2, (x + y) / 31 + t * 0.2 + 4)
    return (128 + 100 * np.sin(np.stack(waves, -1))).round().astype(np.uint8)


def noise(count=8, width=64, height=48):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def to_yuv(pixels, pix_fmt, matrix=BT601, levels=LIMITED):
    """An untagged frame by the standards' own formulas, so that FFmpeg's conversion is not tested against itself."""
    red, blue = _RED_AND_BLUE[matrix]
    rgb = pixels / 255
    luma = rgb @ (red, 1 - red - blue, blue)
    chroma = [(rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)]
    frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], pix_fmt)
    scale = 2 ** (frame.format.components[0].bits - 8)
    floor, luma_span, chroma_span = (
        (0, *[256 * scale - 1] * 2) if levels == FULL else np.multiply((16, 219, 224), scale)
    )
    values = [floor + luma * luma_span, *(128 * scale + plane * chroma_span for plane in chroma)]
    for plane, value in zip(frame.planes, values, strict=True):
        down, across = round(frame.height / plane.height), round(frame.width / plane.width)
        value = np.pad(value, ((0, -frame.height % down), (0, -frame.width % across)), "edge")
        rows = np.frombuffer(plane, np.uint8 if scale == 1 else "<u2").reshape(plane.height, -1)
        rows[:, : plane.width] = value.reshape(plane.height, down, plane.width, across).mean((1, 3)).round()
    return frame


def encode(
    path,
    frames,
    codec="libx264",
    pix_fmt="yuv420p",
    *,
    colours=None,
    times=None,
    options=None,
    muxer=None,
    prepare=None,
    piped=False,
):
    """`prepare(container, stream)` may add tags or tracks, and returns packets to store. `times` count 1/10 s."""
    with path.open("wb") if piped else nullcontext() as file:
        target = SimpleNamespace(write=file.write, name=path.name) if piped else f"file:{path}"
        with av.open(target, "w", container_options=muxer) as container:
            stream = container.add_stream(codec, rate=10, options={**_QUALITY.get(codec, {}), **(options or {})})
            stream.height, stream.width = frames[0].shape[:2]
            stream.pix_fmt, stream.thread_count = pix_fmt, 1
            if colours:
                stream.colorspace, stream.color_range = colours
            container.mux((prepare and prepare(container, stream)) or [])
            for pixels, time in zip(frames, times or range(len(frames)), strict=True):
                if pix_fmt.startswith("yuv"):
                    frame = to_yuv(pixels, pix_fmt, *colours or ())
                else:
                    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
                if colours:
                    frame.colorspace, frame.color_range = colours
                frame.pts, frame.time_base = time, Fraction(1, 10)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def encode_exact(path, frames, **settings):
    return encode(path, frames, "libx264rgb", "rgb24", **settings)


def animate(path, frames, duration=60, **options):
    """A GIF, a lossless WebP or a PNG, as Pillow writes them."""
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=duration, lossless=True, **options)
    return path


def with_sound(container, _stream=None):
    """A track that outlasts the pictures."""
    sound = container.add_stream("aac", rate=8000, layout="mono")
    samples = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.float32), format="fltp", layout="mono")
    samples.sample_rate, samples.pts = 8000, 0
    return [*sound.encode(samples), *sound.encode()]


def read_all(source):
    """All the frames, after checking that the cheap queries agree with them."""
    frames = np.array(list(read_frames(source)))
    assert count_frames(source) == len(frames)
    assert frame_size(source) == frames.shape[2:0:-1]
    return frames


def distance(frames, clean):
    """The worst frame's mean error, in 8-bit levels."""
    assert frames.shape == clean.shape
    return np.abs(frames.astype(int) - clean).mean((1, 2, 3)).max()


def assert_refused(source, cause, read=lambda source: list(read_frames(source))):
    with pytest.raises(InputError, match=cause) as refusal:
        read(source)
    assert str(source) in str(refusal.value)
