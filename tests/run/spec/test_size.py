"""Models that crop their input."""

import numpy as np
import pytest

import memtax
from memtax.core.errors import ConfigError
from memtax.media.images import write_image
from tests.support.rooms import VFOV, dataset, film, numbered, only_case, path_of, video

# A perfect memory, which pans away and comes back to its first frame. Like most, it fits its input to its own size.
MODEL = """
import numpy as np
from PIL import Image, ImageOps

class Model:
    def __init__(self, device, crops=True):
        self.fit = ImageOps.fit if crops else Image.Image.resize

    def rollout(self, request):
        first = np.array(self.fit(Image.fromarray(request.first_frame), (208, 120)))
        last = request.num_frames - 1
        yield np.stack([np.roll(first, min(index, last - index), axis=1) for index in range(last + 1)])
"""
CROPS = {"adapter": "model.py:Model", "gpus": 0}


@pytest.mark.slow
def test_a_crop_is_named_at_once_and_not_ranked_until_size_mends_it(project):
    (project.folder / "model.py").write_text(MODEL)
    for name, frame in zip(("s0.png", "s1.png"), film(path_of(2)), strict=True):
        write_image(project.folder / name, frame)
    stretches = CROPS | {"options": {"crops": False}}
    project.configure(methods={"crops": CROPS, "stretches": stretches})
    ran = project.run()
    assert ran.text.count("WARNING: casm/crops/") == 1 and "WARNING: casm/stretches" not in ran
    assert "WARNING: casm/crops/OV_s0: Frame 0 is a crop" in ran and "Set size = [208, 120]" in ran
    assert "it crops its input, and closure is scored against the whole image" in ran
    fair = project.metrics(method="stretches")["psnr"]
    assert project.metrics(method="crops")["psnr"] < fair - 15

    project.configure(methods={"crops": CROPS, "stretches": stretches}, closure_reference="frame0")
    assert "it crops its input" not in project.run()

    project.configure(methods={"crops": CROPS | {"size": [208, 120]}, "stretches": stretches})
    ran = project.run()
    assert "2 generated" in ran and "is a crop" not in ran and "it crops" not in ran
    assert project.metrics(method="crops")["psnr"] == pytest.approx(fair, abs=0.01)

    exec(MODEL, namespace := {})
    model, config = namespace["Model"]("cpu"), project.folder / "memtax.toml"
    [evaluated] = memtax.evaluate(model, config, limit=1, size=(208, 120)).results
    assert evaluated.psnr == project.metrics(method="crops")["psnr"]


def test_the_context_is_stretched_too_and_the_lens_matches(tmp_path):
    video(tmp_path / "truth.mp4", numbered(13))
    np.save(tmp_path / "poses.npy", path_of(13))
    request = only_case(dataset(tmp_path, methods={"freeze": {"size": [20, 20]}}, context=3)).request()
    assert request.first_frame.shape == (20, 20, 3) and request.context_frames.shape == (3, 20, 20, 3)
    assert np.diag(request.intrinsics(20, 20))[:2] == pytest.approx(10 / np.tan(np.radians([60, VFOV]) / 2))


@pytest.mark.parametrize("size", ["832x480", [832], [832, 0], [832.5, 480], [100_000, 480]])
def test_a_size_is_two_whole_numbers(tmp_path, size):
    with pytest.raises(ConfigError, match=r"like \[832, 480\]"):
        dataset(tmp_path, methods={"freeze": {"size": size}})
