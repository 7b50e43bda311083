"""The report on 2,400 results: `pytest speed/test_report.py` on an idle machine."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from speed.processes import run_python
from tests.support import large_store as large

Say = Callable[[str], None]

BUILD = "import sys, memtax; memtax.report(sys.argv[1])"
MOST_REBUILD_S = 8
MOST_OPEN_S = 1.2


@pytest.fixture(scope="module")
def results(tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("report") / "results"
    large.main(out)
    return out


def test_building(results: Path, say: Say) -> None:
    first = run_python("-c", BUILD, results)
    again = min(run_python("-c", BUILD, results).cpu_seconds for _ in range(3))
    scores = next(results.glob("res_memobench_*/real_0/metrics.json"))
    scores.write_text(json.dumps(json.loads(scores.read_text()) | {"ssim": 0.9, "psnr": 30, "lpips": 0.1}))
    changed = run_python("-c", BUILD, results)
    say(f"CPU seconds: first {first.cpu_seconds:.1f}, again {again:.1f}, after a new score {changed.cpu_seconds:.1f}")
    assert again <= MOST_REBUILD_S


def test_opening(results: Path, say: Say) -> None:
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    run_python("-c", BUILD, results)
    page, seconds = results / "report" / "index.html", []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-background-networking"]
        )
        for _ in range(3):
            tab = browser.new_page(viewport={"width": 1366, "height": 768})
            session = tab.context.new_cdp_session(tab)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            tab.goto(page.as_uri(), wait_until="domcontentloaded")
            assert tab.locator("#leaderboard tbody tr").count() == large.METHODS
            metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
            seconds.append(metrics["TaskDuration"])
            tab.close()
        browser.close()
    say(f"The {page.stat().st_size / 1e6:.0f} MB page is drawn after {min(seconds):.2f} s of its thread's CPU time")
    assert min(seconds) <= MOST_OPEN_S
