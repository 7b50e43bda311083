"""The manual's links and examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import memtax
from memtax.config import parse_config
from memtax.datasets.demo import ensure_demo
from tests.support.project import ALREADY_IMPORTED, ROOT, UNUSED_PLUGINS, Project, recipe, run_module

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    ensure_demo(folder := tmp_path_factory.mktemp("demo"))
    return folder


def run_line(line, folder):
    program, *arguments = shlex.split(line, comments=True)
    if program == "pytest":
        arguments += [*UNUSED_PLUGINS, ALREADY_IMPORTED]
    if program in ("pytest", "memtax"):
        status, text = run_module(program, arguments, folder, {})
        assert status == 0, text
        return text
    project, path = Project.existing(folder), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return project.finish(project.spawn(["bash", "-ec", line], PATH=path)).text


def follow(page, folder, demo_data):
    """Write each block that names its file on its first line, and run the shell blocks, as a reader would."""
    (folder / "results/.memtax").mkdir(parents=True)
    (folder / "results/.memtax/demo-data").symlink_to(demo_data)
    text = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "bash":
            text += "".join(run_line(line, folder) for line in code.splitlines())
        else:
            (folder / re.match(r"# (\S+)\n", code)[1]).write_text(code)
    return text


@pytest.mark.slow
def test_the_tutorial_takes_a_script_to_a_ranked_row(tmp_path, demo_data):
    assert len(block("docs/tutorial.md", "toml").splitlines()) < 15 and "memtax" not in block(
        "docs/tutorial.md", "python"
    )
    # Previews would take much of its time, and the report's tests cover them.
    page = (ROOT / "docs/tutorial.md").read_text().replace("memtax report\n", "memtax report --max-previews 1\n")
    text = follow(page, tmp_path, demo_data)
    for words in ("20 passed", "recall remembers best", "That is outside the noise", "mine: the camera did not follow"):
        assert words in text
    header = next(line for line in text.splitlines() if line.startswith("suite "))
    explained = page.partition("pytest benchmarks")[0]
    assert [word for word in header.replace("↓", "").split() if word not in explained] == []
    gains = {row["method"]: row["demo_casm_revisit_gain"] for row in memtax.paper_table(tmp_path / "results").rows()}
    assert gains["mine"] < 0.1 and gains["recall"] > 0.9


@pytest.mark.slow
def test_the_keyboard_recipe_turns_a_quarter_and_comes_back(tmp_path, demo_data):
    memtax.init(tmp_path)
    assert "1 passed" in follow(recipe("A keyboard model"), tmp_path, demo_data)
    [row] = Project.existing(tmp_path).summary("res_casm_test_keyboard", "per_sample.csv")
    assert float(row["peak_turn_deg"]) == pytest.approx(90, abs=4) and float(row["revisit_gain"]) > 0


def test_the_container_example_is_a_valid_method(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    methods = parse_config("".join(examples), tmp_path / "memtax.toml").methods
    assert methods["boxed"].command[:3] == ["docker", "run", "--init"]


@pytest.mark.parametrize(
    ("kind", "folder", "column", "least", "most"),
    [
        ("model", "casm_test_mine", "ssim", 0.5, 0.999),
        ("metric", "casm_test_freeze", "mae", 0, 0),
        ("task", "wide_freeze", "frozen", 1, 1),
        ("dataset", "kitchens_freeze", "ssim", 0.01, 1),
    ],
)
@pytest.mark.slow
def test_a_recipe_works(tmp_path, demo_data, kind, folder, column, least, most):
    memtax.init(tmp_path)
    assert "1 passed" in follow(recipe(f"A {kind}"), tmp_path, demo_data)
    rows = Project.existing(tmp_path).summary(f"res_{folder}")
    assert rows[0]["scored"] == "1" and least <= float(rows[0][column]) <= most


def test_the_api_page_names_everything_and_its_examples_run(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in memtax.__all__ if not re.search(rf"`{name}[`(]", page)] == []
    monkeypatch.chdir(Project(tmp_path).folder)
    Project.existing(tmp_path).configure(camera_check=True)
    for code in re.findall(r"```python\n(import .*?)```", page, re.DOTALL):
        exec(code, {})
    assert re.search(r"OV_s0 +1\.0 +frozen", capsys.readouterr().out)


def test_the_example_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint on PATH")
    ran = subprocess.run(["actionlint", "-"], input=block("docs/gates.md", "yaml"), capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "")


def test_ci_runs_the_readmes_test_command():
    command = block("README.md", "bash").strip().splitlines()[-1]
    script = [line.strip().replace("install -q", "install") for line in (ROOT / ".ci/run").read_text().splitlines()]
    assert all(step in script for step in command.split(" && "))
