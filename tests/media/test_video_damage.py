import shutil

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from memtax.core.errors import InputError
from memtax.media import video
from memtax.media.containers import whole_container
from memtax.media.read import count_frames, read_frames
from tests.support.videos import assert_refused, encode, encode_exact, noise, read_all, scene, to_yuv, with_sound

FORMS = {
    "plain.mp4": {},
    "faststart.mp4": {"muxer": {"movflags": "faststart"}},
    "sound.mov": {"muxer": {"movflags": "faststart"}, "prepare": with_sound},
    "fragments.mp4": {"muxer": {"movflags": "frag_every_frame+empty_moov"}},
    "dash.mp4": {"muxer": {"movflags": "dash+global_sidx+skip_trailer"}, "options": {"g": "2"}},
    "hevc.mkv": {"codec": "libx265"},
    "ffv1.mkv": {"codec": "ffv1"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "piped.webm": {"codec": "libvpx-vp9", "piped": True},
    "mpeg4.avi": {"codec": "mpeg4"},
    "clip.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {name: encode(folder / name, scene(6, 32, 32), **settings) for name, settings in FORMS.items()}


@pytest.fixture(params=[1, 4], ids=["one thread", "four threads"])
def any_machine(request, monkeypatch):
    monkeypatch.setattr(video, "_decoder_threads", lambda: request.param)


def cause(name):
    """A fragmented mp4 that has lost its index looks like one that never had any."""
    return "truncated or damaged" + "|cannot be told from one that was cut short" * (name == "fragments.mp4")


def packet_spans(path):
    with av.open(path) as container:
        return [(packet.pos, packet.pos + packet.size) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", FORMS)
def test_a_cut_is_an_error_never_a_shorter_video(whole, tmp_path, name):
    data = whole[name].read_bytes()
    assert len(read_all(whole[name])) == 6
    cuts = {*range(12, len(data), 61), *np.ravel(packet_spans(whole[name])), len(data) - 1} - {0, len(data)}
    for cut in cuts:
        (tmp_path / name).write_bytes(data[:cut])
        assert_refused(tmp_path / name, cause(name))
        assert_refused(tmp_path / name, cause(name), count_frames)


@pytest.mark.parametrize("sound", [None, with_sound])
@pytest.mark.parametrize(
    ("flags", "group"), [("dash", "2"), ("dash", "99"), ("frag_keyframe+empty_moov+default_base_moof", "2")]
)
def test_an_index_in_front_shows_that_fragments_are_whole(tmp_path, flags, group, sound):
    muxer = {"movflags": f"{flags}+global_sidx+skip_trailer"}
    path = encode_exact(tmp_path / "clip.mp4", noise(6), muxer=muxer, options={"g": group}, prepare=sound)
    assert np.array_equal(read_all(path), noise(6))
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"moof") - 4])
    assert_refused(path, "truncated or damaged", count_frames)


@pytest.mark.parametrize("flags", ["dash", "frag_keyframe+empty_moov"])
def test_fragments_without_an_index_are_not_called_damaged(tmp_path, flags):
    path = encode(tmp_path / "clip.mp4", scene(6), muxer={"movflags": f"{flags}+skip_trailer"}, options={"g": "2"})
    data = path.read_bytes()
    for end in (len(data), packet_spans(path)[1][1]):
        path.write_bytes(data[:end])
        assert_refused(path, r"mp4: a fragmented mp4 with no index.*-c copy")


def test_a_cut_inside_media_data_that_states_no_size(whole, tmp_path):
    data = bytearray(whole["faststart.mp4"].read_bytes())
    box = data.index(b"mdat") - 4
    data[box : box + 4] = bytes(4)
    (tmp_path / "clip.mp4").write_bytes(data)
    assert len(read_all(tmp_path / "clip.mp4")) == 6
    for cut in (box, packet_spans(whole["faststart.mp4"])[3][0]):
        (tmp_path / "clip.mp4").write_bytes(data[:cut])
        assert_refused(tmp_path / "clip.mp4", "before the last frame in its index", count_frames)


@pytest.mark.parametrize("name", [name for name in FORMS if name != "piped.webm"])
def test_a_download_whose_second_half_is_still_zeros(whole, tmp_path, name, any_machine):
    data = whole[name].read_bytes()
    cut = packet_spans(whole[name])[3][0]
    (tmp_path / name).write_bytes(data[:cut].ljust(len(data), b"\0"))
    assert_refused(tmp_path / name, cause(name))


@pytest.mark.parametrize(
    ("suffix", "muxer"),
    [("mp4", {}), ("mp4", {"movflags": "frag_every_frame"}), ("mkv", {"cluster_size_limit": "1"}), ("avi", {})],
)
def test_a_writer_that_was_stopped(tmp_path, suffix, muxer):
    path = tmp_path / f"clip.{suffix}"
    with av.open(path, "w", container_options={"flush_packets": "1", **muxer}) as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=48)
        for pixels in scene():
            container.mux(stream.encode(to_yuv(pixels, "yuv420p")))
        stopped = shutil.copy(path, tmp_path / f"stopped.{suffix}")
    assert stopped.stat().st_size > path.stat().st_size / 3
    assert_refused(stopped, cause("fragments.mp4" if "movflags" in muxer else path.name), count_frames)


@pytest.mark.parametrize("frame", [0, 2, -1])
@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_damage_inside_a_frame_is_not_painted_over(tmp_path, codec, frame, any_machine):
    path = encode(tmp_path / "clip.mov", scene(6, 160, 96), codec)
    start, end = packet_spans(path)[frame]
    data = bytearray(path.read_bytes())
    middle = (start + 2 * end) // 3
    data[middle:end] = bytes(end - middle)
    path.write_bytes(data)
    assert_refused(path, "truncated or damaged")


def join(target, *parts):
    """Copy the packets of (file, slice) parts into one track."""
    with av.open(target, "w") as output:
        time = 0
        for path, chosen in parts:
            with av.open(path) as source:
                stream = output.streams[0] if time else output.add_stream_from_template(source.streams[0])
                for packet in [packet for packet in source.demux() if packet.size][chosen]:
                    packet.stream, packet.pts, packet.dts = stream, time, time
                    output.mux(packet)
                    time += 100
    return target


def test_frames_that_lost_their_keyframe_are_counted(tmp_path, any_machine):
    source = encode(tmp_path / "whole.mkv", scene(), options={"g": "4", "bf": "0", "sc_threshold": "0"})
    assert_refused(join(tmp_path / "cut.mkv", (source, slice(2, None))), "truncated or damaged")


def test_a_change_of_size_is_named(tmp_path, any_machine):
    parts = [(encode(tmp_path / f"{width}.webm", scene(3, width), "libvpx-vp9"), slice(None)) for width in (64, 32)]
    assert_refused(join(tmp_path / "clip.webm", *parts), "changes from 64×48 to 32×48 at frame 3")


def test_a_track_without_frames(tmp_path):
    with av.open(tmp_path / "clip.avi", "w") as container:
        container.add_stream("ffv1", width=16, height=16)
        container.start_encoding()
    assert_refused(tmp_path / "clip.avi", "has no frames", count_frames)


def test_an_unknown_codec(whole, tmp_path):
    (tmp_path / "clip.avi").write_bytes(whole["mpeg4.avi"].read_bytes().replace(b"FMP4", b"NONE"))
    assert_refused(tmp_path / "clip.avi", "no decoder")


def test_an_unknown_colour_matrix(tmp_path):
    def tag_ictcp(_container, stream):
        stream.colorspace = 14

    assert_refused(encode(tmp_path / "clip.mp4", scene(1), prepare=tag_ictcp), "cannot convert its colours")


@given(st.sampled_from(sorted(FORMS)), st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_changed_bytes_give_frames_or_a_message(whole, name, where, junk):
    data = bytearray(whole[name].read_bytes())
    start = int(where * (len(data) - len(junk)))
    data[start : start + len(junk)] = junk
    path = whole[name].with_name("changed")
    path.write_bytes(data)
    try:
        frames = list(read_frames(path))
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert count_frames(path) == len(frames)


@given(st.integers(1, 4), st.integers(1, 40), st.integers(2, 256), st.binary(max_size=300), st.floats(0, 1))
def test_any_gif_is_whole_until_it_is_cut(whole, count, side, colours, comment, where):
    path = whole["clip.gif"].with_name("drawn.gif")
    first, *rest = (Image.fromarray(frame).quantize(colours) for frame in noise(count, side, side))
    first.save(path, save_all=True, append_images=rest, comment=comment)
    assert whole_container(path) == "gif"
    data = path.read_bytes()
    path.write_bytes(data[: 6 + int(where * (len(data) - 7))])
    assert_refused(path, "truncated or damaged", whole_container)
