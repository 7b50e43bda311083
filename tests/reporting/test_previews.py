"""The page in headless Chromium, on four real models' videos of a real clip, scored by a real run."""

import csv
import os
import shutil
from unittest import mock

import av
import numpy as np
import pytest

from tests.support.pages import build, choose, chosen, methods_in, overflowing, page_data, ranking, settle
from tests.support.project import MAE, Project

pytestmark = pytest.mark.slow

MODELS = ["lingbot", "ltxvideo", "svc", "wan"]
CLIP = "007"
GRID = (16, 8)

# At each change of the screen, the frame that the page names and the brightness of each tile on a coarse grid.
WATCH = """([across, down]) => {
    const pen = new OffscreenCanvas(320, 176).getContext("2d", { willReadFrequently: true });
    const grid = (canvas) => {
        pen.drawImage(canvas, 0, 0, pen.canvas.width, pen.canvas.height);
        const { data: pixels, width, height } = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
        const sums = new Float64Array(across * down);
        const cell = (x, y) => Math.floor((y * down) / height) * across + Math.floor((x * across) / width);
        for (let y = 0; y < height; y++)
            for (let x = 0; x < width; x++) sums[cell(x, y)] += pixels[4 * (y * width + x) + 1];
        return [...sums];
    };
    window.seen = [];
    const position = document.querySelector("#position");
    const tiles = [...document.querySelectorAll(".tile canvas")];
    const look = () => seen.push([+position.textContent.split(" ")[1], tiles.map(grid)]);
    new MutationObserver(look).observe(position, { childList: true });
}"""


@pytest.fixture(scope="module")
def project(real_data, tmp_path_factory):
    project, previews = Project(tmp_path_factory.mktemp("previews")), real_data / "memobench-previews"
    for model in MODELS:
        (project.folder / model).mkdir()
        shutil.copyfile(previews / "generated" / model / f"{CLIP}.mp4", project.folder / model / f"{CLIP}.mp4")
    shutil.copytree(previews / "dataset", project.folder / "data", ignore=shutil.ignore_patterns("020"))
    (project.folder / "mine.py").write_text(MAE)
    project.configure(
        data={"memobench": "data"},
        methods={model: {"videos": model} for model in MODELS},
        metrics=["ssim", "mae"],
        custom_metrics={"mae": {"function": "mine.py:mae", "better": "lower"}},
        camera_check=True,
    )
    project.run()
    build(project.out)
    return project


@pytest.fixture
def page(visit, project):
    """With one model's video, since decoding them is most of what opening the page costs."""
    return visit(project.out / "report" / "index.html", "show=ltxvideo")


def test_it_opens_with_who_leads_and_what_to_distrust(page, real_data):
    with (real_data / "memobench-previews" / "expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if [*row.values()][::3][:2] == [CLIP, "all"]]
    ssim = {row["method"]: float(row["ssim"]) for row in rows if row["profile"] == "memtax"}
    page.locator("#distrust summary").click()
    verdict, distrust = (page.locator(place).inner_text() for place in ("#verdict", "#distrust"))
    assert f"svc leads on SSIM, with {ssim['svc']:.3f}" in verdict
    assert f"over lingbot is {ssim['svc'] - ssim['lingbot']:.3f}" in verdict and "too few scenes" in verdict
    assert "ltxvideo: Frame 0 is a crop from the middle of the input" in distrust
    assert "LPIPS was not measured: it is not in the config's metrics" in distrust
    assert "Every frame is scored against the ground truth" in page.locator("#tasks").inner_text()

    # This model's camera stands still, and nothing may show its score without saying so.
    assert "ltxvideo is not ranked: most of its videos do not move" in verdict
    assert "ltxvideo: the camera did not follow its path in 1 of 1 samples (1 frozen)" in distrust
    for place in ("[data-chart=benefit]", "[data-chart=frames]", "#paper"):
        text = page.locator(place).inner_text()
        assert "ltxvideo†" in text and "† ltxvideo is not ranked: most of its videos do not move" in text, place
    for place in ("#leaderboard tr", ".tile", "#details tr"):
        assert "frozen" in page.locator(place, has_text="ltxvideo").inner_text(), place

    choose(page, "mae")
    errors = page.locator("#leaderboard tbody [data-title^=mae]").all_inner_texts()
    assert ranking(page)[-2:] == ["ltxvideo", "still"] and errors[:3] == sorted(errors[:3], key=float)
    assert f"{ranking(page)[0]} leads on mae" in page.locator("#verdict").inner_text()


def test_the_videos_and_the_truth_fit_one_screen_and_stay_in_step_on_a_busy_machine(visit, project, serve):
    def signs(grids):
        """Less their mean and scale, which depend on the browser's colour conversion."""
        grids = np.asarray(grids, float).reshape(len(grids), -1)
        return (grids - grids.mean(1, keepdims=True)) / grids.std(1, keepdims=True)

    def decoded(path):
        with av.open(path) as video:
            small = [frame.to_ndarray(format="rgb24", width=320, height=176)[..., 1] for frame in video.decode(video=0)]
        return signs([frame.reshape(GRID[1], 22, GRID[0], 20).mean((1, 3)) for frame in small])

    sources = [f"data/Real/{CLIP}/{CLIP}.mp4", *(f"{model}/{CLIP}.mp4" for model in MODELS)]
    videos = [decoded(project.folder / source) for source in sources]
    page = visit(f"{serve(project.out)}report/")
    assert methods_in(page, ".tile") == ["Ground truth", *MODELS]
    for height in (768, 650):
        page.set_viewport_size({"width": 1366, "height": height})
        page.evaluate(
            "new Promise(requestAnimationFrame).then(() => document.querySelector('#stage').scrollIntoView())"
        )
        top = page.locator("header").bounding_box()["height"]
        for part in page.locator(".tile, #picker, .transport").all():
            box = part.bounding_box()
            assert top <= box["y"] and box["y"] + box["height"] <= height and box["width"] > 200
    page.get_by_label("Frame", exact=True).fill("14")
    settle(page).evaluate(WATCH, GRID)
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("seen.length > 3")
    # One decoder falls behind, and the page's own thread is held up, as when other work takes the processor.
    before = page.evaluate(
        """async () => {
            const late = stage.player.videos[2].video;
            late.pause();
            late.play = () => Promise.resolve();
            await new Promise((resolve) => setTimeout(resolve, 700));
            delete late.play;
            for (const end = performance.now() + 400; performance.now() < end; );
            return seen.length;
        }"""
    )
    page.wait_for_function(f"seen.length > {before + 10}")
    page.get_by_role("button", name="Pause").click()
    seen = settle(page).evaluate("seen")
    telling = 0
    for frame, grids in seen:
        for video, shown in zip(videos, signs(grids), strict=True):
            errors = np.abs(video - shown).mean(1)
            near = errors[max(frame - 1, 0) : frame + 2].min()
            # Where a picture hardly changes, other frames fit as well.
            assert near <= errors.min() + 0.004, (frame, errors.argmin())
            telling += errors[frame - 3] > near + 0.004
    assert telling > len(seen)


def test_the_address_holds_the_metric_and_the_methods_shown(page, visit):
    def view():
        return chosen(page), methods_in(settle(page), ".tile"), ranking(page)

    first = view()
    choose(page, "mae")
    page.locator("#picker").get_by_label("lingbot").check()
    second, address = view(), page.url
    assert second[:2] == (["mae"], ["Ground truth", "lingbot", "ltxvideo"])
    page.evaluate("history.go(-2)")
    page.wait_for_function("document.querySelector('#metric').value === 'ssim'")
    assert view() == first
    visit(*address.split("#"))
    assert view() == second


def test_it_can_be_read_at_three_widths_in_both_themes_and_used_from_the_keyboard(page):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    page.locator("#settings summary").click()
    for width, theme in ((1366, "light"), (1024, "dark"), (375, "dark")):
        page.set_viewport_size({"width": width, "height": 768})
        page.emulate_media(color_scheme=theme)
        page.evaluate("new Promise(requestAnimationFrame)")
        assert overflowing(page) == []
        corner = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)")
        assert (max(corner) < 60) == (theme == "dark")
        if width != 1024:
            found = axe.run(page)
            assert found.violations_count == 0, found.generate_report()

    page.set_viewport_size({"width": 1366, "height": 768})
    page.locator("#suite").focus()
    reached = []
    while "play" not in reached:
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.id"))
        if key := {"metric": "ArrowDown", "show-3": "Space"}.get(reached[-1]):
            page.keyboard.press(key)
    assert {"sort-method", "sample-list"} < set(reached) and len(reached) < 40
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    assert settle(page).locator("#position").inner_text() == "frame 1"
    assert "leads on mae" in page.locator("#verdict").inner_text() and "wan" in methods_in(page, ".tile")


def test_a_standalone_report_is_whole_and_its_table_is_readable(project, visit, run, serve, tmp_path):
    with mock.patch("memtax.reporting.chart_files.draw"):
        said = run("report", project.out, "--standalone", tmp_path / "made").stdout
    files = [path for path in (tmp_path / "made").rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() for path in files) and sum(path.suffix == ".mp4" for path in files) == 5
    assert f"{sum(path.stat().st_size for path in files) / 1e6:.1f} MB in {len(files)} files" in said
    sent = (tmp_path / "made").rename(tmp_path / "sent")
    away = project.folder.rename(tmp_path / "away")
    try:
        page = visit(sent / "index.html", "show=wan")
        assert page.locator(".tile canvas").count() == 2
    finally:
        away.rename(project.folder)
    page.get_by_role("link", name="Markdown").click()
    assert "mae ↓" in page.locator("body").inner_text()
    assert page.evaluate("document.characterSet") == "UTF-8"


def test_an_overwritten_video_is_marked_and_not_played_beside_the_old_score(project, visit, run, tmp_path):
    video = project.folder / "wan" / f"{CLIP}.mp4"
    scored, status = video.read_bytes(), video.stat()
    try:
        video.write_bytes((project.folder / "svc" / f"{CLIP}.mp4").read_bytes())
        os.utime(video, ns=(status.st_atime_ns, status.st_mtime_ns))
        page = visit(build(project.out), "show=wan")
        assert "wan's video of 007 has changed since it was scored" in page.locator("#distrust").inner_text()
        assert "changed since it was scored" in page.locator(".tile[data-method=wan] figcaption").inner_text()
        assert page.locator(".tile[data-method=wan] canvas").count() == 0
        refusal = run("figure", project.out, "--sample", CLIP, "-o", tmp_path / "strip.png").exception
        assert f"{video} has changed since it was scored" in str(refusal)
    finally:
        video.write_bytes(scored)
    assert page_data(build(project.out))["datasets"][0]["changed"] == []
