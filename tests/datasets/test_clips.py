"""What a model is asked, and what its video is compared with, for a user's own clips."""

import numpy as np
import pytest
from PIL import Image

from memtax.core.errors import InputError
from memtax.machine.inputs import INPUTS
from memtax.media.read import count_frames, read_frames
from memtax.run.keys import model_inputs, scored_inputs
from memtax.run.status import status
from tests.support.datasets import put
from tests.support.rooms import dataset, elsewhere, numbered, only_case, path_of, video

PATH = path_of(13)
MADE = {"made": {"videos": "made"}}


def numbers(frames):
    return [int(frame[0, 0, 0]) for frame in frames]


@pytest.fixture
def folder(tmp_path):
    video(tmp_path / "truth.mp4", numbered(13))
    np.save(tmp_path / "poses.npy", elsewhere(PATH))
    return tmp_path


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize(
    ("keys", "played"),
    [
        ({}, [*range(13)]),
        ({"cycle": True}, [*range(13), *range(11, -1, -1)]),
        ({"context": 4}, [*range(3, 13)]),
        ({"context": 7, "cycle": True}, [6, 7, 8, 9, 10, 11, 12, 11, 10, 9, 8, 7, 6]),
    ],
)
def test_each_pose_belongs_to_its_frame_of_the_truth(folder, keys, played, every):
    np.save(folder / "poses.npy", elsewhere(PATH)[::every])
    case = only_case(dataset(folder, frames=len(played), **keys))
    request, origin = case.request(), np.linalg.inv(PATH[played[0]])
    assert numbers(read_frames(case.sample.truth())) == played and numbers([request.first_frame]) == played[:1]
    assert request.camera_to_world == pytest.approx(origin @ PATH[played], abs=1e-9 if every == 1 else 2e-3)
    if context := keys.get("context"):
        assert numbers(request.context_frames) == [*range(context)]
        assert request.context_poses == pytest.approx(origin @ PATH[:context], abs=2e-3)
    else:
        assert request.context_frames is None and request.context_poses is None


@pytest.mark.parametrize(
    ("line", "keys", "given", "played"),
    [
        ({"start_frame": 2, "end_frame": 10}, {}, [2], [*range(2, 11)]),
        ({"start_frame": 5}, {}, [5], [*range(5, 13)]),
        ({"end_frame": 11}, {"stride": 3}, [0], [0, 3, 6, 9]),
        ({"stride": 5}, {"stride": 3, "cycle": True}, [0], [0, 5, 10, 5, 0]),
        ({"start_frame": 1, "stride": 2}, {"context": 3}, [1, 3, 5], [5, 7, 9, 11]),
        ({"start_frame": 1, "end_frame": 9, "stride": 2}, {"context": 3, "cycle": True}, [1, 3, 5], [5, 7, 9, 7, 5]),
    ],
)
def test_a_sample_is_a_list_of_its_clips_frames(folder, line, keys, given, played):
    case = only_case(dataset(folder, line, **keys))
    request, origin = case.request(), np.linalg.inv(PATH[played[0]])
    assert numbers(read_frames(case.sample.truth())) == played and numbers([request.first_frame]) == played[:1]
    assert request.camera_to_world == pytest.approx(origin @ PATH[played], abs=1e-9)
    if "context" in keys:
        assert numbers(request.context_frames) == given
        assert request.context_poses == pytest.approx(origin @ PATH[given], abs=1e-9)


def test_frames_in_the_config_spreads_a_range_over_that_many(folder):
    request = only_case(dataset(folder, {"start_frame": 4, "end_frame": 8}, frames=9)).request()
    assert request.camera_to_world[::2] == pytest.approx(np.linalg.inv(PATH[4]) @ PATH[4:9], abs=1e-9)


def test_a_range_cuts_the_path_of_an_image(folder):
    Image.new("RGB", (32, 18)).save(folder / "start.png")
    line = {"video": None, "image": "start.png", "start_frame": 2, "stride": 5}
    poses = only_case(dataset(folder, line)).request().camera_to_world
    assert poses == pytest.approx(np.linalg.inv(PATH[2]) @ PATH[2::5], abs=1e-9)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"end_frame": 13}, "has frames 0 to 12, but the end_frame of a is 13"),
        ({"start_frame": 20}, "the start_frame of a is 20"),
        ({"stride": 13}, "has 1 frame from 0 to 12 at a stride of 13"),
        ({"start_frame": 5, "end_frame": 5}, '"end_frame" is not after "start_frame"'),
        ({"start_frame": -1}, '"start_frame": .* greater than or equal to 0'),
        ({"start_frame": 1.5}, '"start_frame": .* fractional part'),
        ({"stride": True}, '"stride": expected a number, but got true or false'),
        ({"start_frames": 3}, "Did you mean 'start_frame'"),
    ],
)
def test_a_range_that_the_clip_lacks_is_refused(folder, line, message):
    with pytest.raises(InputError, match=message):
        only_case(dataset(folder, line)).request()


@pytest.mark.parametrize("frames", [8, 81, 162])
def test_a_cycle_of_any_length_comes_back_the_same_way(folder, frames):
    poses = only_case(dataset(folder, frames=frames, cycle=True)).request().camera_to_world
    assert len(poses) == frames and np.array_equal(poses, poses[::-1]) and poses[-1] == pytest.approx(np.eye(4))


def test_no_later_frame_reaches_a_model(folder):
    def files():
        request = only_case(dataset(folder, context=5)).request()
        return {name: make(request) for name, make in INPUTS.values()}

    before = files()
    assert numbers(read_frames(put(folder / "given.mp4", before["context.mp4"]))) == [0, 1, 2, 3, 4]
    video(folder / "truth.mp4", np.concatenate([numbered(5), 255 - numbered(8)]))
    assert files() == before


def test_cycle_and_context_are_part_of_the_keys_only_when_set(folder):
    np.save(folder / "poses.npy", np.tile(np.eye(4), (13, 1, 1)))
    contexts = [dataset(folder, **keys) for keys in ({}, {"cycle": True}, {"context": 3}, {"context": 4})]
    given = [model_inputs(only_case(context), context) for context in contexts]
    scored = [scored_inputs(only_case(context), context, folder / "truth.mp4") for context in contexts]
    assert list(given[0]) == ["first frame", "prompt", "poses", "lens"] and given[0] != given[2] != given[3]
    assert len(set(map(str, scored))) == 4 and not {"cycle", "context"} & scored[0].keys()


def test_a_context_that_cannot_be_given_is_refused(folder, monkeypatch):
    context = dataset(folder, context=13)
    assert "has 13 frames, so a context of 13 leaves none" in status(only_case(context), context).reason
    monkeypatch.setattr("memtax.datasets.clips.sample.MAX_CONTEXT_BYTES", 5000)
    context = dataset(folder, context=3)
    assert "Scale the clip down" in status(only_case(context), context).reason
    with pytest.raises(InputError, match='has lines with an "image"'):
        only_case(dataset(folder, {"image": "a.png"}, context=2))


def test_an_image_is_the_input_with_or_without_a_video(folder):
    Image.new("RGB", (20, 20), (99, 0, 0)).save(folder / "start.png")
    case = only_case(dataset(folder, {"image": "start.png"}))
    assert numbers([case.request().first_frame]) == [99] and count_frames(case.sample.truth()) == 13
    lines = [{"id": None, "video": None, "image": name} for name in ("start.png", "gone.png")]
    context = dataset(folder, *lines, frames=13)
    case = only_case(context)
    assert (case.sample.id, context.listings["rooms"].absent, case.sample.task.closure) == ("start", ["gone"], True)
    assert case.request().camera_to_world == pytest.approx(PATH) and case.request().lens.vfov == pytest.approx(60)


@pytest.mark.parametrize(
    ("asked", "truth", "length", "scored"),
    [
        (17, 40, 21, 17),
        (17, 40, 40, 40),
        (17, 20, 20, 20),
        (17, 40, 41, 40),
        (81, 40, 44, 40),
        (17, 40, 9, 9),
        (81, 13, 40, 40),
        (17, 60, 33, None),
    ],
)
def test_trim_tail_drops_a_surplus_and_never_part_of_a_whole_clip(tmp_path, asked, truth, length, scored):
    video(tmp_path / "truth.mp4", numbered(truth))
    made = video(tmp_path / "made/a.mp4", numbered(length))
    case = only_case(dataset(tmp_path, frames=asked, methods={"made": {"videos": "made", "trim_tail": True}}))
    if scored:
        assert numbers(read_frames(case.frames(made))) == [*range(scored)]
    else:
        with pytest.raises(InputError, match=r"has 33 frames, which is neither the 17 .* ground truth's 60"):
            case.frames(made)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "keys", "changed"),
    [
        ({}, {}, None),
        ({"poses": None, "prompt": None, "hfov": None}, {}, None),
        ({}, {"pose_scale": 2}, "the camera path of"),
        ({}, {"frames": 81}, "the camera path of"),
        ({"prompt": "A hall."}, {}, "the prompt of"),
        ({"hfov": 61}, {}, "the lens of"),
        ({"image": "other.png"}, {}, "the input image of"),
        ({}, {"context": 1}, "the context of"),
    ],
)
def test_a_video_from_an_old_export_is_refused_with_what_changed(folder, line, keys, changed):
    request = only_case(dataset(folder)).request()
    for name, make in INPUTS.values():
        if content := make(request):
            put(folder / "made/rooms/a" / name, content)
    video(folder / "made/rooms/a/video.mp4", numbered(9))
    Image.new("RGB", (32, 18), "teal").save(folder / "other.png")
    context = dataset(folder, methods=MADE)
    assert status(only_case(context), context).action == "score"
    context = dataset(folder, line, methods=MADE, **keys)
    found = status(only_case(context), context)
    assert changed in found.reason if changed else found.action == "score"
