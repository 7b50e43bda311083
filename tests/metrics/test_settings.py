import os

import pytest

from memtax.errors import ConfigError
from memtax.metrics import settings
from memtax.metrics.settings import Scoring, definition, thread_share


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"profile": "MemoBench"}, "Did you mean 'memobench'"),
        ({"metrics": ("psnr", "lpip")}, "Did you mean 'lpips'"),
        ({"metrics": ()}, "one or more of psnr, ssim, lpips"),
        ({"metrics": "psnr"}, "must be a list"),
        ({"kernels": "slow"}, "fast, reference"),
        ({"device": "gpu"}, "cuda:N"),
        ({"device": "cuda:01"}, "cuda:N"),
        ({"threads": 0}, "at least 1"),
        ({"threads": 1.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(choice, message):
    with pytest.raises(ConfigError, match=message):
        Scoring(**choice)


def test_the_order_of_metrics_does_not_matter():
    assert Scoring(metrics=["ssim", "psnr", "ssim"]) == Scoring(metrics=("psnr", "ssim"))


def test_the_definition_follows_what_shapes_a_score_and_nothing_else(tmp_path, monkeypatch):
    first, copy = tmp_path / "first.pth", tmp_path / "copy.pth"
    first.write_bytes(b"weights")
    copy.write_bytes(b"weights")
    monkeypatch.setenv("MEMTAX_ALEXNET", str(first))
    usual = definition(Scoring())
    assert definition(Scoring(kernels="reference", device="cuda", threads=3)) == usual
    other = definition(Scoring("memobench"))
    assert {key for key in usual if usual[key] != other[key]} == {"resize", "ssim", "psnr_cap"}

    monkeypatch.setenv("MEMTAX_ALEXNET", str(copy))
    assert definition(Scoring()) == usual
    copy.write_bytes(b"other weights")
    assert definition(Scoring()) != usual
    copy.unlink()
    assert "alexnet_sha256" not in definition(Scoring(metrics=("psnr", "ssim")))


@pytest.mark.parametrize(
    ("groups", "files", "shares"),
    [
        (None, {}, [16, 4, 1]),
        ("0::/job/step", {"job/step/cpu.max": "max 100000"}, [16, 4, 1]),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "800000 100000"}, [8, 2, 1]),
        ("0::/", {"cpu.max": "50000 100000"}, [1, 1, 1]),
        ("0::/", {"cpu.max": "6400000 100000"}, [16, 4, 1]),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, [16, 4, 1]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/abc",
            {"cpu,cpuacct/cpu.cfs_quota_us": "1200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [12, 3, 1],
        ),
    ],
)
def test_threads_divide_within_the_affinity_and_the_quota(tmp_path, monkeypatch, groups, files, shares):
    for name, text in {**files, **({"own": groups} if groups else {})}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(settings, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(settings, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))
    assert [thread_share(workers) for workers in (1, 4, 32)] == shares
