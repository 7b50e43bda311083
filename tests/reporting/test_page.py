"""The page in headless Chromium, on made-up results whose frames tell their own numbers."""

import base64
import io
import shutil
from dataclasses import replace
from urllib.parse import parse_qs

import numpy as np
import pytest
from PIL import Image

from memtax.media.images import write_image
from memtax.media.write import write_video
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import PerFrame, Phase, Revisit, Revisits
from memtax.store.schema import Timings
from tests.reporting.test_table import with_more_columns
from tests.support.pages import build, choose, chosen, methods_in, overflowing, ranking, settle
from tests.support.project import picture
from tests.support.stores import FRAMES, HOSTILE, add_method, add_video, camera, level, ramp

pytestmark = pytest.mark.slow

ODD_ID = "D_50% #1?é&x=1"
PLAYABLE = ["i3dm", "imported", "folder", "lossless", "array", "trimmed"]
TRUTH_FRAMES = 6


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A results folder that was moved after its report was built."""
    root = tmp_path_factory.mktemp("page")
    out = root / "results"
    imported = add_video(root / "wan" / "clip.mp4", fps=30, size=(128, 96))
    for number, frame in enumerate(ramp()):
        write_image(root / "frames" / f"{number}.png", frame)
    np.save(root / "frames.npy", ramp())
    # Task D's truth is a window of its scene's frames.
    scene = root / "casm" / "frames" / "Town"
    for number, frame in enumerate(ramp(), 9995):
        write_image(scene / f"{number}.png", frame)
    truth = {"reference_end": str(scene / "10001.png"), "reference_frames": TRUTH_FRAMES}

    def samples(ssim, seconds=None, flag=None, **fields):
        common = {"timings": Timings(load_s=1, generate_s=seconds), "camera": camera(flag, turnaround=5), **fields}
        return {
            "A_1": {"ssim": ssim + 0.1, **common},
            ODD_ID: {"ssim": ssim - 0.1, "prompt": HOSTILE, "notes": [HOSTILE], **truth, **common},
        }

    for method, lossless, found in (("i3dm", False, samples(0.5, 100)), ("lossless", True, samples(0.8, 9, "frozen"))):
        folder = add_method(out, method, found, memory=HOSTILE if lossless else "frames")
        for sample in found:
            add_video(folder / sample / "video.mp4", lossless=lossless)
    add_method(out, "imported", samples(0.7, video=str(imported), lpips=None))
    add_method(out, "folder", samples(0.4, video=str(root / "frames")))
    add_method(out, "array", samples(0.35, video=str(root / "frames.npy")))
    longer = np.concatenate([ramp(), ramp()[:3]])
    np.save(root / "longer.npy", longer)
    add_method(out, "trimmed", samples(0.3, video=str(root / "longer.npy"), trimmed_frames=3))
    add_method(out, "deleted", samples(0.2, 20))
    add_method(out, "partial", samples(0.85) | {ODD_ID: None})

    spans = {"visible": (0, 60), "disappeared": (60, 200), "reappear": (200, 242)}
    phases = {name: Phase(first=span[0], last=span[1], psnr=9, ssim=0.5, lpips=0.5) for name, span in spans.items()}
    for method, sign in (("forget", 0), ("recall", 1)):
        clips = {f"{n:03}": {"ssim": 0.5 + sign * (n - 4.4) / 50, "frames": 243, "phases": phases} for n in range(12)}
        add_method(out, method, clips, suite="memobench", demo=True)

    build(out)
    shutil.rmtree(root / "frames")
    shutil.rmtree(root / "casm")
    (root / "some where #else").mkdir()
    return out.rename(root / "some where #else" / "moved")


@pytest.fixture
def page(visit, results):
    """With only the methods that have no video to decode."""
    return visit(results / "report" / "index.html", "show=deleted&show=partial")


def greys(page, names):
    """The grey that each tile shows on the screen. Neighbouring frames are 24 levels apart."""
    tiles = page.locator("#tiles")
    picture, corner = Image.open(io.BytesIO(tiles.screenshot())).convert("L"), tiles.bounding_box()
    boxes = [page.locator(f'.tile[data-method="{name}"] canvas').bounding_box() for name in names]
    return [picture.getpixel((box["x"] - corner["x"] + 30, box["y"] - corner["y"] + 30)) for box in boxes]


def scrub(page, frame):
    page.get_by_label("Frame", exact=True).fill(str(frame))
    settle(page)


def test_every_kind_of_video_is_shown_beside_the_truth_frame_that_it_was_paired_with(visit, results):
    page = visit(results / "report" / "index.html")
    assert page.locator("#sample-name").inner_text() == ODD_ID
    # The window is frames 1 to 6 of the ramp. 4 × 5/8 is a tie, which goes to the even frame.
    for frame, truth in ((4, 3), (0, 1)):
        scrub(page, frame)
        expected = [level(truth)] + [level(frame)] * len(PLAYABLE)
        assert greys(page, ["Ground truth", *PLAYABLE]) == pytest.approx(expected, abs=5)
    page.get_by_role("button", name="Last").click()
    assert "3 more frames at the end were not scored" in page.locator("#details [data-method=trimmed]").inner_text()
    page.get_by_label("Difference").check()
    assert greys(settle(page), PLAYABLE) == pytest.approx([level(8) - level(6)] * len(PLAYABLE), abs=5)


def test_a_closure_sample_opens_on_its_scored_frame_and_differs_from_its_own_first(visit, tmp_path):
    per_frame = PerFrame(frame=[7], reference_frame=[0], ssim=[0.5])
    folder = add_method(tmp_path, "mine", {"A_1": {"per_frame": per_frame, "camera": camera(turnaround=5)}})
    add_video(folder / "A_1" / "video.mp4")
    page = visit(build(tmp_path))
    assert greys(page, ["mine"]) == pytest.approx([level(7)], abs=5)
    page.get_by_label("Difference").check()
    page.get_by_role("button", name="Turnaround").click()
    assert greys(settle(page), ["mine"]) == pytest.approx([level(5) - level(0)], abs=5)


def test_playing_goes_round_again_and_a_shorter_video_keeps_pace(visit, tmp_path):
    for method, frames in (("long", FRAMES), ("short", 5)):
        add_video(add_method(tmp_path, method, {"D_1": {"frames": frames}}) / "D_1" / "video.mp4", frames=frames)
    page = visit(build(tmp_path))
    scrub(page, 6)
    assert greys(page, ["long", "short"]) == pytest.approx([level(6), level(3)], abs=5)
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("[1, 2, 3, 4, 5].includes(+document.querySelector('#frame').value)")


def test_a_scrub_or_a_play_before_the_videos_have_loaded_is_kept(tab, visit, results, serve):
    held = []
    tab.route("**/*.mp4", lambda route: held.append(route))
    for play in (False, True):
        page = visit(f"{serve(results)}report/", "show=i3dm&show=imported", wait=False)
        page.get_by_label("Frame", exact=True).fill("2")
        if play:
            page.get_by_role("button", name="Play").click()
        while len(held) < 3:
            page.wait_for_timeout(20)
        assert page.locator("#tiles").get_attribute("aria-busy") == "true"
        while held:
            held.pop().continue_()
        if play:
            page.wait_for_function("document.querySelector('#frame').value > 2")
        else:
            assert greys(settle(page), ["i3dm", "imported"]) == pytest.approx([level(2)] * 2, abs=5)
    tab.unroute("**/*.mp4")


DRAG = """async (frames) => {
    const slider = document.querySelector("#frame");
    for (const [frame, pause] of frames) {
        slider.value = frame;
        slider.dispatchEvent(new Event("input"));
        await new Promise((resolve) => setTimeout(resolve, pause));
    }
    for (let waits = 0; waits < 2000 && document.querySelector("[aria-busy=true]"); waits++)
        await new Promise((resolve) => setTimeout(resolve, 10));
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const grey = (canvas) => (pen.drawImage(canvas, -9, -9), pen.getImageData(0, 0, 1, 1).data[1]);
    return [...document.querySelectorAll("#tiles canvas")].map(grey);
}"""


def test_quick_drags_end_on_the_sliders_frame_even_if_the_browser_presents_none(visit, tmp_path, serve):
    for method in "ab":
        add_video(add_method(tmp_path, method, {"D_1": 0.5}) / "D_1" / "video.mp4")
    build(tmp_path)
    page, random = visit(f"{serve(tmp_path)}report/"), np.random.default_rng(0)
    page.evaluate("() => { HTMLVideoElement.prototype.requestVideoFrameCallback = () => 0; }")
    for _ in range(25):
        drag = random.integers([FRAMES, 20], size=(4, 2)).tolist()
        assert page.evaluate(DRAG, drag) == pytest.approx([level(drag[-1][0])] * 2, abs=5)


def test_a_link_to_a_sample_leads_to_its_videos_or_says_that_it_is_not_there(visit, results):
    page = visit(results / "report" / "index.html", "sample=007")
    assert (page.locator("#suite").input_value(), page.locator("#sample-name").inner_text()) == (
        "demo_memobench",
        "007",
    )
    assert page.evaluate("scrollY") > 500 and 0 < page.locator("#stage").bounding_box()["y"] < 200
    page = visit(results / "report" / "index.html", "sample=A_2")
    assert "CASM has no sample “A_2”" in page.get_by_role("alert").inner_text()
    assert page.locator(".tile").count() == 0
    page.locator("#sample-list").select_option("A_1")
    assert not page.locator("#no-such-sample").is_visible() and page.locator("#sample-name").inner_text() == "A_1"


@pytest.mark.parametrize("first", [1, -4])
def test_the_page_shows_which_parts_of_a_view_came_back(visit, tmp_path, serve, first):
    frames = np.stack([picture(seed, 128, 72) for seed in range(FRAMES)])
    cells = ["9" * 6 + "." * 7 + "0" * 6] * 10
    pair = Revisit(frames=(first, 8), gain=0.5, left=0.63, away=5, kind="input", cells=cells)
    turning = replace(camera(), measured_turns=[0, 20, 40, 20, 3], commanded_turns=[0, 22, 45, 22, 0])
    fields = {
        "revisit_gain": 0.5,
        "revisits": Revisits(version=GAIN_VERSION, pairs=[pair]),
        "size": (128, 72),
        "camera": turning,
    }
    folder = add_method(tmp_path, "mine", {"A_1": fields}, revisit_gain=True)
    write_video(folder / "A_1" / "video.mp4", [frames], fps=16, lossless=False)
    build(tmp_path)
    page = visit(f"{serve(tmp_path)}report/")
    assert "Revisit gain: Of the view that left the picture" in page.locator("#verdict").inner_text()
    assert page.locator("#details .legend").inner_text().split() == ["commanded", "mine"]
    text = page.locator("#pair").inner_text()
    assert "63% of the view left the picture" in text and ("seen in the context" in text) == (first < 0)

    addresses = page.locator("#pair canvas").evaluate_all("(all) => all.map((one) => one.toDataURL())")
    drawn = [Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))) for address in addresses]
    *shown, marked = (np.array(one.convert("RGB").resize((128, 72)), float) for one in drawn)
    for own, frame in zip(shown, [first, 8][first < 0 :], strict=True):
        assert np.corrcoef(own.ravel(), frames[frame].ravel())[0, 1] > 0.93
    # With the picture taken away, each third has the colour of its cells, or none.
    tint = (marked - 0.4 * shown[0])[8:-8] / 0.6
    came_back, did_not = tint[:, 8:36].mean(axis=(0, 1)), tint[:, 92:120].mean(axis=(0, 1))
    assert came_back[2] > came_back[0] + 90 and did_not[0] > did_not[2] + 90
    assert np.array_equal(marked[:, 50:78], shown[0][:, 50:78])


def test_the_leaderboard_sorts_and_keeps_what_is_unranked_or_unmeasured_last(page):
    def sort(title):
        page.locator("#leaderboard").get_by_role("button", name=title).click()
        return ranking(page)

    best_first = ["imported", "i3dm", "folder", "array", "trimmed", "deleted"]
    assert ranking(page) == [*best_first, "partial", "lossless"]
    assert sort("SSIM") == [*reversed(best_first), "lossless", "partial"]
    assert sort("1−LPIPS") == [*best_first[1:], "imported", "partial", "lossless"]
    assert sort("Generation time")[:2] == ["deleted", "i3dm"]
    assert sort("Method") == sorted([*best_first, "partial", "lossless"])
    choose(page, "SSIM")
    choose(page, "A")
    assert ranking(page)[0] == "partial"


def test_the_address_holds_the_suite_the_task_and_the_sample(page):
    def view():
        return page.locator("#suite").input_value(), chosen(page), page.locator("#sample-name").inner_text()

    choose(page, "D")
    page.locator("#sample-list").select_option(ODD_ID)
    page.get_by_label("Suite").select_option("demo_memobench")
    choose(page, "PSNR")
    page.locator("#sample-list").select_option("007")
    page.reload()
    assert view() == ("demo_memobench", ["PSNR"], "007")
    for _ in range(3):
        page.go_back()
    page.wait_for_function("document.querySelector('#suite').value === 'casm'")
    assert view() == ("casm", ["D", "SSIM"], ODD_ID)


def test_the_address_names_the_sample_that_is_shown(page):
    def named():
        return parse_qs(page.evaluate("location.hash.slice(1)")).get("sample")

    assert named() is None
    page.locator("#sample-list option").first.click()
    assert named() == [ODD_ID]
    page.get_by_label("Find a sample").fill("quiet")
    assert named() == ["A_1"] == [page.locator("#sample-name").inner_text()]
    page.get_by_label("Find a sample").fill("")
    choose(page, "D")
    assert named() == [ODD_ID]
    page.get_by_label("Find a sample").fill("no such thing")
    assert named() is None


def test_the_papers_table_is_never_cut_off(visit, tmp_path):
    for suite in ("casm", "memobench"):
        for index, method in enumerate(("a_method_with_a_long_name", "b", "c")):
            with_more_columns(tmp_path, method, 0.3 + index / 10, suite)
    page = visit(build(tmp_path, intervals=True, published=True))
    for width in (1920, 1440, 1280, 1024, 375):
        page.set_viewport_size({"width": width, "height": 768})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert overflowing(page) == [], width


def test_text_stays_text_and_what_is_missing_is_explained(page):
    assert page.locator("#prompt").inner_text() == HOSTILE
    for place in ("#leaderboard", "#details [data-method=deleted]"):
        assert HOSTILE in page.locator(place).inner_text()
    assert page.evaluate("[window.hacked ?? null, document.scripts.length]") == [None, 2]
    assert "video.mp4 is missing" in page.locator(".tile[data-method=deleted]").inner_text()
    assert "No result: not run" in page.locator(".tile[data-method=partial]").inner_text()
    page.get_by_label("Find a sample").fill("quiet")
    assert page.locator("#sample-name").inner_text() == "A_1"
    page.get_by_label("Find a sample").fill("no such thing")
    assert page.locator("#videos").inner_text() == "No sample matches."


def test_the_charts_draw_the_stored_numbers(page):
    assert "imported net +0.200" in page.locator("[data-chart=benefit]").inner_text()
    assert page.locator("[data-chart=time] .plot title").all_text_contents() == [
        "i3dm: 0.500",
        "deleted: 0.200",
        "lossless†: 0.800",
    ]
    assert not page.locator("#banner").is_visible()
    choose(page, "1−LPIPS")
    assert "Not compared here: imported" in page.locator("[data-chart=benefit]").inner_text()

    page.get_by_label("Suite").select_option(label="Demo world (MemoBench layout)")
    assert "not CASM or MemoBench results" in page.locator("#banner").inner_text()
    assert "Benefit and tax against forget" in page.locator("[data-chart=benefit]").inner_text()
    box = "(bar) => ({ x: bar.x.baseVal.value, width: bar.width.baseVal.value })"
    bars = {name: page.locator(f"rect.{name}").evaluate(box) for name in ("benefit", "tax")}
    assert bars["benefit"]["width"] / bars["tax"]["width"] == pytest.approx(25.2 / 12, rel=0.01)
    assert bars["tax"]["x"] + bars["tax"]["width"] == pytest.approx(bars["benefit"]["x"], abs=0.1)
    assert (page.locator(".whisker").count(), page.locator("#leaderboard .interval").count()) == (3, 3)
    for chart in ("[data-chart=frames]", "#details"):
        assert [page.locator(f"{chart} .plot .{mark}").count() for mark in ("curve", "phase")] == [2, 2]
    assert "NaN" not in page.locator("main").inner_html()


def test_each_task_has_a_line_and_a_picture_of_its_path(page):
    turn, recorded = page.locator("#tasks li").all()
    assert "turns 90° right and back in 324 frames" in turn.inner_text()
    assert "Every frame is scored against the ground truth" in recorded.inner_text()
    points = np.array(turn.locator("polyline").get_attribute("points").split(","), float).reshape(-1, 2) - 32
    yaw = np.degrees(np.arctan2(points[:, 0], -points[:, 1]))
    assert [yaw[0], yaw.max(), yaw[-1]] == pytest.approx([0, 90, 0], abs=0.1)
    assert recorded.get_by_role("img").is_visible()


def test_an_unfinished_run_ranks_the_complete_and_compares_like_with_like(visit, tmp_path):
    # By the mean over whoever has a result, D_5 would be the worst, since only the weakest method has it.
    done = dict(zip([f"D_{n}" for n in range(7)], [0.3, 0.2, 0.4, 0.41, 0.42, 0.35, 0.5], strict=True))
    add_method(tmp_path, "done", done)
    for method, ssim in (("half", 0.9), ("other", 0.8)):
        add_method(tmp_path, method, {sample: ssim if sample < "D_4" else None for sample in done})
    page = visit(build(tmp_path))
    assert ranking(page) == ["done", "half", "other"]
    assert methods_in(page, "#leaderboard tr:has(.tag)") == ["half", "other"]
    assert page.locator("#verdict .headline").inner_text().startswith("Memory was not measured: ")
    assert "done is the only method ranked" in page.locator("#verdict").inner_text()
    assert page.locator("#other-lead").inner_text().startswith("done") and page.locator("#table-notice").is_hidden()
    assert page.locator("#paper .place-1").count() == 0
    listed = page.locator("#sample-list option")
    assert [text.split() for text in listed.all_inner_texts()] == [
        [f"{done[sample]:.3f}", sample] for sample in sorted(done, key=done.get)
    ]

    page.get_by_role("switch", name="Shared samples only").check()
    assert "They count all samples" in page.locator("#table-notice").inner_text()
    assert (ranking(page), page.locator("#leaderboard .tag").count()) == (["half", "other", "done"], 0)
    assert "4/4\t\n0.328" in page.locator("#leaderboard tr[data-method=done]").inner_text().replace("\n\t", "\t")
    assert [text.split()[0] for text in listed.all_inner_texts()] == ["0.633", "0.667", "0.700", "0.703", *"–––"]


def test_eight_long_names_that_begin_and_end_alike_can_be_told_apart(visit, tmp_path):
    names = [f"wan2_1_14b_memory_ablation_layers_{n}_checkpoint_000500_ema" for n in range(8)]
    for index, name in enumerate(names):
        add_video(add_method(tmp_path, name, {"D_1": index / 10}) / "D_1" / "video.mp4")
    page = visit(build(tmp_path))
    for place in ("#leaderboard", "[data-chart=benefit]", "[data-chart=frames]", "#tiles", "#picker", "#paper"):
        assert [name for name in names if name not in page.locator(place).inner_text()] == [], place
    signs = page.locator("#leaderboard .key").evaluate_all("(all) => all.map((one) => one.innerHTML)")
    assert len(set(signs)) == 8
    assert page.locator("#stage").bounding_box()["height"] + page.locator("header").bounding_box()["height"] <= 768
    for width in (1366, 1024, 375):
        page.set_viewport_size({"width": width, "height": 768})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert overflowing(page) == []


def test_a_release_with_nothing_but_scores_opens(visit, tmp_path):
    for method, ssim in (("I3DM", 0.6), ("hydra", 0.3)):
        (tmp_path / f"release/res_casm_test_{method}").mkdir(parents=True)
        (tmp_path / f"release/res_casm_test_{method}/per_sample.csv").write_text(f"id,ssim\nA_x,{ssim}\nD_y,{ssim}\n")
    (tmp_path / "release/res_memobench_hydra").mkdir()
    (tmp_path / "release/res_memobench_hydra/summary.csv").write_text(
        "split,ssim\noverall,0.355\nreal,0.4\nsynthetic,0.3\n"
    )
    page = visit(build(tmp_path / "release", out=tmp_path / "page"))
    assert (ranking(page), page.locator("#suite option").first.inner_text()) == (["i3dm", "hydra"], "CASM, as released")
    assert "not measured by memtax" in page.locator("#banner").inner_text()
    assert "LPIPS was not measured: the release does not give it" in page.locator("#distrust").inner_text()
    assert "The release has no video" in page.locator(".tile[data-method=hydra]").inner_text()
    page.get_by_role("button", name="Play").click()
    page.get_by_label("Suite").select_option(label="MemoBench, as released")
    assert "0.355" in page.locator("#leaderboard").inner_text()
    assert "those of its own summary" in page.locator("#distrust").inner_text()
    choose(page, "real")
    assert "0.400" in page.locator("#leaderboard").inner_text()


def test_a_run_with_no_result_yet_opens(visit, tmp_path):
    add_method(tmp_path, "mine", {"D_1": None})
    page = visit(build(tmp_path))
    assert "no sample has a result" in page.locator("#verdict").inner_text()
    assert "mine is not ranked: it has not been run" in page.locator("#verdict").inner_text()
