"""Who remembers best and how sure that is, on the page, in the terminal and in methods.md."""

from dataclasses import replace

import pytest

import memtax
from memtax.analysis.rewinding import gains_on_spin
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import Revisit, Revisits
from memtax.reporting.screen import screen
from memtax.store.layout import read_method, read_results
from memtax.store.schema import Sweep
from tests.support.pages import build, page_data
from tests.support.stores import add_method, add_seeds, camera


def add_gains(out, method, gains, suite="casm", more=None, **options):
    samples = {f"A_{n}": {"revisit_gain": gain, **(more or {})} for n, gain in enumerate(gains)}
    return add_method(out, method, samples, suite=suite, revisit_gain=True, **options)


def add_spin(out, method, gain):
    folder = add_gains(out / "spare", method, [gain])
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace('"suite": "casm"', '"suite": "spin"'))
    folder.rename(out / f"res_spin_{method}")


def board(out, task="all"):
    return page_data(build(out))["datasets"][0]["boards"][task]


def lead(out, column="revisit_gain"):
    return board(out)["verdicts"][column]


def shown(out):
    return screen(read_results(out))


def test_the_screen_has_the_methods_in_order_of_place_and_the_pages_sentence(tmp_path):
    for suite in ("casm", "memobench"):
        add_gains(tmp_path, "a_frozen", [0] * 6, suite, {"camera": camera("frozen")})
        add_gains(tmp_path, "b_forgets", [0, 0.1, 0.05, 0, 0.02, 0.1], suite)
        add_gains(tmp_path, "c_recalls", [1, 0.9, 0.95, 1, 0.8, 1], suite)
    text, verdict = shown(tmp_path), lead(tmp_path)
    rows = [line.split()[:3] for line in text.splitlines()[1:7]]
    places = [["1", "c_recalls"], ["2", "b_forgets"], ["-", "a_frozen†"]]
    assert rows == [[suite, *place] for suite in ("casm", "memobench") for place in places]
    assert verdict["clear"] and all(sentence in text for sentence in (verdict["headline"], *verdict["details"]))
    assert "c_recalls is also first on memobench." in text and text.count("a_frozen") == 3


def test_a_suite_with_another_winner_is_named(tmp_path):
    for method, gains in (("a", (0.9, 0.3)), ("b", (0.3, 0.9))):
        for suite, gain in zip(("casm", "memobench"), gains, strict=True):
            add_gains(tmp_path, method, [gain], suite)
    assert "casm: a remembers best" in shown(tmp_path) and "memobench: b remembers best" in shown(tmp_path)


@pytest.mark.parametrize("length", [8, 60, 80])
def test_the_screen_stays_within_120_columns_and_keeps_the_gain(tmp_path, length):
    own = [f"my_rather_long_metric_{n}" for n in range(6)]
    for letter, gain in (("a", 0.9), ("b", 0.1)):
        options = {"metrics": ["psnr", "ssim", "lpips", *own], "lossless": gain > 0.5}
        folder = add_gains(tmp_path, letter * length, [gain], more=dict.fromkeys(own, 12345.678), **options)
        add_seeds(folder, "A_0", {43: {"revisit_gain": gain - 0.05}})
    lines = shown(tmp_path).splitlines()
    assert max(map(len, lines)) <= 120 and "revisit_gain" in lines[0] and "0.875 ± 0.035" in lines[1]


def test_a_sweep_that_ties_keeps_its_order(tmp_path):
    for step, aligned in ((20, 0.5), (60, 0.9), (300, 0.7)):
        sweep = Sweep(of="mine", values={"ckpt": f"checkpoint-{step}"})
        add_gains(tmp_path, f"mine_{step}", [1.0], more={"aligned_ssim": aligned}, sweep=sweep)
    text = screen(memtax.summarize(tmp_path))
    assert [line.split()[2] for line in text.splitlines()[1:4]] == ["mine_20", "mine_60", "mine_300"]


@pytest.mark.parametrize(
    ("retraces", "on_spin", "words"),
    [
        (False, None, None),
        (True, None, "The task `spin` would settle it."),
        (True, 0.21, None),
        (True, 0.2, "On `spin`, where that fails, mirror shows no memory."),
    ],
)
def test_rewinding_is_named_once_unless_the_leader_shows_memory_on_spin(tmp_path, run, retraces, on_spin, words):
    for suite in ("casm", "memobench"):
        for method, gain in (("i3dm", 0.1), ("mirror", 0.6)):
            add_gains(tmp_path, method, [gain], suite, {"retraces": retraces})
    if on_spin:
        add_spin(tmp_path, "mirror", on_spin)
    page = board(tmp_path)
    texts = [shown(tmp_path), str(page), *(run(command, tmp_path).stdout for command in ("summarize", "compare"))]
    for text in (" ".join(text.split()) for text in texts):
        assert text.count("backwards") == bool(words) and (words or "") in text
    assert "backwards" not in "".join(path.read_text("utf-8") for path in tmp_path.glob("report/table.*"))


def test_where_memory_was_not_measured_that_comes_first_with_its_reason(tmp_path):
    for method, ssim in (("a", 0.9), ("b", 0.2)):
        add_method(tmp_path / "off", method, {"A_1": ssim})
        never = {"revisits": Revisits(version=GAIN_VERSION, reason="the camera never comes back")}
        add_method(tmp_path / "walk", method, {"A_1": {"revisit_gain": ssim}, "D_1": never}, revisit_gain=True)
    off = "Memory was not measured: these videos were scored without the revisit gain."
    assert board(tmp_path / "off")["noMemory"]["headline"] == off
    assert off in shown(tmp_path / "off") and "leads" not in shown(tmp_path / "off")
    walk = board(tmp_path / "walk", "D")["verdicts"]["revisit_gain"]
    assert walk["headline"] == "Memory was not measured: the camera never comes back."
    assert board(tmp_path / "walk")["noMemory"] is None


def test_nobody_is_unranked_without_a_reason(tmp_path):
    add_gains(tmp_path, "freeze", [0], more={"camera": camera("frozen")})
    assert lead(tmp_path)["details"] == ["freeze is not ranked: most of its videos do not move."]


@pytest.mark.parametrize(
    ("ours", "theirs", "clear"),
    [
        ([1.0], [0.99], None),
        ([1.0], [0.0], None),
        ([1.0] * 4, [0.0] * 4, None),
        ([1.0] * 5, [0.0] * 5, True),
        ([0.9, 0.5, 0.7, 0.6, 0.8], [0.5, 0.9, 0.6, 0.7, 0.6], False),
    ],
)
def test_noise_is_judged_only_from_enough_scenes(tmp_path, ours, theirs, clear):
    add_gains(tmp_path, "ours", ours)
    add_gains(tmp_path, "theirs", theirs)
    assert lead(tmp_path)["clear"] is clear


@pytest.mark.parametrize(
    ("gains", "clear"), [([0.21], None), ([0, 0, 0, 0.9, 0.5, 0], False), ([1, 0.9] * 3, True), ([1] * 6, True)]
)
def test_a_method_without_a_rival_is_held_against_chance(tmp_path, gains, clear):
    add_gains(tmp_path, "mine", gains)
    assert lead(tmp_path)["clear"] is clear and ("This is memory" in shown(tmp_path)) == bool(clear)


def test_a_tie_with_chance_is_no_memory(tmp_path):
    for method, gain in (("a", 0.21), ("b", 0.195)):
        add_gains(tmp_path, method, [gain])
    assert lead(tmp_path)["headline"] == "No ranked method shows memory here."


def test_a_papers_notes_keep_every_fact_on_an_unranked_method_whatever_its_name(tmp_path):
    add_gains(tmp_path, "a", [0.8, 0.8])
    add_gains(tmp_path, "b", [0.9, 0.9], more={"camera": camera("wrong_way")}, profile="memobench")
    notes = " ".join(memtax.paper_table(tmp_path, names={"b": "Mem w. KV"}).notes)
    assert "Mem w. KV and a were scored differently" in notes and "2 wrong way" in notes and "Rerun" not in notes


def test_methods_that_tie_are_held_against_the_next(tmp_path):
    for method, gains in (("a", [1.0] * 6), ("b", [0.99] * 6), ("c", [0, 0.1, 0.2] * 2)):
        add_gains(tmp_path, method, gains)
    verdict = lead(tmp_path)
    assert verdict["details"][0].startswith("b's lead over c is 0.890") and verdict["clear"]


def test_a_column_that_nobody_has_gets_no_note_in_short_output(tmp_path):
    add_gains(tmp_path, "a", [1.0], more={"nulls": {"rot_err": "the sample has no poses"}})
    assert "rot_err" not in shown(tmp_path) and memtax.paper_table(tmp_path).notes == []
    assert "the sample has no poses" in memtax.paper_table(tmp_path).rows()[0]["casm_note"]


def test_no_lead_prints_as_zero(tmp_path):
    for method, error in (("a", 0.34), ("b", 0.36)):
        add_method(tmp_path, method, {"A_1": {"rot_err": error}})
    assert lead(tmp_path, "rot_err")["details"][0].startswith("Its lead over b is 0.02,")


def test_no_interval_passes_what_a_score_can_be(tmp_path):
    cap = {"definition": {"psnr_cap": "100"}}
    add_method(tmp_path, "a", {f"A_{n}": {"psnr": 100 if n else 13} for n in range(6)}, **cap)
    add_method(tmp_path, "i3dm", {f"A_{n}": {"psnr": 10 + n / 10} for n in range(6)}, **cap)
    assert board(tmp_path)["rows"][1]["scores"]["psnr"]["high"] == 100
    assert lead(tmp_path, "psnr")["details"][0].endswith("to 100.00.")
    [effect] = [one for one in memtax.compare(tmp_path)[0].effects if (one.group, one.metric) == ("all", "psnr")]
    assert effect.net.high == effect.benefit.high == 100


def test_the_methods_paragraph_states_what_was_stored(tmp_path):
    definition = {"resize": "640x352 bicubic", "ssim": "rgb-uniform", "psnr_cap": "100"}
    add_seeds(add_method(tmp_path, "mine", {"A_1": 0.5}, definition=definition), "A_1", {43: {}, 44: {}})
    add_method(tmp_path, "i3dm", {"A_1": 0.4}, definition=definition, seed=7)
    text = (build(tmp_path, names={"mine": "Ours*"}, seed=3).parent / "methods.md").read_text("utf-8")
    for words in (
        r"We evaluated i3dm and Ours\*",
        "On CASM (Yu et al., 2025), we scored 1 sample from 1 scene.",
        "turns 90° right and back in 324 frames",
        "For i3dm, each sample was generated once, with the seed 7.",
        "3 seeds (42, 43, 44)",
        "at 640×352 pixels (bicubic resampling), under the scoring profile “memtax”",
        "3,999 resamples, seed 3",
        "arXiv 2610.34073",
    ):
        assert words in text
    assert "MemoBench" not in text and "revisit gain" not in text and str(tmp_path) not in text


@pytest.mark.parametrize("version", [GAIN_VERSION, GAIN_VERSION - 1])
def test_only_a_gain_of_todays_version_is_explained_and_settles_rewinding(tmp_path, version):
    pair = Revisit(frames=(0, 8), away=5, kind="input", gain=0.6)
    more = {"revisits": Revisits(version=version, pairs=[pair], reason="the camera turned too little")}
    folder = add_gains(tmp_path, "mine", [0.6], more=more, definition={"gain_version": str(version)})
    is_todays = version == GAIN_VERSION
    [run] = page_data(build(tmp_path))["datasets"][0]["samples"][0]["runs"]
    assert len(run["pairs"]) == is_todays
    assert ("Gain was lost: the camera turned too little." in run["remarks"]) == is_todays
    assert ("Memory is measured by" in (tmp_path / "report/methods.md").read_text("utf-8")) == is_todays

    stored = read_method(folder)
    on_spin = replace(stored, manifest=stored.manifest.model_copy(update={"suite": "spin"}))
    assert gains_on_spin([on_spin]) == ({"mine": 0.6} if is_todays else {})
