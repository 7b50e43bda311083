import os
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import Image

from memtax.media import limits
from memtax.media.read import count_frames, first_frame
from tests.support.videos import assert_refused, encode, read_all, scene

# Not ru_maxrss, which starts from the parent's.
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_python(code, *arguments):
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def black_png(path, width, height):
    """A sound one-bit PNG: small on disk, three bytes a pixel as RGB."""
    packer = zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(1 + (width + 7) // 8)) for _ in range(height)) + packer.flush()
    parts = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"]
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return path


def huge_videos(folder, side):
    gif = encode(folder / f"{side}.gif", scene(2), "gif", "rgb8")
    gif.write_bytes(gif.read_bytes().replace(struct.pack("<HH", 64, 48), struct.pack("<HH", side, side), 1))
    mkv = encode(folder / f"{side}.mkv", scene(2, 256, 256), "ffv1")
    sizes = (struct.pack(">HHHH", 0xB082, value, 0xBA82, value) for value in (256, side))
    mkv.write_bytes(mkv.read_bytes().replace(*sizes))
    return gif, mkv


@needs_proc
def test_huge_frames_are_refused_in_little_memory(tmp_path):
    paths = [black_png(tmp_path / f"{side}.png", side, side) for side in (9000, 10_000, 30_000)]
    paths += [path for side in (9000, 15_000, 30_000) for path in huge_videos(tmp_path, side)]
    code = f"""
import pathlib, sys
from memtax.core.errors import InputError
from memtax.media.read import first_frame
for name in sys.argv[1:]:
    try:
        first_frame(pathlib.Path(name))
    except InputError as error:
        print(error)
{PEAK}"""
    *messages, kilobytes = run_python(code, *paths)
    for path, message in zip(paths, messages, strict=True):
        assert message.startswith(str(path))
        assert "past the limit" in message
    assert int(kilobytes) < 500_000


def test_the_size_limit_holds_when_pillow_s_own_is_off(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert_refused(black_png(tmp_path / "image.png", 8193, 8192), "8193×8192 is past the limit")


def test_the_longest_side(tmp_path):
    assert first_frame(black_png(tmp_path / "image.png", limits.MAX_SIDE, 1)).shape == (1, limits.MAX_SIDE, 3)
    assert_refused(black_png(tmp_path / "image.png", limits.MAX_SIDE + 1, 1), "past the limit")


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "frames"])
def test_the_frame_count(tmp_path, monkeypatch, name):
    path = tmp_path / name
    if path.suffix:
        encode(path, scene(8))
    else:
        path.mkdir()
        for index, frame in enumerate(scene(8)):
            Image.fromarray(frame).save(path / f"{index}.png")
    monkeypatch.setattr(limits, "MAX_FRAMES", 8)
    assert len(read_all(path)) == 8
    monkeypatch.setattr(limits, "MAX_FRAMES", 7)
    assert_refused(path, "limit of 7 frames")
    assert_refused(path, "limit of 7 frames", count_frames)


@pytest.mark.parametrize(("name", "most"), [("a.png", limits.MAX_IMAGE_BYTES), ("a.mp4", limits.MAX_VIDEO_BYTES)])
def test_the_file_size(tmp_path, name, most):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(most + 1)
    assert_refused(tmp_path / name, "bytes is past the limit")
    (tmp_path / name).unlink()


@pytest.mark.parametrize("name", ["pipe.png", "pipe.mp4"])
def test_a_pipe_is_not_waited_on(tmp_path, name):
    os.mkfifo(tmp_path / name)
    assert_refused(tmp_path / name, "not an ordinary file")


@needs_proc
def test_memory_is_flat_in_the_length_of_a_video(tmp_path):
    code = f"""
import gc, pathlib, sys
import numpy as np
from memtax.media.read import read_frames
from memtax.media.write import write_video
gc.disable()
path, chunks = pathlib.Path(sys.argv[1]), int(sys.argv[2])
write_video(path, (np.full((10, 176, 320, 3), n, np.uint8) for n in range(chunks)), fps=16, lossless=False)
assert sum(1 for _ in read_frames(path)) == 10 * chunks
{PEAK}"""
    # A process each: a second encoder's threads may get new malloc arenas, whatever the length.
    short, long = (int(run_python(code, tmp_path / "video.mp4", chunks)[0]) for chunks in ("6", "60"))
    assert long < 1.1 * short
