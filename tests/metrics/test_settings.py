import os

import pytest

from memtax.core.cpus import thread_share
from memtax.core.errors import ConfigError
from memtax.metrics.settings import Scoring, definition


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


def test_threads_divide_within_the_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    assert thread_share() == 1
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    assert [thread_share(workers) for workers in (1, 4, 32)] == [16, 4, 1]
