import re

import numpy as np
import pytest

from memtax.config import read_config
from memtax.datasets.casm.suite import list_casm
from memtax.datasets.checks import data_faults
from memtax.datasets.memobench.suite import MemoBench, PoseSettings, list_memobench
from memtax.run.context import Context
from memtax.run.status import status
from tests.support.datasets import casm_scene, put, real_clip, sample_list, synthetic_clip, walk, workbook
from tests.support.rooms import only_case


def download(root, poses, clips=("Miami_001",)):
    for clip in clips:
        synthetic_clip(root, clip, poses=poses, frames=12)
    put(root / "synthetic_metadata.csv", "video_folder,prompt\n" + "".join(f"{clip},A walk.\n" for clip in clips))


def faults(root, generating=True, **settings):
    suite = MemoBench(root, PoseSettings(**settings))
    listing = suite.listing()
    return data_faults(listing, generating=generating) + (suite.faults(listing.samples) if generating else [])


@pytest.mark.parametrize("poses", [walk(12), walk(81), walk(metres=0)], ids=range(3))
def test_a_sound_download_has_no_faults(tmp_path, poses):
    download(tmp_path, poses)
    steps = []
    assert data_faults(list_memobench(tmp_path), generating=True, progress=lambda *step: steps.append(step)) == []
    assert steps == [(1, 1)]


def test_a_repeated_fault_is_given_once_and_only_if_it_matters(tmp_path):
    for clip in ("Miami_001", "Miami_012", "Nordic_003"):
        synthetic_clip(tmp_path, clip)
    assert faults(tmp_path, generating=False) == []
    prompts, lenses, poses = faults(tmp_path)
    assert "sam3_metadata" in prompts and "intrinsics.npy" in lenses and "poses.npy" in poses
    assert poses.endswith("(3 samples: Miami_001, Miami_012, Nordic_003)")


def test_scoring_needs_ground_truth_that_fits_the_sheet(tmp_path):
    synthetic_clip(tmp_path)
    real_clip(tmp_path)
    workbook(tmp_path / "Synthetic_ExitReenter.xlsx", [["id", "exit", "reenter"], ["Barnyard_001", 1, 2]])
    sheet, video = faults(tmp_path, generating=False)
    assert "re-enters at frame 2, but the clip's last is 1" in sheet and "007.mp4: the file is empty" in video


def test_poses_are_counted_against_frames(tmp_path):
    download(tmp_path, walk(20))
    (fault,) = faults(tmp_path)
    assert "20 poses for 12 frames" in fault and faults(tmp_path, generating=False) == [fault]


@pytest.mark.parametrize(("scale", "wrong", "right"), [(100, "m", "cm"), (1, "cm", "m")])
def test_wrong_units_name_the_right_ones(tmp_path, scale, wrong, right):
    download(tmp_path, walk(metres=6 * scale), ("Miami_001", "Nordic_002"))
    (fault,) = faults(tmp_path, units=wrong)
    assert f'set memobench_units = "{right}"' in fault
    assert faults(tmp_path, units=right) == []


@pytest.mark.parametrize("stored", ["-x,y,z", "x,z,y", "-z,y,x"])
def test_wrong_axes_name_axes_that_restore_the_walk(tmp_path, stored):
    download(tmp_path, PoseSettings(axes=stored).apply(walk()))
    (fault,) = faults(tmp_path)
    settings = PoseSettings(axes=re.search('set memobench_axes = "(.*)"', fault)[1])
    assert np.allclose(list_memobench(tmp_path, settings).samples[0].trajectory()[-1], walk()[-1])
    assert faults(tmp_path, axes=settings.axes) == []


def test_turns_about_the_view_are_noticed(tmp_path):
    download(tmp_path, walk(metres=0) @ np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]))
    (fault,) = faults(tmp_path)
    assert "roll more than they turn" in fault


def test_closure_videos_are_scored_with_no_casm_files(tmp_path):
    casm_scene(tmp_path, "Town_0", [0])
    entries = [{"mode": mode, "scene": "Town_0", "start_frame": 0} for mode in "AD"]
    listing = list_casm(tmp_path, sample_list(tmp_path / "list", *entries))
    broken, truth = data_faults(listing, generating=False)
    assert "0000.png: the file is empty" in broken
    assert "lacks 0001.png" in truth and truth.endswith("(D_Town_0_start0)")
    generating = " ".join(data_faults(listing, generating=True))
    assert all(name in generating for name in ("captions.txt", "0000.png: the file is empty", "Town_0.json"))


@pytest.mark.parametrize(
    ("poses", "words"),
    [(walk(20), "20 poses for 12 frames"), (PoseSettings(axes="x,z,y").apply(walk()), "memobench_axes")],
)
def test_the_run_finds_what_doctor_does_before_it_generates(tmp_path, poses, words):
    download(tmp_path / "data", poses)
    file = put(tmp_path / "memtax.toml", 'metrics = "psnr"\n[data]\nmemobench = "data"\n[methods.freeze]\n')
    context = Context(file, read_config(file))
    found = status(only_case(context), context)
    assert found.action == "fail" and words in found.reason
