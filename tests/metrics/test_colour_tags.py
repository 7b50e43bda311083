"""MemoBench's evaluator pins an OpenCV that reads every video as BT.601."""

import numpy as np
import pytest

import memtax
from tests.support.videos import BT709, encode, scene


def test_only_the_memobench_profile_ignores_a_bt709_tag(tmp_path):
    def tag(container, stream):
        stream.colorspace = BT709

    # The two files hold the same numbers, and only one says that they are BT.709.
    plain, tagged = encode(tmp_path / "plain.mp4", scene()), encode(tmp_path / "tagged.mp4", scene(), prepare=tag)
    truth = np.ascontiguousarray(scene()[:, ::-1])
    for profile, same in (("memobench", True), ("memtax", False)):
        a, b = memtax.score([plain, tagged], truth, profile=profile, metrics=["psnr"])
        c, d = (memtax.score(truth, one, profile=profile, metrics=["psnr"]) for one in (plain, tagged))
        assert (a.psnr == pytest.approx(b.psnr, abs=1e-3), c.psnr == pytest.approx(d.psnr, abs=1e-3)) == (same, same)
