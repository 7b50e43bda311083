"""Who is ranked, and what stands beside a score, in every format."""

import csv
from dataclasses import replace

import pytest

import memtax
from memtax.analysis.limits import Limit, MeanGate
from memtax.core.errors import ConfigError
from memtax.metrics.columns import column_named
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import Means, PerFrame, Phase, Revisits
from memtax.store.layout import SUITE_SCORES, read_method, write_record
from memtax.store.schema import SuiteScore, SuiteScores, Timings
from tests.reporting.test_table import rows
from tests.support.pages import build, page_data
from tests.support.project import Project, clip
from tests.support.releases import tree
from tests.support.stores import add_method, add_seeds, add_video, camera

UNTRACKED = {"camera": replace(camera("unknown"), command="poses"), "nulls": {"rot_err": "the camera was lost"}}


@pytest.fixture
def everywhere(run):
    """The text of each format that shows the leaderboard."""

    def texts(*folders):
        table = memtax.paper_table(folders)
        board = page_data(build(folders))["datasets"][0]["boards"]["all"]
        return [
            run("summarize", *folders).stdout,
            table.markdown().replace("\\", ""),
            table.latex().replace(r"\allowbreak{}", "").replace("\\_", "_"),
            " ".join(board["unranked"] + board["notes"]),
        ]

    return texts


def ranks(*folders, column="casm_ssim", **options):
    return {row["method"]: row[f"{column}_rank"] for row in memtax.paper_table(folders, **options).rows()}


def clips(count, **fields):
    return {f"D_{n}": fields for n in range(count)}


def test_after_a_list_grows_the_method_that_ran_again_is_ranked_and_the_others_say_what_they_lack(tmp_path, everywhere):
    project = Project(tmp_path)
    project.configure(methods={"alpha": {"videos": "videos"}, "beta": {"videos": "videos"}})
    for index in range(6):
        clip(tmp_path / "videos" / f"OV_s{index}.mp4", 162, seed=index)
    project.samples(4)
    project.run()
    project.samples(6)
    project.run("--memtax-method=alpha")
    [board] = memtax.paper_table(project.out).blocks
    assert [row.name for row in board.rows if not row.unranked] == ["alpha"]
    for text in everywhere(project.out):
        assert "beta is not ranked: it lacks 2 of 6 samples." in text and "alpha is not" not in text


def test_the_longer_list_is_the_current_one_even_if_most_manifests_have_the_shorter(tmp_path):
    for method, count, ssim in (("alpha", 6, 0.3), ("beta", 4, 0.9), ("gamma", 4, 0.8), ("omega", 6, 0.4)):
        add_method(tmp_path, method, clips(count, ssim=ssim))
    assert ranks(tmp_path) == {"alpha": 2, "beta": None, "gamma": None, "omega": 1}
    assert "† beta is not ranked: it lacks 2 of 6 samples." in memtax.paper_table(tmp_path).notes
    assert rows(memtax.paper_table(tmp_path))["beta†"][-1] == "4/6"


def test_a_method_in_the_config_that_never_ran_has_a_row_that_says_so(tmp_path, everywhere):
    (tmp_path / "memtax.toml").write_text('[methods.forget]\n[methods.recall]\n[data]\ncasm_samples = "list.jsonl"')
    add_method(tmp_path / "results", "forget", clips(2))
    assert rows(memtax.paper_table(tmp_path / "results"))["recall†"] == ["–", "–", "0/2"]
    assert all("recall is not ranked: it has not been run." in text for text in everywhere(tmp_path / "results"))
    add_method(tmp_path / "other", "forget", clips(2))
    assert list(ranks(tmp_path / "other")) == ["forget"]


def test_shared_names_the_method_that_shares_no_sample(tmp_path):
    for method in ("a", "b"):
        add_method(tmp_path, method, {"D_1": 0.5, "D_2": None})
    add_method(tmp_path, "apart", {"D_1": None, "D_2": 0.5})
    with pytest.raises(ConfigError, match=r"because of apart\. Choose the methods with --methods"):
        memtax.paper_table(tmp_path, shared=True)
    assert ranks(tmp_path, shared=True, methods=["a", "b"]) == {"a": 1, "b": 1}


def test_one_task_has_one_row_and_no_column_is_empty(tmp_path, run):
    add_method(tmp_path, "mine", clips(2, lpips=None), revisit_gain=True)
    header, row = (line.split() for line in run("summarize", tmp_path).stdout.splitlines()[:2])
    assert (header, row[2:]) == (
        ["suite", "method", "group", "scored", "PSNR", "SSIM"],
        ["all", "2/2", "20.00", "0.5000"],
    )
    assert run("summarize", tmp_path).stdout.count("mine") == 1
    assert memtax.paper_table(tmp_path).markdown().startswith("| Method | CASM SSIM | CASM Samples |\n")
    assert memtax.paper_table(tmp_path).rows()[0]["casm_one_minus_lpips"] is None


def test_two_folders_give_one_ranking_and_only_the_first_is_written_to(tmp_path, run, monkeypatch):
    monkeypatch.setattr("memtax.reporting.chart_files.draw", lambda *_: None)
    mine, theirs = tmp_path / "ada" / "results", tmp_path / "bob" / "results"
    for out, method, ssim in ((mine, "i3dm", 0.5), (mine, "ours", 0.6), (theirs, "ours", 0.7)):
        add_video(add_method(out, method, {"D_1": ssim}) / "D_1" / "video.mp4")
    add_method(theirs, "other", {"D_1": 0.9}, profile="memobench")
    before = tree(theirs)
    assert ranks(mine, theirs, mine) == {"i3dm": 3, "other": None, "ours@ada": 2, "ours@bob": 1}
    for command in ("summarize", "compare", "report"):
        assert run(command, mine, theirs).exit_code == 0
    assert "ours@bob all SSIM 1 1 0.2000" in " ".join(run("compare", mine, theirs).stdout.split())
    assert [one.reference for one in memtax.compare([theirs, mine], reference="ours", methods=["i3dm"])] == ["ours@bob"]
    assert tree(theirs) == before and (mine / "res_casm_test_ours" / "summary.csv").exists()
    [sample] = page_data(mine / "report" / "index.html")["datasets"][0]["samples"]
    assert (mine / "report" / sample["runs"][-1]["video"]["url"]).resolve().is_relative_to(theirs)
    assert sample["runs"][-1]["video"]["url"].startswith("media/")


def test_two_folders_with_a_suite_metric_give_one_table_of_quality_camera_error_and_time(tmp_path, run):
    scoring = {"metrics": ["ssim", "fd"], "better": {"fd": "lower"}, "scopes": {"fd": "suite"}}
    for out, method, level in (("a", "i3dm", 5), ("a", "ours", 3), ("b", "theirs", 4)):
        fields = {"ssim": 1 - level / 10, "rot_err": level, "timings": Timings(load_s=1, generate_s=100 / level)}
        samples = {"A_1": fields, "D_1": fields}
        if out == "b":
            add_method(tmp_path / out, method, samples, metrics=["ssim"])
            continue
        folder = add_method(tmp_path / out, method, samples, suite_metrics={"fd": "code"}, **scoring)
        score = SuiteScore(value=10 * level, samples=2, key=read_method(folder).suite_key("fd"))
        write_record(folder / SUITE_SCORES, SuiteScores(scores={"fd": score}))
    folders = tmp_path / "a", tmp_path / "b"
    table = memtax.paper_table(folders, metrics=["ssim", "fd", "rot_err", "generate_s"], intervals=True)
    assert rows(table)["ours"] == ["**0.700**", "**30.0000** (n=2)", "**3.0**", "33.3", "2/2"]
    assert rows(table)["theirs"] == ["<ins>0.600</ins>", "–", "<ins>4.0</ins>", "25.0", "2/2"]
    assert "fd was not measured for theirs" in table.markdown()
    assert "fd" not in rows(memtax.paper_table(folders, tasks=["A"]))["Method"][1]
    assert "ours whole suite fd 2 +20.0000" in " ".join(run("compare", *folders, "--metric=fd").stdout.split())
    assert "30.0000 (n=2)" in run("summarize", *folders).stdout
    lead = page_data(build(folders))["datasets"][0]["boards"]["all"]["verdicts"]["fd"]
    assert lead["headline"] == "ours leads on fd, with 30.0000." and lead["clear"] is None


@pytest.mark.parametrize(
    ("defects", "reason", "counts"),
    [
        (["wrong_start"] * 2, "most of its videos do not start from their input", "2 of 3 do not start"),
        (
            ["no_motion", "goes_blank"],
            "most of its videos do not move or go blank",
            "1 of 3 do not move, and 1 of 3 go",
        ),
    ],
)
def test_a_method_whose_videos_are_mostly_empty_takes_no_place(tmp_path, everywhere, run, defects, reason, counts):
    faulty = {f"D_{n}": {"ssim": 0.9, "defects": [defect]} for n, defect in enumerate(defects)}
    add_method(tmp_path, "empty", clips(3, ssim=0.9) | faulty)
    add_method(tmp_path, "once", clips(3, ssim=0.6) | {"D_0": faulty["D_0"]})
    add_method(tmp_path, "i3dm", clips(3))
    assert ranks(tmp_path) == {"i3dm": 2, "empty": None, "once": 1}
    for text in (*everywhere(tmp_path), run("compare", tmp_path).stdout):
        assert f"empty is not ranked: {reason}." in text
    assert counts in run("summarize", tmp_path).stdout


def test_an_unknown_camera_and_lossy_storage_are_marked_and_ranked(tmp_path, everywhere):
    add_method(tmp_path, "foggy", clips(2, ssim=0.7, camera=camera("unknown")), lossless=True)
    add_method(tmp_path, "old", clips(2, ssim=0.6, camera=camera()), lossless=False)
    table = memtax.paper_table(tmp_path, metrics=["ssim"])
    assert [rows(table)[name][0] for name in ("foggy†", "old†")] == ["**0.700**", "0.600"]
    assert [row["casm_flags"] for row in table.rows()] == ["camera mostly unknown", "lossy"]
    for text in everywhere(tmp_path):
        assert "old: the videos were stored lossily" in text and "foggy: the camera could not be measured" in text


def test_the_still_row_shows_what_doing_nothing_scores_and_takes_no_place(tmp_path, run):
    def still(ssim):
        return Means(ssim=ssim, phases={"reappear": Phase(first=6, last=8, ssim=ssim / 2)})

    for method, ssim in (("a", 0.4), ("b", 0.5)):
        samples = {"001": {"ssim": ssim, "still": still(0.6)}, "002": {"ssim": ssim, "still": still(0.8)}}
        phases = {"phases": {"reappear": Phase(first=6, last=8, ssim=0.1)}}
        add_method(tmp_path, method, {name: fields | phases for name, fields in samples.items()}, suite="memobench")
    assert ranks(tmp_path, column="memobench_ssim") == {"a": 2, "b": 1, "still": None}
    assert rows(memtax.paper_table(tmp_path, metrics=["ssim", "reappear_ssim"]))["still†"] == ["0.700", "0.350", "2/2"]
    assert "still all 2/2 - 0.7000 - 0.3500 not ranked" in " ".join(run("summarize", tmp_path).stdout.split())
    assert page_data(build(tmp_path))["datasets"][0]["boards"]["all"]["still"]["scores"]["ssim"]["value"] == 0.7
    lead = page_data(tmp_path / "report/index.html")["datasets"][0]["boards"]["all"]["verdicts"]["ssim"]
    assert lead["headline"].startswith("b leads") and "repeated, gets 0.700" in lead["details"][-1]


def test_a_still_of_only_some_tasks_is_printed_only_for_those(tmp_path, run):
    add_method(tmp_path, "mine", {"A_1": 0.9, "D_1": {"still": Means(ssim=0.3)}})
    table = memtax.paper_table(tmp_path, metrics=["ssim"], tasks=["casm", "A", "D"])
    assert rows(table)["still†"] == ["–", "–", "–", "–", "0.300", "1/1"]
    assert "only the 1 of 2 samples with ground truth" in run("summarize", tmp_path).stdout


def test_nobody_remembers_best_with_a_gain_that_chance_gives(tmp_path):
    for method, gain in (("a", 0.2), ("b", 0.01)):
        add_method(tmp_path, method, {"A_1": {"revisit_gain": gain}}, revisit_gain=True)
    lead = page_data(build(tmp_path))["datasets"][0]["boards"]["all"]["verdicts"]["revisit_gain"]
    assert lead["headline"] == "No ranked method shows memory here."


def test_gains_that_are_near_tie_and_the_aligned_score_says_whose_memory_is_more_faithful(tmp_path):
    for method, gain, aligned in (("blurred", 1.0, 0.6), ("sharp", 0.985, 0.9), ("half", 0.5, 0.95)):
        add_method(tmp_path, method, {"A_1": {"revisit_gain": gain, "aligned_ssim": aligned}}, revisit_gain=True)
    assert ranks(tmp_path, column="casm_revisit_gain") == {"blurred": 1, "sharp": 1, "half": 2}
    lead = page_data(build(tmp_path))["datasets"][0]["boards"]["all"]["verdicts"]["revisit_gain"]
    assert lead["headline"] == "blurred and sharp remember best, and tie: their revisit gain is 0.985 to 1.000."
    assert lead["details"][1].endswith("sharp leads there, with 0.900.") and lead["clear"] is None


def test_a_leader_that_looks_away_far_less_is_not_said_to_remember_best(tmp_path):
    for method, gain, left in (("glances", 0.8, 0.37), ("obeys", 0.05, 1.0)):
        fields = {"revisit_gain": gain, "revisits": Revisits(version=GAIN_VERSION, left=left)}
        add_method(tmp_path, method, {"A_1": fields}, revisit_gain=True)
    lead = page_data(build(tmp_path))["datasets"][0]["boards"]["all"]["verdicts"]["revisit_gain"]
    assert lead["headline"] == "glances has the highest revisit gain, 0.800, but looks away less."
    assert "37% of the view" in lead["details"][0] and lead["clear"] is None


@pytest.mark.parametrize(("lost", "counts"), [(2, True), (3, False)])
def test_a_mean_that_lacks_over_a_tenth_of_its_videos_takes_no_place_and_fails_its_gate(tmp_path, lost, counts):
    """Of 20 seeds. The mean over the seeds that have a value hides the others."""
    folder = add_method(tmp_path, "melts", {"A_1": {"rot_err": 1.0}})
    add_seeds(folder, "A_1", {43 + n: UNTRACKED | {"rot_err": None} if n < lost else {} for n in range(19)})
    add_method(tmp_path, "steady", {"A_1": {"rot_err": 3.0}})
    add_method(tmp_path, "worse", {"A_1": {"rot_err": 4.0}})
    places = ranks(tmp_path, column="casm_rot_err")
    assert places == ({"melts": 1, "steady": 2, "worse": 3} if counts else {"melts": None, "steady": 1, "worse": 2})
    gate = MeanGate("casm", "melts", "all", ["A_1"], [Limit(column_named("rot_err"), "max", 2, "threshold #1")])
    verdict, why = gate.judge(read_method(folder), ()), "it is missing on 3 of 20 videos"
    assert (verdict.outcome == "passed") == counts
    assert (why in memtax.paper_table(tmp_path).markdown()) != counts
    for text in (verdict.message, memtax.paper_table(tmp_path).rows()[0]["casm_note"]):
        assert (why in text and "the camera was lost" in text) != counts


def test_a_lead_in_psnr_by_frame_0_alone_is_a_tie(tmp_path, everywhere, run):
    for method, first, later in (("pasted", 100, 19), ("better", 22, 22), ("middling", 21, 21), ("i3dm", 10, 10)):
        curve = [first] + [later] * 8
        per_frame = PerFrame(frame=list(range(9)), reference_frame=list(range(9)), psnr=curve)
        add_method(tmp_path, method, clips(2, psnr=sum(curve) / 9, per_frame=per_frame))
    assert ranks(tmp_path, column="casm_psnr", metrics=["psnr"]) == {"pasted": 1, "better": 1, "middling": 2, "i3dm": 3}
    note = "pasted and better tie on PSNR: pasted is ahead only by frame 0"
    assert note in run("summarize", tmp_path).stdout and note in everywhere(tmp_path)[-1]
    [compared] = memtax.compare(tmp_path, reference="better", methods=["pasted"])
    effect = next(effect for effect in compared.effects if effect.metric == "psnr")
    assert (effect.wins, effect.losses, effect.ties, effect.net.value) == (0, 0, 2, pytest.approx(6))
    assert any("ahead only by frame 0" in note for note in compared.notes)


def test_camera_error_and_cost_are_columns_and_what_they_leave_out_is_said(tmp_path, everywhere, run):
    no_poses = {"nulls": {"rot_err": "the sample has no poses"}}
    for method, errors, load_s in (("i3dm", [4, 4, 4], 9), ("script", [2, 3, None], None), ("fog", [1, None, None], 9)):
        lost = UNTRACKED if method == "fog" else no_poses
        timings = Timings(load_s=load_s, generate_s=100 * errors[0], peak_gpu_bytes=errors[0] * 2**30)
        samples = {f"D_{n}": {"timings": timings, **({"rot_err": e} if e else lost)} for n, e in enumerate(errors)}
        add_method(tmp_path, method, samples)
    table = memtax.paper_table(tmp_path, metrics=["rot_err", "generate_s", "peak_gpu_gib"])
    assert rows(table)["script†"] == ["**2.5** (n=2)", r"200.0\*", "2.0", "3/3"]
    # Its one measured sample may be the easy one.
    assert rows(table)["fog†"][:2] == ["1.0 (n=1)", "100.0"]
    compared = run("compare", tmp_path, "--metric=rot_err", "--metric=generate_s").stdout
    assert "script all Rotation error (°) 2 2 1.5 0.0 +1.5" in " ".join(compared.split())
    terminal, *others = everywhere(tmp_path)
    for text in (terminal, *others, compared):
        assert "script: rot_err could not be measured on 1 of 3 samples: the sample has no poses." in text
    for text in (others[-1], compared):
        assert "script: the generation time is a script's, so it includes loading" in text
    assert "* includes loading the model." in table.legend
    charts = page_data(build(tmp_path))["datasets"][0]["boards"]["all"]["charts"]["ssim"]
    assert any("include loading the model only for script" in note for chart in charts for note in chart["notes"])


@pytest.mark.parametrize("flags", [("frozen", "wrong_way"), ("wrong_way", "frozen")])
def test_every_seeds_flag_counts_in_summaries_and_gates(tmp_path, flags):
    folder = add_method(tmp_path, "mine", {"A_1": {"camera": camera(flags[0])}})
    add_seeds(folder, "A_1", {43: {"camera": camera(flags[1])}})
    [stored] = memtax.summarize(tmp_path)
    with (folder / "summary.csv").open() as file:
        row = next(csv.DictReader(file))
    assert [row[flag] for flag in ("frozen", "wrong_way", "short_turn")] == ["1", "1", "0"]
    for flag in flags:
        gate = MeanGate("casm", "mine", "all", ["A_1"], [Limit(flag, "max", 0, "threshold #1")])
        assert f"1 flagged {flag} (A_1)" in gate.judge(stored, ()).message
    assert memtax.paper_table(tmp_path).rows()[0]["casm_flags"] == "1 frozen, 1 wrong way"
