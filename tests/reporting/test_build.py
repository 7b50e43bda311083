"""What `report` writes, read without a browser."""

import hashlib
import html
import re
import shutil
from fractions import Fraction
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import av
import numpy as np
import pytest

import memtax
from memtax.core.errors import ConfigError
from memtax.media.read import count_frames
from memtax.metrics.catalog import BUILT_IN
from memtax.metrics.scores import PerFrame, Phase
from memtax.reporting import media
from memtax.reporting.figure import figure
from memtax.reporting.paths import without_paths
from memtax.store.layout import MANIFEST, NOTICE, write_problem, write_record
from memtax.store.schema import Manifest, ManifestEntry, Notice, Sweep, TaskInfo
from tests.support.pages import build as report
from tests.support.pages import charts_of, page_data
from tests.support.stores import FRAMES, add_method, add_video, ramp


def videos(page):
    return {sample["id"]: sample["runs"][0]["video"] for sample in page_data(page)["datasets"][0]["samples"]}


def file_of(page, video):
    return page.parent / unquote(video["url"])


def lossless_store(out, scores):
    folder = add_method(out, "mine", scores)
    for sample in scores:
        add_video(folder / sample / "video.mp4", lossless=True)
    return folder


def test_the_command_writes_the_page_and_the_table_and_leaves_the_results_alone(tmp_path, run):
    folder = add_method(tmp_path, "mine", {"A_1": 0.5})
    add_video(folder / "A_1" / "video.mp4")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    outcome = run("report", tmp_path, "--published")
    assert outcome.exit_code == 0
    assert str(tmp_path / "report" / "index.html") in outcome.stdout
    assert {path.name for path in (tmp_path / "report").iterdir()} == {
        "index.html",
        "charts",
        "media",
        "methods.md",
        *(f"table.{suffix}" for suffix in ("md", "csv", "tex")),
    }
    assert "0.704" in (tmp_path / "report" / "table.tex").read_text()
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_reference_is_i3dm_or_the_one_asked_for_or_one_that_the_page_names(tmp_path):
    def chosen(**options):
        dataset = page_data(report(tmp_path, **options))["datasets"][0]
        return dataset["reference"], dataset["whyReference"]

    for method in ("alpha", "forget"):
        add_method(tmp_path, method, {"D_1": 0.5})
    assert chosen() == ("forget", "`--reference` chooses another method to compare against.")
    add_method(tmp_path, "i3dm", {"D_1": 0.5})
    assert chosen()[0] == "i3dm"
    assert chosen(reference="alpha") == ("alpha", "")
    with pytest.raises(ConfigError, match="i3dm, alpha, forget"):
        chosen(reference="nobody")


def test_the_mean_curve_stretches_other_lengths_and_marks_the_median_phase(tmp_path):
    def clip(frames, gain, hidden):
        numbers = list(range(frames))
        values = [gain * frame / (frames - 1) for frame in numbers]
        phases = {"disappeared": Phase(first=hidden, last=frames - 1, ssim=0.5)}
        return {
            "frames": frames,
            "per_frame": PerFrame(frame=numbers, reference_frame=numbers, ssim=values, lpips=values),
            "phases": phases,
        }

    clips = {"001": clip(243, 0.9, 50), "002": clip(81, 0.3, 40), "003": clip(243, 0.6, 200)}
    add_method(tmp_path, "mine", clips, suite="memobench")
    page = report(tmp_path)
    ssim, lpips = (charts_of(page, column)["frames"] for column in ("ssim", "lpips"))
    assert (ssim["series"][0]["y"][::121], lpips["series"][0]["y"][::121]) == ([0, 0.3, 0.6], [1, 0.7, 0.4])
    assert "frames" not in charts_of(page, "psnr")
    assert ssim["phases"] == [[121, "disappeared"]] and "stretched to 243" in ssim["notes"][-1]


def test_previews_are_made_worst_first_kept_for_the_next_build_and_dropped_with_their_result(tmp_path):
    lossless_store(tmp_path, {"D_good": 0.9, "D_bad": 0.1})
    page = report(tmp_path, max_previews=1)
    bad, good = (file_of(page, video) for video in videos(page).values())
    assert list(videos(page)) == ["D_bad", "D_good"]
    assert (count_frames(bad), good.exists()) == (FRAMES, False)
    assert "--max-previews" in page_data(page)["problems"][videos(page)["D_good"]["url"]]

    made = bad.stat().st_mtime_ns
    report(tmp_path, max_previews=1)
    assert (bad.stat().st_mtime_ns, good.exists()) == (made, True)

    own = bad.with_name("figure.mp4")
    own.touch()
    add_method(tmp_path, "mine", {"D_good": 0.9, "D_bad": {"inputs": {"video": "regenerated"}}})
    report(tmp_path, max_previews=0)
    assert set(bad.parent.glob("[!.]*")) == {good, own}


def test_an_interrupted_build_leaves_a_page(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    lossless_store(tmp_path, {"D_1": 0.5})
    monkeypatch.setattr(media, "write_video", interrupt)
    with pytest.raises(KeyboardInterrupt):
        report(tmp_path)
    assert list(videos(tmp_path / "report" / "index.html")) == ["D_1"]


def test_a_long_build_shows_progress(tmp_path, monkeypatch, capsys):
    lossless_store(tmp_path, {"D_1": 0.5, "D_2": 0.5})
    monkeypatch.setattr("memtax.core.progress._LOG_EVERY_S", 0)
    report(tmp_path)
    assert re.search(r"Converting.*index.html is ready to open.*2/2", capsys.readouterr().err)


def test_a_broken_video_is_named_and_stops_no_other(tmp_path):
    folder = lossless_store(tmp_path, {"D_1": 0.1, "D_2": 0.2, "D_3": 0.3})
    (folder / "D_1" / "video.mp4").write_bytes(b"not a video")
    add_video(folder / "D_2" / "video.mp4", frames=5)
    page = report(tmp_path)
    problems, found = page_data(page)["problems"], videos(page)
    assert str(folder / "D_1" / "video.mp4") in problems[found["D_1"]["url"]]
    assert "has 5 frames, but had 9" in problems[found["D_2"]["url"]]
    assert [file_of(page, video).exists() for video in found.values()] == [False, False, True]


def encode(path, codec="libx264", pixels="yuv420p", times=range(FRAMES)):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10, width=64, height=36, pix_fmt=pixels)
        for time, picture in zip(times, ramp(), strict=True):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("name", "form", "preview"),
    [
        ("plain.mp4", {}, False),
        ("ten-bit.mp4", {"pixels": "yuv420p10le"}, True),
        ("full-chroma.mp4", {"pixels": "yuv444p"}, True),
        ("opencv.mp4", {"codec": "mpeg4"}, True),
        ("variable.mp4", {"times": [0, 1, 2, 3, 4, 9, 10, 30, 31]}, True),
        ("archive.mkv", {"codec": "ffv1"}, True),
    ],
)
def test_an_imported_video_is_converted_only_if_a_browser_could_not_play_or_seek_it(tmp_path, name, form, preview):
    encode(tmp_path / name, **form)
    add_method(tmp_path / "out", "wan", {"D_1": {"video": str(tmp_path / name)}})
    page = report(tmp_path / "out")
    video = videos(page)["D_1"]
    assert ("preview" in video, file_of(page, video).is_symlink()) == (preview, not preview)
    assert count_frames(file_of(page, video)) == FRAMES


def test_without_symbolic_links_an_imported_video_is_converted(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    add_method(tmp_path / "out", "wan", {"D_1": {"video": str(add_video(tmp_path / "wan.mp4"))}})
    monkeypatch.setattr(Path, "symlink_to", refuse)
    page = report(tmp_path / "out")
    assert count_frames(file_of(page, videos(page)["D_1"])) == FRAMES


def test_a_copy_on_a_machine_without_the_data_can_be_rebuilt(tmp_path):
    outside = str(add_video(tmp_path / "data" / "clip.mp4"))
    add_method(
        tmp_path / "out", "wan", {"D_1": {"video": outside, "reference_end": outside, "reference_frames": FRAMES}}
    )
    report(tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / "laptop")
    shutil.rmtree(tmp_path / "data")
    page = report(tmp_path / "laptop")
    assert page_data(page)["problems"] == {}
    [sample] = page_data(page)["datasets"][0]["samples"]
    assert [count_frames(file_of(page, one)) for one in (sample["target"], sample["runs"][0]["video"])] == [FRAMES] * 2


def test_a_trimmed_video_is_played_where_it_is(tmp_path):
    longer = str(add_video(tmp_path / "wan.mp4"))
    add_method(tmp_path / "out", "wan", {"D_1": {"video": longer, "frames": FRAMES - 3, "trimmed_frames": 3}})
    page = report(tmp_path / "out")
    assert file_of(page, videos(page)["D_1"]).is_symlink()


def test_changed_frames_or_ground_truth_are_not_converted_under_the_old_score(tmp_path):
    np.save(tmp_path / "frames.npy", ramp())
    truth = add_video(tmp_path / "truth.mp4")
    scored = {name: f"sha256:{hashlib.sha256(b'what was scored').hexdigest()}" for name in ("video", "reference")}
    fields = {"video": str(tmp_path / "frames.npy"), "reference_end": str(truth), "reference_frames": FRAMES}
    add_method(tmp_path / "out", "wan", {"D_1": {**fields, "inputs": scored}})
    page = report(tmp_path / "out")
    assert videos(page)["D_1"]["changed"]
    assert [f"{truth} has changed" in problem for problem in page_data(page)["problems"].values()] == [True]
    assert not list(page.parent.glob("media/*.mp4"))


def test_a_standalone_report_copies_generated_videos_and_reuses_previews(tmp_path, monkeypatch):
    lossless_store(tmp_path / "out", {"D_1": 0.5})
    own = add_video(add_method(tmp_path / "out", "plain", {"D_1": 0.5}) / "D_1" / "video.mp4")
    [preview] = report(tmp_path / "out").parent.glob("media/*.mp4")
    monkeypatch.setattr(media, "write_video", None)
    page = report(tmp_path / "out", standalone=tmp_path / "sent")
    copies = [file_of(page, run["video"]) for run in page_data(page)["datasets"][0]["samples"][0]["runs"]]
    assert [path.read_bytes() for path in copies] == [preview.read_bytes(), own.read_bytes()]
    assert {(path.parent, path.is_symlink()) for path in copies} == {(tmp_path / "sent" / "media", False)}

    report(tmp_path / "out", standalone=tmp_path / "sent", methods=["plain"])
    report(tmp_path / "out", methods=["plain"])
    assert [path.exists() for path in (*copies, preview)] == [False, True, True]


def test_a_report_says_how_many_videos_it_lacks_and_which(tmp_path, run, monkeypatch):
    monkeypatch.setattr("memtax.reporting.chart_files.draw", lambda *_: None)
    folder = lossless_store(tmp_path / "out", {"D_broken": 0.1, "D_gone": 0.2, "D_shown": 0.3, "D_late": 0.4})
    (folder / "D_broken" / "video.mp4").write_bytes(b"not a video")
    (folder / "D_gone" / "video.mp4").unlink()
    said = run("report", tmp_path / "out", "--standalone", tmp_path / "sent", "--max-previews=2").output
    lacks = "lacks 3 of its 4 videos: 2 missing, damaged or changed (mine's D_broken, mine's D_gone); "
    lacks += "1 past --max-previews (mine's D_late)."
    assert lacks in said and "stands alone" not in said
    assert lacks in html.unescape((tmp_path / "sent" / "index.html").read_text("utf-8").partition("<section")[0])


def test_a_standalone_report_holds_no_absolute_path_and_no_log(tmp_path):
    home = tmp_path / "ada lovelace" / "private"
    out, clip = home / "results", str(add_video(home / "clips" / "a.mp4"))
    told = {"warnings": [f"{clip} looks like BGR."], "notes": [f"see {clip}"], "environment": {"model python": clip}}
    for step in (1000, 2000):
        options = {"checkpoint": f"{home}/step_{step}/ema.pt", "paths": [f"{home}/a:{home}/b"]}
        samples = {"D_1": {"video": clip, **told}, "D_2": {"reference_end": f"{home}/gone.png"}, "D_3": None}
        sweep = Sweep(of="mine", values={"checkpoint": options["checkpoint"]})
        folder = add_method(out, f"mine_{step}", samples, options=options, sweep=sweep, metrics=["ssim"])
        write_problem(folder / "D_3", f"{home}/infer.py exited with 1\n--- end of {home}/log ---\nlast words", None)
    write_record(folder / NOTICE, Notice(reason=f"option checkpoint ({home}/a.pt → {home}/b.pt) changed"))
    page = memtax.report(out, standalone=tmp_path / "sent", max_previews=0)
    files = [path for path in page.parent.rglob("*") if path.is_file()]
    assert {".html", ".md", ".tex", ".csv", ".svg", ".mp4"} < {path.suffix for path in files}
    for secret in (b"lovelace", b"private", tmp_path.name.encode(), b"last words"):
        assert [path.name for path in files if secret in path.read_bytes().replace(b"\\allowbreak{}", b"")] == []
    assert "infer.py exited with 1" in page.read_text("utf-8") and "a.mp4 looks like BGR" in page.read_text("utf-8")


@pytest.mark.parametrize("text", ["2/7 and/or 3 / 4", "https://example.org/a/b", "casm/toy/OV_s0", "../a/b", "</b>"])
def test_what_is_no_absolute_path_is_left_alone(text):
    assert without_paths(text) == text


def test_someone_elses_page_is_not_replaced(tmp_path):
    add_method(tmp_path / "out", "mine", {"D_1": 0.5})
    (tmp_path / "index.html").write_text("<title>My paper</title>")
    with pytest.raises(ConfigError, match="is not a memtax report"):
        report(tmp_path / "out", standalone=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.html", "out"]


def test_a_release_is_labelled_and_never_written_to(tmp_path, monkeypatch):
    release = tmp_path / "release"
    sample = add_video(release / "res_casm_test_I3DM" / "D_x" / "video.mp4").parent
    (sample / "metrics.json").write_text('{"ssim": 0.56}')
    before = sorted(release.rglob("*"))
    for folder in (release, sample):
        monkeypatch.chdir(folder)
        for write in (partial(report, release), partial(figure, release, "D_x", "strip.png")):
            with pytest.raises(ConfigError, match="inside the release"):
                write()
    monkeypatch.chdir(tmp_path)
    page = report("release")
    assert page == tmp_path / "report" / "index.html"
    assert file_of(page, videos(page)["D_x"]).resolve() == sample / "video.mp4"
    for name in ("table.md", "table.tex"):
        assert "CASM, as released" in (page.parent / name).read_text(encoding="utf-8")
    [row] = memtax.paper_table(release).rows()
    assert (row["casm_ssim"], row["memory"]) == (0.56, "naive frames") and "As released" in row["casm_note"]
    assert sorted(release.rglob("*")) == before


@pytest.mark.parametrize(
    ("gaps", "clear", "words"),
    [
        ([0.1, 0.12, 0.09, 0.11, 0.08, 0.1], True, "is 0.100, on 6 samples. That is outside the noise"),
        ([0.2, -0.15, 0.1, -0.1, 0.05, -0.04], False, "is 0.010, on 6 samples. That is within the noise"),
        ([0.1, 0.1], None, "cannot be told (too few scenes"),
    ],
)
def test_the_lead_is_judged_on_paired_samples(tmp_path, gaps, clear, words):
    # The samples differ far more than the methods do, so only a paired interval can exclude zero.
    for method, share in (("ours", 1), ("theirs", 0)):
        add_method(tmp_path, method, {f"D_{n}": 0.2 + n / 10 + share * gap for n, gap in enumerate(gaps)})
    verdict = page_data(report(tmp_path))["datasets"][0]["boards"]["all"]["verdicts"]["ssim"]
    assert verdict["headline"].startswith("ours leads on SSIM") and verdict["clear"] is clear
    assert words in verdict["details"][0]


def test_a_users_task_is_explained_from_its_manifest(tmp_path):
    folder = add_method(tmp_path, "mine", {"D_1": 0.5})
    tasks = {
        "lap": TaskInfo(frames=486, closure_frame=324, yaw=[0, 180, 360, 540]),
        "wait": TaskInfo(frames=405, closure_frame=324, yaw=[0, -60, -60, -60, 0, -60]),
    }
    samples = [ManifestEntry(sample=mode, mode=mode) for mode in tasks]
    manifest = Manifest.read(folder / MANIFEST).model_copy(update={"suite": "own", "tasks": tasks, "samples": samples})
    write_record(folder / MANIFEST, manifest)
    scored = "Frame 324 is scored against the first view."
    assert [f"{task['path']} {task['scored']}" for task in page_data(report(tmp_path))["datasets"][0]["tasks"]] == [
        f"The camera turns 540° right in 486 frames. {scored}",
        f"The camera turns 60° left, back and away again, with pauses, in 405 frames. {scored}",
    ]


def test_a_metrics_caveat_is_said_once_beside_its_scores(tmp_path, monkeypatch):
    caveat = "A frozen video wins it."
    monkeypatch.setattr(BUILT_IN["ssim"], "caveat", caveat)
    for method in "ab":
        add_method(tmp_path, method, {"D_1": {"warnings": [caveat]}})
    [dataset] = page_data(report(tmp_path))["datasets"]
    assert dataset["boards"]["all"]["notes"] + dataset["notes"] == [caveat]
    assert memtax.paper_table(tmp_path).notes == [caveat]


def test_what_to_distrust_names_stale_warned_and_mixed_results(tmp_path):
    versions = {f"D_{n}": {"environment": {"model torch": f"2.{n}"}, "warnings": ["It is BGR."] * n} for n in (0, 1)}
    add_method(tmp_path, "mine", versions, metrics=["ssim"], unmeasured={"lpips": "its weights could not be had"})
    write_record(add_method(tmp_path, "gone", {"D_0": 0.9, "D_1": 0.9}) / NOTICE, Notice(reason="it left the config"))
    [dataset] = page_data(report(tmp_path))["datasets"]
    assert [(row["ranked"], row["tags"]) for row in dataset["boards"]["all"]["rows"]] == [
        (False, ["not current"]),
        (True, []),
    ]
    notes = " ".join(dataset["boards"]["all"]["unranked"] + dataset["boards"]["all"]["notes"] + dataset["notes"])
    for words in (
        "gone is not ranked: its results are not current. The last run found that it left the config.",
        "mine: It is BGR (1 of 2 samples). [D_1]",
        "torch 2.0 (1) and 2.1 (1)",
        "LPIPS was not measured for mine: its weights could not be had",
    ):
        assert words in notes
