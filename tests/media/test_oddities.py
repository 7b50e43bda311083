import numpy as np
import pytest
from PIL import Image, ImageOps

from memtax.media.images import resize
from memtax.media.oddities import Start, oddities
from memtax.media.read import Trimmed, first_frame, hdr_tag
from memtax.metrics.checks.defects import check_start
from tests.support.videos import encode, noise, scene

TRUTH = scene(1, 160, 90)[0]
OTHER = np.ascontiguousarray(scene(5, 160, 90)[4, ::-1])
BLACK = noise(1, 160, 90)[0] // 64


def warnings(frame, truth, truth_frames=2):
    return oddities(Start(frame), truth if truth is None else Start(truth, only_frame=truth_frames == 1))


def of_files(*sources):
    return check_start(*(source and Start(first_frame(source), hdr_tag(source)) for source in sources))[0]


def faults(frame, truth):
    """Ways to spoil a frame 0, and what each warning must say."""
    height, width, _ = frame.shape
    truth = resize(truth, width, height)
    return [
        (np.hstack([truth, frame]), "side by side"),
        (np.vstack([truth, frame]), "side by side"),
        (np.hstack([truth, frame, frame // 4]), "side by side"),
        (np.vstack([np.hstack([truth, frame]), np.hstack([frame, frame])]), "side by side"),
        (frame[..., ::-1], "red and blue swapped"),
        (frame * np.uint8(255), "inverted"),
        (frame // 2 + 128, "contrast doubled"),
        ((2 * frame.astype(int) - 255).clip(0).astype(np.uint8), "crushed to black"),
        (2 * frame + 1, "wrapped round"),
        (frame[:, (width - height) // 2 : (width + height) // 2], "a crop from the middle"),
        (frame[:, width // 12 : -(width // 12)], "a crop from the middle"),
        (frame[height // 10 : -(height // 10)], "a crop from the middle"),
        (np.pad(frame, ((height // 10, height // 10), (0, 0), (0, 0))), "between bars"),
        (BLACK, "Frame 0 is blank"),
    ]


def fair_shapes(frame):
    """Stretched to a square and to 4:3."""
    return [resize(frame, side, len(frame)) for side in (len(frame), len(frame) * 4 // 3)]


def test_each_fault_gets_its_own_warning():
    for frame, cause in [*faults(np.roll(TRUTH, 1, axis=1), TRUTH), (np.hstack([OTHER, OTHER]), "2.0 times as wide")]:
        [warning] = warnings(frame, TRUTH)
        assert cause in warning


def test_other_shapes_and_poor_models_get_none():
    for frame in (TRUTH, OTHER, noise(1, 160, 90)[0], resize(TRUTH, 45, 80), *fair_shapes(TRUTH)):
        assert warnings(frame, TRUTH) == warnings(frame, None) == []
    grey = TRUTH[..., [0, 0, 0]]
    assert warnings(grey, grey) == []


@pytest.mark.parametrize("size", [(832, 480), (640, 352), (1216, 704), (832, 464)])
def test_a_slight_crop_of_the_input_is_named_with_its_size(size):
    image = Image.fromarray(resize(TRUTH, 640, 360))
    [warning] = warnings(np.array(ImageOps.fit(image, size)), np.array(image), truth_frames=1)
    assert f"Set size = [{size[0]}, {size[1]}]" in warning
    assert warnings(np.array(image.resize(size)), np.array(image), truth_frames=1) == []


def test_closure_against_a_blank_picture():
    assert "closure against it means nothing" in warnings(BLACK, None)[0]
    assert "input image is blank" in warnings(TRUTH, 255 - BLACK, truth_frames=1)[0]
    assert warnings(BLACK, BLACK) == []
    night = BLACK.copy()
    night[40:42, 80:82] = 200
    assert warnings(night, None) == []


def test_side_by_side_without_a_truth():
    assert "side by side" in warnings(np.hstack([TRUTH, OTHER]), None)[0]


@pytest.mark.parametrize(("number", "curve"), [(16, "PQ"), (18, "HLG")])
@pytest.mark.parametrize(("suffix", "codec"), [("mov", "libx264"), ("webm", "libvpx-vp9")])
def test_hdr_on_one_side(tmp_path, number, curve, suffix, codec):
    plain = encode(tmp_path / "sdr.mp4", scene(2))
    hdr = encode(
        tmp_path / f"hdr.{suffix}", scene(2), codec, prepare=lambda _, stream: setattr(stream, "color_trc", number)
    )
    assert f"video is tagged as {curve} HDR and the truth is not" in of_files(Trimmed(hdr, 1), plain)[0]
    assert f"truth is tagged as {curve}" in of_files(plain, hdr)[0]
    assert of_files(hdr, hdr) == of_files(hdr, None) == []


def test_real_models_get_no_warning_until_they_are_spoiled(real_data):
    videos = sorted(real_data.glob("memobench-previews/generated/*/*.mp4"))
    assert len(videos) == 8
    for video in videos:
        clip = real_data / f"memobench-previews/dataset/Real/{video.stem}/{video.name}"
        assert of_files(video, None) == []
        if video.parent.name == "ltxvideo":
            # Its frame 0 shows 97.5% of the width that wan's does, at the same 832×480.
            [warning] = of_files(video, clip)
            assert "a crop from the middle" in warning
        else:
            assert of_files(video, clip) == []
        frame, truth = (resize(first_frame(path), 320, 180) for path in (video, clip))
        for shaped in fair_shapes(frame):
            assert warnings(shaped, truth) == []
        unseen = [cause for spoiled, cause in faults(frame, truth) if cause not in "".join(warnings(spoiled, truth))]
        # svc starts 020 some way along its path, so no crop of its frame 0 fits the truth's.
        assert set(unseen) == ({"a crop from the middle"} if video.match("svc/020.mp4") else set()), video
