"""The page in headless Chromium, opened from a results folder that was moved after the report was built."""

import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from memtax.media.images import write_image
from memtax.metrics.scores import Phase
from memtax.reporting.build import report
from memtax.store.schema import Timings
from tests.report.stores import FRAMES, HOSTILE, add_method, add_video, camera, level, ramp

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ODD_ID = "D_50% #1?é"
PLAYABLE = ["i3dm", "imported", "folder", "lossless"]
SETTLED = "!document.querySelector('[aria-busy=true]')"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    out = root / "results"
    imported = add_video(root / "wan" / "clip.mp4", fps=30, size=(128, 96))
    for number, frame in enumerate(ramp()):
        write_image(root / "frames" / f"{number}.png", frame)
    truth = add_video(root / "truth.mp4", frames=3)

    def samples(ssim, seconds=None, flag=None, **fields):
        common = {"timings": Timings(generate_s=seconds), "camera": camera(flag, turnaround=5), **fields}
        return {
            "A_1": {"ssim": ssim + 0.1, **common},
            ODD_ID: {"ssim": ssim - 0.1, "prompt": HOSTILE, "reference_end": str(truth), "notes": [HOSTILE], **common},
        }

    for method, lossless, found in (("i3dm", False, samples(0.5, 100)), ("lossless", True, samples(0.3, 9, "frozen"))):
        folder = add_method(out, method, found, memory=HOSTILE if lossless else "frames")
        for sample in found:
            add_video(folder / sample / "video.mp4", lossless=lossless)
    add_method(out, "imported", samples(0.7, video=str(imported), lpips=None))
    add_method(out, "folder", samples(0.4, video=str(root / "frames")))
    add_method(out, "deleted", samples(0.2, 20))
    add_method(out, "partial", samples(0.85) | {ODD_ID: None})

    spans = {"visible": (0, 60), "disappeared": (60, 200), "reappear": (200, 242)}
    phases = {name: Phase(first=span[0], last=span[1], psnr=9, ssim=0.5, lpips=0.5) for name, span in spans.items()}
    for method, sign in (("forget", 0), ("recall", 1)):
        clips = {f"{n:03}": {"ssim": 0.5 + sign * (n - 4.4) / 50, "frames": 243, "phases": phases} for n in range(12)}
        add_method(out, method, clips, suite="memobench", demo=True)

    report(out)
    shutil.rmtree(root / "frames")
    truth.unlink()
    (root / "some where #else").mkdir()
    return out.rename(root / "some where #else" / "moved")


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(viewport={"width": 1400, "height": 1000})
        browser.close()


@pytest.fixture
def page(tab, results):
    """The open page. Anything on the console, or any request that leaves the machine, fails the test."""
    faults = []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith(local) or faults.append(request.url),
    }
    local = (results.as_uri(), "data:", "blob:", "http://127.0.0.1:")
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto((results / "report" / "index.html").as_uri())
    tab.wait_for_function(SETTLED)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def choose(page, name):
    page.locator("nav").get_by_role("button", name=name, exact=True).click()
    page.wait_for_function(SETTLED)


def ranking(page):
    return page.locator("#leaderboard tbody th").all_inner_texts()


def assert_stills(page, target):
    """The greys on the screen tell which frames were drawn. Neighbouring frames are 24 levels apart."""
    picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("L")
    for method in PLAYABLE:
        centres = page.locator(f".card[data-method={method}] canvas").evaluate_all(
            """(all) => all.map((one) => one.getBoundingClientRect())
                .map((box) => [box.x + box.width / 2 + scrollX, box.y + box.height / 3 + scrollY].map(Math.round))"""
        )
        expected = [level(0), level(5), level(FRAMES - 1), level(FRAMES - 1) - level(target)]
        assert [picture.getpixel(tuple(centre)) for centre in centres] == pytest.approx(expected, abs=5), method


def test_every_kind_of_video_plays_and_gives_the_right_stills(page):
    assert page.locator("#sample h3").inner_text() == ODD_ID
    assert_stills(page, target=2)
    assert page.locator("video").count() == len(PLAYABLE)
    page.get_by_role("button", name="Play all").click()
    page.wait_for_function(
        "[...document.querySelectorAll('video')].every((v) => v.played.length && v.played.end(0) > v.duration / 2)"
    )
    page.get_by_label("Frame", exact=True).fill("7")
    shown = page.locator("video").evaluate_all("(all) => all.map((v) => v.paused && v.currentTime / v.duration)")
    assert [int(part * FRAMES) for part in shown] == [7] * len(PLAYABLE)

    page.locator("#sample-list").select_option("A_1")
    page.wait_for_function(SETTLED)
    assert_stills(page, target=0)


def test_the_stills_are_right_from_a_server_that_cannot_send_ranges(page, results):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=results)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/report/")
            page.wait_for_function(SETTLED)
            assert_stills(page, target=2)
        finally:
            server.shutdown()


def test_the_leaderboard_sorts_and_keeps_what_is_unranked_or_unmeasured_last(page):
    def sort(title):
        page.locator("#leaderboard").get_by_role("button", name=title).click()
        return ranking(page)

    best_first = ["imported", "i3dm", "folder", "lossless", "deleted"]
    assert ranking(page) == [*best_first, "partial †"]
    assert sort("SSIM") == [*reversed(best_first), "partial †"]
    assert sort("1−LPIPS") == [*best_first[1:], "imported", "partial †"]
    assert sort("Time a sample")[:3] == ["lossless", "deleted", "i3dm"]
    assert sort("Camera flags")[0] == "lossless"
    assert sort("Method") == sorted([*best_first, "partial †"])
    for words in ("1/2", "2 frozen", "partial is not ranked", "too few scenes"):
        assert words in page.locator("#leaderboard").inner_text()
    choose(page, "A")
    assert ranking(page)[0] == "partial"


def test_text_stays_text_and_what_is_missing_is_explained(page):
    assert page.locator(".prompt").inner_text() == HOSTILE
    for place in ("#leaderboard", "#paper", ".card[data-method=i3dm]"):
        assert HOSTILE in page.locator(place).inner_text()
    assert page.evaluate("[window.hacked ?? null, document.scripts.length]") == [None, 2]
    assert "video.mp4 is missing" in page.locator(".card[data-method=deleted]").inner_text()
    assert "No result: not run" in page.locator(".card[data-method=partial]").inner_text()
    page.get_by_label("Find a sample").fill("quiet")
    assert page.locator("#sample h3").inner_text() == "A_1"
    page.get_by_label("Find a sample").fill("no such thing")
    assert page.locator("#sample").inner_text() == "No sample matches."


def test_the_charts_draw_the_stored_numbers(page):
    assert "net +0.200" in page.locator("#effects [data-method=imported]").text_content()
    assert page.locator("#speed circle").all_text_contents() == [
        "deleted: 0.200 in 20 s",
        "i3dm: 0.500 in 100 s",
        "lossless: 0.300 in 9 s",
    ]
    assert not page.locator("#demo").is_visible()
    choose(page, "1−LPIPS")
    assert "Not compared here: imported" in page.locator("#effects").inner_text()

    choose(page, "Demo world (MemoBench layout)")
    assert page.locator("#demo").is_visible()
    assert "forget is the reference" in page.locator("#effects").inner_text()
    bars = {name: page.locator(f"#effects rect.{name}").bounding_box() for name in ("benefit", "tax")}
    assert bars["benefit"]["width"] / bars["tax"]["width"] == pytest.approx(25.2 / 12, rel=0.01)
    assert bars["tax"]["x"] + bars["tax"]["width"] == pytest.approx(bars["benefit"]["x"], abs=0.1)
    assert (page.locator("#effects .whisker").count(), page.locator("#leaderboard .interval").count()) == (3, 3)
    for chart in ("#timeline", "#sample"):
        assert [page.locator(f"{chart} .{mark}").count() for mark in ("curve", "chunk", "phase")] == [2, 2, 2]
    assert "NaN" not in page.locator("main").inner_html()
