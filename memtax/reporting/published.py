"""The table that the paper printed."""

from __future__ import annotations

import csv
from functools import cache
from pathlib import Path

from memtax.analysis.leaderboard import PUBLISHED
from memtax.analysis.means import ALL
from memtax.config.scaffold import scaffold_root
from memtax.metrics.scores import METRICS
from memtax.store.layout import MethodResults
from memtax.store.schema import Manifest, MethodInfo, ScoringInfo

PAPER_COLUMNS = ("ssim", "lpips")
"""Those of the paper's main table."""
PUBLISHED_SAMPLES = {"casm": 36, "memobench": 90}
PUBLISHED_DIGITS = {"casm": {"psnr": 2, "ssim": 3, "lpips": 3}, "memobench": {"psnr": 1, "ssim": 3, "lpips": 3}}
PUBLISHED_NOTE = (
    "Published figures are from Memory Tax (He et al., 2026, arXiv 2610.34073), and were not measured here. They are "
    "means over 36 CASM samples and 90 of MemoBench's 360 clips, so their sample list and scoring may differ."
)


@cache
def published_rows() -> dict[str, dict[str, str]]:
    """Each baseline's memory form, and its figures under names such as `casm_ssim`, in the paper's order."""
    with (scaffold_root() / "fixtures" / "paper.csv").open(encoding="utf-8", newline="") as file:
        return {row["method"]: row for row in csv.DictReader(file)}


def published_means(suite: str, method: str) -> dict[str, float]:
    row = published_rows()[method]
    lpips = 1 - float(row[f"{suite}_one_minus_lpips"])
    return {"psnr": float(row[f"{suite}_psnr"]), "ssim": float(row[f"{suite}_ssim"]), "lpips": lpips}


def published_results(suite: str, method: str, name: str) -> MethodResults:
    """A baseline's figures under a display name, in the shape of a release that has only its summary."""
    scoring = ScoringInfo(profile=PUBLISHED, metrics=list(METRICS), camera_check=False)
    info = MethodInfo(kind="released")
    manifest = Manifest(suite=suite, method=name, settings_key=PUBLISHED, method_info=info, scoring=scoring, samples=[])
    means, counts = {ALL: published_means(suite, method)}, {ALL: PUBLISHED_SAMPLES[suite]}
    return MethodResults(Path(), manifest, {}, {}, stated=means, stated_counts=counts)
