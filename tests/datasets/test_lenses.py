"""A lens that fits its picture."""

import numpy as np
import pytest
from PIL import Image

from memtax.commands.doctor import Finding, doctor
from memtax.core.camera import Lens
from memtax.core.errors import InputError
from memtax.datasets.clips.motion import ClipMotion
from memtax.media.images import resize
from memtax.media.read import read_frames
from memtax.run.status import status
from tests.datasets.test_pose_check import REAL_WALKS
from tests.support.rooms import HFOV, VFOV, dataset, film, only_case, path_of, video, write_poses

FROM_THE_FILE = {"poses": "re10k.txt", "hfov": None}


def lens_and_warnings(folder, line):
    sample = only_case(dataset(folder, line)).sample
    return (sample.lens().hfov, sample.lens().vfov), sample.warnings()


def test_the_clips_motion_tells_a_crop_from_a_stretch(tmp_path):
    walk = path_of(16, 40, 10, to=(0.2, 0, 0.2))
    write_poses(tmp_path, "re10k.txt", walk)
    video(tmp_path / "truth.mp4", film(walk, (320, 180))[:, :, 70:250])
    for line in (FROM_THE_FILE, FROM_THE_FILE | {"hfov": VFOV}):
        assert lens_and_warnings(tmp_path, line) == (pytest.approx((VFOV, VFOV)), [])
    video(tmp_path / "truth.mp4", film(walk, (180, 180)))
    assert lens_and_warnings(tmp_path, FROM_THE_FILE) == (pytest.approx((HFOV, VFOV)), [])


def test_a_clip_that_cannot_tell_keeps_the_files_lens_and_warns(tmp_path):
    still = path_of(16, 0, 0, to=0)
    write_poses(tmp_path, "re10k.txt", still)
    video(tmp_path / "truth.mp4", film(still, (180, 180)))
    lens, [warning] = lens_and_warnings(tmp_path, FROM_THE_FILE)
    assert lens == pytest.approx((HFOV, VFOV)) and "A crop from the middle would have 36.0° × 36.0°" in warning
    assert Finding("warning", "rooms", f"{warning} (a)") in doctor(tmp_path / "memtax.toml")
    assert lens_and_warnings(tmp_path, FROM_THE_FILE | {"hfov": 36, "vfov": 36}) == ((36, 36), [])


@pytest.mark.parametrize("walk", REAL_WALKS)
def test_real_walks_are_stretched_until_they_are_cut_square(tmp_path, real_data, walk):
    file = real_data / "realestate10k-walks" / f"{walk}.txt"
    hfov, vfov = np.degrees(2 * np.arctan(0.5 / np.loadtxt(file, skiprows=1)[0, 1:3]))
    line = {"video": str(file.with_suffix(".mp4")), "poses": str(file), "hfov": None}
    assert lens_and_warnings(tmp_path, line) == (pytest.approx((hfov, vfov)), [])
    # They are 16:9, stored at 384×256.
    squares = [resize(frame[:, 84:300].copy(), 256, 256) for frame in read_frames(file.with_suffix(".mp4"))]
    video(tmp_path / "truth.mp4", np.stack(squares))
    for given in (None, vfov):
        cut = line | {"video": "truth.mp4", "hfov": given}
        assert lens_and_warnings(tmp_path, cut) == (pytest.approx((vfov, vfov)), [])


def test_an_upright_photo_has_square_pixels_whatever_its_preset_says(tmp_path):
    Image.new("RGB", (108, 192)).save(tmp_path / "photo.png")
    write_poses(tmp_path, "re10k.txt", path_of(25))
    line = {"video": None, "image": "photo.png", "poses": "re10k.txt", "hfov": 60}
    assert lens_and_warnings(tmp_path, line) == (pytest.approx((60, 91.5), abs=0.01), [])


def test_a_zoom_is_refused_and_an_estimators_noise_is_not(tmp_path):
    video(tmp_path / "truth.mp4", np.zeros((25, 90, 160, 3), np.uint8))

    def lens_with(zooms, **line):
        matrices = np.tile(Lens.square_pixels(70, 160, 90).matrix(160, 90), (25, 1, 1))
        matrices[:, :2, :2] *= zooms[:, None, None]
        np.savez(tmp_path / "zoom.npz", c2w=path_of(25), intrinsics=matrices)
        return lens_and_warnings(tmp_path, {"poses": "zoom.npz", "hfov": None} | line)[0]

    with pytest.raises(InputError, match="the lens goes from 70° to 39°"):
        lens_with(np.linspace(1, 2, 25))
    assert lens_with(np.r_[np.ones(13), np.linspace(1, 2, 12)], end_frame=12)[0] == pytest.approx(70)
    assert lens_with(np.r_[1, np.random.default_rng(0).uniform(0.92, 1.08, 24)])[0] == pytest.approx(70)


def test_a_reshaped_clips_motion_is_measured_once(tmp_path, monkeypatch):
    calls, measure = [], ClipMotion.__init__
    monkeypatch.setattr(ClipMotion, "__init__", lambda *arguments: calls.append(1) or measure(*arguments))
    walk = path_of(16, 40, 10, to=(0.2, 0, 0.2))
    write_poses(tmp_path, "re10k.txt", walk)
    video(tmp_path / "truth.mp4", film(walk, (180, 180)))
    context = dataset(tmp_path, FROM_THE_FILE)
    case = only_case(context)
    assert status(case, context).action != "fail"
    assert case.request().lens.vfov == pytest.approx(VFOV)
    assert len(calls) == 1
