"""What changes a method's generation key, and what must not."""

import os
import subprocess
import sys

import pytest

from memtax.config import read_config
from memtax.core.errors import ConfigError
from memtax.models.worldkv.adapter import WorldKV
from memtax.run.fingerprint import commit_warning
from memtax.run.plan import Plan
from memtax.run.sources import adapter_files, head_commit
from memtax.store import digests
from tests.suite.project import ROOT


def plan_of(project):
    file = project.folder / "memtax.toml"
    return Plan(file, read_config(file), print)


def fingerprint(project, name="toy"):
    plan = plan_of(project)
    return plan.method_info(plan.methods[name]).fingerprint


def write(project, files):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)


def git(repo, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", repo, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("model.py", ["adapter code"]),
        ("net/__init__.py", ["adapter code"]),
        ("net/layers.py", ["adapter code"]),
        ("net/deep/attention.py", ["adapter code"]),
        ("weights/a.bin", ["option checkpoint"]),
        ("weights/new.bin", ["option checkpoint"]),
        ("extra.safetensors", ["option extra"]),
        ("src/notes.txt", ["watched src"]),
        ("net/unused.py", []),
        ("calls.log", []),
        ("src/__pycache__/x.pyc", []),
        ("weights/.cache/lock", []),
    ],
)
def test_an_edit_changes_its_own_part(project, file, changed):
    files = dict.fromkeys(["net/__init__.py", "net/unused.py", "net/deep/attention.py", "weights/a.bin"], "")
    files |= dict.fromkeys(["extra.safetensors", "src/notes.txt", "calls.log"], "")
    files |= {
        "model.py": "import os\ndef f():\n    from net import layers",
        "net/layers.py": "from .deep.attention import x",
    }
    write(project, files)
    options = {"checkpoint": "weights", "extra": "extra.safetensors", "log": "calls.log"}
    project.configure({"adapter": "model.py:Model", "options": options, "watch": ["src"]})
    before = fingerprint(project)
    write(project, {file: files.get(file, "") + "\n# edited"})
    assert digests.changes(before, fingerprint(project)) == changed


def test_of_memtax_only_the_adapters_count(project):
    write(
        project,
        {"model.py": "import memtax\nfrom memtax import protocol\nfrom memtax.models.toys import Recall"},
    )
    project.configure({"adapter": "model.py:Recall", "repo": str(ROOT)})
    names = {file.name for file in adapter_files(plan_of(project).methods["toy"])}
    assert names == {"model.py", "reference.py", "scenery.py", "warp.py"}


def test_watching_the_project_does_not_watch_its_results(project):
    project.configure({"watch": ["."]})
    before = fingerprint(project)
    write(project, {"results/res_casm_test_toy/summary.csv": "new", "env/pyvenv.cfg": "", "env/lib.py": ""})
    assert fingerprint(project) == before


def test_an_installed_adapter_is_found_through_its_interpreter(project, monkeypatch):
    write(
        project, {"site/pack/__init__.py": "", "site/pack/model.py": "", "site/pack/more.py": "", "site/other.py": ""}
    )
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    project.configure({"adapter": "pack.model:Model", "python": sys.executable})
    assert [file.name for file in adapter_files(plan_of(project).methods["toy"])] == [
        "__init__.py",
        "model.py",
        "more.py",
    ]
    project.configure({"adapter": "lost.model:Model"})
    with pytest.raises(ConfigError, match=r"finds no module lost\.model"):
        fingerprint(project)


def test_a_baseline_covers_its_checkout_defaults_and_released_files(project):
    repo, description = project.folder / "repo", WorldKV.description
    project.configure(methods={"worldkv": {"repo": "repo", "options": {"checkpoint": "ckpt"}}})
    write(project, {"repo/README.md": "", "ckpt/README.md": ""})
    with pytest.raises(ConfigError, match="Name your checkout of https://github"):
        fingerprint(project, "worldkv")
    write(project, {f"repo/{name}": "" for name in description.repo_files})
    with pytest.raises(ConfigError, match=r"ckpt lacks .*Wan2\.1_VAE\.pth"):
        fingerprint(project, "worldkv")
    write(project, {f"ckpt/{name.replace('*', 'x')}": "" for name in description.paths["checkpoint"]})
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(repo, *command)

    before, method = fingerprint(project, "worldkv"), plan_of(project).methods["worldkv"]
    assert (before["upstream commit"], before["option keep_ratio"]) == (git(repo, "rev-parse", "HEAD"), "0.5")
    assert description.commit[:12] in commit_warning(method)
    assert {"worldkv.py", "worldkv_plan.py", "upstream.py"} <= {file.name for file in adapter_files(method)}
    assert "hydra.py" not in {file.name for file in adapter_files(method)}

    write(project, {"repo/output.mp4": "made by upstream's demo", "ckpt/README.md": "edited"})
    assert fingerprint(project, "worldkv") == before
    write(project, {"repo/generate_fast.py": "# edited", "ckpt/Wan2.1_VAE.pth": "other"})
    assert digests.changes(before, fingerprint(project, "worldkv")) == ["upstream source", "option checkpoint"]

    git(repo, "pack-refs", "--all")
    git(repo, "worktree", "add", "../tree")
    assert head_commit(repo) == head_commit(project.folder / "tree") == before["upstream commit"]
    (repo / ".git/HEAD").write_text(description.commit)
    assert commit_warning(method) is None


def test_a_file_is_hashed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_S", 0)
    monkeypatch.setattr(digests, "_LARGE_BYTES", 0)
    file, hashed = tmp_path / "weights", []
    file.write_bytes(b"a" * 100_000)
    first = digests.Digests(tmp_path / "out", hashed.append).of(file)
    assert digests.Digests(tmp_path / "out", hashed.append).of(file) == first
    assert len(hashed) == 1

    status = file.stat()
    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_bytes(b"b" * 100_000)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = digests.Digests(tmp_path / "out", hashed.append).of(file)
    assert second != first
    next(tmp_path.glob("out/.memtax/digests/*.json")).write_text("[broken")
    assert digests.Digests(tmp_path / "out", hashed.append).of(file) == second
