"""memtax.toml, as people write and mistype it."""

import re
from pathlib import Path

import pytest

from memtax.config import read_config
from memtax.core.errors import MemtaxError
from memtax.run.context import Context
from memtax.run.finish.gates import Gates
from tests.support.project import ROOT

CLEAN = """out = "my results"
metrics = ["psnr", "ssim"]
[data]
casm_samples = "samples.jsonl"
[methods.mine]
adapter = "toy_model.py:Toy"
options = { note = "café" }
watch = ["~/src"]
[[threshold]]
mode = "OV"
min_ssim = 0.5
"""


def load(project, text, encoding="utf-8"):
    file = project.folder / "memtax.toml"
    file.write_bytes(text.encode(encoding))
    plan = Context(file, read_config(file), print)
    plan.require_cases()
    Gates(plan, None)
    return plan.config


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "  \n\n\t").rstrip(), "utf-8"),
        (CLEAN.replace('["psnr", "ssim"]', '["SSIM", " psnr", "ssim"]').replace('"OV"', '"ov"'), "utf-8"),
        (CLEAN.replace('["~/src"]', '"~/src"').replace("[[threshold]]", "[threshold]"), "utf-8"),
        (CLEAN.replace("my results", "./x/../my results/").replace("0.5", '"0.5"'), "utf-8"),
    ],
)
def test_ordinary_forms_read_like_the_clean_one(project, text, encoding):
    clean = load(project, CLEAN)
    assert (clean.out, clean.methods["mine"].watch) == (project.folder / "my results", [Path.home() / "src"])
    assert load(project, text, encoding) == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("metrics", "metric", "unknown key 'metric'. Did you mean 'metrics'?"),
        ('"ssim"]', '"sim"]', "metrics #2: unknown value 'sim'. Did you mean 'ssim'?"),
        ('["psnr", "ssim"]', "[]", "metrics: "),
        ("casm_samples", "casm_sample", "data: unknown key 'casm_sample'. Did you mean 'casm_samples'?"),
        ("casm_samples", "casm", "`casm` needs `casm_samples`"),
        ("[data]", "[data]\nseed = 1", "It belongs above the first [table]"),
        ("[data]", "[data]\ndemo = true", "takes the place of the datasets"),
        ("[data]", "[data]\ncasm_turns = { D = 'left' }", "data.casm_turns: unknown key 'D'. Choose from: A, OV."),
        ("[data]", "[data]\ncasm_turns = { OV = 'up' }", "casm_turns.OV: unknown value 'up'. Choose from: left, right"),
        ("[data]", "[data]\ncasm_turns = 'left'", "data.casm_turns: expected a table of keys"),
        ("[data]", "seed = true\n[data]", "seed: expected a number"),
        ("[data]", "lossless = True\n[data]", "is not valid TOML"),
        ("[data]", "x = " + "[" * 5000 + "\n[data]", "nested too deeply"),
        ("my results", r"data\new", "with forward slashes"),
        ("my results", "", "out: expected a path"),
        ("watch", "wacth", "methods.mine: unknown key 'wacth'. Did you mean 'watch'?"),
        ("watch", "gpus = -1\nwatch", "methods.mine.gpus: "),
        ("watch", "timeout = 0\nwatch", "methods.mine.timeout: "),
        ("watch", 'videos = "v"\nwatch', "`adapter` has no effect"),
        ("toy_model.py:Toy", "toy_model.py", '"file.py:Class"'),
        ("toy_model.py:Toy", "recal", "Did you mean 'recall'?"),
        ("toy_model.py:Toy", "recall", "unknown option 'note'"),
        ("toy_model.py:Toy", "hydra", "needs `repo`"),
        ("methods.mine", "methods.worldkv", "a published baseline"),
        ("methods.mine", "methods.WorldKV", "a published baseline"),
        ("methods.mine", 'methods."../up"', "becomes a folder's"),
        ("methods.mine", 'methods."=cmd"', "becomes a folder's"),
        ("[[threshold]]", "[methods.wordkv]\n[[threshold]]", "Did you mean 'worldkv'?"),
        ("[[threshold]]", "[methods.Mine]\nvideos = 'v'\n[[threshold]]", "differ only in letter case"),
        ("[[threshold]]", "[methods.hydra]\nrepo = 'r'\n[[threshold]]", "needs the option `checkpoint`"),
        ("[[threshold]]", "[methods.v]\nvideos = '.'\n[[threshold]]", "overlaps methods.v.videos"),
        ("[[threshold]]", "[methods.v]\nvideos = 'my results/v'\n[[threshold]]", "overlaps methods.v.videos"),
        ('mode = "OV"', 'mode = "D"', "threshold #1 can match nothing: no case has mode D"),
        ('mode = "OV"', 'suite = "memobench"', "can match nothing"),
        ('mode = "OV"', 'method = "mien"', "Did you mean 'mine'?"),
        ("min_ssim = 0.5", "", "sets no limit"),
        ("min_ssim = 0.5", "min_ssim = nan", "threshold #1.min_ssim: "),
        ("min_ssim", "max_lpips", "which this run does not measure"),
        ("min_ssim = 0.5", "max_flags = { frozn = 0 }", "Did you mean 'frozen'?"),
        ('casm_samples = "samples.jsonl"', "", "names no data"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_and_the_fix(project, old, new, words):
    assert old in CLEAN
    with pytest.raises(MemtaxError, match=re.escape(words)) as caught:
        load(project, CLEAN.replace(old, new))
    assert str(project.folder / "memtax.toml") in str(caught.value)


def test_a_virtual_environments_python_is_not_resolved(project):
    (project.folder / "env").mkdir()
    (project.folder / "env/python").symlink_to("/bin/sh")
    project.configure({"python": "env/python"})
    file = project.folder / "memtax.toml"
    assert Context(file, read_config(file), print).methods["toy"].python() == project.folder / "env/python"


def documented_configs():
    yield pytest.param((ROOT / "fixtures/memtax.example.toml").read_text(), id="example")
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")]):
        for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)):
            yield pytest.param(block, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("text", list(documented_configs()))
def test_every_config_in_the_docs_is_valid(tmp_path, text):
    file = tmp_path / "memtax.toml"
    file.write_text(text)
    plan = Context(file, read_config(file), print)
    assert plan.config.model_fields_set
