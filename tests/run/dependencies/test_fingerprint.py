"""What changes a method's generation key, and what must not."""

import hashlib
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from memtax.config import read_config
from memtax.core.errors import ConfigError
from memtax.models.toys import Recall
from memtax.models.worldkv.adapter import WorldKV
from memtax.run.context import Context
from memtax.run.dependencies.fingerprinting import commit_warning
from memtax.run.dependencies.sources import adapter_sources, head_commit
from memtax.store import digests


def plan_of(project):
    file = project.folder / "memtax.toml"
    return Context(file, read_config(file), print)


def fingerprint(project, name="toy"):
    plan = plan_of(project)
    return plan.fingerprint(plan.methods[name]).info.fingerprint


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


def test_a_built_in_counts_by_its_revision_also_in_a_subclass(project, monkeypatch):
    write(project, {"new.py": "from memtax.models.toys import Recall", "old.py": "import memtax.models.toys.adapters"})
    write(project, {"other.py": "import memtax\nfrom memtax.models.hydra import HyDRA"})
    names = ("new", "old", "other")
    project.configure(methods={"recall": {}, **{name: {"adapter": f"{name}.py:Recall"} for name in names}})
    before = {name: fingerprint(project, name) for name in ("recall", *names)}
    monkeypatch.setattr(Recall, "description", replace(Recall.description, revision=2))
    assert {name: digests.changes(parts, fingerprint(project, name)) for name, parts in before.items()} == {
        "recall": ["adapter revision (1 → 2)"],
        "new": ["revision of recall (unset → 2)"],
        "old": ["revision of recall (unset → 2)"],
        "other": [],
    }


def test_an_option_at_its_default_is_no_part_of_the_key(project):
    project.configure(methods={"forget": {}, "same": {"adapter": "forget", "options": {"context": 2}}})
    assert fingerprint(project, "forget") == fingerprint(project, "same")
    assert not any(part.startswith("option") for part in fingerprint(project, "forget"))


@pytest.mark.parametrize(
    "options",
    [{"loras": ["a.bin", "weights"]}, {"parts": {"checkpoint": "weights"}}, {"extra": [{"file": "weights/w.pt"}]}],
)
def test_weights_count_inside_lists_and_tables(project, options):
    write(project, {"a.bin": "", "weights/w.pt": ""})
    project.configure({"options": options})
    before = fingerprint(project)
    write(project, {"weights/w.pt": "trained on"})
    assert digests.changes(before, fingerprint(project)) == [f"option {next(iter(options))}"]


def test_a_watched_environment_counts(project):
    write(project, {".venv/pyvenv.cfg": "", ".venv/lib/site-packages/diffusers/unet.py": ""})
    project.configure({"watch": [".venv"]})
    before = fingerprint(project)
    write(project, {".venv/lib/site-packages/diffusers/unet.py": "# upgraded"})
    assert digests.changes(before, fingerprint(project)) == ["watched .venv"]


def test_a_link_that_moves_to_a_file_of_equal_size_and_times_is_hashed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_S", 0)
    files, link = [tmp_path / "a.pt", tmp_path / "b.pt"], tmp_path / "latest.pt"
    for file in files:
        file.write_bytes(file.name.encode() * 20_000)
    deadline = time.monotonic() + 2
    while len({(file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files}) > 1:
        for file in files:
            os.utime(file, (1e9, 1e9))
        if time.monotonic() > deadline:
            pytest.skip("this file system's clock is too fine to give two files equal times")
    found = []
    for file in files:
        link.unlink(missing_ok=True)
        link.symlink_to(file)
        found.append(digests.Digests(tmp_path / "out", print).of(link))
    assert found == [f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}" for file in files]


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
    assert [file.name for file in adapter_sources(plan_of(project).methods["toy"]).files] == [
        "__init__.py",
        "model.py",
        "more.py",
    ]
    project.configure({"adapter": "lost.model:Model"})
    with pytest.raises(ConfigError, match=r"finds no module lost\.model"):
        fingerprint(project)


def test_a_baseline_covers_its_defaults_and_released_files(project):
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
    assert description.commit[:12] in commit_warning(method)

    write(project, {"repo/README.md": "edited"})
    git(repo, "commit", "-am", "second")
    commit = plan_of(project).fingerprint(method).info.upstream_commit
    assert commit == git(repo, "rev-parse", "HEAD")
    write(project, {"repo/output.mp4": "made by upstream's demo", "ckpt/README.md": "edited"})
    assert fingerprint(project, "worldkv") == before
    write(project, {"repo/generate_fast.py": "# edited", "ckpt/Wan2.1_VAE.pth": "other"})
    assert digests.changes(before, fingerprint(project, "worldkv")) == ["option checkpoint"]

    git(repo, "pack-refs", "--all")
    git(repo, "worktree", "add", "../tree")
    assert head_commit(repo) == head_commit(project.folder / "tree") == commit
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
