"""Several seeds, sweeps, and smoke tests."""

import json

import numpy as np
import pytest

import memtax
from tests.support.project import TOY

FORGETS = TOY | {"options": {"checkpoint": "weights.pt"}}


@pytest.mark.slow
def test_seeds_are_kept_apart_and_summarised_together(project):
    (project.folder / "weights.pt").write_text("forget")
    methods = {"toy": FORGETS, "once": TOY | {"seed": 7}}
    project.configure(methods=methods, seeds=[42])
    project.run()
    first, header = project.metrics()["ssim"], list(project.summary()[0])
    assert "ssim_sd" not in header and not list(project.out.rglob("seed_*"))

    project.configure(methods=methods, seeds=[42, 43, 44])
    ran = project.run("-n", "2", "--memtax-save-baseline=saved.json")
    assert (
        "4 generated, 0 scored from existing videos, 4 reused" in ran and "test_case[toy-OV_s0-seed43]" in ran.cases()
    )
    scores = np.array(
        [[project.metrics(f"OV_s{i}/{seed}")["ssim"] for i in (0, 1)] for seed in ("", "seed_43", "seed_44")]
    )
    row = project.summary()[0]
    assert scores[0, 0] == first and len(set(scores.ravel())) == 6
    assert [float(row["ssim"]), float(row["ssim_sd"])] == pytest.approx([scores.mean(), scores.mean(1).std(ddof=1)])
    assert f"{scores.mean():.3f} ± {scores.mean(1).std(ddof=1):.3f}" in ran
    assert [row["seed"] for row in project.summary(name="per_sample.csv")] == ["42", "43", "44"] * 2

    [effect] = [one for one in memtax.compare(project.out, reference="once")[0].effects[:2] if one.metric == "ssim"]
    theirs = [project.metrics(f"OV_s{index}", "once")["ssim"] for index in (0, 1)]
    assert effect.net.value == pytest.approx(scores.mean() - np.mean(theirs))
    half_gap = np.mean([abs(scores[a] - scores[b]) / 2 for a, b in ((0, 1), (0, 2), (1, 2))])
    assert effect.seed_noise == pytest.approx(half_gap * np.sqrt((1 / 3 + 1) / 2))

    # Some seed is below the mean, and a gate on the mean must not mind.
    rule = {"method": "toy", "scope": "case", "min_ssim": scores.mean(0).min() - 1e-9}
    exact = {"case": {"ssim": 0}, "mean": {"ssim": 0}}
    project.configure(methods=methods, seeds=[44, 42, 43], threshold=[rule], baseline="saved.json", tolerance=exact)
    ran = project.run()
    assert "0 generated" in ran and "mean[casm-toy-OV_s0]" in ran.cases()
    assert project.metrics()["ssim"] == scores[2, 0] and project.metrics("OV_s0/seed_42")["ssim"] == first

    project.configure(methods=methods, seeds=[44, 42, 43, 45], threshold=[rule | {"scope": "mean"}])
    ran = project.run("-k", "OV_s0", CI="true", status=1)
    assert "1 generated" in ran and "is not judged" in ran
    assert "lacks OV_s1: seed 45: not run" in project.memtax("summarize")


def test_a_sweep_makes_a_method_for_each_value(project):
    for name in ("forget", "remember"):
        (project.folder / f"ckpt/{name}.pt").parent.mkdir(exist_ok=True)
        (project.folder / f"ckpt/{name}.pt").write_text(name)
    sweep = {"checkpoint": ["ckpt/forget.pt", "ckpt/remember.pt"]}
    project.configure({"sweep": sweep}, threshold=[{"method": "toy", "min_ssim": 0.5}])
    assert "3 passed" in project.run("-k", "checkpoint_remember")
    assert list(project.run("--memtax-method=toy", status=1).failures()) == ["mean[casm-toy_checkpoint_forget-all]"]
    made = project.metrics(method="toy_checkpoint_forget")["provenance"]["method"]
    assert made["sweep"] == {"of": "toy", "values": {"checkpoint": "ckpt/forget.pt"}}


def test_a_limit_takes_the_first_samples_and_passes_no_mean(project):
    with (project.folder / "conftest.py").open("a") as file:
        file.write("def pytest_memtax_result(reused, video):\n    print('hook', reused, video)\n")
    project.configure(methods={"toy": TOY, "twin": TOY}, threshold=[{"min_ssim": 0.1}])
    ran = project.run("--memtax-limit=1", "--memtax-list=cases.json", "-s")
    assert json.loads((project.folder / "cases.json").read_text()) == ["casm/toy/OV_s0", "casm/twin/OV_s0"]
    assert "2 passed, 2 skipped" in ran and f"hook False {project.sample() / 'video.mp4'}" in ran
    assert "Name (time in" not in ran
