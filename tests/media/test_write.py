import errno
import os
import resource
import shutil
import sys
from contextlib import contextmanager

import av
import cv2
import numpy as np
import pytest

from memtax.core.errors import ModelError
from memtax.core.files import WriteError
from memtax.media.write import write_video
from tests.support.videos import BT709, LIMITED, distance, noise, read_all, scene, to_yuv

both_kinds = pytest.mark.parametrize("lossless", [False, True], ids=["lossy", "lossless"])


def write(path, chunks, lossless=False):
    write_video(path, chunks, fps=16, lossless=lossless)
    return path


@pytest.mark.parametrize("size", [(640, 360), (64, 1080), (33, 18), (34, 17), (2, 2), (1, 1)])
def test_the_size_is_kept(tmp_path, size):
    clean = scene(2, *size)
    assert distance(read_all(write(tmp_path / "video.mp4", [clean])), clean) < 3


@pytest.mark.parametrize("size", [(64, 48), (33, 17), (1, 1)])
def test_lossless_is_exact_here_and_in_opencv(tmp_path, size):
    clean = noise(5, *size)
    assert write_video(tmp_path / "video.mp4", [clean[:2], clean[:0], clean[2:]], fps=16, lossless=True) == 5
    assert np.array_equal(read_all(tmp_path / "video.mp4"), clean)
    assert np.array_equal(cv2.VideoCapture(str(tmp_path / "video.mp4")).read()[1][..., ::-1], clean[0])


def test_the_stored_colours_match_the_tags(tmp_path):
    clean = scene(3)
    path = write(tmp_path / "video.mp4", [clean])
    assert b"crf=10.0" in path.read_bytes()
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 16)
        for frame, pixels in zip(container.decode(stream), clean, strict=True):
            assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (BT709,) * 3
            assert frame.color_range == LIMITED
            expected = to_yuv(pixels, "yuv420p", BT709, LIMITED).to_ndarray()
            assert np.abs(frame.to_ndarray().astype(int) - expected).mean() < 0.7


@both_kinds
def test_bytes_depend_on_neither_chunks_nor_layout(tmp_path, lossless):
    clean = noise(12, 50, 34)
    planar = np.moveaxis(np.moveaxis(clean, 3, 0).copy(), 0, 3)
    planar.flags.writeable = False
    whole = write(tmp_path / "whole.mp4", [clean], lossless)
    assert write(tmp_path / "a: 100%d.mp4", [planar[:5], planar[5:]], lossless).read_bytes() == whole.read_bytes()


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores, on Linux")
@both_kinds
def test_bytes_do_not_depend_on_the_cores(tmp_path, lossless):
    clean, cores = scene(12, 320, 176), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        on_one = write(tmp_path / "one.mp4", [clean], lossless)
    finally:
        os.sched_setaffinity(0, cores)
    assert write(tmp_path / "all.mp4", [clean], lossless).read_bytes() == on_one.read_bytes()


@both_kinds
def test_a_model_may_reuse_its_buffer(tmp_path, lossless):
    clean = scene(8)

    def rollout():
        buffer = np.empty_like(clean[:1])
        for buffer[0] in clean:
            yield buffer

    reused = write(tmp_path / "reused.mp4", rollout(), lossless)
    assert reused.read_bytes() == write(tmp_path / "whole.mp4", [clean], lossless).read_bytes()


def test_the_old_video_stands_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "video.mp4"
    path.write_bytes(b"old")

    def rollout():
        yield scene()
        assert path.read_bytes() == b"old"

    assert len(read_all(write(path, rollout()))) == 8
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("chunks_before", [0, 5])
@pytest.mark.parametrize("kind", [ModelError, BrokenPipeError, TimeoutError, KeyboardInterrupt])
def test_the_source_s_error_passes_unchanged_and_leaves_no_file(tmp_path, kind, chunks_before):
    error, cause = kind("the model stopped"), ValueError()

    def rollout():
        yield from [scene()] * chunks_before
        raise error from cause

    with pytest.raises(kind) as raised:
        write(tmp_path / "video.mp4", rollout())
    assert raised.value is error
    assert error.__cause__ is cause
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "no frames"),
        ([scene()[:0]], "no frames"),
        ([scene() / 255], "got float64"),
        ([scene()[0]], r"\(48, 64, 3\)"),
        ([scene(), scene(1, 32)], "from 64×48 to 32×48 at frame 8"),
    ],
)
def test_wrong_frames_are_refused(tmp_path, chunks, cause):
    with pytest.raises(ModelError, match=cause):
        write(tmp_path / "video.mp4", chunks)
    assert not list(tmp_path.iterdir())


@contextmanager
def disk_with_room(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@both_kinds
def test_a_disk_that_fills_at_any_point(tmp_path, lossless):
    clean = noise(40, 80, 64)
    size = write(tmp_path / "whole.mp4", [clean], lossless).stat().st_size
    for room in (0, 100, size // 2, size - 2000, size - 300, size - 1):
        with pytest.raises(WriteError, match="disk or quota is full") as raised, disk_with_room(room):
            write(tmp_path / "video.mp4", [clean], lossless)
        assert raised.value.__cause__.errno == errno.EFBIG
        assert [path.name for path in tmp_path.iterdir()] == ["whole.mp4"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.slow
def test_chromium_plays_it_in_the_right_colours(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    play = """async name => {
        const video = Object.assign(document.createElement("video"), {src: name, muted: true});
        await new Promise((done, fail) => { video.onended = done; video.play().catch(fail); });
        const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight).getContext("2d");
        canvas.drawImage(video, 0, 0);
        return Array.from(canvas.getImageData(0, 0, video.videoWidth, video.videoHeight).data);
    }"""
    (tmp_path / "page.html").touch()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--allow-file-access-from-files", "--disable-gpu"]
        )
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        for width, height in ((64, 48), (33, 17)):
            clean = scene(3, width, height)
            shown = page.evaluate(play, write(tmp_path / f"{width}.mp4", [clean]).name)
            # Blue is left out: Chromium's software path shows strong BT.709 yellows up to 8 levels too blue.
            assert distance(np.reshape(shown, (1, height, width, 4))[..., :2], clean[-1:, ..., :2]) < 2
