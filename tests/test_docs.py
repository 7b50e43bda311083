"""The manual's links and examples."""

import re
import shutil
import subprocess

import pytest

from tests.suite.project import ROOT, Project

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


def test_the_example_model_runs(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "my_model.py").write_text(block("docs/models.md", "python"))
    project.configure({"adapter": "my_model.py:MyModel", "options": {"steps": 8}})
    assert "2 passed" in project.run()


def test_the_example_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint on PATH")
    ran = subprocess.run(["actionlint", "-"], input=block("docs/gates.md", "yaml"), capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "")


def test_ci_runs_the_readmes_test_command():
    command = block("README.md", "bash").strip().splitlines()[-1]
    script = (ROOT / ".ci/run").read_text().replace("install -q", "install").splitlines()
    assert all(step in script for step in command.split(" && "))
