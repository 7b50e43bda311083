import io
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from memtax.media.read import decoder_name, first_frame, lazy_frames, read_frames
from tests.support.videos import (
    BT601,
    BT709,
    BT2020,
    FULL,
    LIMITED,
    assert_refused,
    distance,
    encode,
    encode_exact,
    noise,
    read_all,
    scene,
    with_sound,
)

CLEAN = scene()
# Halving this scene's chroma costs about 1.5 levels. A wrong matrix costs over 5, and a wrong frame over 15.
CODEC_LOSS = 2.5


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *(("libx264", suffix) for suffix in ("mp4", "mov", "mkv", "m4v", "avi")),
        *(("libx265", suffix) for suffix in ("mp4", "mov", "mkv")),
        *(("libvpx-vp9", suffix) for suffix in ("mp4", "mkv", "webm")),
        *(("ffv1", suffix) for suffix in ("mp4", "mkv", "avi")),
        ("libvpx", "webm"),
        ("mpeg4", "mp4"),
        ("mpeg4", "avi"),
    ],
)
def test_codecs_and_containers(tmp_path, codec, suffix):
    assert distance(read_all(encode(tmp_path / f"clip.{suffix}", CLEAN, codec)), CLEAN) < CODEC_LOSS


@pytest.mark.parametrize(("name", "fourcc"), [("clip.mp4", "mp4v"), ("clip.avi", "XVID"), ("clip.avi", "MJPG")])
def test_files_from_opencv_read_as_opencv_reads_them(tmp_path, name, fourcc):
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter_fourcc(*fourcc), 10, (64, 48))
    for frame in CLEAN:
        writer.write(frame)
    writer.release()
    reader = cv2.VideoCapture(str(tmp_path / name))
    assert distance(read_all(tmp_path / name), np.array([reader.read()[1][..., ::-1] for _ in CLEAN])) < 1


@pytest.mark.parametrize("size", [(64, 48), (33, 17), (1, 1)])
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "options"),
    [
        ("clip.mp4", "libx264rgb", "rgb24", None),
        ("clip.mkv", "ffv1", "bgr0", None),
        ("clip.mkv", "ffv1", "bgra", None),
        ("clip.mov", "png", "rgb24", None),
        ("clip.webm", "libvpx-vp9", "gbrp", {"lossless": "1", "crf": "0"}),
    ],
)
def test_lossless_forms_are_exact(tmp_path, name, codec, pix_fmt, options, size):
    clean = noise(3, *size)
    assert np.array_equal(read_all(encode(tmp_path / name, clean, codec, pix_fmt, options=options)), clean)


@pytest.mark.parametrize(
    ("pix_fmt", "top"), [("gbrp10le", 1023), ("gbrp16le", 65535), ("gray16le", 65535), ("gray", 255)]
)
def test_deep_rgb_and_grey_are_exact(tmp_path, pix_fmt, top):
    grey = pix_fmt.startswith("gray")
    clean = noise(1)[..., [0, 0, 0]] if grey else noise(1)
    stored = ((clean[0, ..., 0] if grey else clean[0]) * (top / 255)).round().astype(np.min_scalar_type(top))
    with av.open(tmp_path / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", width=64, height=48, pix_fmt=pix_fmt)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, format=pix_fmt)), *stream.encode()])
    assert np.array_equal(read_all(tmp_path / "clip.mkv"), clean)


def test_gif_with_partial_frames_and_uneven_delays_is_exact(tmp_path):
    clean = np.repeat(noise(1, 33, 17) // 128 * 200, 4, axis=0)
    for index, frame in enumerate(clean):
        frame[5:9, index * 4 : index * 4 + 4] = (10, 99, 250)
    first, *rest = map(Image.fromarray, clean)
    first.save(tmp_path / "clip.gif", save_all=True, append_images=rest, duration=[0, 500, 20, 100], loop=0)
    assert np.array_equal(read_all(tmp_path / "clip.gif"), clean)


@pytest.mark.parametrize("levels", [LIMITED, FULL])
@pytest.mark.parametrize("matrix", [BT601, BT709, BT2020])
@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("clip.mp4", "libx264", "yuv420p"),
        ("clip.webm", "libvpx-vp9", "yuv420p"),
        ("clip.mkv", "ffv1", "yuv444p"),
        ("clip.mov", "libx265", "yuv420p10le"),
    ],
)
def test_colours_follow_the_tags(tmp_path, name, codec, pix_fmt, matrix, levels):
    clean = CLEAN[:3]  # With fewer, x265 takes its decoding times from uninitialised memory, which can fail the muxer.
    path = encode(tmp_path / name, clean, codec, pix_fmt, colours=(matrix, levels))
    assert distance(read_all(path), clean) < CODEC_LOSS


def test_the_wrong_matrix_would_be_noticed(tmp_path):
    def mistag(_container, stream):
        stream.colorspace = BT709

    assert distance(read_all(encode(tmp_path / "clip.mp4", CLEAN, prepare=mistag)), CLEAN) > 2 * CODEC_LOSS


def test_untagged_is_limited_bt601_even_in_high_definition(tmp_path):
    clean = scene(1, 1280, 720)
    assert distance(read_all(encode(tmp_path / "clip.mkv", clean, "ffv1")), clean) < CODEC_LOSS


@pytest.mark.parametrize("pix_fmt", ["yuv420p10le", "yuv422p10le", "yuv444p12le"])
def test_more_bits_are_not_darker(tmp_path, pix_fmt):
    frames = read_all(encode(tmp_path / "clip.mkv", CLEAN, "ffv1", pix_fmt, colours=(BT709, LIMITED)))
    assert distance(frames, CLEAN) < 0.5
    assert abs(frames.mean() - CLEAN.mean()) < 0.1


@pytest.mark.parametrize("size", [(63, 48), (64, 47), (65, 49)])
def test_odd_sizes_with_halved_chroma(tmp_path, size):
    clean = scene(2, *size)
    frames = read_all(encode(tmp_path / "clip.webm", clean, "libvpx-vp9"))
    assert distance(frames, clean) < CODEC_LOSS
    assert np.abs(frames.astype(int) - clean).max() < 16


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_metadata_is_applied(tmp_path, degrees, mirrored, suffix):
    stored = np.rot90(CLEAN[:, :, ::-1] if mirrored else CLEAN, -degrees // 90, (1, 2))
    path = encode_exact(
        tmp_path / f"clip.{suffix}", stored, prepare=lambda _, stream: stream.set_display_rotation(degrees, mirrored)
    )
    assert np.array_equal(read_all(path), CLEAN)
    assert first_frame(path).flags.c_contiguous


def test_a_phone_s_portrait_matrix_turns_clockwise(tmp_path):
    path = encode_exact(tmp_path / "clip.mov", CLEAN)
    data = bytearray(path.read_bytes())
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0, 0, 48 << 16, 0, 1 << 30)
    path.write_bytes(data)
    assert np.array_equal(read_all(path), np.rot90(CLEAN, -1, (1, 2)))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_that_carry_exif(tmp_path, degrees):
    stored, exif, picture = np.rot90(CLEAN[0], -degrees // 90), Image.Exif(), io.BytesIO()
    exif[0x010F] = "a camera"
    Image.fromarray(stored).save(picture, "JPEG", quality=95, exif=exif)
    with av.open(tmp_path / "clip.mov", "w") as container:
        stream = container.add_stream("mjpeg", width=stored.shape[1], height=stored.shape[0], pix_fmt="yuvj420p")
        stream.set_display_rotation(degrees)
        packet = av.Packet(picture.getvalue())
        packet.stream, packet.pts, packet.dts, packet.duration = stream, 0, 0, 1000
        container.mux(packet)
    assert distance(read_all(tmp_path / "clip.mov"), CLEAN[:1]) < CODEC_LOSS


def test_a_slant_is_refused(tmp_path):
    path = encode(tmp_path / "clip.mp4", CLEAN, prepare=lambda _, stream: stream.set_display_rotation(30))
    assert_refused(path, "not a right angle")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_frame_rate_neither_repeats_nor_drops(tmp_path, suffix):
    path = encode(tmp_path / f"clip.{suffix}", CLEAN, times=[0, 1, 2, 30, 31, 35, 90, 91])
    assert distance(read_all(path), CLEAN) < CODEC_LOSS


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_sound_is_ignored(tmp_path, suffix):
    assert np.array_equal(read_all(encode_exact(tmp_path / f"clip.{suffix}", CLEAN, prepare=with_sound)), CLEAN)


def second_picture(disposition):
    def prepare(container, _stream):
        cover = container.add_stream("png", width=16, height=16, pix_fmt="rgb24")
        cover.disposition = disposition
        return cover.encode(av.VideoFrame.from_ndarray(noise(1, 16, 16)[0]))

    return prepare


def test_cover_art_is_ignored(tmp_path):
    path = encode_exact(tmp_path / "clip.mp4", CLEAN, prepare=second_picture(Disposition.attached_pic.value))
    with av.open(path) as container:
        assert len(container.streams.video) == 2
    assert np.array_equal(read_all(path), CLEAN)


def test_two_video_tracks_are_refused(tmp_path):
    assert_refused(encode(tmp_path / "clip.mov", CLEAN, prepare=second_picture(0)), "2 video tracks")


def test_sound_alone_is_refused(tmp_path):
    with av.open(tmp_path / "clip.mp4", "w") as container:
        container.mux(with_sound(container))
    assert_refused(tmp_path / "clip.mp4", "no video track")


@pytest.mark.parametrize("claimed", [0, 3, 500])
@pytest.mark.parametrize(
    ("suffix", "box", "layout", "offset"), [("mp4", b"stts", ">I", 12), ("avi", b"strh", "<I", 40)]
)
def test_a_wrong_count_in_the_header_is_ignored(tmp_path, suffix, box, layout, offset, claimed):
    path = encode_exact(tmp_path / f"clip.{suffix}", CLEAN, muxer={"use_editlist": "0"})
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(box) + offset, claimed)
    path.write_bytes(data)
    with av.open(path) as container:
        assert container.streams.video[0].frames != len(CLEAN)
    assert np.array_equal(read_all(path), CLEAN)


@pytest.mark.parametrize(
    ("suffix", "muxer"), [("mkv", None), ("mkv", {"live": "1"}), ("mp4", {"movflags": "frag_every_frame+empty_moov"})]
)
def test_a_file_written_to_a_pipe_has_no_count(tmp_path, suffix, muxer):
    path = encode_exact(tmp_path / f"clip.{suffix}", CLEAN, muxer=muxer, piped=True)
    with av.open(path) as container:
        assert not container.streams.video[0].frames
    assert np.array_equal(read_all(path), CLEAN)


def test_an_edit_list_hides_the_first_frames(tmp_path):
    path = encode(tmp_path / "clip.mp4", CLEAN, times=range(-3, 5))
    assert distance(read_all(path), CLEAN[3:]) < CODEC_LOSS


def test_an_edit_list_hides_the_last_frames(tmp_path):
    path = encode(tmp_path / "clip.mp4", CLEAN)
    data = bytearray(path.read_bytes())
    struct.pack_into(">I", data, data.rindex(b"elst") + 12, 500)
    path.write_bytes(data)
    assert distance(read_all(path), CLEAN[:5]) < CODEC_LOSS


def test_data_after_the_end_is_ignored(tmp_path):
    for suffix in ("mp4", "mkv", "avi"):
        path = encode_exact(tmp_path / f"clip.{suffix}", CLEAN)
        path.write_bytes(path.read_bytes() + b"a camera's own notes")
        assert np.array_equal(read_all(path), CLEAN)


@pytest.mark.parametrize(
    "name",
    ["12:30 run.mp4", "concat:a.mp4", "100% %03d.mp4", "-é 视频?#.MP4", os.fsdecode(b"\xff.mp4"), "mp4.webm", "bare"],
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    encode_exact(tmp_path / "clip.mp4", CLEAN).rename(name)
    assert np.array_equal(read_all(Path(name)), CLEAN)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = encode_exact(tmp_path / "clip.mkv", CLEAN, prepare=lambda file, _: file.metadata.update(title="cafe"))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert np.array_equal(read_all(path), CLEAN)


@pytest.mark.parametrize("name", ["list.m3u8", "list.ffconcat", "list.mp4"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile clip.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_are_not_followed(tmp_path, name, text):
    encode(tmp_path / "clip.mp4", CLEAN)
    (tmp_path / name).write_text(text)
    assert_refused(tmp_path / name, "not an mp4")


def test_a_protocol_is_not_opened(tmp_path):
    assert_refused(Path(f"concat:{encode(tmp_path / 'clip.mp4', CLEAN)}"), "no such file")


def test_frames_can_be_converted_later_in_any_order_and_thread(tmp_path):
    path = encode(tmp_path / "clip.mp4", CLEAN)
    with ThreadPoolExecutor(4) as pool:
        late = list(pool.map(lambda pixels: pixels(), list(lazy_frames(path))[::-1]))
    assert np.array_equal(late[::-1], read_all(path))


def test_changing_a_frame_leaves_the_next_alone(tmp_path):
    still = np.repeat(CLEAN[:1], 3, axis=0)
    for frame in read_frames(encode(tmp_path / "clip.mov", still, "qtrle", "rgb24")):
        assert np.array_equal(frame, CLEAN[0])
        frame[:] = 0


def test_real_videos_match_plain_pyav(real_data):
    paths = sorted(real_data.glob("memobench-previews/**/*.mp4"))
    assert paths
    for path in paths:
        with av.open(path) as container:
            for ours, plain in islice(zip(read_frames(path), container.decode(video=0), strict=True), 3):
                assert np.array_equal(ours, plain.to_ndarray(format="rgb24"))


def test_the_decoder_is_named_with_its_versions():
    assert av.__version__ in decoder_name()
    assert Image.__version__ in decoder_name()
